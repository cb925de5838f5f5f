//! Sends a job's steps until there are none left.

use std::collections::{BTreeMap, BTreeSet};

use helmfence_cluster::Error;
use helmfence_cluster::actions::uninstall::{self, Outcome};
use helmfence_core::restore::{PodView, RestoreStep, SecretBack, Snapshot};
use helmfence_core::steps::protect;
use helmfence_core::volumes::NoLoss;
use http::StatusCode;
use k8s_openapi::api::core::v1::Namespace;
use kube::api::ObjectMeta;

use super::Session;
use super::job::{Job, copy_of, propagation};
use crate::cli::progress::Progress;
use crate::prelude::*;

/// Each time that something else creates the claim first, another empty volume is kept.
const MOST_DELETES_OF_A_NAME: usize = 3;

/// What a run has done that the cluster does not show.
#[derive(Default)]
struct Memory {
    copied: BTreeSet<(String, String)>,
    deleted: BTreeMap<ObjectId, BTreeSet<String>>,
    is_uninstalled: bool,
    /// Those that started with a Secret's other value.
    stale_pods: Vec<PodView>,
}

impl Job {
    /// Gives what the person still has to do, if anything.
    pub async fn run(&self, session: &Session) -> Result<Vec<String>> {
        let (cluster, mut progress) = (&session.cluster, Progress::start(session.timeout));
        self.holds.take(&session.writer, &mut progress).await?;
        if let Err(obstacle) = self.plan.check_unchanged(&cluster.snapshot(&self.plan).await?) {
            if !self.holds.are_from_earlier_run() {
                self.holds.end(&session.writer, None).await?;
            }
            bail!("{obstacle}. Run this again to see what can be done now");
        }
        if let Some(name) = &self.missing_namespace {
            create_namespace(cluster, name, &mut progress).await?;
        }
        for secret in &self.named_secrets {
            secret.protect(&session.writer).await?;
        }
        let mut memory = Memory::default();
        if self.holds.are_from_earlier_run() {
            memory.stale_pods = self.other_pods_using(|_| true, &self.seen);
        }
        while !self.take_steps(session, &mut memory, &mut progress).await? {}

        let restartable = memory.stale_pods.iter().filter(|pod| pod.controller.is_some());
        for pod in restartable.unique_by(|pod| &pod.uid) {
            match cluster.delete_pod(pod).await {
                Err(error) if error.is_conflict() => {}
                deleted => deleted?,
            }
        }
        self.finish(session, &mut progress).await
    }

    /// Helm's stored manifest must get the Secrets, and only an upgrade creates an object again.
    pub fn needs_upgrade(&self) -> bool {
        let deletes_objects = self.plan.objects.iter().any(|id| id.kind != Kind::HelmRelease);
        !self.plan.secrets.is_empty() || deletes_objects || self.holds.are_from_earlier_run()
    }

    /// The running pods that use some of the Secrets, and are not deleted for the sake of a claim.
    pub fn other_pods_using(
        &self,
        which: impl Fn(&SecretBack) -> bool,
        seen: &Snapshot,
    ) -> Vec<PodView> {
        let ids =
            Vec::from_iter(self.plan.secrets.iter().filter(|it| which(it)).map(|it| it.into.id()));
        let is_stale = |pod: &&PodView| {
            let is_running = !pod.is_terminating && !pod.has_ended;
            is_running
                && !self.plan.pods.contains(&pod.uid)
                && pod.uses.iter().any(|id| ids.contains(id))
        };
        seen.pods.iter().filter(is_stale).cloned().collect()
    }

    /// Whether the work is done.
    async fn take_steps(
        &self,
        session: &Session,
        memory: &mut Memory,
        progress: &mut Progress,
    ) -> Result<bool> {
        let mut seen = session.cluster.snapshot(&self.plan).await?;
        seen.copied.clone_from(&memory.copied);
        // Somebody else's finalizer may keep the HelmRelease.
        seen.objects.retain(|object| !(object.is_release() && memory.is_uninstalled));
        let steps = self.plan.next_steps(&seen, Timestamp::now());
        let steps = steps
            .map_err(|it| anyhow::anyhow!("{it}. Run this again to see what can be done now"))?;
        let (waits, writes): (Vec<_>, Vec<_>) =
            steps.iter().partition(|step| matches!(step, RestoreStep::Wait(_)));
        if let ([RestoreStep::Wait(what), ..], []) = (&waits[..], &writes[..]) {
            progress.wait_for(what.to_string()).await?;
        }
        let sent = concurrently(&writes, |step| self.send(session, step, progress)).await;
        for (step, is_sent) in writes.iter().zip(sent) {
            if is_sent? {
                self.remember(step, &seen, memory)?;
            }
        }
        Ok(steps.is_empty())
    }

    fn remember(&self, step: &RestoreStep, seen: &Snapshot, memory: &mut Memory) -> Result<()> {
        match step {
            RestoreStep::CopySecret { secret, .. } => {
                _ = memory.copied.insert(Snapshot::version_of(secret))
            }
            RestoreStep::PutSecret(secret) => {
                memory
                    .stale_pods
                    .extend(self.other_pods_using(|it| it.into.id() == secret.id(), seen));
            }
            RestoreStep::DeleteObject(object) => memory.is_uninstalled |= object.is_release(),
            RestoreStep::DeleteClaim(claim) => {
                let uids = memory.deleted.entry(claim.id()).or_default();
                uids.insert(claim.own_uid().to_owned());
                ensure!(
                    uids.len() <= MOST_DELETES_OF_A_NAME,
                    "something keeps creating claim {} in a form that does not get the volume. Stop that, and run this again",
                    claim.id()
                );
            }
            _ => {}
        }
        Ok(())
    }

    /// Whether it went through.
    async fn send(
        &self,
        session: &Session,
        step: &RestoreStep,
        progress: &Progress,
    ) -> Result<bool> {
        let Session { cluster, writer, .. } = session;
        let sent = match step {
            RestoreStep::WriteVolume(both) => cluster.write_changes(&both[0], &both[1]).await,
            RestoreStep::WriteClaim(both) => cluster.write_changes(&both[0], &both[1]).await,
            RestoreStep::CopySecret { secret, is_replaced } => {
                let mut copy = copy_of(secret, session);
                copy.no_loss = is_replaced.then(|| <&str>::from(NoLoss::Replaced).to_owned());
                cluster.keep_secret(&session.home, &copy, secret).await.map(drop)
            }
            RestoreStep::Unprotect(id) => {
                if let Some(object) = cluster.read(id).await? {
                    writer.converge(object, |it| Ok(protect::step(it, false))).await?;
                }
                Ok(())
            }
            RestoreStep::DeleteObject(object) if object.is_release() => {
                return self.uninstall(writer, progress).await.map(|()| true);
            }
            RestoreStep::DeleteObject(object) => {
                cluster.delete_propagating(object, propagation(&object.id), false).await
            }
            RestoreStep::DeleteClaim(claim) => cluster.delete_typed(&**claim, false).await,
            RestoreStep::DeletePod(pod) => cluster.delete_pod(pod).await,
            RestoreStep::DeleteSecret(secret) => cluster.delete_typed(&**secret, false).await,
            RestoreStep::PutSecret(secret) => {
                unless_invalid(cluster.put_secret(secret, false).await)?
            }
            RestoreStep::CreateClaim(claim) => {
                unless_invalid(cluster.create(&**claim, false).await.map(drop))?
            }
            RestoreStep::Wait(_) => Ok(()),
        };
        progress.after(sent).await
    }

    async fn uninstall(&self, writer: &Writer, progress: &Progress) -> Result<()> {
        let Some(plan) = &self.wanted.uninstall else { return Ok(()) };
        let Some(renewed) = plan.renew(writer, &writer.reader()).await? else { return Ok(()) };
        let id = &plan.release.id;
        output::note(format!("Waiting for Flux to uninstall {id}."));
        match uninstall::run(writer, renewed, progress.time_left()).await?.outcome {
            Outcome::Uninstalled | Outcome::NothingInstalled => Ok(()),
            outcome => bail!(
                "the uninstall of {id} has ended as {}. Its data is safe. Run this again when its workloads have gone.\n{}",
                <&str>::from(&outcome),
                advice::explain(id)
            ),
        }
    }
}

/// Unlike a failed test in a patch, an object that is invalid will not pass later.
fn unless_invalid(sent: Result<(), Error>) -> Result<Result<(), Error>, Error> {
    match sent {
        Err(error) if error.code() == Some(StatusCode::UNPROCESSABLE_ENTITY) => Err(error),
        sent => Ok(sent),
    }
}

async fn create_namespace(cluster: &Cluster, name: &str, progress: &mut Progress) -> Result<()> {
    let metadata = ObjectMeta { name: Some(name.to_owned()), ..ObjectMeta::default() };
    let namespace = Namespace { metadata, ..Namespace::default() };
    loop {
        let created = match cluster.create(&namespace, false).await {
            Err(error) if error.is_conflict() => Ok(()),
            created => unless_invalid(created.map(drop))?,
        };
        if progress
            .after(created)
            .await
            .with_context(|| format!("cannot create namespace {name}"))?
        {
            return Ok(());
        }
        progress.say(format!("the API server to create namespace {name}"));
    }
}
