//! Which objects the change deletes: those that Flux prunes, in any order of reconciliation, and what the graph adds.

use std::collections::BTreeMap;

use super::forced::{self, Rejection};
use super::resource::Resource;
use super::tree::Node;
use super::{Sides, installed};
use crate::graph::{self, Graph, goes_with, removes_contents};
use crate::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason<'a> {
    /// Its Kustomization no longer has it.
    Removed,
    /// The same, in a change that also turns that Kustomization's pruning on or off.
    PruningChanged,
    /// Its Kustomization's old spec does not find it in the new files.
    OldSpec,
    /// Its Kustomization deletes it, because its update is invalid.
    Forced,
    /// The chart of this release no longer has it, or is reinstalled.
    Dropped(&'a ObjectId),
    /// This Kustomization or this release is deleted.
    Owner(&'a ObjectId),
    /// This namespace or CRD is deleted.
    Container(&'a ObjectId),
    /// This namespace, which has a release's workloads or its storage, is deleted.
    Host(&'a ObjectId),
}

#[derive(Clone, Copy)]
pub struct Deletion<'a> {
    pub resource: &'a Resource,
    pub owner: &'a Node,
    pub reason: Reason<'a>,
    /// Another Kustomization that applies it afterwards.
    pub new_owner: Option<&'a ObjectId>,
    /// It happens only in some orders of reconciliation.
    pub is_race: bool,
}

impl<'a> Deletion<'a> {
    /// The object whose delete sets this one off.
    pub fn origin(&self) -> Option<&'a ObjectId> {
        match self.reason {
            Reason::Owner(key) | Reason::Container(key) | Reason::Host(key) => Some(key),
            _ => None,
        }
    }

    /// Kubernetes empties a namespace or a CRD past every refusal.
    pub fn is_judged(&self) -> bool {
        !matches!(self.reason, Reason::Container(_) | Reason::Host(_))
    }
}

/// For each object that is reached, the edges that lead to it, in the order in which they were found.
pub type Reached<'a> = BTreeMap<&'a ObjectId, Vec<Deletion<'a>>>;

#[derive(Default)]
pub struct Deletions<'a> {
    by_origin: BTreeMap<Option<&'a ObjectId>, Vec<Deletion<'a>>>,
    pub possible: Reached<'a>,
    pub certain: Reached<'a>,
}

impl<'a> Deletions<'a> {
    pub fn of(sides: &Sides<'a>) -> Self {
        let (mut deletions, graph) = (Self::default(), Graph::new(installed::assumed(sides, None)));
        let nodes = sides.rendering.old.nodes.values();
        let pruned = nodes.clone().flat_map(|node| prunes(sides, node));
        let of_charts = nodes.flat_map(|node| with_its_chart(sides, node));
        for edge in pruned.chain(of_charts).chain(contents(sides, &graph)) {
            deletions.by_origin.entry(edge.origin()).or_default().push(edge);
        }
        // A Kustomization that leaves Git goes on with its old spec, unless it is deleted first.
        let deleted = deletions.reach(|_| true);
        for edge in deletions.by_origin.entry(None).or_default() {
            let has_left = sides.new_node(edge.owner).is_none();
            edge.is_race |= has_left && deleted.contains_key(edge.owner.key());
        }
        deletions.possible = deletions.reach(|_| true);
        deletions.certain = deletions.reach(|edge| !edge.is_race);
        deletions
    }

    /// What is deleted, going only along the edges that `passes` accepts.
    pub fn reach(&self, mut passes: impl FnMut(&Deletion) -> bool) -> Reached<'a> {
        let (mut reached, mut origins) = (Reached::new(), vec![None]);
        while let Some(origin) = origins.pop() {
            for edge in self.by_origin.get(&origin).into_iter().flatten().filter(|it| passes(it)) {
                let edges = reached.entry(&edge.resource.key).or_default();
                origins.extend(edges.is_empty().then_some(Some(&edge.resource.key)));
                edges.push(*edge);
            }
        }
        reached
    }
}

/// What a Kustomization deletes when it reconciles, and when it is deleted itself.
fn prunes<'a>(sides: &Sides<'a>, owner: &'a Node) -> Vec<Deletion<'a>> {
    let (applied, mut edges) = (installed::kustomization(owner), Vec::new());
    let removes_contents = removes_contents(&applied, sides.policy);
    for resource in owner.resources() {
        let edge =
            |reason, new_owner, is_race| Deletion { resource, owner, reason, new_owner, is_race };
        let rejection =
            forced::rejection(sides, owner, resource).filter(|it| *it > Rejection::Possible);
        edges.extend(rejection.map(|it| edge(Reason::Forced, None, it != Rejection::Certain)));
        if !goes_with(&resource.object, &applied.id) {
            continue;
        }
        let copies = sides.new.get(&resource.key).into_iter().flatten();
        let new_owners = Vec::from_iter(copies.map(|it| it.0).filter(|it| it.key() != owner.key()));
        let new_owner = new_owners.first().map(|new_owner| new_owner.key());
        let first =
            || new_owners.iter().filter(|new_owner| relabels_at_once(sides, new_owner, resource));
        if let Some((reason, is_race)) = on_reconcile(sides, owner, &resource.key) {
            let versions = || [owner].into_iter().chain(sides.new_node(owner));
            if !first().any(|new_owner| versions().all(|owner| owner.waits_for(new_owner))) {
                edges.push(edge(reason, new_owner, is_race || new_owner.is_some()));
            }
        }
        // A Kustomization applies before it prunes, so it has taken over what its child had.
        let above = || sides.rendering.old.ancestry(owner).skip(1);
        let pruner = above().find_map(|node| sides.new_node(node)).map(Node::key);
        if removes_contents && !first().any(|new_owner| Some(new_owner.key()) == pruner) {
            let may_forget = !owner.definition.object.spec.prune
                && matches!(sides.interim(owner, &resource.key), Some(None));
            edges.push(edge(
                Reason::Owner(owner.key()),
                new_owner,
                may_forget || new_owner.is_some(),
            ));
        }
    }
    edges
}

/// The deletes of a Kustomization that a chart installs.
fn with_its_chart<'a>(sides: &Sides<'a>, node: &'a Node) -> Vec<Deletion<'a>> {
    let Some(nested) = sides.rendering.old.nested.get(node.key()) else { return Vec::new() };
    let (Some(owner), Some(release)) = (sides.old_parent(node), sides.old.find(&nested.release))
    else {
        return Vec::new();
    };
    let resource = &node.definition;
    if !goes_with(&resource.object, &release.key) {
        return Vec::new();
    }
    let mut reasons = Vec::new();
    if removes_contents(&installed::release(release, &sides.old), sides.policy) {
        reasons.push(Reason::Owner(&release.key));
    }
    if let Some(new) = sides.updates_of(release).next() {
        let is_reinstalled = installed::reinstall(sides, release, new).is_some();
        if is_reinstalled || !sides.rendering.new.nested.contains_key(node.key()) {
            reasons.push(Reason::Dropped(&release.key));
        }
    }
    let edge = |reason| Deletion { resource, owner, reason, new_owner: None, is_race: false };
    reasons.into_iter().map(edge).collect()
}

/// Why a Kustomization prunes an object that it had, and whether that is a race.
fn on_reconcile(sides: &Sides, old: &Node, key: &ObjectId) -> Option<(Reason<'static>, bool)> {
    let prunes = |node: &Node| node.definition.object.spec.prune;
    // With the old spec and then with the new: whether it prunes the object, if it lacks it.
    let before = matches!(sides.interim(old, key), Some(None)).then(|| prunes(old));
    let Some(new) = sides.new_node(old) else {
        return before?.then_some((Reason::Removed, false));
    };
    let is_on_same_cluster = new.definition.object.target_cluster() == *key.cluster;
    let is_lacking = is_on_same_cluster && new.build.as_ref().is_ok_and(|it| !it.contains_key(key));
    let after = (is_lacking && !new.is_suspended()).then(|| prunes(new));
    // The root applies its own spec, so the old one always comes first.
    let is_root = old.parent.is_none();
    match (before, after) {
        (Some(false), Some(true)) if is_root => None,
        (Some(false), Some(true)) => Some((Reason::PruningChanged, true)),
        (_, Some(true)) => Some((Reason::Removed, false)),
        (Some(true), _) if is_lacking => Some((Reason::PruningChanged, !is_root)),
        (Some(true), _) => Some((Reason::OldSpec, !is_root)),
        _ => None,
    }
}

/// Whether a Kustomization takes the object over in its first pass on the new commit.
fn relabels_at_once(sides: &Sides, new_owner: &Node, resource: &Resource) -> bool {
    let copy = sides.old_node(new_owner.key()).and_then(|old| sides.interim(old, &resource.key)?);
    !new_owner.is_suspended() && copy.is_some_and(|it| it.overwrites)
}

/// What goes with each namespace and CRD.
fn contents<'a>(sides: &Sides<'a>, graph: &Graph) -> Vec<Deletion<'a>> {
    let containers =
        sides.old_objects().filter(|(_, it)| [Kind::Namespace, Kind::Crd].contains(&it.key.kind));
    let mut edges = Vec::new();
    for (_, Resource { key, object, .. }) in containers {
        for (edge, id) in graph.edges(object, sides.policy) {
            let Some(&(owner, resource)) = sides.old.get(&id).and_then(|it| it.first()) else {
                continue;
            };
            let reason =
                if edge == graph::Edge::Hosts { Reason::Host(key) } else { Reason::Container(key) };
            edges.push(Deletion { resource, owner, reason, new_owner: None, is_race: false });
        }
    }
    edges.sort_by_key(|edge| !matches!(edge.reason, Reason::Host(_)));
    edges
}
