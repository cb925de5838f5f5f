//! Compares two renderings, and says what Flux will do about the difference. Nothing here does I/O.

mod acceptance;
pub mod charts;
pub mod complaint;
mod data;
mod deletions;
mod forced;
mod gaps;
pub mod ignored_fields;
mod installation;
mod installed;
mod live;
mod reinstalls;
mod removals;
mod report;
pub mod resource;
mod resource_set;
mod stateful_sets;
#[cfg(test)]
mod tests;
pub mod tree;
mod upgrades;
pub mod values;
pub mod variables;
mod words;

use charts::Charts;
use deletions::Deletions;
pub use report::{Effect, Finding, PreviewReport, UpgradeCounts};
use resource::Resource;
use tree::{Index, Node, Rendering};

use crate::graph::Graph;
use crate::prelude::*;

/// `cluster` has the live HelmReleases, Kustomizations, namespaces and claims, if they were read.
/// `charts` notes those that it lacks: render them, and compare again.
pub fn compare(
    rendering: &Rendering,
    charts: &Charts,
    policy: &Policy,
    cluster: Option<&[Object]>,
) -> PreviewReport {
    let (old, new) = (rendering.old.index(), rendering.new.index());
    let releases = new.values().flatten().filter(|(_, it)| it.key.kind == Kind::HelmRelease);
    let new_releases = Graph::new(releases.map(|(_, it)| it.object.clone()));
    let sides = Sides { rendering, charts, policy, old, new, new_releases };
    let deletions = Deletions::of(&sides);
    let in_git = installed::worlds(&sides, None);
    let live = cluster.map(|_| installed::worlds(&sides, cluster));
    let worlds = live.as_ref().unwrap_or(&in_git);
    let mut report = gaps::find(&sides, &deletions);
    report.findings.extend(removals::find(&sides, &deletions, worlds));
    report.findings.extend(reinstalls::find(&sides, &deletions, worlds));
    upgrades::add(&mut report, &sides, &deletions, worlds);
    report.deletes_kustomization =
        deletions.possible.keys().any(|it| it.kind == Kind::Kustomization);
    installation::mark_removal(&mut report, &sides, &deletions);
    acceptance::by_annotation(&mut report, &sides, &in_git[0]);
    if let Some(cluster) = cluster {
        live::add(&mut report.findings, &Graph::new(cluster.to_vec()), policy);
    }
    report.findings.sort_by_cached_key(|it| {
        (
            !it.removes_helmfence,
            it.urgency(),
            it.effect,
            it.key.namespace.clone(),
            it.key.name.clone(),
        )
    });
    report
}

/// A rendering, with its objects looked up by name.
struct Sides<'a> {
    rendering: &'a Rendering,
    charts: &'a Charts,
    policy: &'a Policy,
    old: Index<'a>,
    new: Index<'a>,
    new_releases: Graph,
}

impl<'a> Sides<'a> {
    /// Each old object once, with the first Kustomization that applies it.
    fn old_objects(&self) -> impl Iterator<Item = (&'a Node, &'a Resource)> {
        self.old.values().filter_map(|copies| copies.first().copied())
    }

    /// The objects that only the new side has.
    fn added(&self) -> impl Iterator<Item = &'a Resource> {
        let added = self.new.iter().filter(|(key, _)| !self.old.contains_key(*key));
        added.filter_map(|(_, copies)| Some(copies.first()?.1))
    }

    /// The new versions of an object that Flux writes over it.
    fn updates_of(
        &self,
        old: &Resource,
    ) -> impl Iterator<Item = &'a Resource> + Clone + use<'a, '_> {
        let copies = self.new.get(&old.key).into_iter().flatten();
        copies.filter(|(node, new)| !node.is_suspended() && new.overwrites).map(|it| it.1)
    }

    fn new_node(&self, old: &Node) -> Option<&'a Node> {
        self.rendering.new.nodes.get(old.key())
    }

    fn old_node(&self, key: &ObjectId) -> Option<&'a Node> {
        self.rendering.old.nodes.get(key)
    }

    fn old_parent(&self, node: &Node) -> Option<&'a Node> {
        self.old_node(node.parent.as_ref()?)
    }

    /// What an old Kustomization applies if it reconciles before its spec changes. The outer `None`
    /// is one that cannot, and the inner one an object that it then lacks.
    fn interim(&self, node: &Node, key: &ObjectId) -> Option<Option<&'a Resource>> {
        let waits = self.old_parent(node).is_some_and(|parent| node.waits_for(parent));
        let is_replaced_first = waits && self.new_node(node).is_some();
        let build = self.rendering.interim.get(node.key())?.as_ref().ok()?;
        (!node.is_suspended() && !is_replaced_first).then(|| build.get(key))
    }

    /// What an old Kustomization writes over an object with its old spec, and whether that is only
    /// for a while. One that has left Git, and stays, goes on with that spec.
    fn interim_update(
        &self,
        owner: &Node,
        old: &Resource,
        deletions: &Deletions,
    ) -> (Option<&'a Resource>, bool) {
        let is_passing =
            self.new_node(owner).is_some() || deletions.possible.contains_key(owner.key());
        (self.interim(owner, &old.key).flatten().filter(|it| it.overwrites), is_passing)
    }

    /// `owner` applies the object on the old side.
    fn finding(
        &self,
        effect: Effect,
        key: &ObjectId,
        owner: &Node,
        cause: impl Into<String>,
        advice: impl Into<String>,
    ) -> Finding {
        Finding::new(effect, key, (&self.rendering.old, Some(owner)), cause.into(), advice)
    }

    /// Whether it is missing from the new side because something above it could not be rendered.
    fn is_out_of_sight(&self, node: &Node) -> bool {
        let nearest = self.rendering.old.ancestry(node).find_map(|node| self.new_node(node));
        nearest.is_some_and(|node| node.build.is_err())
    }
}
