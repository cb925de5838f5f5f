//! Reads the HelmReleases and Kustomizations in scope, and the Kustomization behind each.

use std::collections::HashSet;

use crate::cluster::{Cluster, Surveyor};
use crate::diagnose::conclude::unmanaged::Unmanaged;
use crate::forecast::Seen;
use crate::kinds::RECONCILED;
use crate::object::ObjectId;
use crate::policy::Policy;

/// `elsewhere` has the other clusters' Kustomizations that apply through a kubeconfig. It also gives
/// what could not be read.
pub async fn unmanaged(
    cluster: &Cluster,
    namespace: Option<&str>,
    policy: &Policy,
    elsewhere: &HashSet<ObjectId>,
) -> (Vec<Unmanaged>, Vec<String>) {
    let (surveyor, mut found) = (Surveyor::new(cluster), Vec::new());
    for object in surveyor.guarded(RECONCILED, namespace.unwrap_or_default()).await {
        let is_in_scope = namespace.is_none_or(|it| it == object.id.namespace);
        let Some(id) = object.kustomization().filter(|id| is_in_scope && !elsewhere.contains(id))
        else {
            continue;
        };
        let parent = surveyor.kustomization_of(&object).await;
        if parent == Seen::Unknown
            || Unmanaged::of(&object, parent.found().map(|it| &**it), policy).is_none()
        {
            continue;
        }
        // The two listings were made at different times.
        let fresh = Surveyor::new(cluster);
        if let (Seen::Found(object), parent @ (Seen::Found(_) | Seen::Missing)) =
            (fresh.read(&object.id).await, fresh.read(&id).await)
        {
            let is_same_parent = object.kustomization() == Some(id);
            found.extend(
                Unmanaged::of(&object, parent.found().map(|it| &**it), policy)
                    .filter(|_| is_same_parent),
            );
        }
    }
    // The search for Helm releases has said what it could not see of the HelmReleases.
    (found, surveyor.unseen().into_iter().filter(|gap| gap.starts_with("Kustomization")).collect())
}
