//! Reports a deleted Kustomization whose prune is stuck on a protected object, and lets it go.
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

/// The commit that deletes a Kustomization may also allow its prune, or hand its objects to another.
const PATIENCE: jiff::SignedDuration = jiff::SignedDuration::from_secs(10);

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

/// The Kustomizations that notification-controller has been told of, by uid.
type Reported = Mutex<HashMap<String, ObjectId>>;

/// Those of the objects that it still has to prune whose delete protection refuses.
fn refused_prunes(kustomization: &Object, graph: &Graph, policy: &Policy) -> Vec<ObjectId> {
    let (view, now) = (ServerView::of(graph), Timestamp::now());
    let mut contents = graph.contents(kustomization);
    contents.retain(|id| {
        id.is_local()
            && assess_delete(&graph.get_or_bare(id), Actor::Flux, now, &view, policy).is_refused()
    });
    contents
}

fn is_stuck(kustomization: &Object, graph: &Graph, policy: &Policy) -> bool {
    !refused_prunes(kustomization, graph, policy).is_empty()
}

/// Flux leaves its last conditions on a deleted Kustomization, so `flux get` shows it as Ready.
async fn report(context: &Context, object: &Object, refused: &[ObjectId], reported: &Reported) {
    const REASON: &str = "PruneRefused";
    let text = format!(
        "{:#} has been deleted, and waits because helmfence refuses to let it prune {}. Nothing is lost. \
         If this was an accident, revert the commit. For the other ways, run `{}`.",
        object.id,
        some_of_any_kind(refused),
        advice::explain(&object.id).command
    );
    context.records.events.post(object, REASON, "Prune", &text);
    let is_new = !reported.lock().contains_key(&object.uid);
    if is_new && context.notifier.post(object, REASON, &text).await {
        let mut reported = reported.lock();
        reported.retain(|uid, id| context.cache.get(id).is_some_and(|it| it.uid == *uid));
        reported.insert(object.uid.clone(), object.id.clone());
    }
}

/// A suspended parent would not create it again, and one whose own prune of it fails does not want to.
/// In the middle of a pass, its inventory still lists what it has pruned.
fn is_wanted_by(kustomization: &Object, parent: &Object) -> bool {
    let is_listed = parent.status.inventory.as_ref().is_some_and(|it| it.lists(&kustomization.id));
    let is_at_rest = !parent.is_suspended() && !parent.is_applying();
    is_listed && is_at_rest && kustomization.detachment(Some(parent)).is_none()
}

pub fn start(context: &Arc<Context>, _: &mut Registry) -> BoxFuture<'static, ()> {
    let memory = Arc::new((RecreatedInGit::default(), Reported::default()));
    // One that waits is looked at every few seconds, so it needs no other trigger.
    context.control(Kind::Kustomization, futures::stream::empty(), move |context, object| {
        let memory = memory.clone();
        async move { reconcile(&context, &object, &memory.0, &memory.1).await }
    })
}

async fn reconcile(
    context: &Context,
    object: &Object,
    recreated: &RecreatedInGit,
    reported: &Reported,
) -> Result<Action, actions::Error> {
    let (cluster, policy) = (&context.writer.cluster, &context.writer.policy);
    if !object.is_being_removed() || !object.means_to_prune() || policy.mode == Mode::Observe {
        return Ok(Action::await_change());
    }
    let again = Action::requeue(BETWEEN_READS);
    let is_overdue = object.spec.kube_config.is_none()
        && object.deleted_at.is_some_and(|it| Timestamp::now().duration_since(it) > LONGEST_PRUNE);
    let refused = refused_prunes(object, &context.cache.graph(), policy);
    let seems_stuck = !refused.is_empty();
    if !seems_stuck && !is_overdue {
        return Ok(again);
    }
    let waited = object.deleted_at.map(|time| Timestamp::now().duration_since(time));
    if seems_stuck && waited > Some(PATIENCE) {
        report(context, object, &refused, reported).await;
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
