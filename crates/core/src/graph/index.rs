//! Which objects have to do with each namespace. The server's watches keep it current, so that judging a
//! namespace's delete costs the same in a large cluster as in a small one.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::{Graph, namespaces_of};
use crate::prelude::*;

#[derive(Default)]
pub struct NamespaceIndex {
    objects: HashMap<ObjectId, Arc<Object>>,
    by_namespace: HashMap<String, HashSet<ObjectId>>,
}

impl NamespaceIndex {
    pub fn insert(&mut self, object: Arc<Object>) {
        self.remove(&object.id);
        for namespace in related_namespaces(&object) {
            self.by_namespace.entry(namespace).or_default().insert(object.id.clone());
        }
        self.objects.insert(object.id.clone(), object);
    }

    pub fn remove(&mut self, id: &ObjectId) {
        let Some(old) = self.objects.remove(id) else { return };
        for namespace in related_namespaces(&old) {
            let Some(related) = self.by_namespace.get_mut(&namespace) else { continue };
            related.remove(id);
            if related.is_empty() {
                self.by_namespace.remove(&namespace);
            }
        }
    }

    /// After a new listing of one kind.
    pub fn replace(&mut self, kind: &Kind, listed: Vec<Arc<Object>>) {
        let old = Vec::from_iter(self.objects.keys().filter(|id| id.kind == *kind).cloned());
        old.iter().for_each(|id| self.remove(id));
        listed.into_iter().for_each(|object| self.insert(object));
    }

    /// As much of the cluster's graph as decides this namespace's delete. `None` where that delete
    /// reaches beyond namespaces, as through a chart with a CRD.
    pub fn graph_of(&self, namespace: &str) -> Option<Graph> {
        let reached = self.namespaces_reached_from(namespace)?;
        let mut open = Vec::from_iter(reached.iter().flat_map(|name| self.related_to(name)));
        let mut found = HashMap::new();
        while let Some(object) = open.pop() {
            if found.contains_key(&object.id) {
                continue;
            }
            open.extend(sources_of_waivers(object).iter().filter_map(|id| self.objects.get(id)));
            found.insert(&object.id, narrowed(object, &reached));
        }
        Some(Graph::new(found.into_values()))
    }

    /// A release or a Kustomization that goes with its namespace deletes objects in others.
    fn namespaces_reached_from(&self, first: &str) -> Option<BTreeSet<String>> {
        let (mut reached, mut open) = (BTreeSet::new(), vec![first.to_owned()]);
        while let Some(namespace) = open.pop() {
            if !reached.insert(namespace.clone()) {
                continue;
            }
            for object in self.related_to(&namespace).filter(|it| it.id.namespace == namespace) {
                if object.entries().any(|id| !id.is_local() || id.place().is_empty()) {
                    return None;
                }
                open.extend(related_namespaces(object));
                // Without an inventory, the labels of its children tell what a release has.
                let children = self
                    .related_to(&namespace)
                    .filter(|it| it.parent_chart().as_ref() == Some(&object.id));
                if object.is_release() && object.status.inventory.is_none() {
                    open.extend(children.map(|child| child.id.place().to_owned()));
                }
            }
        }
        Some(reached)
    }

    fn related_to(&self, namespace: &str) -> impl Iterator<Item = &Arc<Object>> + use<'_> {
        let ids = self.by_namespace.get(namespace).into_iter().flatten();
        ids.filter_map(|id| self.objects.get(id))
    }
}

/// Where it is, where it installs, what it lists, and where the chart that has it is.
fn related_namespaces(object: &Object) -> BTreeSet<String> {
    let others = object.entries().chain(namespaces_of(object)).chain(object.parent_chart());
    let mut names = BTreeSet::from_iter(others.map(|id| id.place().to_owned()));
    names.insert(object.id.place().to_owned());
    names.remove("");
    names
}

/// The objects whose labels and annotations can lift its protection.
fn sources_of_waivers(object: &Object) -> Vec<ObjectId> {
    let mut namespaces = BTreeSet::from([object.id.place().to_owned()]);
    if object.is_release() {
        namespaces = related_namespaces(object);
    }
    let namespaces = namespaces.iter().map(|name| ObjectId::of_namespace(name));
    namespaces.chain(object.parent()).chain(object.parent_chart()).collect()
}

/// A Kustomization that stays may list every release of the cluster, and only a few of them count.
fn narrowed(object: &Arc<Object>, reached: &BTreeSet<String>) -> Arc<Object> {
    let Some(inventory) = &object.status.inventory else { return object.clone() };
    if object.is_release() || reached.contains(&object.id.namespace) {
        return object.clone();
    }
    let mut narrowed = Object::clone(object);
    narrowed.status.inventory = Some(inventory.within(reached));
    narrowed.into()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::fixture::*;
    use crate::object::Inventory;
    use crate::policy::Profile;

    const NAMESPACES: [&str; 4] = ["a", "b", "c", "d"];

    fn id() -> impl Strategy<Value = ObjectId> {
        let kinds = select(CACHED.to_vec());
        (kinds, select(&NAMESPACES[..]), select(&["x", "y"][..])).prop_map(
            |(kind, namespace, name)| match kind {
                Kind::Namespace => ObjectId::of_namespace(namespace),
                kind => ObjectId::new(kind, namespace, name),
            },
        )
    }

    fn object() -> impl Strategy<Value = Object> {
        let entries = proptest::option::weighted(0.8, proptest::collection::vec(id(), 0..3));
        let label = proptest::option::weighted(0.3, any::<bool>());
        let allowed = select(&["", "", "a/*", "*"][..]);
        (id(), entries, id(), label, allowed, select(&NAMESPACES[..])).prop_map(
            |(id, entries, parent, label, allowed, target)| {
                let mut object = match id.kind {
                    Kind::HelmRelease => installed(),
                    Kind::Kustomization => kustomization("", &[]).allowing(allowed),
                    _ => Object::default(),
                };
                if RECONCILED.contains(&id.kind) {
                    object.status.inventory = entries.map(Inventory::from_iter);
                }
                object.status.latest.iter_mut().for_each(|it| it.namespace = target.into());
                object.status.storage_namespace = Some(id.namespace.clone());
                object.id = id;
                label.into_iter().for_each(|it| object.set_protect_label(it));
                match parent.kind {
                    Kind::Kustomization => object.mark_as_applied_by(&parent),
                    Kind::HelmRelease => {
                        object = object
                            .in_chart_of(&parent.name)
                            .labelled("helm.toolkit.fluxcd.io/namespace", &parent.namespace);
                    }
                    _ => {}
                }
                object
            },
        )
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_namespace_loses_the_same_in_its_own_graph_as_in_the_whole(objects in proptest::collection::vec(object(), 0..14), removed in id()) {
            let (mut index, policy) = (NamespaceIndex::default(), Policy::of(Profile::Flux));
            objects.into_iter().for_each(|object| index.insert(object.into()));
            index.remove(&removed);
            let whole = Graph::new(index.objects.values().cloned());
            let deleted = whole.get_or_bare(&ObjectId::of_namespace("a"));

            let own = index.graph_of("a").unwrap();

            prop_assert_eq!(own.impact(&deleted, &policy), whole.impact(&deleted, &policy));
        }
    }

    #[test]
    fn a_namespace_needs_nothing_of_an_unrelated_one_and_everything_once_a_crd_goes() {
        let mut other = installed().stateful().applied_from("apps");
        (other.id.namespace, other.status) = ("other".into(), Default::default());
        let db = installed().stateful().applied_from("apps");
        let mut index = NamespaceIndex::default();
        for object in [&db, &other, &kustomization("apps", &[&db, &other])] {
            index.insert(object.clone().into());
        }
        let graph = index.graph_of("apps").unwrap();
        assert!(graph.get(&db.id).is_some() && graph.get(&other.id).is_none());
        assert_eq!(graph.listers_of(&other.id).count(), 0);

        index.replace(
            &Kind::HelmRelease,
            vec![db.containing(&[&crd("widgets", "example.com", "Widget")]).into()],
        );
        assert!(index.graph_of("apps").is_none());
    }
}
