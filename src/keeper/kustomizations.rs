//! Lets a deleted Kustomization go whose prune is stuck on a protected object.
//!
//! It only ever retries that prune, and its parent cannot create it anew meanwhile. So a revert in
//! Git would heal nothing, and its namespace or its CRD would never go.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use kube::runtime::controller::Action;
use tokio::time::Instant;

use super::Keeper;
use super::decide::Task;
use crate::actions::{self, Edit};
use crate::kinds::PROTECTABLE;
use crate::object::inventory::Entry;
use crate::object::{FLUX_FINALIZER, Object};
use crate::policy::{Mode, Policy};
use crate::rules::{self, Facts, WANTED_BACK};

/// A parent that has just pruned a Kustomization writes its conditions first, and then its inventory.
const BETWEEN_READS: Duration = Duration::from_secs(5);

/// Since when each waiting Kustomization has been found in its parent's inventory, by uid.
#[derive(Default)]
pub struct WantedBack(Mutex<HashMap<String, Instant>>);

impl WantedBack {
    /// Notes one fresh read, and says whether an earlier one agrees with it.
    fn confirms(&self, uid: &str, is_listed: bool) -> bool {
        let mut since = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        since.retain(|other, at| at.elapsed() < 12 * BETWEEN_READS && (is_listed || other != uid));
        is_listed
            && since.entry(uid.to_owned()).or_insert_with(Instant::now).elapsed() >= BETWEEN_READS
    }
}

/// Whether protection refuses the delete of something that it still has to prune.
fn is_stuck(kustomization: &Object, others: &[&Object], policy: &Policy) -> bool {
    let local = kustomization.entries().filter(|_| kustomization.spec.kube_config.is_none());
    local.filter_map(Entry::id).any(|id| {
        // Only a labelled namespace is cached, and no CRD is.
        let cached = others.iter().find(|it| it.id == id);
        let unknown = Object { id, ..Object::default() };
        let child = cached.map_or(&unknown, |it| *it);
        let is_its_own = cached.is_none_or(|it| it.is_pruned_by(&kustomization.id));
        is_its_own && rules::refuses_delete(child, policy, &Facts::of_delete(child, others, policy))
    })
}

/// A suspended parent would not create it again, and one whose own prune of it fails does not want to.
/// In the middle of a pass, its inventory still lists what it has pruned.
fn is_wanted_by(kustomization: &Object, parent: &Object) -> bool {
    let is_listed = parent.status.inventory.as_ref().is_some_and(|it| it.lists(&kustomization.id));
    let is_at_rest = !parent.is_suspended() && !parent.is_applying();
    is_listed && is_at_rest && kustomization.detachment(Some(parent)).is_none()
}

impl Keeper {
    pub(super) async fn reconcile_kustomization(
        &self,
        object: &Object,
    ) -> Result<Action, actions::Error> {
        let (cluster, policy) = (&self.writer.cluster, &self.writer.policy);
        let is_pruning =
            object.is_terminating() && object.has_flux_finalizer() && !object.is_suspended();
        if !is_pruning || !object.means_to_prune() || policy.mode == Mode::Observe {
            return Ok(Action::await_change());
        }
        let again = Action::requeue(BETWEEN_READS);
        let watched =
            Vec::from_iter(PROTECTABLE.iter().filter_map(|kind| self.cache.all(*kind)).flatten());
        if !is_stuck(object, &Vec::from_iter(watched.iter().map(|it| &it.object)), policy) {
            return Ok(again);
        }
        let let_go = Edit::patch(object, |wanted| wanted.remove_finalizer(FLUX_FINALIZER));
        if cluster.is_namespace_or_crd_terminating(&object.id).await? {
            let edit = let_go.overriding("its namespace or the CRD is being deleted");
            return self.write(object, Task::GiveWay, edit).await.map(|_| again);
        }
        let Some(id) = object.kustomization().filter(|id| object.parent().as_ref() == Some(id))
        else {
            return Ok(again);
        };
        let is_listed =
            cluster.read(&id).await?.is_some_and(|parent| is_wanted_by(object, &parent));
        if self.wanted_back.confirms(&object.uid, is_listed) {
            let edit =
                let_go.overriding(format!("{WANTED_BACK}, and {id:#} will create it anew, at"));
            if self.write(object, Task::LetGo, edit).await? {
                cluster.request_reconcile(&id).await?;
            }
        }
        Ok(again)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kinds::Kind;
    use crate::object::fixture::*;
    use crate::policy::Profile;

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
            assert_eq!(is_stuck(&apps, &[&other], &Policy::of(Profile::Flux)), expected, "{name}");
            apps.spec.kube_config = Some(Default::default());
            assert!(!is_stuck(&apps, &[&other], &Policy::of(Profile::Flux)), "{name}, on another cluster");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn two_reads_some_seconds_apart_must_agree() {
        let wanted = WantedBack::default();
        for (is_listed, expected) in [(true, false), (false, false), (true, false), (true, true)] {
            assert_eq!(wanted.confirms("uid", is_listed), expected);
            tokio::time::advance(BETWEEN_READS).await;
        }
    }
}
