//! What the `allow-delete` annotations above an object say of it.

use std::collections::HashSet;

use super::{Graph, Standing, Waiver};
use crate::object::{ALLOW_DELETE, AllowDelete, AllowEntry};
use crate::prelude::*;

pub fn unused_allowance(kustomization: &ObjectId, entry: &AllowEntry) -> String {
    format!(
        "{ALLOW_DELETE} on {kustomization:#} names {entry}, which Git still has. Remove that entry \
         to protect it again."
    )
}

fn wide_allowance(kustomization: &ObjectId, entry: &AllowEntry) -> String {
    format!(
        "{ALLOW_DELETE} on {kustomization:#} has \"{entry}\", so Flux may delete whatever matches that. \
         Remove that entry when the removal is over."
    )
}

impl Graph {
    /// The Kustomization, at or above `parent`, whose `allow-delete` names the object.
    pub fn allowing(&self, id: &ObjectId, parent: Option<ObjectId>) -> Option<&Object> {
        self.lineage(parent).find(|above| AllowDelete::of(above).names(id))
    }

    /// Whether an entry with no wildcard names the object, on its Kustomization or one above that.
    pub fn allows_by_name(&self, object: &Object) -> bool {
        // Unlike `parent`, this also finds a Kustomization that applies itself.
        let applier = object.kustomization().or(object.parent_chart());
        self.entries_from(applier).any(|entry| entry.is_exact() && entry.names(&object.id))
    }

    /// Whether an entry above a namespace is `NAMESPACE/*`, or `*`.
    pub fn allows_all_in(&self, namespace: &Object) -> bool {
        self.entries_from(namespace.parent()).any(|entry| entry.names_all_in(&namespace.id.name))
    }

    fn entries_from(&self, first: Option<ObjectId>) -> impl Iterator<Item = AllowEntry<'_>> {
        self.lineage(first).flat_map(|above| AllowDelete::of(above).entries)
    }

    /// An object and those above it. This goes by labels alone, because what has left Git leaves its
    /// parent's inventory.
    pub fn lineage(&self, first: Option<ObjectId>) -> impl Iterator<Item = &Object> {
        let mut seen = HashSet::new();
        std::iter::successors(first.and_then(|id| self.get(&id)), |it| self.get(&it.parent()?))
            .take_while(move |it| seen.insert(&it.id))
    }

    /// What `status` says of `allow-delete` for one object. Several objects can give the same sentence.
    pub fn remarks_on_allowances(&self, object: &Object, policy: &Policy) -> Vec<String> {
        let own = AllowDelete::of(object);
        let wide = own.entries.iter().filter(|entry| !entry.is_exact());
        let mut remarks = Vec::from_iter(wide.map(|entry| wide_allowance(&object.id, entry)));
        remarks.extend(own.complaint(&object.id));
        remarks.extend(self.exposure(object, policy));
        remarks
    }

    /// The entry that lifts its protection although no delete is under way.
    fn exposure(&self, object: &Object, policy: &Policy) -> Option<String> {
        let Standing::Waived(Waiver::AllowDelete(by)) = self.standing(object, policy) else {
            return None;
        };
        let entries = AllowDelete::of(self.get(&by)?).entries;
        let entry = entries.iter().find(|entry| entry.names(&object.id))?;
        if !entry.is_exact() {
            return Some(wide_allowance(&by, entry));
        }
        let parent = self.get(&object.parent()?)?;
        let is_delivered = !object.is_terminating()
            && !parent.is_terminating()
            && !parent.is_applying()
            && parent.lists(&object.id)
            && !object.is_prune_refused_for(parent);
        is_delivered.then(|| unused_allowance(&by, entry))
    }
}
