//! The controller that keeps, expires and hands back volumes, by [`volumes::next_step`].
//!
//! Every replica follows the claims, so that the next leader has seen them too. Only the leader writes.

mod allowed;
mod index;
mod notices;
mod recipients;
mod table;

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use allowed::AllowedRemovals;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, stream};
use helmfence_cluster::{Error, Typed};
use helmfence_core::policy::KeepVolumes;
use helmfence_core::restore::finalizer;
use helmfence_core::volumes::{
    self, ClaimState, Exception, KeptVolume, Origin, PendingClaim, SavedClaim, Situation, State,
    Step, Task, Volume,
};
use index::{Entry, Index};
use k8s_openapi::api::core::v1::Namespace;
use kube::runtime::watcher::Event;
use parking_lot::Mutex;
use prometheus_client::registry::Registry;
use recipients::Recipients;
use strum::VariantNames;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, sleep_until};

use super::{Context, Writes};
use crate::prelude::*;
use crate::server::metrics::{Gauge, register_gauges};

const CONCURRENCY: usize = 16;
const CALL_TIME: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(5);
/// A sleeping machine's clock stands still, and somebody may set the time.
const LONGEST_WAIT: Duration = Duration::from_secs(300);

struct VolumeController {
    cluster: Cluster,
    policy: KeepVolumes,
    context: Arc<Context>,
    index: Arc<Mutex<Index>>,
    allowed: AllowedRemovals,
    recipients: Recipients,
    changed: Notify,
    /// Wakes the one task that expires volumes, which lists all of them first.
    expiring: Mutex<Vec<Volume>>,
    has_expiring: Notify,
    metrics: Writes,
}

pub fn start(context: &Arc<Context>, registry: &mut Registry) -> BoxFuture<'static, ()> {
    let (index, changed, expiring, has_expiring): (Arc<Mutex<Index>>, _, _, _) = Default::default();
    let (cluster, policy) =
        (context.writer.cluster.with_timeout(CALL_TIME), context.writer.policy.keeping());
    let counted = index.clone();
    register_gauges(registry, move || gauges(&counted.lock()));
    let metrics = Writes::register(registry, "volume", Task::VARIANTS);
    if context.writer.policy.gke_autopilot {
        return std::future::pending().boxed();
    }
    let controller = VolumeController {
        cluster,
        policy,
        context: context.clone(),
        index,
        recipients: Recipients::new(context.cache.clone()),
        allowed: AllowedRemovals::new(context.cache.clone()),
        changed,
        expiring,
        has_expiring,
        metrics,
    };
    controller.run(context.is_leader.clone()).boxed()
}

impl VolumeController {
    /// Never returns.
    async fn run(self, is_leader: watch::Receiver<bool>) {
        tokio::join!(
            self.follow(Index::follow_volumes),
            self.follow(Index::follow_claims),
            self.follow(Index::follow_namespaces),
            self.follow(Index::follow_classes),
            self.follow(Index::follow_stateful_sets),
            self.allowed.follow(),
            self.recipients.follow(),
            self.forget(),
            self.lead(is_leader),
        );
    }

    async fn follow<K: Typed>(&self, note: fn(&mut Index, Event<K>)) {
        let mut events = pin!(self.cluster.watch_typed::<K>());
        while let Some(event) = events.next().await {
            note(&mut self.index.lock(), event);
            self.changed.notify_one();
        }
    }

    async fn lead(&self, mut is_leader: watch::Receiver<bool>) {
        while is_leader.wait_for(|leads| *leads).await.is_ok() {
            self.index.lock().look_at_all();
            tokio::select! {
                _ = async { tokio::join!(self.work(), self.expire(), self.announce(), self.free_claims(), self.tell()) } => {}
                _ = is_leader.wait_for(|leads| !leads) => {}
            }
        }
        std::future::pending().await
    }

    async fn work(&self) {
        loop {
            let due =
                Some(self.index.lock()).filter(|it| it.is_filled()).map(|mut it| it.take_due());
            let reconcile = |name: Box<str>| async move {
                let entry = self.index.lock().entry(&name);
                let Some(entry) = entry else { return };
                if let Err(error) = self.reconcile(entry).await {
                    self.retry(&name, &error);
                }
            };
            stream::iter(due.into_iter().flatten())
                .for_each_concurrent(CONCURRENCY, reconcile)
                .await;
            let next =
                Some(self.index.lock()).filter(|it| it.is_filled()).and_then(|it| it.next_due());
            tokio::select! {
                () = self.changed.notified() => {}
                () = sleep_until(next.unwrap_or_else(|| Instant::now() + LONGEST_WAIT)) => {}
            }
        }
    }

    async fn reconcile(&self, mut entry: Entry) -> Result<(), Error> {
        self.confirm(&mut entry).await?;
        let Entry { volume, live_claim, former_claim, namespace, class, .. } = entry;
        let last_seen = former_claim.as_ref().map(|(claim, _)| claim);
        let claim = live_claim.as_ref().map_or(ClaimState::Gone(last_seen), ClaimState::Live);
        // A label that was seen earlier may have been taken off before the delete.
        let at_its_end = former_claim.as_ref().filter(|(_, is_final)| *is_final).map(|it| &it.0);
        let origin =
            Origin { claim: at_its_end, namespace: namespace.as_ref(), class: class.as_ref() };
        let (policy, now) = (&self.policy, Timestamp::now());
        let (surroundings, is_restore_under_way) =
            (&entry.surroundings, entry.is_restore_under_way);
        let is_allowed = last_seen.is_some_and(|it| {
            volume.is_exposed() && self.allowed.covers(&SavedClaim::of(it), surroundings)
        });
        let situation = Situation {
            volume: &volume,
            claim,
            origin,
            surroundings,
            is_allowed,
            is_restore_under_way,
            policy,
            now,
        };
        match volumes::next_step(&situation) {
            Step::Write(task, new) => return self.write(task, &volume, &new).await,
            Step::WaitUntil(time) => {
                let wait = time.duration_since(now).unsigned_abs().min(LONGEST_WAIT);
                self.index.lock().look_again(volume.name(), Instant::now() + wait);
            }
            Step::Expire => {
                self.expiring.lock().push(volume);
                self.has_expiring.notify_one();
            }
            // A claim that only the fresh read has shown may go before the watch has it.
            Step::Nothing if volume.is_exposed() => {
                self.index.lock().look_again(volume.name(), Instant::now() + RETRY);
            }
            Step::Nothing => {}
        }
        Ok(())
    }

    /// Reads afresh what a watch that lags would get wrong: that a claim is gone, and an opt-out.
    async fn confirm(&self, entry: &mut Entry) -> Result<(), Error> {
        let volume = &entry.volume;
        let is_unexplained = entry.live_claim.is_none() && entry.former_claim.is_none();
        let Some(id) = volume.claim_id().filter(|_| volume.phase() == "Bound") else {
            return Ok(());
        };
        if is_unexplained {
            let claim = self.cluster.claim(&id).await?;
            entry.live_claim = claim.filter(|it| Some(it.own_uid()) == volume.claim_uid());
        }
        let origin = Origin { namespace: entry.namespace.as_ref(), ..Origin::default() };
        if Exception::of_volume(volume, origin) == Some(Exception::NamespaceOptsOut) {
            let current = self.cluster.get::<Namespace>(None, &id.namespace).await?;
            let cached = entry.namespace.take();
            entry.namespace = cached.map(|it| self.index.lock().confirmed_namespace(it, current));
        }
        Ok(())
    }

    /// Erasing cannot be undone, so the other volumes' disks come from a fresh listing.
    async fn expire(&self) {
        loop {
            self.has_expiring.notified().await;
            let began = Instant::now();
            let volumes = std::mem::take(&mut *self.expiring.lock());
            let disks = self.cluster.disks().await;
            // So that listing takes a tenth of the time at most.
            let pause = sleep(began.elapsed() * 10);
            for volume in volumes {
                let Ok(disks) = disks.as_ref().inspect_err(|it| self.retry(volume.name(), it))
                else {
                    continue;
                };
                let (task, new) = volumes::expire(&volume, disks, Timestamp::now());
                _ = self
                    .write(task, &volume, &new)
                    .await
                    .inspect_err(|it| self.retry(volume.name(), it));
            }
            pause.await;
        }
    }

    async fn write(&self, task: Task, old: &Volume, new: &Volume) -> Result<(), Error> {
        self.cluster.write_changes(old, new).await?;
        let name: &str = task.into();
        tracing::info!(volume = old.name(), task = name, "the volume controller wrote");
        self.metrics.count(name);
        if let Some(mut change) = volumes::changes::between(old, new) {
            change.reason +=
                if task == Task::Spare { " Another volume has the same disk." } else { "" };
            self.context.records.of_volume(change, None);
        }
        Ok(())
    }

    fn retry(&self, volume: &str, error: &Error) {
        // After a lost race, the newer version is on its way through the watch.
        if !error.is_lost_race() && !error.is_not_found() {
            tracing::warn!(volume, error = ?error.to_string(), "the volume controller will try again");
            self.metrics.failures.inc();
        }
        self.index.lock().look_again(volume, Instant::now() + RETRY);
        self.changed.notify_one();
    }

    async fn forget(&self) {
        loop {
            sleep(LONGEST_WAIT).await;
            self.index.lock().forget_what_has_gone();
        }
    }

    /// Takes off the finalizers of a restore that was abandoned.
    async fn free_claims(&self) {
        loop {
            sleep(RETRY).await;
            let abandoned = self.index.lock().abandoned_claims(Timestamp::now());
            for claim in abandoned {
                let id = claim.id();
                match self.cluster.write_changes(&claim, &finalizer::removed(&claim)).await {
                    Ok(()) => {
                        tracing::info!(claim = %id, "the volume controller freed a claim of an abandoned restore");
                        self.metrics.count(Task::FreeClaim.into());
                    }
                    Err(error) if error.is_lost_race() || error.is_not_found() => {}
                    Err(error) => {
                        tracing::warn!(claim = %id, error = ?error.to_string(), "the volume controller will try again");
                        self.metrics.failures.inc();
                    }
                }
            }
        }
    }

    async fn announce(&self) {
        loop {
            sleep(RETRY).await;
            let pending = self.index.lock().announce_pending(Timestamp::now());
            for (claim, PendingClaim { reason, text }) in pending {
                let object =
                    Object { id: claim.id(), uid: claim.own_uid().into(), ..Object::default() };
                self.context.records.events.post(&object, reason, "Provision", &text);
            }
        }
    }
}

fn gauges(index: &Index) -> Vec<Gauge> {
    let (waiting, kept): (Vec<_>, Vec<_>) =
        index.unclaimed().partition(|it| it.state == State::Waiting);
    let bytes = KeptVolume::total_bytes(&kept);
    let old = Vec::from_iter(kept.iter().filter(|it| it.is_worth_an_alert()));
    let expires_soon = |it: &&&KeptVolume| {
        it.expires_at.is_some_and(|end| end.duration_since(Timestamp::now()).as_hours() < 24)
    };
    let expiring = old.iter().filter(expires_soon).count();
    vec![
        ("kept_volumes", "Volumes that are kept or reserved.", kept.len() as i64),
        ("kept_volume_bytes", "Their capacity.", bytes.try_into().unwrap_or(i64::MAX)),
        (
            "kept_old_volumes",
            "Those that are a loss, had existed for an hour, and will expire.",
            old.len() as i64,
        ),
        ("expiring_old_volumes", "Those of them that expire within a day.", expiring as i64),
        (
            "unerased_volumes",
            "Volumes that have expired, and that the provisioner fails to erase.",
            index.count_unerased(Timestamp::now()) as i64,
        ),
        (
            "waiting_volumes",
            "Volumes whose claim is gone, and that are not kept yet.",
            waiting.len() as i64,
        ),
    ]
}
