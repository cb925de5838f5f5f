//! The controllers. Every replica follows the cluster, and only the holder of one Lease acts. Each write
//! is tied to the version that was read, so two that both believe that they lead do no harm.

mod fences;
mod kustomizations;
mod metrics;
mod reconciles;
mod roots;
mod secrets;
mod volumes;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff};
use futures::future::BoxFuture;
use futures::{FutureExt, Stream, StreamExt, stream};
use helmfence_cluster::actions::{Error, Sent};
use helmfence_cluster::{Cache, FluxPresence, Watched, back_off};
use helmfence_core::steps::Edit;
use helmfence_core::steps::keeper::Task;
use kube::runtime::controller::{self, Action, Controller};
use kube::runtime::reflector::ObjectRef;
pub use metrics::Writes;
use parking_lot::Mutex;
use prometheus_client::registry::Registry;
use tokio::sync::watch;

use super::notifier::Notifier;
use super::records::Records;
use crate::prelude::*;

/// Registers a controller's metrics, and gives the future that runs it.
type Start = fn(&Arc<Context>, &mut Registry) -> BoxFuture<'static, ()>;

pub const CONTROLLERS: &[Start] = &[
    fences::start,
    kustomizations::start,
    reconciles::start,
    roots::start,
    secrets::start,
    volumes::start,
];

const CONCURRENCY: u16 = 8;
/// For what no watch announces. It also renews a held delete's Event, which expires in an hour.
const LOOK_AGAIN: Duration = Duration::from_secs(300);

/// What every controller is given.
pub struct Context {
    pub writer: Writer,
    pub flux: Arc<FluxPresence>,
    pub cache: Cache,
    pub records: Arc<Records>,
    pub notifier: Notifier,
    /// Namespaces, from the controller that keeps Secrets to the one that tells of losses.
    pub with_changed_copies: Mutex<BTreeSet<String>>,
    pub is_leader: watch::Receiver<bool>,
    pub keeper_writes: Writes,
}

impl Context {
    /// Reconciles a cached kind while this replica leads: after each change, and whatever `triggers` names.
    fn control<F: Future<Output = Result<Action, Error>> + Send + 'static>(
        self: &Arc<Self>,
        kind: Kind,
        triggers: impl Stream<Item = ObjectRef<Watched>> + Send + 'static,
        reconcile: impl Fn(Arc<Self>, Arc<Object>) -> F + Send + 'static,
    ) -> BoxFuture<'static, ()> {
        let (changes, store) = self.cache.subscribe(&kind);
        let failing = Arc::<Mutex<HashMap<ObjectId, ExponentialBackoff>>>::default();
        let cured = failing.clone();
        let reconcile = move |watched: Arc<Watched>, context: Arc<Self>| {
            let (leads, cured) = (*context.is_leader.borrow(), cured.clone());
            let work = leads.then(|| reconcile(context, watched.object.clone()));
            async move {
                let action = match work {
                    Some(work) => work.await?,
                    None => Action::await_change(),
                };
                cured.lock().remove(&watched.object.id);
                Ok(action)
            }
        };
        let retry = move |watched: Arc<Watched>, error: &Error, context: Arc<Self>| {
            let (id, pauses) =
                (&watched.object.id, back_off(Duration::from_secs(1), LOOK_AGAIN / 2));
            let pause = failing
                .lock()
                .entry(id.clone())
                .or_insert(pauses.build())
                .next()
                .unwrap_or(LOOK_AGAIN);
            tracing::warn!(release = %id.label(), error = ?error.to_string(), "the keeper will try again in {pause:.0?}");
            context.keeper_writes.failures.inc();
            Action::requeue(pause)
        };
        Controller::for_stream_with(changes.map(Ok), store, kind)
            .with_config(controller::Config::default().concurrency(CONCURRENCY))
            .reconcile_all_on(elections(self.is_leader.clone()))
            .reconcile_on(triggers)
            .run(reconcile, retry, self.clone())
            .for_each(|_| async {})
            .boxed()
    }

    /// Whether it was written. After a lost race, the newer version is on its way through the watch.
    async fn write(&self, object: &Object, task: Task, edit: Edit) -> Result<bool, Error> {
        let is_written = !matches!(self.writer.send(object, edit).await?, Sent::Overtaken(_));
        if is_written {
            tracing::info!(release = %object.id.label(), task = <&str>::from(task), "the keeper wrote");
            self.keeper_writes.count(task.into());
        }
        Ok(is_written)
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
