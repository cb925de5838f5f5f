//! The stand-in as a controller: a watch, a queue and one worker.

use std::collections::{HashMap, VecDeque};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt};
use kube::runtime::watcher::Event;
use serde_json::Value;
use tokio::sync::{Mutex, mpsc};
use tokio::task::JoinHandle;
use tokio::time::sleep;

use super::{Outcome, StandIn};
use crate::ReleaseRef;
use crate::release::{API_VERSION, REQUESTED_AT};

const RETRY: Duration = Duration::from_millis(250);

/// Each pass begins from a fresh read, so that tests are repeatable.
pub(in crate::helm_controller) struct Background {
    task: JoinHandle<()>,
    /// Held for the length of a pass.
    turn: Arc<Mutex<()>>,
}

impl Background {
    pub fn start(controller: StandIn, namespace: &str) -> Self {
        let events = controller.actor.watch(API_VERSION, "HelmRelease", Some(namespace));
        let turn = Arc::new(Mutex::new(()));
        let (queue, woken) = mpsc::unbounded_channel();
        let worker = work(controller, turn.clone(), queue.clone(), woken);
        let task = tokio::spawn(async {
            tokio::join!(watch(events, queue), worker);
        });
        Self { task, turn }
    }

    pub async fn stop(self) {
        let _turn = self.turn.clone().lock_owned().await;
        self.kill().await;
    }

    pub async fn kill(mut self) {
        self.task.abort();
        _ = (&mut self.task).await;
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn watch(events: impl Stream<Item = Event<Value>>, queue: mpsc::UnboundedSender<ReleaseRef>) {
    let (mut events, mut seen) = (pin!(events), HashMap::new());
    while let Some(event) = events.next().await {
        match event {
            Event::Apply(object) => {
                let metadata = &object["metadata"];
                let trigger =
                    (metadata["generation"].clone(), metadata["annotations"][REQUESTED_AT].clone());
                if seen.insert(metadata["uid"].clone(), trigger.clone()) != Some(trigger) {
                    _ = queue.send((&object).into());
                }
            }
            Event::Delete(object) => drop(seen.remove(&object["metadata"]["uid"])),
            _ => {}
        }
    }
}

async fn work(
    controller: StandIn,
    turn: Arc<Mutex<()>>,
    queue: mpsc::UnboundedSender<ReleaseRef>,
    mut woken: mpsc::UnboundedReceiver<ReleaseRef>,
) {
    let mut due = VecDeque::new();
    let mut retries = HashMap::<ReleaseRef, JoinHandle<()>>::new();
    loop {
        if due.is_empty() {
            due.extend(woken.recv().await);
        }
        let _turn = turn.lock().await;
        // Several wake-ups for one release make one pass.
        while let Ok(release) = woken.try_recv() {
            if !due.contains(&release) {
                due.push_back(release);
            }
        }
        let Some(release) = due.pop_front() else {
            return;
        };
        if let Some(retry) = retries.remove(&release) {
            retry.abort();
        }
        if let Outcome::Failed(_) = controller.reconcile(&release).await {
            let (queue, again) = (queue.clone(), release.clone());
            let retry = tokio::spawn(async move {
                sleep(RETRY).await;
                _ = queue.send(again);
            });
            retries.insert(release, retry);
        }
    }
}
