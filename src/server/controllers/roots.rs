//! Lets a root Kustomization that was renamed in Git hand over to the new one.
//!
//! Both apply the same folder, so any object may carry the labels of either. The old root's delete
//! would prune those that carry its own, and the new root may be among them. So that delete is refused
//! until it prunes nothing.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use helmfence_cluster::actions::Error;
use helmfence_core::object::DeletionPolicy;
use helmfence_core::policy::Mode;
use helmfence_core::steps::Edit;
use helmfence_core::steps::keeper::Task;
use kube::runtime::controller::Action;
use prometheus_client::registry::Registry;

use super::Context;
use crate::prelude::*;

const LOOK_AGAIN: Duration = Duration::from_secs(3);

pub fn start(context: &Arc<Context>, _: &mut Registry) -> BoxFuture<'static, ()> {
    context.control(Kind::Kustomization, futures::stream::empty(), |context, object| async move {
        reconcile(&context, &object).await
    })
}

async fn reconcile(context: &Context, root: &Object) -> Result<Action, Error> {
    let has_left_git = root.is_prune_refused_for(root) && !root.is_terminating();
    if !has_left_git || !root.means_to_prune() || context.writer.policy.mode == Mode::Observe {
        return Ok(Action::await_change());
    }
    if context.cache.graph().successor_of(root).is_some() {
        let orphan = Some(DeletionPolicy::Orphan);
        let edit = Edit::patch(root, |wanted| wanted.spec.deletion_policy = orphan);
        context.write(root, Task::HandOver, edit).await?;
    }
    Ok(Action::requeue(LOOK_AGAIN))
}
