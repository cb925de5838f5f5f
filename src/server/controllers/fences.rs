//! The controller that looks after the own fence, and evicts releases of unreachable clusters.

use std::sync::Arc;

use futures::future::BoxFuture;
use futures::{StreamExt, stream};
use helmfence_cluster::actions::Error;
use helmfence_core::steps::keeper::{Decision, Task, could_give_way, decide};
use kube::runtime::controller::Action;
use kube::runtime::reflector::ObjectRef;
use prometheus_client::registry::Registry;
use tokio::time::Instant;

use super::{Context, LOOK_AGAIN};
use crate::prelude::*;
use crate::server::metrics::register_gauges;

pub fn start(context: &Arc<Context>, registry: &mut Registry) -> BoxFuture<'static, ()> {
    let (cache, policy) = (context.cache.clone(), context.writer.policy.clone());
    register_gauges(registry, move || super::metrics::gauges(&cache, &policy));
    let cache = context.cache.clone();
    let in_what_ends =
        context.writer.cluster.watch_endings(Kind::HelmRelease).flat_map(move |namespace| {
            let mut fenced = cache.all(&Kind::HelmRelease);
            fenced.retain(|it| {
                it.has_finalizer(OWN_FENCE)
                    && namespace.as_ref().is_none_or(|name| *name == it.id.namespace)
            });
            stream::iter(fenced).map(|it| {
                ObjectRef::new_with(&it.id.name, Kind::HelmRelease).within(&it.id.namespace)
            })
        });
    context.control(Kind::HelmRelease, in_what_ends, reconcile)
}

async fn reconcile(context: Arc<Context>, release: Arc<Object>) -> Result<Action, Error> {
    let Context { writer, flux, .. } = &*context;
    let is_ending = could_give_way(&release)
        && writer.cluster.is_namespace_or_crd_terminating(&release.id).await?;
    match decide(&release, &writer.policy, is_ending, Timestamp::now()) {
        Decision::Nothing => return Ok(Action::await_change()),
        Decision::Wait(time) => return Ok(Action::requeue(time.min(LOOK_AGAIN))),
        Decision::HeldDelete => context.records.events.post(
            &release,
            "DeleteHeld",
            "AwaitDecision",
            &held_delete(&release),
        ),
        Decision::Write(Task::AddFence, _) if flux.is_absent(Instant::now()).await == Ok(true) => {}
        Decision::Write(task, edit) => {
            return context.write(&release, task, *edit).await.map(|_| Action::await_change());
        }
    }
    Ok(Action::requeue(LOOK_AGAIN))
}

fn held_delete(release: &Object) -> String {
    let decisions = advice::decisions(&release.id);
    let remedies =
        decisions.iter().map(|it| format!("To {}: `{}`.", it.purpose, it.command)).join(" ");
    let holders = release.describe_holders();
    format!(
        "Deleted while suspended, and held until somebody decides. {remedies} Suspended by: {holders}."
    )
}
