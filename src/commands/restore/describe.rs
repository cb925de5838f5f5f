//! The plan in words. It names Secrets and their keys, and never a value.

use helmfence_core::loss::NamespaceState;
use helmfence_core::object::OnFailure;
use helmfence_core::restore::{Binding, HOLD};
use helmfence_core::volumes::{Claim, Volume, quantity, stateful_set_kind};
use k8s_openapi::api::storage::v1::StorageClass;

use super::job::Job;
use crate::cli::table::age;
use crate::prelude::*;

pub async fn plan(
    cluster: &Cluster,
    job: &Job,
    source: &NamespaceState,
    target: &NamespaceState,
) -> Vec<String> {
    let Job { plan, seen, .. } = job;
    let mut lines = Vec::new();
    lines.extend(job.missing_namespace.iter().map(|name| format!("Namespace {name} is created.")));
    let is_namespace_new = plan.bindings.iter().any(|binding| {
        let volume = seen.volumes.get(&binding.volume);
        binding.from.namespace == target.name
            && binding.holder(seen).is_none()
            && volume.is_some_and(|volume| target.now.is_namespace_new(volume, &binding.from))
    });
    if is_namespace_new {
        lines.push(format!(
            "Namespace {} has been created anew since then. Whoever has it now gets the data.",
            target.name
        ));
    }
    for binding in &plan.bindings {
        let Some(volume) = seen.volumes.get(&binding.volume) else { continue };
        lines.push(headline(job, binding, volume));
        let details =
            details(job, binding, volume).into_iter().chain(growth(cluster, binding, volume).await);
        lines.extend(details.map(|line| format!("  {line}")));
    }
    let old_claims = plan.old_claims(seen);
    let is_named = |claim: &Claim| {
        plan.bindings.iter().any(|it| it.into.id() == claim.id() || it.from.uid == claim.own_uid())
    };
    for claim in old_claims.iter().filter(|claim| !is_named(claim)) {
        let id = claim.id();
        lines.push(format!(
            "Claim {id} is newer than the set, and is deleted.{}",
            what_is_kept(job, claim)
        ));
    }
    lines.extend(secrets(job));
    lines.extend(job.named_secrets.iter().map(|secret| secret.describe()));
    lines.extend(objects(job));
    for pod in seen.pods_using(&old_claims) {
        let is_uninstalled = job.wanted.uninstall.is_some() && pod.id.namespace == source.name;
        let is_lost = pod.controller.is_none() && !is_uninstalled;
        let rest = if is_lost { ", and nothing creates it again" } else { "" };
        lines.push(format!("Pod {} is deleted{rest}.", pod.id));
    }
    for pod in
        job.other_pods_using(|back| back.differs_from(seen.secrets.get(&back.into.id())), seen)
    {
        lines.push(match pod.controller {
            Some(_) => format!("Pod {} is restarted, because it uses one of the Secrets.", pod.id),
            None => {
                format!("Pod {} uses one of the Secrets. Restart it yourself afterwards.", pod.id)
            }
        });
    }
    lines.extend(flux(job));
    lines.extend(job.wanted.notes.iter().cloned());
    lines
}

fn headline(job: &Job, binding: &Binding, volume: &Volume) -> String {
    let (from, into) = (binding.from.id(), binding.into.id());
    let origin = match (binding.holder(&job.seen), binding.from.deleted_at) {
        (Some(_), _) if from == into => "which it has now".to_owned(),
        (Some(_), _) => format!("which claim {from} has now"),
        (None, Some(time)) if from == into => format!("which it had until {time:.0}"),
        (None, _) => format!("which claim {from} had"),
    };
    format!("Claim {into} gets volume {} ({}), {origin}.", binding.volume, volume.size())
}

fn details(job: &Job, binding: &Binding, volume: &Volume) -> Vec<String> {
    let (from, into, mut lines) = (binding.from.id(), binding.into.id(), Vec::new());
    if binding.holder(&job.seen).is_some() && from != into && job.wanted.uninstall.is_none() {
        lines.push(format!(
            "Claim {from} is deleted. If Git still has it, Flux creates it again, empty."
        ));
    }
    let old_claims = job.plan.old_claims(&job.seen);
    match old_claims.into_iter().find(|claim| claim.id() == into) {
        Some(claim) if claim.own_uid() == binding.from.uid => {
            lines.push("The claim goes with its owner, and is created again.".into());
        }
        Some(claim) => {
            lines.push(format!("The present claim {into} is deleted.{}", what_is_kept(job, claim)));
        }
        None => {}
    }
    if binding.into.spec.is_none() {
        lines.push("helmfence never saw the claim, so the new one has the volume's size and class, and no labels.".into());
    }
    lines.extend(volume.places().map(|places| format!("Its pods can run only where {places}.")));
    lines
}

fn what_is_kept(job: &Job, claim: &Claim) -> String {
    let lifted = if claim.is_protected() { " Its protection is lifted for that." } else { "" };
    let Some(volume) = job.seen.volume_of(claim) else { return lifted.to_owned() };
    let time = volume.created().map(|start| age(start, Timestamp::now())).unwrap_or_default();
    format!("{lifted} Its volume {}, in use for {time}, is kept.", volume.name())
}

async fn growth(cluster: &Cluster, binding: &Binding, volume: &Volume) -> Option<String> {
    let claim = binding.claim(volume);
    let (wanted, class) = (claim.requested_size(), volume.class());
    if quantity::bytes(wanted) <= quantity::bytes(volume.size()) {
        return None;
    }
    let found =
        if class.is_empty() { Ok(None) } else { cluster.get::<StorageClass>(None, class).await };
    let outcome = match found.map(|class| class.and_then(|it| it.allow_volume_expansion)) {
        Ok(Some(true)) => "Its class will grow it",
        Ok(_) => "Its class will not grow it",
        Err(_) => "Whether its class will grow it could not be read",
    };
    Some(format!("The claim asks for {wanted}, and is bound all the same. {outcome}."))
}

fn secrets(job: &Job) -> Vec<String> {
    let lines = job.plan.secrets.iter().filter_map(|back| {
        let (id, from) = (back.into.id(), &back.copy.saved);
        let origin = match from.id() == id {
            true => format!("that it had until {:.0}", from.deleted_at),
            false => format!("of Secret {}", from.id()),
        };
        let Some(live) = job.seen.secrets.get(&id) else {
            return Some(format!("Secret {id} is created with the data {origin}."));
        };
        match back.data.differing_keys(live) {
            keys if !keys.is_empty() => Some(format!(
                "Secret {id} gets the values {origin}, for {}. Its present values are kept.",
                some_of(keys)
            )),
            _ if job.plan.is_owned_by_deleted(live.owners()) => {
                Some(format!("Secret {id} goes with its owner, and is created again as it is."))
            }
            _ => None,
        }
    });
    lines.collect()
}

fn objects(job: &Job) -> Vec<String> {
    let line = |object: &Object| {
        let id = &object.id;
        if object.is_release() {
            let lifts = job.wanted.uninstall.as_ref().is_some_and(|it| it.lifts_protection());
            let rest = if lifts { " This lifts its protection." } else { "" };
            format!("{id:#} is uninstalled first, with its workloads.{rest}")
        } else if id.kind == stateful_set_kind() {
            format!(
                "{id:#} is deleted, because its template would not match the volume. Flux creates it again."
            )
        } else {
            format!("{id:#} is deleted with all that it owns. Flux creates it again.")
        }
    };
    job.seen.objects.iter().map(line).collect()
}

fn flux(job: &Job) -> Vec<String> {
    let held = &job.holds.objects;
    let mut lines = Vec::new();
    if !held.is_empty() {
        let names = held.iter().map(|object| format!("{:#}", object.id)).join(" and ");
        lines.push(format!("Meanwhile the hold {HOLD} suspends {names}."));
    }
    for release in held.iter().filter(|object| object.is_release()) {
        if job.needs_upgrade() {
            lines.push(format!(
                "Flux then upgrades {:#}, with no change of chart or values.",
                release.id
            ));
        }
        let uninstalls = release.spec.upgrade.remediation.strategy == Some(OnFailure::Uninstall);
        if uninstalls && release.failure().is_some() {
            lines.push(format!(
                "{:#} is failing, and its remediation is to uninstall. If it fails again, you must restore again.",
                release.id
            ));
        }
    }
    lines
}
