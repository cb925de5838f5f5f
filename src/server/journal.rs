//! Writes the journal in the background, at a bounded rate. A review only adds to a batch in memory.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use backon::BackoffBuilder;
use helmfence_cluster::{Error, back_off};
use helmfence_core::audit::Record;
use helmfence_core::audit::journal::{Item, Shard, ShardId, Stored, Unreadable};
use k8s_openapi::api::core::v1::ConfigMap;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use tokio::sync::Notify;
use tokio::time::{Interval, MissedTickBehavior, interval, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::prelude::*;

/// Between any two writes of one replica.
const PACE: Duration = Duration::from_millis(500);
/// Between two writes of one shard, which is all that a looping controller touches.
const SHARD_PACE: Duration = Duration::from_secs(5);
/// How often an idle shard is read, and begun again if somebody has emptied it.
const CHECK_INTERVAL: Duration = Duration::from_secs(600);

#[derive(Default)]
struct Pending {
    batch: Mutex<Shard>,
    added: Notify,
}

/// The default keeps nothing, for a server with no cluster.
#[derive(Default)]
pub struct Journal {
    pending: HashMap<ShardId, Arc<Pending>>,
    closing: CancellationToken,
    writers: TaskTracker,
}

impl Journal {
    pub fn start(cluster: &Cluster, namespace: &str, identity: &str, failures: &Counter) -> Self {
        let mut journal = Self::default();
        let mut pace = interval(PACE);
        pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let pace = Arc::new(tokio::sync::Mutex::new(pace));
        for id in ShardId::all() {
            let writer = ShardWriter {
                cluster: cluster.clone(),
                namespace: namespace.to_owned(),
                name: id.to_string(),
                identity: identity.to_owned(),
                pending: journal.pending.entry(id).or_default().clone(),
                pace: pace.clone(),
                closing: journal.closing.clone(),
                failures: failures.clone(),
            };
            journal.writers.spawn(writer.run());
        }
        journal
    }

    /// Never waits for the cluster.
    pub fn add(&self, record: Record) {
        let Some(item) = Item::of(record) else { return };
        if let Some(pending) = self.pending.get(&item.shard()) {
            pending.batch.lock().add(item);
            pending.added.notify_one();
        }
    }

    /// Writes what is pending at once, and ends.
    pub async fn close(&self) {
        self.closing.cancel();
        self.writers.close();
        self.writers.wait().await;
    }
}

struct ShardWriter {
    cluster: Cluster,
    namespace: String,
    name: String,
    identity: String,
    pending: Arc<Pending>,
    pace: Arc<tokio::sync::Mutex<Interval>>,
    closing: CancellationToken,
    failures: Counter,
}

impl ShardWriter {
    async fn run(self) {
        self.store(Shard::default()).await;
        loop {
            let due = async {
                _ = timeout(CHECK_INTERVAL, self.pending.added.notified()).await;
                self.wait_for_turn().await;
            };
            let is_last = self.closing.run_until_cancelled(due).await.is_none();
            let batch = std::mem::take(&mut *self.pending.batch.lock());
            if !(is_last && batch.is_empty()) {
                self.store(batch).await;
            }
            if is_last {
                return;
            }
            self.closing.run_until_cancelled(sleep(SHARD_PACE)).await;
        }
    }

    async fn wait_for_turn(&self) {
        self.pace.lock().await.tick().await;
    }

    /// Tries until it succeeds, or fails while the server is closing.
    async fn store(&self, batch: Shard) {
        let id = format!("{} {}", self.identity, Timestamp::now());
        let mut delays = back_off(Duration::from_secs(1), Duration::from_mins(1)).build();
        while let Err(error) = self.try_to_store(&id, &batch).await {
            let mut delay = Duration::ZERO;
            if !error.downcast_ref().is_some_and(Error::is_conflict) {
                self.failures.inc();
                let (namespace, name) = (&self.namespace, &self.name);
                tracing::warn!(
                    error = format!("{error:#}"),
                    "cannot write the journal's ConfigMap {namespace}/{name}"
                );
                if self.closing.is_cancelled() {
                    return;
                }
                delay = delays.next().unwrap_or_default();
            }
            let pause = async {
                sleep(delay).await;
                self.wait_for_turn().await;
            };
            self.closing.run_until_cancelled(pause).await;
        }
    }

    async fn try_to_store(&self, id: &str, batch: &Shard) -> Result<()> {
        let map = self.cluster.get::<ConfigMap>(Some(&self.namespace), &self.name).await?;
        let mut map = map.context("it does not exist; upgrade the chart to make it again")?;
        let mut stored = match Stored::read(&map) {
            Ok(Some(_)) if batch.is_empty() => return Ok(()),
            Ok(stored) => stored,
            Err(error @ Unreadable::Later(_)) => return Err(error.into()),
            Err(error) => {
                tracing::error!(%error, "beginning the journal's ConfigMap {} again", self.name);
                None
            }
        }
        .unwrap_or_else(|| Stored::begin(Timestamp::now()));
        if stored.add(id, batch) {
            stored.write(&mut map)?;
            self.cluster.replace(&map).await?;
        }
        Ok(())
    }
}
