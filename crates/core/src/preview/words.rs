//! The sentences of a finding: its cause, and the safe way to make the change.

use super::deletions::{Deletion, Reason};
use super::resource::Resource;
use super::{Effect, Finding};
use crate::object::RESOURCE_POLICY;
use crate::prelude::*;
use crate::rules::advice;

const NO_PRUNE: &str = "kustomize.toolkit.fluxcd.io/prune: disabled";
pub const GIVE_VARIABLES: &str = "Give the variable's value with --var NAME=VALUE.";
pub const SPEC_FIRST: &str = "Change the Kustomization's spec and its files in separate merges, \
    each of which is safe, or suspend it in an earlier one.";
const RESUME_FIRST: &str =
    "To uninstall it, resume it in an earlier merge. To find what stays: helmfence orphans -A";
const FIX_DURATION: &str = "Fix the spec: a duration has only the units ms, s, m and h.";
const COPY_FIRST: &str =
    "Add an object of another name, and copy the data before you remove this one.";

/// What takes the place of an object that leaves Git.
pub enum Successor<'a> {
    /// A HelmRelease that stands for the same Helm release.
    Claimant(&'a ObjectId),
    Renamed(&'a ObjectId),
}

/// `route` is the deletes that lead to the object's, which is the last.
pub fn deletion(effect: Effect, route: &[Deletion], successor: Option<&Successor>) -> String {
    let Some(last) = route.last() else { return String::new() };
    let resource = last.resource;
    let name = |edge: &Deletion| match edge.resource.key == resource.key {
        true => "it".to_owned(),
        false => format!("{:#}", edge.resource.key),
    };
    let mut sentences = Vec::from_iter(route.iter().map(|edge| step(edge, &name(edge))));
    let target = resource.object.wanted_target();
    let opening = if effect == Effect::Race { "In that case this" } else { "This" };
    sentences.extend(match resource.key.kind {
        _ if effect == Effect::Unmanaged => {
            Some(format!("It is suspended, so Helm release {target} stays with no owner."))
        }
        Kind::HelmRelease if matches!(last.reason, Reason::Host(_)) => None,
        Kind::HelmRelease => Some(format!("{opening} uninstalls Helm release {target}.")),
        Kind::Namespace => Some(format!("{opening} deletes everything in it.")),
        Kind::Crd => Some(format!("{opening} deletes every object of its kind.")),
        _ => None,
    });
    sentences.extend(successor.map(|successor| match successor {
        Successor::Claimant(new) if effect == Effect::Unmanaged => format!("{new:#} adopts it."),
        Successor::Claimant(new) => {
            format!("{new:#} claims the same Helm release, and loses it too.")
        }
        Successor::Renamed(new) => format!("It looks renamed to {new:#}, which starts anew."),
    }));
    sentences.join(" ")
}

fn step(edge: &Deletion, it: &str) -> String {
    let owner = edge.owner.key();
    match (edge.reason, edge.new_owner) {
        (Reason::Removed | Reason::PruningChanged | Reason::OldSpec, Some(new_owner)) => {
            format!(
                "{owner:#} gives {it} up to {new_owner:#}, and prunes it if it reconciles first."
            )
        }
        (Reason::Removed, None) => format!("{owner:#} no longer has {it}, and prunes it."),
        (Reason::PruningChanged, None) => format!(
            "{owner:#} no longer has {it}. The same change turns its pruning on or off, or suspends \
             it, and it may reconcile before or after that is applied."
        ),
        (Reason::OldSpec, None) => format!(
            "{owner:#} prunes {it} if it reconciles the new files before its own new spec is applied."
        ),
        (Reason::Forced, _) if edge.is_race => format!(
            "The API server rejects the update, so Flux deletes {it} if {owner:#} still has force when it sees the new files."
        ),
        (Reason::Forced, _) => {
            format!("The API server rejects the update, so under force Flux deletes {it}.")
        }
        (Reason::Owner(_), Some(new_owner)) => {
            format!(
                "Deleting {owner:#} prunes {it}, unless {new_owner:#} has taken it over by then."
            )
        }
        (Reason::Owner(_), None) if edge.is_race => {
            format!("Deleting {owner:#} prunes {it}, unless that has seen the new files first.")
        }
        (Reason::Owner(_), None) => format!("Deleting {owner:#} prunes {it}."),
        (Reason::Container(key), _) => format!("Deleting {key:#} deletes {it}."),
        (Reason::Host(key), _) => format!("{key:#} has its workloads or its Helm storage."),
    }
}

pub fn before_deletion(
    effect: Effect,
    route: &[Deletion],
    successor: Option<&Successor>,
    moves: &[[ObjectId; 2]],
) -> String {
    let Some(last) = route.last() else { return String::new() };
    let resource = last.resource;
    // What goes with a namespace or a CRD is saved only by keeping that.
    let pruned = route.iter().rfind(|edge| edge.is_judged()).unwrap_or(last);
    let racing = route.iter().find(|edge| edge.is_race);
    let annotate = |edge: &Deletion| {
        format!("First merge the annotation {NO_PRUNE} on {:#}", edge.resource.key)
    };
    let is_release = resource.key.kind == Kind::HelmRelease;
    let forced = route.iter().find(|it| it.reason == Reason::Forced);
    match (racing, successor) {
        _ if effect == Effect::Unmanaged => RESUME_FIRST.into(),
        (Some(edge), _) if edge.new_owner.is_some() => {
            annotate(edge) + ". Move it in a second merge, and drop the annotation in a third."
        }
        (Some(_), _) => SPEC_FIRST.into(),
        _ if forced.is_some_and(|it| RECONCILED.contains(&it.resource.key.kind)) => {
            FIX_DURATION.into()
        }
        _ if forced.is_some() => COPY_FIRST.into(),
        (None, Some(_)) if is_release => format!(
            "{}There is a way to keep the Helm release as it is. {}. In a second merge, take the \
             old HelmRelease out of Git and add the new one with {}, so that it adopts the Helm \
             release. {}",
            carry_over(moves),
            annotate(pruned),
            helm_names(resource),
            abandon(resource)
        ),
        _ => format!("{}{} if it should stay.", carry_over(moves), annotate(pruned)),
    }
}

/// Sentences that end with a space, or nothing.
fn carry_over(moves: &[[ObjectId; 2]]) -> String {
    match moves {
        [] => String::new(),
        _ => format!(
            "To take the data along, merge, and then run this, with restore in place of move if the old claim has gone: `{}`. ",
            volume("move", moves)
        ),
    }
}

fn volume(verb: &str, pairs: &[[ObjectId; 2]]) -> String {
    let command = |pair: &[ObjectId; 2]| {
        let [old, new] = pair.each_ref().map(|it| shell_word(&it.to_string()));
        format!("helmfence volume {verb} {old} --into {new}")
    };
    pairs.iter().map(command).join(" && ")
}

/// `added` are the claims that only the new side has. `is_alone` if no other finding loses one.
pub fn before_upgrade(finding: &Finding, added: &[ObjectId], is_alone: bool) -> String {
    let mut lost = finding.data.clone().unwrap_or_default();
    lost.retain(|it| it.kind == Kind::VolumeClaim);
    let verb = if finding.effect == Effect::Detach { "move" } else { "restore" };
    let command = match pairs(&lost, added).filter(|_| is_alone) {
        Some(pairs) => volume(verb, &pairs),
        None => format!("helmfence volume {verb} NS/OLD --into NS/NEW"),
    };
    match finding.effect {
        Effect::Unknown => "Check by hand what it applies.".into(),
        Effect::Reinstall => "Set the values so that its names stay.".into(),
        _ if !lost.is_empty() && !added.is_empty() => format!(
            "Set the values so that the claim keeps its name. If it is renamed, you can also \
             merge, and then carry the data over: `{command}`."
        ),
        Effect::Detach => "Keep the names as they are, unless the data is no longer needed.".into(),
        _ if finding.key.kind.name() == "StatefulSet" => {
            "First merge Retain in its persistentVolumeClaimRetentionPolicy.".into()
        }
        _ => format!(
            "Set the values so that it stays. Or first merge an upgrade that gives it the \
             annotation {RESOURCE_POLICY}: keep, which a post-renderer can add."
        ),
    }
}

/// Only one claim, or one template's, shows which became which. A wrong guess would swap data.
fn pairs(lost: &[ObjectId], added: &[ObjectId]) -> Option<Vec<[ObjectId; 2]>> {
    let is_one_series = |claims: &[ObjectId]| {
        claims.iter().map(|it| it.name.trim_end_matches(|c: char| c.is_ascii_digit())).all_equal()
    };
    let is_clear = lost.len() == added.len() && is_one_series(lost) && is_one_series(added);
    is_clear.then(|| lost.iter().zip(added).map(|(old, new)| [old.clone(), new.clone()]).collect())
}

/// `changes` are the stateful objects that only the old chart has and those that only the new one has.
pub fn before_another_chart(changes: Option<(Vec<ObjectId>, Vec<ObjectId>)>) -> String {
    let in_place = "upgrade.chartNameChangeStrategy: InPlaceUpdate";
    let Some((gone, added)) = changes else {
        return format!(
            "Set {in_place}, which needs helm-controller 1.6, and run preview with charts: that upgrade deletes every claim that the new chart names otherwise."
        );
    };
    let way = match (&gone[..], &added[..]) {
        ([], _) => {
            return format!(
                "The new chart has the same stateful objects, so set {in_place}, which needs helm-controller 1.6."
            );
        }
        ([old], [new]) if old.kind == Kind::VolumeClaim && new.kind == old.kind => format!(
            "Merge, and then put the data in the new claim: `{}`.",
            volume("restore", &[[old.clone(), new.clone()]])
        ),
        _ => "Install the new chart as another release, and copy the data first.".into(),
    };
    format!("Even an upgrade in place loses {}. {way}", some_of_any_kind(&gone))
}

pub fn helm_names(release: &Resource) -> String {
    let [name, target, storage] = release.object.wanted_target().fields();
    format!("{name}, {target} and {storage}")
}

pub fn abandon(release: &Resource) -> String {
    let command = advice::abandon(&release.object.id).command;
    format!("After that merge, remove the old one with: `{command}`.")
}

pub fn after_leaving(resource: &Resource) -> String {
    let id = &resource.key;
    let removal = match RECONCILED.contains(&id.kind) {
        true => advice::uninstall(id).command,
        false => advice::kubectl("delete", id),
    };
    format!("Nothing is lost. To remove it after the merge: {removal}")
}

pub fn map_source(source: &ObjectId) -> String {
    let name = shell_word(&format!("{}/{}", source.kind, source));
    format!("pass --source {name}=DIR, where DIR is . for this repository")
}
