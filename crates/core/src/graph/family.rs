//! Which Kustomization or parent chart delivers which object.

use std::collections::{HashMap, HashSet};

use super::{Graph, Index};
use crate::prelude::*;

#[derive(Debug, Default)]
pub struct Family {
    parents: HashMap<usize, usize>,
    children: Index<usize>,
}

impl Graph {
    /// Labels name the parent, and its inventory must agree: an object that leaves Git keeps its labels.
    fn family(&self) -> &Family {
        self.family.get_or_init(|| {
            let (mut family, mut listed) = (Family::default(), HashMap::<_, HashSet<_>>::new());
            for (place, child) in self.objects().enumerate() {
                let Some(above) = child.parent().and_then(|id| self.place(&id)) else { continue };
                let parent = &self.objects[above];
                let ids = listed.entry(above).or_insert_with(|| parent.entries().collect());
                let goes_by_labels =
                    parent.status.inventory.is_none() && parent.spec.kube_config.is_none();
                if goes_by_labels || ids.contains(&child.id) {
                    family.parents.insert(place, above);
                    family.children.entry(above).or_default().push(place);
                }
            }
            family
        })
    }

    pub fn children(&self, id: &ObjectId) -> impl Iterator<Item = &Object> + use<'_> {
        let places = self.place(id).and_then(|place| self.family().children.get(&place));
        places.into_iter().flatten().map(|place| &*self.objects[*place])
    }

    /// The nearest first. Two Kustomizations can apply each other, so none is given twice.
    pub fn above(&self, id: &ObjectId) -> Vec<&Object> {
        let mut seen = HashSet::new();
        let line =
            std::iter::successors(self.place(id), |it| self.family().parents.get(it).copied());
        line.take_while(|place| seen.insert(*place)).skip(1).map(|it| &*self.objects[it]).collect()
    }

    /// Parents before their children. It leaves out what `enters` rejects, with all that is below that.
    pub fn below(&self, id: &ObjectId, enters: impl Fn(&Object) -> bool) -> Vec<&Object> {
        let entered = |parent| self.children(parent).filter(|it| it.id != *id && enters(it));
        let (mut below, mut next) = (Vec::from_iter(entered(id)), 0);
        while let Some(parent) = below.get(next).copied() {
            below.extend(entered(&parent.id));
            next += 1;
        }
        below
    }
}

#[cfg(test)]
#[test]
fn an_object_inherits_what_those_above_it_wait_for() {
    use crate::fixture::*;

    let db = installed().applied_from("apps");
    let left = installed().called("left").applied_from("apps");
    let apps = kustomization("apps", &[&db]).applied_from("root").needing(&["configs", "root"]);
    let configs = kustomization("configs", &[]).needing(&["operators", "apps"]);
    let root = kustomization("root", &[&apps]).applied_from("apps");
    let apps = apps.containing(&[&root]);
    let graph = Graph::new([&db, &left, &apps, &configs, &root].map(Clone::clone));

    let names = |objects: Vec<&Object>| Vec::from_iter(objects.iter().map(|it| it.id.name.clone()));
    assert_eq!(names(graph.above(&db.id)), ["apps", "root"]);
    assert_eq!(names(graph.below(&root.id, |_| true)), ["apps", "db"]);
    assert!(graph.above(&left.id).is_empty());
    let inherited = graph.inherited_dependencies(&db.id).into_iter().map(|id| id.name);
    assert_eq!(Vec::from_iter(inherited), ["configs", "operators"]);
}
