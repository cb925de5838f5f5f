//! Which Kustomization or parent chart delivers which object, and the order that follows from that.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::inventory::Entry;
use super::{Object, ObjectId};

pub struct Tree<'a> {
    objects: HashMap<&'a ObjectId, &'a Object>,
    parents: HashMap<&'a ObjectId, &'a Object>,
    children: HashMap<&'a ObjectId, Vec<&'a Object>>,
}

impl<'a> Tree<'a> {
    /// Labels name the parent, and its inventory must agree: an object that leaves Git keeps its labels.
    pub fn new(objects: impl IntoIterator<Item = &'a Object>) -> Self {
        let objects = HashMap::<_, _>::from_iter(objects.into_iter().map(|it| (&it.id, it)));
        let (mut parents, mut children) = (HashMap::new(), HashMap::<_, Vec<_>>::new());
        let mut listed = HashMap::<_, HashSet<_>>::new();
        for child in objects.values().copied() {
            let Some(parent) = child.parent().and_then(|id| objects.get(&id).copied()) else {
                continue;
            };
            let ids = listed
                .entry(&parent.id)
                .or_insert_with(|| parent.entries().filter_map(Entry::id).collect());
            if parent.spec.kube_config.is_none()
                && (parent.status.inventory.is_none() || ids.contains(&child.id))
            {
                parents.insert(&child.id, parent);
                children.entry(&parent.id).or_default().push(child);
            }
        }
        children.values_mut().for_each(|list| list.sort_by_key(|it| &it.id));
        Self { objects, parents, children }
    }

    pub fn get(&self, id: &ObjectId) -> Option<&'a Object> {
        self.objects.get(id).copied()
    }

    pub fn children(&self, id: &ObjectId) -> &[&'a Object] {
        self.children.get(id).map_or(&[], Vec::as_slice)
    }

    /// The nearest first. Two Kustomizations can apply each other, so none is given twice.
    pub fn above(&self, id: &ObjectId) -> Vec<&'a Object> {
        let mut above: Vec<&Object> = Vec::new();
        while let Some(parent) = self.parents.get(above.last().map_or(id, |it| &it.id)) {
            if parent.id == *id || above.iter().any(|it| it.id == parent.id) {
                break;
            }
            above.push(parent);
        }
        above
    }

    /// Parents before their children. It leaves out what `enters` rejects, with all that is below that.
    pub fn below(&self, id: &ObjectId, enters: impl Fn(&Object) -> bool) -> Vec<&'a Object> {
        let entered = |parent: &ObjectId| {
            Vec::from_iter(
                self.children(parent).iter().copied().filter(|it| it.id != *id && enters(it)),
            )
        };
        let (mut below, mut next) = (entered(id), 0);
        while let Some(parent) = below.get(next).copied() {
            below.extend(entered(&parent.id));
            next += 1;
        }
        below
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
}

#[cfg(test)]
#[test]
fn an_object_inherits_what_those_above_it_wait_for() {
    use super::fixture::*;

    let db = installed().applied_from("apps");
    let left = installed().called("left").applied_from("apps");
    let apps = kustomization("apps", &[&db]).applied_from("root").needing(&["configs", "root"]);
    let configs = kustomization("configs", &[]).needing(&["operators", "apps"]);
    let root = kustomization("root", &[&apps]).applied_from("apps");
    let apps = apps.containing(&[&root]);
    let tree = Tree::new([&db, &left, &apps, &configs, &root]);

    let names = |objects: Vec<&Object>| Vec::from_iter(objects.iter().map(|it| it.id.name.clone()));
    assert_eq!(names(tree.above(&db.id)), ["apps", "root"]);
    assert_eq!(names(tree.below(&root.id, |_| true)), ["apps", "db"]);
    assert!(tree.above(&left.id).is_empty());
    let inherited = tree.inherited_dependencies(&db.id).into_iter().map(|id| id.name);
    assert_eq!(Vec::from_iter(inherited), ["configs", "operators"]);
}
