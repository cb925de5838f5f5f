//! Asks Flux to try again, where it would otherwise wait for its next interval or for ever:
//!
//! - a delete that was refused has since been allowed;
//! - a Kustomization is missing, because its parent applied it while the old one was still being deleted;
//! - a root was renamed, and would not prune what still has the old one's labels.

use std::collections::HashMap;
use std::iter::successors;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::{FutureExt, stream};
use helmfence_cluster::actions::Error;
use helmfence_core::policy::Mode;
use helmfence_core::rules::DeleteVerdict;
use helmfence_core::steps::keeper::Task;
use kube::runtime::controller::Action;
use parking_lot::Mutex;
use prometheus_client::registry::Registry;

use super::Context;
use crate::prelude::*;

const LOOK_AGAIN: Duration = Duration::from_secs(3);

/// Two Kustomizations can apply each other.
const DEEPEST: usize = 32;

/// What each was last asked for, so that a request that does not help is not repeated.
type Asked = Mutex<HashMap<ObjectId, Vec<ObjectId>>>;

pub fn start(context: &Arc<Context>, _: &mut Registry) -> BoxFuture<'static, ()> {
    let asked = Arc::new(Asked::default());
    let of_kind = |kind: &Kind| {
        let asked = asked.clone();
        context.control(kind.clone(), stream::empty(), move |context, object| {
            let asked = asked.clone();
            async move { reconcile(&context, &object, &asked).await }
        })
    };
    futures::future::join_all(RECONCILED.iter().map(of_kind)).map(drop).boxed()
}

async fn reconcile(context: &Context, object: &Object, asked: &Asked) -> Result<Action, Error> {
    let is_at_work = object.is_applying() || object.unfinished_action().is_some();
    if object.is_suspended()
        || (is_at_work && !object.is_terminating())
        || context.writer.policy.mode == Mode::Observe
    {
        return Ok(Action::await_change());
    }
    let waits = refused(object, &context.writer.policy);
    let (mut reasons, mut is_waiting) = (Vec::new(), !waits.is_empty());
    if is_waiting {
        reasons.extend(waits.into_iter().filter(|id| is_let_through(context, id, object)));
    }
    let is_ready = !object.is_release() && !object.is_terminating() && object.failure().is_none();
    for child in
        object.entries().filter(|id| is_ready && id.kind == Kind::Kustomization && id.is_local())
    {
        match context.cache.get(&child) {
            Some(found) => is_waiting |= found.is_terminating(),
            None if context.writer.cluster.read(&child).await?.is_none() => reasons.push(child),
            None => {}
        }
    }
    if let Some(former) = object.parent().filter(|_| is_ready && object.applies_itself()) {
        match context.cache.get(&former) {
            Some(_) => is_waiting = true,
            None => reasons.push(former),
        }
    }
    if reasons.is_empty() {
        asked.lock().remove(&object.id);
    } else if asked.lock().get(&object.id) != Some(&reasons) {
        context.writer.cluster.request_reconcile(&object.id).await?;
        tracing::info!(release = %object.id.label(), "the keeper asked for a reconcile, because of {}", some_of_any_kind(&reasons));
        context.keeper_writes.count(Task::Reconcile.into());
        let mut asked = asked.lock();
        asked.retain(|id, _| context.cache.get(id).is_some());
        asked.insert(object.id.clone(), reasons);
    }
    Ok(if is_waiting { Action::requeue(LOOK_AGAIN) } else { Action::await_change() })
}

/// Whether Git or a label has lifted what refused this delete. The cache does not show all that a namespace
/// holds, so the mere lack of a refusal is not enough.
fn is_let_through(context: &Context, id: &ObjectId, parent: &Object) -> bool {
    let (cache, policy) = (&context.cache, &context.writer.policy);
    let refused = cache.get(id).unwrap_or_else(|| parent.delivered(id, policy).into());
    let lineage = successors(cache.get(&parent.id), |it| cache.get(&it.parent()?)).take(DEEPEST);
    let graph = Graph::new(lineage.chain(cache.get(&ObjectId::of_namespace(id.place()))));
    match assess_delete(&refused, Actor::Flux, Timestamp::now(), &ServerView::of(&graph), policy) {
        DeleteVerdict::Waived(_) => true,
        DeleteVerdict::Unprotected => graph.allowing(id, Some(parent.id.clone())).is_some(),
        DeleteVerdict::Refused { .. } | DeleteVerdict::Unknown => false,
    }
}

/// The objects whose deletes it may have been refused.
fn refused(object: &Object, policy: &Policy) -> Vec<ObjectId> {
    // A deleted Kustomization does not say what holds it up.
    let is_pruning = !object.is_release() && object.is_being_removed();
    let listed = object.entries().filter(|id| {
        is_pruning && (id.kind == Kind::HelmRelease || policy.is_stateful_kind(&id.kind))
    });
    object.refused_deletes().chain(listed).collect()
}
