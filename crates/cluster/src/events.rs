//! Events on releases, posted in the background at a bounded rate.
//!
//! An Event is never the only record, so one that is dropped or refused is only counted.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use helmfence_core::prelude::*;
use k8s_openapi::api::core::v1::ObjectReference;
use kube::runtime::events::{Event, EventType, Recorder, Reporter};
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior};

use crate::Cluster;

const QUEUE_LENGTH: usize = 256;
const PACE: Duration = Duration::from_millis(100);
/// A controller that loops on a refusal gets one Event in this time.
const QUIET_PERIOD: Duration = Duration::from_secs(60);
/// A recorder keeps every Event for six minutes, to count repeats. At `PACE` that is megabytes.
const EVENTS_PER_RECORDER: usize = 100;
/// The API server's limit.
const LONGEST_NOTE: usize = 1024;

#[derive(Clone)]
pub struct Events {
    queue: mpsc::Sender<(ObjectReference, Event)>,
    /// When each was last queued, by release uid, reason and action. `PACE` bounds its size.
    recent: Arc<Mutex<HashMap<[String; 3], Instant>>>,
    dropped: Counter,
}

impl Events {
    pub fn start(cluster: &Cluster, instance: &str, dropped: Counter) -> Self {
        let reporter =
            Reporter { controller: "helmfence".to_owned(), instance: Some(instance.to_owned()) };
        let client = cluster.client.clone();
        let new_recorder = move || Recorder::new(client.clone(), reporter.clone());
        let (queue, mut queued) = mpsc::channel::<(ObjectReference, Event)>(QUEUE_LENGTH);
        let (timeout, failed) = (cluster.timeout, dropped.clone());
        tokio::spawn(async move {
            let mut pace = tokio::time::interval(PACE);
            pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
            loop {
                let recorder = new_recorder();
                for _ in 0..EVENTS_PER_RECORDER {
                    let Some((release, event)) = queued.recv().await else { return };
                    pace.tick().await;
                    let posted =
                        tokio::time::timeout(timeout, recorder.publish(&event, &release)).await;
                    if !matches!(posted, Ok(Ok(()))) {
                        tracing::debug!(outcome = ?posted, "an Event was not posted");
                        failed.inc();
                    }
                }
            }
        });
        Self { queue, recent: Arc::default(), dropped }
    }

    /// Returns at once. `reason` is in UpperCamelCase, and `action` tells Events of one reason apart.
    pub fn post(&self, release: &Object, reason: &str, action: &str, note: &str) {
        self.post_for(&release.uid, release, reason, action, note);
    }

    /// The same, where all objects of one `group` share one Event a minute.
    pub fn post_for(&self, group: &str, release: &Object, reason: &str, action: &str, note: &str) {
        let key = [group, reason, action].map(str::to_owned);
        let mut recent = self.recent.lock();
        let is_recent = |queued: &Instant| queued.elapsed() < QUIET_PERIOD;
        if recent.get(&key).is_some_and(is_recent) {
            return;
        }
        let Ok(slot) = self.queue.try_reserve() else {
            self.dropped.inc();
            return;
        };
        recent.retain(|_, queued| is_recent(queued));
        recent.insert(key, Instant::now());
        let regarding = ObjectReference {
            api_version: Some(release.id.kind.api_version()),
            kind: Some(release.id.kind.name().to_owned()),
            namespace: Some(release.id.namespace.clone()),
            name: Some(release.id.name.clone()),
            uid: Some(release.uid.clone()),
            ..ObjectReference::default()
        };
        let event = Event {
            type_: EventType::Warning,
            reason: reason.to_owned(),
            action: shorten(action, 128).into_owned(),
            note: Some(shorten(&clean(note), LONGEST_NOTE).into_owned()),
            secondary: None,
        };
        slot.send((regarding, event));
    }
}
