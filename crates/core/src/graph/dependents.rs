//! Which objects still need another: by their own `dependsOn`, or by that of a parent.

use std::collections::{BTreeSet, HashMap};

use super::{Edge, Graph};
use crate::flux::needs::Needs;
use crate::prelude::*;

impl Graph {
    /// Those of the same kind that need any of `needed`, and are not among them. A dependent needs its
    /// dependency until its own uninstall has run.
    pub fn dependents(&self, needed: &BTreeSet<&ObjectId>) -> Vec<&Object> {
        let mut providers = needed.clone();
        providers.extend(needed.iter().flat_map(|id| self.above(id)).map(|it| &it.id));
        // Siblings inherit the same.
        let mut by_parent = HashMap::new();
        let mut inherits = |object: &Object| {
            let above = self.above(&object.id);
            let is_above = |id: &ObjectId| above.iter().any(|it| it.id == *id);
            let inherited =
                || self.inherited_dependencies(&object.id).iter().any(|id| providers.contains(id));
            object.dependencies().any(|id| providers.contains(&id) && !is_above(&id))
                || above
                    .first()
                    .is_some_and(|it| *by_parent.entry(&it.id).or_insert_with(inherited))
        };
        let is_dependent = |it: &&Object| {
            let is_candidate = !it.flux_finished_delete() && !needed.contains(&it.id);
            let can_inherit =
                !providers.contains(&it.id) && needed.iter().any(|id| id.kind == it.id.kind);
            is_candidate
                && (Needs::of(it).releases.iter().any(|id| needed.contains(id))
                    || (can_inherit && inherits(it)))
        };
        self.objects().filter(is_dependent).collect()
    }

    /// What those above it wait for, directly or not. Waiting for something above it orders nothing:
    /// that is only how a Kustomization waits to be applied.
    pub fn inherited_dependencies(&self, id: &ObjectId) -> BTreeSet<ObjectId> {
        let above = self.above(id);
        let (mut found, mut open) = (BTreeSet::new(), above.clone());
        while let Some(object) = open.pop() {
            for dependency in object.dependencies() {
                let is_own = dependency == *id || above.iter().any(|it| it.id == dependency);
                if !is_own && found.insert(dependency.clone()) {
                    open.extend(self.get(&dependency));
                }
            }
        }
        found
    }

    /// The objects that are in a namespace, and the releases that it hosts.
    pub fn residents(&self, namespace: &ObjectId, policy: &Policy) -> Vec<&Object> {
        let edges = self.edges(&namespace.clone().into(), policy).into_iter();
        let ids =
            BTreeSet::from_iter(edges.filter(|(edge, _)| *edge != Edge::Owns).map(|(_, id)| id));
        ids.iter().filter_map(|id| self.get(id)).collect()
    }
}

#[cfg(test)]
#[test]
fn a_release_is_needed_by_those_whose_parents_wait_for_its_parent() {
    use crate::fixture::*;

    let operator = installed().called("operator").applied_from("infra");
    let [db, web] = ["db", "web"].map(|name| installed().called(name).applied_from("apps"));
    let web = web.needing(&["db"]);
    let infra = kustomization("infra", &[&operator]);
    let apps = kustomization("apps", &[&db, &web]).needing(&["infra"]);
    let graph = Graph::new([&operator, &db, &web, &infra, &apps].map(Clone::clone));
    let of = |object: &Object| {
        Vec::from_iter(graph.dependents(&[&object.id].into()).iter().map(|it| it.id.name.clone()))
    };
    assert_eq!(of(&operator), ["db", "web"]);
    assert_eq!(of(&db), ["web"]);
    assert_eq!(of(&infra), ["apps"]);
    assert!(of(&web).is_empty());
}
