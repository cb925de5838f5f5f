//! The controller that keeps copies of deleted Secrets.
//!
//! Every replica watches and copies, so that no delete falls between two leaders. A copy is named by
//! its original's uid, so the second replica's write changes nothing. Only the leader expires them.

mod index;
mod keep;
mod metrics;
mod watch;

use std::collections::BTreeSet;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use backon::Retryable;
use futures::future::BoxFuture;
use futures::{FutureExt, Stream, StreamExt};
use helmfence_cluster::{Error, back_off};
use helmfence_core::secrets::{Entry, LostVolume};
use index::Index;
use metrics::{Metrics, Task};
use prometheus_client::registry::Registry;
use tokio::time::{Instant, sleep};

use super::Context;
use crate::prelude::*;

const CALL_TIME: Duration = Duration::from_secs(10);
const SWEEP_INTERVAL: Duration = Duration::from_secs(5);

struct SecretController {
    cluster: Cluster,
    context: Arc<Context>,
    /// A lock that can be waited on.
    index: tokio::sync::watch::Sender<Index>,
    metrics: Metrics,
}

pub fn start(context: &Arc<Context>, registry: &mut Registry) -> BoxFuture<'static, ()> {
    let (index, counted) = tokio::sync::watch::channel(Index::default());
    let metrics = Metrics::register(registry, move || counted.borrow().store.size());
    if !context.writer.policy.keeps_volumes() {
        return std::future::pending().boxed();
    }
    let cluster = context.writer.cluster.with_timeout(CALL_TIME);
    SecretController { cluster, context: context.clone(), index, metrics }.run().boxed()
}

impl SecretController {
    fn home(&self) -> &str {
        &self.context.writer.policy.namespace
    }

    /// Never returns. It does what its rights allow, so the chart's `readAll` needs no flag.
    async fn run(self) {
        loop {
            self.wait_for_rights().await;
            tokio::select! {
                () = self.follow(self.cluster.watch_kept_secrets(self.home()), Index::follow_copies) => {}
                () = self.follow(self.cluster.watch_typed(), Index::follow_volumes) => {}
                () = self.sweep() => {}
                () = self.pass_on_changes() => {}
                () = self.watch_until_forbidden() => {}
            }
            self.index.send_replace(Index::default());
            sleep(SWEEP_INTERVAL).await;
        }
    }

    async fn wait_for_rights(&self) {
        let mut has_told = false;
        let ask = || self.cluster.secret_position_now(self.home());
        let tell = |error: &Error, _| {
            if error.is_forbidden() && !std::mem::replace(&mut has_told, true) {
                tracing::info!("the server may not read Secrets, so it keeps none");
            }
        };
        _ = ask.retry(back_off(Duration::from_secs(1), Duration::from_mins(1))).notify(tell).await;
    }

    async fn follow<E>(&self, events: impl Stream<Item = E>, note: fn(&mut Index, E)) {
        let mut events = pin!(events);
        while let Some(event) = events.next().await {
            self.index.send_modify(|index| note(index, event));
        }
    }

    /// Names the namespaces in which the volume controller should look for a lost Secret to tell of. A new
    /// leader names them all, and so does each hour, for the reminders.
    async fn pass_on_changes(&self) {
        let mut all_named_at: Option<Instant> = None;
        loop {
            sleep(Duration::from_secs(2)).await;
            let mut changed = BTreeSet::new();
            self.index.send_modify(|index| changed = std::mem::take(&mut index.changed));
            if !*self.context.is_leader.borrow() || !self.index.borrow().is_filled() {
                all_named_at = None;
                continue;
            }
            if all_named_at.is_none_or(|time| time.elapsed() > Duration::from_hours(1)) {
                changed.extend(self.index.borrow().store.namespaces().map(str::to_owned));
                all_named_at = Some(Instant::now());
            }
            self.context.with_changed_copies.lock().extend(changed);
        }
    }

    async fn sweep(&self) {
        let mut pause = SWEEP_INTERVAL;
        loop {
            sleep(pause).await;
            let began = Instant::now();
            if *self.context.is_leader.borrow() && self.index.borrow().is_filled() {
                let surplus = self.index.borrow().surplus();
                self.delete(Task::Evict, surplus).await;
                if let Err(error) = self.expire().await {
                    self.note_failure("list the volumes", &error);
                }
            }
            // So that listing takes a tenth of the time at most.
            pause = (began.elapsed() * 10).clamp(SWEEP_INTERVAL, Duration::from_mins(5));
        }
    }

    /// That cannot be undone, so which volumes need a copy comes from a fresh listing.
    async fn expire(&self) -> Result<(), Error> {
        let is_any_due = {
            let index = self.index.borrow();
            !index.expired(&index.lost_volumes(), Timestamp::now()).is_empty()
        };
        if is_any_due {
            let lost = self.cluster.list_typed(&Scope::default(), |it| LostVolume::of(&it)).await?;
            let expired = self.index.borrow().expired(&Vec::from_iter(&lost), Timestamp::now());
            self.delete(Task::Expire, expired).await;
        }
        Ok(())
    }

    /// Each copy comes with the namespace of its original.
    async fn delete(&self, task: Task, copies: Vec<(String, Entry)>) {
        let delete = async |(namespace, entry): (String, Entry)| {
            let Entry { name, resource_version, original, .. } = entry;
            match self.cluster.delete_copy(self.home(), &name, resource_version).await {
                Ok(()) => {
                    self.index.send_modify(|index| index.store.remove(&namespace, &name));
                    self.note_write(task, &format!("{namespace}/{original}"), &name);
                }
                // Somebody has extended it, and the newer version is on its way through the watch.
                Err(error) if error.is_conflict() => {}
                Err(error) => self.note_failure("delete the copy of a Secret", &error),
            }
        };
        concurrently(copies, delete).await;
    }

    fn note_write(&self, task: Task, secret: &str, copy: &str) {
        tracing::info!(secret, copy, task = <&str>::from(task), "the Secret controller wrote");
        self.metrics.writes.count(task.into());
    }

    fn note_failure(&self, what: &str, error: &Error) {
        tracing::warn!(error = ?error.to_string(), "cannot {what}");
        self.metrics.writes.failures.inc();
    }
}
