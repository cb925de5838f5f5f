//! What two HelmReleases both claim, so that the uninstall of one harms the other.

use super::{Graph, removes_contents};
use crate::prelude::*;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shared {
    pub what: String,
    pub with: ObjectId,
    pub is_protected: bool,
}

impl Graph {
    /// The HelmReleases that have installed this Helm release, or ask for it, on any cluster.
    pub fn claimants_of(&self, release_name: &str, storage_namespace: &str) -> Vec<&Object> {
        let names = |it: &Object| {
            let targets = it.is_release().then(|| [it.target(), it.wanted_target()]);
            targets
                .into_iter()
                .flatten()
                .map(|it| [it.release_name, it.storage_namespace])
                .collect()
        };
        self.find(&self.helm_releases, &[release_name, storage_namespace].map(str::to_owned), names)
    }

    /// The others whose Helm release an uninstall of this one would destroy. Flux uninstalls by name
    /// and storage namespace, on the cluster that the kubeconfig leads to.
    pub fn rivals(&self, release: &Object) -> impl Iterator<Item = &Object> {
        let target = release.target();
        let claimants = self.claimants_of(&target.release_name, &target.storage_namespace);
        claimants
            .into_iter()
            .filter(|it| it.id != release.id && it.target_cluster() == release.target_cluster())
    }

    /// What a delete now would destroy of another release. A protected one comes first.
    pub fn shared(&self, deleted: &Object, policy: &Policy) -> Option<Shared> {
        if !deleted.is_release() || !removes_contents(deleted, policy) {
            return None;
        }
        // Charts share their `crds/`, which no uninstall removes.
        let state = Vec::from_iter(
            deleted
                .entries()
                .filter(|id| policy.is_stateful_kind(&id.kind) && id.kind != Kind::Crd),
        );
        let objects =
            state.iter().flat_map(|id| self.releases_listing(id).map(move |it| (it, Some(id))));
        let all = self.rivals(deleted).map(|it| (it, None)).chain(objects);
        let live = all
            .filter(|(it, _)| it.id != deleted.id && (!it.is_terminating() || it.is_suspended()));
        let (other, object) = live.min_by_key(|(it, _)| (!self.protects(it, policy), &it.id))?;
        let what = object.map_or_else(|| deleted.contents(), |id| format!("{id:#}"));
        Some(Shared { what, with: other.id.clone(), is_protected: self.protects(other, policy) })
    }
}
