//! Lets a deleted Kustomization go whose prune is stuck on a protected object.
//!
//! It only ever retries that prune, and its parent cannot create it anew meanwhile. So a revert in
//! Git would heal nothing, and its namespace or its CRD would never go.

use std::collections::HashMap;
use std::time::Duration;

use futures::future::BoxFuture;
use helmfence_cluster::actions::{self};
use helmfence_core::policy::Mode;
use helmfence_core::rules::RECREATED_IN_GIT;
use helmfence_core::steps::Edit;
use helmfence_core::steps::keeper::Task;
use kube::runtime::controller::Action;
use parking_lot::Mutex;
use prometheus_client::registry::Registry;
use tokio::time::Instant;

use super::{Arc, Context};
use crate::prelude::*;

/// A parent that has just pruned a Kustomization writes its conditions first, and then its inventory.
const BETWEEN_READS: Duration = Duration::from_secs(5);

/// A prune that takes longer may be stuck on a labelled object that the server cannot see, such as a Secret.
const LONGEST_PRUNE: jiff::SignedDuration = jiff::SignedDuration::from_secs(30);

/// Since when each waiting Kustomization has been found in its parent's inventory, by uid.
#[derive(Default)]
struct RecreatedInGit(Mutex<HashMap<String, Instant>>);

impl RecreatedInGit {
    /// Notes one fresh read, and says whether an earlier one agrees with it.
    fn confirms(&self, uid: &str, is_listed: bool) -> bool {
        let mut since = self.0.lock();
        since.retain(|other, at| at.elapsed() < 12 * BETWEEN_READS && (is_listed || other != uid));
        is_listed
            && since.entry(uid.to_owned()).or_insert_with(Instant::now).elapsed() >= BETWEEN_READS
    }
}

/// Whether protection refuses the delete of something that it still has to prune.
fn is_stuck(kustomization: &Object, graph: &Graph, policy: &Policy) -> bool {
    let (view, now) = (ServerView::of(graph), Timestamp::now());
    let is_refused = |id: &ObjectId| {
        assess_delete(&graph.get_or_bare(id), Actor::Flux, now, &view, policy).is_refused()
    };
    graph.contents(kustomization).iter().filter(|id| id.is_local()).any(is_refused)
}

/// A suspended parent would not create it again, and one whose own prune of it fails does not want to.
/// In the middle of a pass, its inventory still lists what it has pruned.
fn is_wanted_by(kustomization: &Object, parent: &Object) -> bool {
    let is_listed = parent.status.inventory.as_ref().is_some_and(|it| it.lists(&kustomization.id));
    let is_at_rest = !parent.is_suspended() && !parent.is_applying();
    is_listed && is_at_rest && kustomization.detachment(Some(parent)).is_none()
}

pub fn start(context: &Arc<Context>, _: &mut Registry) -> BoxFuture<'static, ()> {
    let recreated = Arc::new(RecreatedInGit::default());
    // One that waits is looked at every few seconds, so it needs no other trigger.
    context.control(Kind::Kustomization, futures::stream::empty(), move |context, object| {
        let recreated = recreated.clone();
        async move { reconcile(&context, &object, &recreated).await }
    })
}

async fn reconcile(
    context: &Context,
    object: &Object,
    recreated: &RecreatedInGit,
) -> Result<Action, actions::Error> {
    let (cluster, policy) = (&context.writer.cluster, &context.writer.policy);
    if !object.is_being_removed() || !object.means_to_prune() || policy.mode == Mode::Observe {
        return Ok(Action::await_change());
    }
    let again = Action::requeue(BETWEEN_READS);
    let is_overdue = object.spec.kube_config.is_none()
        && object.deleted_at.is_some_and(|it| Timestamp::now().duration_since(it) > LONGEST_PRUNE);
    let seems_stuck = is_stuck(object, &context.cache.graph(), policy);
    if !seems_stuck && !is_overdue {
        return Ok(again);
    }
    let let_go = Edit::patch(object, |wanted| wanted.remove_finalizer(FLUX_FINALIZER));
    if seems_stuck && cluster.is_namespace_or_crd_terminating(&object.id).await? {
        // Its inventory still lists what it has pruned, and nothing will prune the rest afterwards.
        let fresh = context.cache.read_delete_context(object).await;
        if fresh.doubt.is_some() || !is_stuck(object, &fresh.graph, policy) {
            return Ok(again);
        }
        let edit = let_go.overriding("its namespace or the CRD is being deleted");
        return context.write(object, Task::RemoveFinalizer, edit).await.map(|_| again);
    }
    let Some(id) = object.kustomization().filter(|id| object.parent().as_ref() == Some(id)) else {
        return Ok(again);
    };
    let is_listed = cluster.read(&id).await?.is_some_and(|parent| is_wanted_by(object, &parent));
    if recreated.confirms(&object.uid, is_listed) {
        let edit =
            let_go.overriding(format!("{RECREATED_IN_GIT}, and {id:#} will create it anew, at"));
        if context.write(object, Task::LetGo, edit).await? {
            cluster.request_reconcile(&id).await?;
        }
    }
    Ok(again)
}

#[cfg(test)]
mod tests {
    use helmfence_core::fixture::*;
    use helmfence_core::policy::Profile;

    use super::*;

    #[test]
    #[rustfmt::skip]
    fn a_prune_is_stuck_only_on_a_protected_object_that_is_still_its_own() {
        let db = installed().stateful().applied_from("apps");
        let namespace = bare(Kind::Namespace, "", "apps");
        for (name, listed, other, expected) in [
            ("protected", &db, db.clone().protected(), true),
            ("not protected", &db, db.clone(), false),
            ("taken by another", &db, db.clone().protected().applied_from("data"), false),
            ("its namespace", &namespace, installed().protected(), true),
        ] {
            let mut apps = kustomization("apps", &[listed]).deleted();
            assert_eq!(is_stuck(&apps, &Graph::new([other.clone()]), &Policy::of(Profile::Flux).labelled_only()), expected, "{name}");
            apps.spec.kube_config = Some(Default::default());
            assert!(!is_stuck(&apps, &Graph::new([other.clone()]), &Policy::of(Profile::Flux).labelled_only()), "{name}, on another cluster");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn two_reads_some_seconds_apart_must_agree() {
        let wanted = RecreatedInGit::default();
        for (is_listed, expected) in [(true, false), (false, false), (true, false), (true, true)] {
            assert_eq!(wanted.confirms("uid", is_listed), expected);
            tokio::time::advance(BETWEEN_READS).await;
        }
    }
}
