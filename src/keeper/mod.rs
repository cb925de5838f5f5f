//! The controller that looks after the own fence, evicts releases of unreachable clusters, and lets
//! waiting Kustomizations go.
//!
//! Every replica follows the releases, and only the holder of a Lease acts. Each write is tied to
//! the version that was read, so two that both believe that they lead do no harm.

pub mod decide;
mod kustomizations;
mod metrics;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use decide::{Decision, Task};
use futures::future::join_all;
use futures::{FutureExt, Stream, StreamExt, stream};
use jiff::Timestamp;
use kube::runtime::controller::{self, Action, Controller};
use kube::runtime::reflector::ObjectRef;
pub use metrics::Metrics;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::actions::{self, Edit, Sent, Writer};
use crate::cluster::{Cache, Changes, Events, FluxPresence, Watched};
use crate::kinds::{Kind, RECONCILED};
use crate::object::{OWN_FENCE, Object, ObjectId};
use crate::rules::advice;

const CONCURRENCY: u16 = 8;
const FIRST_RETRY: Duration = Duration::from_secs(1);
/// For what no watch announces. It also renews a held delete's Event, which expires in an hour.
const LOOK_AGAIN: Duration = Duration::from_secs(300);

pub struct Keeper {
    pub writer: Writer,
    pub flux: Arc<FluxPresence>,
    pub cache: Cache,
    pub events: Events,
    pub metrics: Metrics,
    pub wanted_back: kustomizations::WantedBack,
}

/// Each failing object's last pause, and when that ends.
#[derive(Default)]
struct BackOff(Mutex<HashMap<ObjectId, (Duration, Instant)>>);

impl BackOff {
    fn after_failure(&self, id: &ObjectId) -> Duration {
        let mut pauses = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        // One that did not fail again soon after its pause has succeeded, or is gone.
        pauses.retain(|_, (_, end)| end.elapsed() < Duration::from_mins(1));
        let pause = pauses.get(id).map_or(FIRST_RETRY, |(last, _)| LOOK_AGAIN.min(*last * 2));
        pauses.insert(id.clone(), (pause, Instant::now() + pause));
        pause
    }
}

impl Keeper {
    /// `changes` are the cache's streams, which this keeps polled.
    pub async fn run(self, changes: HashMap<Kind, Changes>, is_leader: watch::Receiver<bool>) {
        let keeper = Arc::new(self);
        let follow = |(kind, changes): (Kind, Changes)| match RECONCILED.contains(&kind) {
            true => keeper.clone().control(kind, changes, is_leader.clone()).boxed(),
            false => changes.for_each(|_| async {}).boxed(),
        };
        join_all(changes.into_iter().map(follow)).await;
    }

    async fn control(
        self: Arc<Self>,
        kind: Kind,
        changes: Changes,
        is_leader: watch::Receiver<bool>,
    ) {
        let mut controller =
            Controller::for_stream_with(changes.map(Ok), self.cache.store(kind), kind)
                .with_config(controller::Config::default().concurrency(CONCURRENCY))
                .reconcile_all_on(elections(is_leader.clone()));
        // A waiting Kustomization is looked at every few seconds anyway.
        if kind == Kind::HelmRelease {
            controller = controller.reconcile_on(self.fenced_in_what_ends());
        }
        let reconcile = move |watched: Arc<Watched>, keeper: Arc<Self>| {
            let leads = *is_leader.borrow();
            async move {
                match kind {
                    _ if !leads => Ok(Action::await_change()),
                    Kind::Kustomization => keeper.reconcile_kustomization(&watched.object).await,
                    _ => keeper.reconcile(&watched.object).await,
                }
            }
        };
        let back_off = BackOff::default();
        let retry = move |watched: Arc<Watched>, error: &actions::Error, keeper: Arc<Self>| {
            let pause = back_off.after_failure(&watched.object.id);
            tracing::warn!(release = %watched.object.id.label(), error = ?error.to_string(), "the keeper will try again in {pause:?}");
            keeper.metrics.failures.inc();
            Action::requeue(pause)
        };
        controller.run(reconcile, retry, self).for_each(|_| async {}).await;
    }

    fn fenced_in_what_ends(&self) -> impl Stream<Item = ObjectRef<Watched>> + Send + use<> {
        let cache = self.cache.clone();
        self.writer.cluster.watch_endings(Kind::HelmRelease).flat_map(move |namespace| {
            let mut fenced = Vec::new();
            cache.for_each(Kind::HelmRelease, |release| {
                let is_in_it = namespace.as_ref().is_none_or(|name| *name == release.id.namespace);
                fenced.extend(
                    (is_in_it && release.has_finalizer(OWN_FENCE)).then(|| release.id.clone()),
                );
            });
            stream::iter(fenced)
                .map(|id| ObjectRef::new_with(&id.name, id.kind).within(&id.namespace))
        })
    }

    async fn reconcile(&self, release: &Object) -> Result<Action, actions::Error> {
        let is_ending = decide::could_give_way(release)
            && self.writer.cluster.is_namespace_or_crd_terminating(&release.id).await?;
        let (task, edit) =
            match decide::decide(release, &self.writer.policy, is_ending, Timestamp::now()) {
                Decision::Nothing => return Ok(Action::await_change()),
                Decision::Wait(time) => return Ok(Action::requeue(time.min(LOOK_AGAIN))),
                Decision::HeldDelete => {
                    self.announce_held_delete(release);
                    return Ok(Action::requeue(LOOK_AGAIN));
                }
                Decision::Write(task, edit) => (task, edit),
            };
        if task == Task::AddFence && self.flux.is_absent(Instant::now()).await == Ok(true) {
            return Ok(Action::requeue(LOOK_AGAIN));
        }
        self.write(release, task, *edit).await.map(|_| Action::await_change())
    }

    /// Whether it was written. After a lost race, the newer version is on its way through the watch.
    async fn write(&self, object: &Object, task: Task, edit: Edit) -> Result<bool, actions::Error> {
        let is_written = !matches!(self.writer.send(object, edit).await?, Sent::Overtaken(_));
        if is_written {
            tracing::info!(release = %object.id.label(), task = <&str>::from(task), "the keeper wrote");
            self.metrics.writes.get_or_create(&[("task", task.into())]).inc();
        }
        Ok(is_written)
    }

    fn announce_held_delete(&self, release: &Object) {
        let decisions = advice::decisions(&release.id);
        let remedies: Vec<_> = decisions
            .iter()
            .map(|advice| format!("To {}: `{}`.", advice.purpose, advice.command))
            .collect();
        let note = format!(
            "Deleted while suspended, and held until somebody decides. {} Suspended by: {}.",
            remedies.join(" "),
            release.describe_holders()
        );
        self.events.post(release, "DeleteHeld", "AwaitDecision", &note);
    }
}

/// Yields each time that this replica takes the lead.
fn elections(is_leader: watch::Receiver<bool>) -> impl Stream<Item = ()> + Send {
    stream::unfold(is_leader, |mut is_leader| async {
        while is_leader.changed().await.is_ok() {
            if *is_leader.borrow_and_update() {
                return Some(((), is_leader));
            }
        }
        None
    })
}
