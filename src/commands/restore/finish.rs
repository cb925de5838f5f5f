//! What follows once the claims are bound: Flux takes over again, and the result is checked.

use helmfence_core::restore::{DRIFT_DETECTION, PodView, SecretBack};
use helmfence_core::secrets::{KeptSecret, Secret};
use helmfence_core::volumes::{NoLoss, owner_id};
use k8s_openapi::Metadata;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use super::Session;
use super::job::Job;
use crate::cli::progress::Progress;
use crate::prelude::*;

impl Job {
    pub(super) async fn finish(
        &self,
        session: &Session,
        progress: &mut Progress,
    ) -> Result<Vec<String>> {
        let cluster = &session.cluster;
        let token = self.needs_upgrade().then(|| Timestamp::now().to_string());
        self.holds.end(&session.writer, token.as_deref()).await?;

        let mut remarks = Vec::new();
        let claims = self.plan.bindings.iter().flat_map(|it| [it.from.id(), it.into.id()]);
        if let Err(error) = cluster.wake_stateful_sets(&Vec::from_iter(claims)).await {
            remarks.push(format!(
                "A StatefulSet may take some minutes to create its pods again: {error}"
            ));
        }

        // Whatever becomes of the wait, the Secrets are looked after.
        let reconciled =
            self.wait_for_flux(cluster, token.as_deref(), &mut remarks, progress).await;
        for back in &self.plan.secrets {
            tidy(cluster, back, progress).await?;
        }
        self.check_result(session).await?;
        self.mark_copies(session, progress).await?;
        reconciled?;
        if self.wanted.is_for_application {
            self.wait_for_workloads(cluster, progress).await?;
            self.check_result(session).await?;
            remarks.extend(self.unused_claims(cluster).await?.iter().map(|id| {
                format!(
                    "No pod uses claim {id} yet. If an upgrade has renamed or dropped it, revert that upgrade, \
                     or name its successor: helmfence volume move {id} --into {}/CLAIM",
                    id.namespace
                )
            }));
        }
        Ok(remarks)
    }

    /// Those of a live release that no pod has, nor their peers, which may start one after another.
    async fn unused_claims(&self, cluster: &Cluster) -> Result<Vec<ObjectId>> {
        let has_release = self.holds.objects.iter().any(Object::is_release);
        let claims = self.plan.bindings.iter().map(|binding| &binding.into);
        let Some(first) = claims.clone().next().filter(|_| has_release) else {
            return Ok(Vec::new());
        };
        let pods = cluster.pods(&first.namespace).await?;
        let (used, mut unused): (Vec<_>, Vec<_>) =
            claims.partition(|claim| pods.iter().any(|pod| pod.uses.contains(&claim.id())));
        unused.retain(|claim| {
            !used.iter().any(|it| it.member.is_some() && it.member == claim.member)
        });
        Ok(unused.iter().map(|claim| claim.id()).collect())
    }

    async fn wait_for_flux(
        &self,
        cluster: &Cluster,
        token: Option<&str>,
        remarks: &mut Vec<String>,
        progress: &mut Progress,
    ) -> Result<()> {
        for id in self.holds.objects.iter().filter(|it| it.is_release()).map(|it| &it.id) {
            while let Some(release) = cluster.read(id).await? {
                if release.is_suspended() {
                    let holders = release.describe_holders();
                    remarks.push(format!(
                        "{id:#} is still suspended by {holders}. After resuming it, run: flux reconcile helmrelease {} --force",
                        id.as_arguments()
                    ));
                    return Ok(());
                }
                let has_looked = release.is_observed()
                    && (token.is_none() || handled_request(cluster, id).await?.as_deref() == token);
                let is_true = |name| release.condition(name).is_some_and(|it| it.status == "True");
                if has_looked && is_true("Ready") {
                    break;
                }
                if let Some(failure) =
                    release.failure().filter(|_| has_looked && is_true("Stalled"))
                {
                    bail!("{id:#} fails with {}.\n{}", clean(&failure.reason), advice::explain(id));
                }
                progress.wait_for(format!("{id:#} to be ready")).await?;
            }
        }
        for id in self.objects_to_come_back() {
            while cluster.read(&id).await?.is_none() {
                progress.wait_for(format!("Flux to create {id:#}")).await?;
            }
        }
        Ok(())
    }

    /// A rerun does not know what an earlier one deleted, but finds it among the owners.
    fn objects_to_come_back(&self) -> Vec<ObjectId> {
        let of_secrets = self.plan.secrets.iter().flat_map(|back| {
            back.into.owner_references.iter().map(|owner| owner_id(&back.into.namespace, owner))
        });
        let of_claims =
            self.plan.bindings.iter().filter_map(|binding| {
                Some(binding.into.member.as_ref()?.set(&binding.into.namespace))
            });
        let deleted = self.plan.objects.iter().filter(|id| id.kind != Kind::HelmRelease).cloned();
        let owners = of_secrets.chain(of_claims);
        let missing =
            owners.filter(|id| self.holds.are_from_earlier_run() && self.holds.applies(id));
        deleted.chain(missing).unique().collect()
    }

    async fn wait_for_workloads(&self, cluster: &Cluster, progress: &mut Progress) -> Result<()> {
        while let Some(what) = self.what_is_not_ready(cluster).await? {
            ensure!(
                !progress.time_left().is_zero(),
                "the volumes and Secrets are back, but the time ran out while waiting for {what}"
            );
            _ = progress.wait_for(what).await;
        }
        Ok(())
    }

    async fn what_is_not_ready(&self, cluster: &Cluster) -> Result<Option<String>> {
        let claims = Vec::from_iter(self.plan.bindings.iter().map(|binding| binding.into.id()));
        let secrets = Vec::from_iter(self.plan.secrets.iter().map(|back| back.into.id()));
        let Some(first) = claims.iter().chain(&secrets).next() else { return Ok(None) };
        let is_lasting = |pod: &&PodView| pod.controller.as_ref().is_some_and(|kind| kind != "Job");
        let all = cluster.pods(&first.namespace).await?;
        let mut pods = Vec::from_iter(all.iter().filter(is_lasting));
        pods.retain(|pod| !pod.is_terminating && !pod.has_ended);
        pods.retain(|pod| pod.uses.iter().any(|id| claims.contains(id) || secrets.contains(id)));
        if let Some(pod) = pods.iter().find(|pod| pod.is_ready == Some(false)) {
            return Ok(Some(format!("pod {} to be ready", pod.id)));
        }
        let deleted = Vec::from_iter(
            self.seen.pods.iter().filter(is_lasting).filter(|it| self.plan.pods.contains(&it.uid)),
        );
        let lacks_pod = |id: &&ObjectId| {
            deleted.iter().any(|pod| pod.uses.contains(id))
                && !pods.iter().any(|pod| pod.uses.contains(id))
        };
        if let Some(claim) = claims.iter().find(lacks_pod) {
            return Ok(Some(format!("a pod to use claim {claim}")));
        }
        for id in self.objects_to_come_back().iter().filter(|id| id.kind.is_custom()) {
            let whole =
                cluster.object(cluster.known_kinds().await?, id, None).await?.unwrap_or_default();
            let mut conditions = whole["status"]["conditions"].as_array().into_iter().flatten();
            // A new object has no status yet, and its pods may have other claims than before.
            let is_starting = pods.is_empty() && !deleted.is_empty();
            if is_starting || conditions.any(|it| it["type"] == "Ready" && it["status"] != "True") {
                return Ok(Some(format!("{id:#} to be ready")));
            }
        }
        Ok(None)
    }

    /// Flux has run since the claims were bound and the Secrets written.
    async fn check_result(&self, session: &Session) -> Result<()> {
        for binding in self.plan.bindings.iter().filter(|_| !self.holds.objects.is_empty()) {
            let id = binding.into.id();
            let claim = session.cluster.claim(&id).await?.filter(|claim| !claim.is_terminating());
            ensure!(
                claim.is_some_and(|claim| claim.volume_name() == Some(&binding.volume)),
                "Flux has deleted claim {id} again. Fix the release in Git, and then run this again"
            );
        }
        let mut lines = Vec::new();
        for back in &self.plan.secrets {
            let id = back.into.id();
            let live = session.cluster.get::<Secret>(Some(&id.namespace), &id.name).await?;
            let live = live.with_context(|| format!("Secret {id} has been deleted again"))?;
            let has_old_name = |key: &str| {
                self.wanted
                    .old_name
                    .as_ref()
                    .is_some_and(|name| back.data.value_contains(key, name))
            };
            for key in back.data.differing_keys(&live).into_iter().filter(|key| !has_old_name(key))
            {
                let template = shell_word(&format!("{{{{index .data \"{key}\" | base64decode}}}}"));
                let (copy, home) = (&back.copy.name, &session.home);
                lines.push(format!(
                    "To see {key} of Secret {id}: kubectl get secret {copy} -n {home} -o go-template={template}"
                ));
            }
        }
        ensure!(
            lines.is_empty(),
            "the chart has drawn new values again, so the application cannot open its data.\n\
             Pin these in the release's values, or in a Secret that the values name:\n{}",
            lines.join("\n")
        );
        Ok(())
    }

    /// So that nothing advises them again, whatever becomes of the live Secrets.
    async fn mark_copies(&self, session: &Session, progress: &Progress) -> Result<()> {
        let reason = |copy: &KeptSecret| self.plan.settles(copy, &self.wanted.other_copies);
        let has_copies = !self.plan.secrets.is_empty()
            || !self.plan.taken_secrets.is_empty()
            || !self.wanted.other_copies.is_empty();
        if has_copies { mark_copies(session, reason, progress).await } else { Ok(()) }
    }
}

/// Says of each copy why it is no loss, where `reason` gives a reason.
pub async fn mark_copies(
    session: &Session,
    reason: impl Fn(&KeptSecret) -> Option<NoLoss>,
    progress: &Progress,
) -> Result<()> {
    let Session { cluster, home, .. } = session;
    let mut is_done = false;
    while !is_done {
        is_done = true;
        for mut copy in cluster.kept_secrets(home, None).await?.unwrap_or_default() {
            let Some(word) = reason(&copy).map(<&str>::from) else { continue };
            if copy.no_loss.replace(word.to_owned()).as_deref() != Some(word) {
                is_done &=
                    progress.after(cluster.update_kept_secret(home, &copy).await.map(drop)).await?;
            }
        }
    }
    Ok(())
}

/// The last `reconcile.fluxcd.io/requestedAt` that helm-controller is done with.
async fn handled_request(cluster: &Cluster, release: &ObjectId) -> Result<Option<String>> {
    let whole = cluster.object(cluster.known_kinds().await?, release, None).await?;
    Ok(whole.and_then(|it| Some(it["status"]["lastHandledReconcileAt"].as_str()?.to_owned())))
}

/// Gives a Secret the successors of its owners, and lets Flux detect its drift again.
async fn tidy(cluster: &Cluster, back: &SecretBack, progress: &Progress) -> Result<()> {
    let (id, mut owners) = (back.into.id(), Vec::new());
    for former in &back.into.owner_references {
        let live = cluster.read(&owner_id(&id.namespace, former)).await?;
        if let Some(live) = live.filter(|live| !live.is_terminating()) {
            owners.push(OwnerReference { uid: live.uid, ..former.clone() });
        }
    }
    while let Some(live) = cluster.get::<Secret>(Some(&id.namespace), &id.name).await? {
        let mut tidied = live.clone();
        if live.owners().is_empty() && !owners.is_empty() {
            tidied.metadata_mut().owner_references = Some(owners.clone());
        }
        if live.annotation(DRIFT_DETECTION).is_some()
            && !back.into.annotations.contains_key(DRIFT_DETECTION)
        {
            tidied.annotations_mut().remove(DRIFT_DETECTION);
        }
        if tidied == live || progress.after(cluster.put_secret(&tidied, false).await).await? {
            break;
        }
    }
    Ok(())
}
