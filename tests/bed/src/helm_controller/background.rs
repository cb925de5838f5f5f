//! The stand-in as a controller: a watch, a queue and one worker.

use std::collections::{HashMap, VecDeque};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind, ResourceExt};
use kube::runtime::watcher::{self, Event};
use tokio::sync::{Mutex, OwnedMutexGuard, mpsc};
use tokio::task::JoinHandle;
use tokio::time::sleep;

use super::HelmController;
use super::pass::REQUESTED_AT;
use crate::ReleaseRef;

const RETRY: Duration = Duration::from_millis(250);

/// The stand-in running in the background. It stops when this is dropped.
///
/// Each pass begins from a fresh read, so that tests are repeatable. Use
/// [`HelmController::begin`] to act on an outdated copy.
#[must_use = "the controller stops when this is dropped"]
pub struct Background {
    task: JoinHandle<()>,
    /// Held for the length of a pass, and of a pause.
    turn: Arc<Mutex<()>>,
    pause: Mutex<Option<OwnedMutexGuard<()>>>,
}

impl Background {
    pub(super) fn start(controller: HelmController, namespace: Option<&str>) -> Self {
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(
            "helm.toolkit.fluxcd.io",
            "v2",
            "HelmRelease",
        ));
        let client = controller.actor.client();
        let api = match namespace {
            Some(namespace) => Api::namespaced_with(client, namespace, &resource),
            None => Api::all_with(client, &resource),
        };
        let turn = Arc::new(Mutex::new(()));
        let (queue, woken) = mpsc::unbounded_channel();
        let worker = work(controller, turn.clone(), queue.clone(), woken);
        let task = tokio::spawn(async {
            tokio::join!(watch(api, queue), worker);
        });
        Self { task, turn, pause: Mutex::default() }
    }

    /// Lets the current pass end and begins no other. Wake-ups are kept for later.
    pub async fn pause(&self) {
        let mut pause = self.pause.lock().await;
        if pause.is_none() {
            *pause = Some(self.turn.clone().lock_owned().await);
        }
    }

    /// Ends a pause.
    pub async fn resume(&self) {
        self.pause.lock().await.take();
    }

    /// Lets the current pass end, and stops.
    pub async fn stop(mut self) {
        self.pause().await;
        self.task.abort();
        let _ = (&mut self.task).await;
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn watch(api: Api<DynamicObject>, queue: mpsc::UnboundedSender<ReleaseRef>) {
    let mut seen = HashMap::new();
    let mut events = pin!(watcher::watcher(api, watcher::Config::default()));
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Apply(object) | Event::InitApply(object)) => {
                let trigger =
                    (object.metadata.generation, object.annotations().get(REQUESTED_AT).cloned());
                if seen.insert(object.uid(), trigger.clone()) != Some(trigger) {
                    let _ = queue
                        .send((object.namespace().unwrap_or_default(), object.name_any()).into());
                }
            }
            Ok(Event::Delete(object)) => drop(seen.remove(&object.uid())),
            Ok(Event::Init | Event::InitDone) => {}
            Err(_) => sleep(RETRY).await,
        }
    }
}

async fn work(
    controller: HelmController,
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
        if controller.reconcile(&release).await.is_err() {
            let (queue, again) = (queue.clone(), release.clone());
            let retry = tokio::spawn(async move {
                sleep(RETRY).await;
                let _ = queue.send(again);
            });
            retries.insert(release, retry);
        }
    }
}
