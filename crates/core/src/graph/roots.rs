//! The root Kustomization, which applies itself and its own source, as after `flux bootstrap`.

use super::Graph;
use crate::prelude::*;

impl Graph {
    /// The root that has taken over from this one after a rename: it has applied itself and the same source.
    pub fn successor_of(&self, root: &Object) -> Option<&Object> {
        let source = root.source()?;
        self.kustomizations().find(|other| {
            other.id != root.id
                && !other.is_terminating()
                && !other.is_suspended()
                && !other.is_prune_refused_for(other)
                && other.lists(&other.id)
                && other.lists(&source)
        })
    }

    /// Whether a Kustomization at the top reads from it, and delivers it too.
    pub fn is_source_of_root(&self, source: &Object) -> bool {
        if !source.id.kind.is_source() {
            return false;
        }
        let reads_it =
            |it: &&Object| !it.is_terminating() && it.source().as_ref() == Some(&source.id);
        let is_at_the_top = |it: &&Object| it.parent().is_none() || it.applies_itself();
        let delivers_it = |root: &Object| {
            root.lists(&source.id) || self.lineage(source.parent()).any(|it| it.id == root.id)
        };
        self.kustomizations().filter(reads_it).filter(is_at_the_top).any(delivers_it)
    }

    fn kustomizations(&self) -> impl Iterator<Item = &Object> {
        self.objects().filter(|it| it.id.kind == Kind::Kustomization)
    }
}
