//! What a delete would take with it, going by the cluster's other guarded objects.

use std::cell::LazyCell;
use std::collections::{BTreeSet, HashMap, HashSet};

use crate::forecast::{Event, Surroundings, forecast};
use crate::kinds::Kind;
use crate::object::inventory::Entry;
use crate::object::{Object, ObjectId};
use crate::policy::Policy;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Losses {
    /// The protected objects that it would delete, or whose storage or workloads it would.
    pub protected: Vec<ObjectId>,
    /// The unprotected stateful releases below it, at any depth.
    pub stateful: Vec<ObjectId>,
    pub shared: Vec<Shared>,
}

/// Something of a deleted release that another HelmRelease claims too.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shared {
    pub what: String,
    pub with: ObjectId,
    pub is_protected: bool,
}

/// Whether deleting it now would delete what its inventory lists.
pub fn removes_contents(object: &Object, policy: &Policy) -> bool {
    !object.is_terminating()
        && match object.id.kind {
            Kind::Kustomization => object.means_to_prune() && !object.is_suspended(),
            _ => forecast(object, Event::Delete, policy, &Surroundings::default())
                .outcome
                .uninstalls(),
        }
}

impl Losses {
    /// `others` are the HelmReleases and Kustomizations, and the labelled namespaces and claims.
    pub fn of(deleted: &Object, others: &[&Object], policy: &Policy) -> Self {
        let by_id =
            LazyCell::new(|| HashMap::<_, _>::from_iter(others.iter().map(|it| (&it.id, *it))));
        let (mut protected, mut stateful) = (BTreeSet::new(), BTreeSet::new());
        let (mut seen, mut doomed) =
            (HashSet::from([deleted.id.clone()]), vec![deleted.id.clone()]);
        while let Some(id) = doomed.pop() {
            let below = match id.kind {
                Kind::Namespace | Kind::Crd => {
                    let installed_here =
                        others.iter().filter(|it| is_installed_in(it, &id) && policy.protects(it));
                    protected.extend(installed_here.map(|it| it.id.clone()));
                    others
                        .iter()
                        .filter(|it| contains(&id, &it.id))
                        .map(|it| it.id.clone())
                        .collect()
                }
                // Its prune is refused at the leaf, and it then gives way to a namespace or CRD.
                Kind::Kustomization if deleted.id.kind != Kind::Kustomization => continue,
                _ => {
                    let parent =
                        if id == deleted.id { Some(deleted) } else { by_id.get(&id).copied() };
                    let parent = parent
                        .filter(|it| it.spec.kube_config.is_none() && removes_contents(it, policy));
                    let listed = parent.into_iter().flat_map(Object::entries).filter_map(Entry::id);
                    Vec::from_iter(
                        listed.filter(|child| by_id.get(child).is_none_or(|it| goes_with(it, &id))),
                    )
                }
            };
            for child in below.into_iter().filter(|child| seen.insert(child.clone())) {
                match by_id.get(&child) {
                    Some(it) if policy.protects(it) => _ = protected.insert(child),
                    Some(it)
                        if it.is_release()
                            && policy.is_stateful(it)
                            && removes_contents(it, policy) =>
                    {
                        stateful.insert(child.clone());
                        doomed.push(child);
                    }
                    _ => doomed.push(child),
                }
            }
        }
        protected.remove(&deleted.id);
        let (protected, stateful) = (Vec::from_iter(protected), Vec::from_iter(stateful));
        Self { protected, stateful, shared: shared(deleted, others, policy) }
    }

    /// A sentence, after a space, on how a release can be uninstalled and leave its protected claims.
    pub fn how_to_keep(&self, deleted: &Object) -> &'static str {
        if deleted.is_release() && self.protected.iter().any(|it| it.kind == Kind::VolumeClaim) {
            " An uninstall leaves a claim only if the chart's template has the annotation \
             helm.sh/resource-policy: keep, which the values or a post-renderer can add. On the \
             live claim alone it does not count."
        } else {
            ""
        }
    }
}

fn contains(container: &ObjectId, id: &ObjectId) -> bool {
    match container.kind {
        Kind::Namespace => id.namespace == container.name,
        _ => container.is_flux_crd() && id.kind.resource() == container.name,
    }
}

/// A template can name another namespace than the release's target.
fn is_installed_in(release: &Object, namespace: &ObjectId) -> bool {
    let lists_one = || {
        release.spec.kube_config.is_none()
            && release
                .entries()
                .any(|it| it.namespace == namespace.name && it.kind == "PersistentVolumeClaim")
    };
    namespace.kind == Kind::Namespace
        && release.is_release()
        && (release.is_installed_in(&namespace.name) || lists_one())
}

/// Whether the prune or the uninstall of its parent deletes it.
pub fn goes_with(child: &Object, parent: &ObjectId) -> bool {
    match parent.kind {
        Kind::Kustomization => child.is_pruned_by(parent),
        _ => !child.has_keep_in_template(),
    }
}

fn shared(deleted: &Object, others: &[&Object], policy: &Policy) -> Vec<Shared> {
    if !deleted.is_release() || !removes_contents(deleted, policy) {
        return Vec::new();
    }
    // Charts share their `crds/`, which no uninstall removes.
    let is_state = |it: &Entry| policy.holds_state(*it) && it.kind != "CustomResourceDefinition";
    let own = HashSet::<_>::from_iter(deleted.entries().filter(is_state));
    let storage = deleted.target().storage_namespace;
    let claim = |other: &&Object| {
        let is_near = [&other.spec.storage_namespace, &other.status.storage_namespace]
            .into_iter()
            .flatten()
            .chain([&other.id.namespace])
            .any(|it| *it == storage);
        let what = if is_near && deleted.shares_helm_release_with(other) {
            deleted.contents()
        } else if own.is_empty() || !deleted.is_on_cluster_of(other) {
            return None;
        } else {
            other.entries().find(|entry| own.contains(entry))?.resource().to_string()
        };
        Some(Shared { what, with: other.id.clone(), is_protected: policy.protects(other) })
    };
    let live = others.iter().filter(|it| it.is_release() && it.id != deleted.id);
    let live = live.filter(|it| !it.is_terminating() || it.is_suspended());
    let mut shared = Vec::from_iter(live.filter_map(claim));
    shared.sort_by(|a, b| (b.is_protected, &a.with).cmp(&(a.is_protected, &b.with)));
    shared
}
