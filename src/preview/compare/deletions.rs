//! Which objects the change deletes, as a graph from each delete to those that it sets off.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::resource::{Key, Resource};
use super::tree::Node;
use super::{Sides, installed};
use crate::kinds::Kind;
use crate::rules::removes_contents;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason<'a> {
    /// Its Kustomization no longer has it.
    Removed,
    /// The same, in a change that also turns that Kustomization's pruning on or off.
    PruningChanged,
    /// Its Kustomization's old spec does not find it in the new files.
    OldSpec,
    /// Its Kustomization deletes it to change an immutable field.
    Forced,
    /// This Kustomization is deleted.
    Owner(&'a Key),
    /// This namespace or CRD is deleted.
    Container(&'a Key),
    /// This namespace, which has a release's workloads or its storage, is deleted.
    Host(&'a Key),
}

#[derive(Clone, Copy)]
pub struct Edge<'a> {
    pub resource: &'a Resource,
    pub owner: &'a Node,
    pub reason: Reason<'a>,
    /// Another Kustomization that applies it afterwards.
    pub heir: Option<&'a Key>,
    /// It happens only in some orders of reconciliation.
    pub is_race: bool,
}

impl<'a> Edge<'a> {
    /// The object whose delete sets this one off.
    pub fn origin(&self) -> Option<&'a Key> {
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
pub type Reached<'a> = BTreeMap<&'a Key, Vec<Edge<'a>>>;

#[derive(Default)]
pub struct Deletions<'a> {
    by_origin: BTreeMap<Option<&'a Key>, Vec<Edge<'a>>>,
    pub possible: Reached<'a>,
    pub certain: Reached<'a>,
}

impl<'a> Deletions<'a> {
    pub fn of(sides: &Sides<'a>) -> Self {
        let mut deletions = Self::default();
        let nodes = sides.rendering.old.nodes.values();
        for edge in nodes.flat_map(|node| prunes(sides, node)).chain(contents(sides)) {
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
    pub fn reach(&self, mut passes: impl FnMut(&Edge) -> bool) -> Reached<'a> {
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
fn prunes<'a>(sides: &Sides<'a>, owner: &'a Node) -> Vec<Edge<'a>> {
    let (applied, mut edges) = (installed::kustomization(owner), Vec::new());
    let removes_contents = removes_contents(&applied, sides.policy);
    for resource in owner.resources() {
        let edge = |reason, heir, is_race| Edge { resource, owner, reason, heir, is_race };
        edges.extend(is_forced(sides, resource).then(|| edge(Reason::Forced, None, false)));
        if !resource.object.is_pruned_by(&applied.id) {
            continue;
        }
        let copies = sides.new.get(&resource.key).into_iter().flatten();
        let heirs = Vec::from_iter(copies.map(|it| it.0).filter(|it| it.key() != owner.key()));
        let heir = heirs.first().map(|heir| heir.key());
        let first = || heirs.iter().filter(|heir| relabels_at_once(sides, heir, resource));
        if let Some((reason, is_race)) = on_reconcile(sides, owner, &resource.key) {
            let versions = || [owner].into_iter().chain(sides.new_node(owner));
            if !first().any(|heir| versions().all(|owner| owner.waits_for(heir))) {
                edges.push(edge(reason, heir, is_race || heir.is_some()));
            }
        }
        // A Kustomization applies before it prunes, so it has taken over what its child had.
        let above = || sides.rendering.old.ancestry(owner).skip(1);
        let pruner = above().find_map(|node| sides.new_node(node)).map(Node::key);
        if removes_contents && !first().any(|heir| Some(heir.key()) == pruner) {
            let may_forget = !owner.definition.object.spec.prune
                && matches!(sides.interim(owner, &resource.key), Some(None));
            edges.push(edge(Reason::Owner(owner.key()), heir, may_forget || heir.is_some()));
        }
    }
    edges
}

/// Why a Kustomization prunes an object that it had, and whether that is a race.
fn on_reconcile(sides: &Sides, old: &Node, key: &Key) -> Option<(Reason<'static>, bool)> {
    let prunes = |node: &Node| node.definition.object.spec.prune;
    // With the old spec and then with the new: whether it prunes the object, if it lacks it.
    let before = matches!(sides.interim(old, key), Some(None)).then(|| prunes(old));
    let Some(new) = sides.new_node(old) else {
        return before?.then_some((Reason::Removed, false));
    };
    let is_on_same_cluster = new.definition.target_cluster() == key.cluster;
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
fn relabels_at_once(sides: &Sides, heir: &Node, resource: &Resource) -> bool {
    let copy = sides.old_node(heir.key()).and_then(|old| sides.interim(old, &resource.key)?);
    !heir.is_suspended() && copy.is_some_and(|copy| resource.is_updated_to(copy))
}

fn is_forced(sides: &Sides, old: &Resource) -> bool {
    let forces = |(node, new): &(&Node, &Resource)| {
        (node.definition.body["force"] == true || new.is_marked("force", "enabled"))
            && !node.is_suspended()
            && old.is_updated_to(new)
            && old.body != new.body
    };
    old.key.is(Kind::VolumeClaim) && sides.new.get(&old.key).into_iter().flatten().any(forces)
}

/// What goes with each namespace and CRD.
fn contents<'a>(sides: &Sides<'a>) -> Vec<Edge<'a>> {
    let crds = sides.old_objects().map(|it| it.1).filter(|it| it.key.is(Kind::Crd));
    let crds =
        BTreeMap::from_iter(crds.map(|it| ((&it.key.cluster, it.body.to_string()), &it.key)));
    let mut edges = Vec::new();
    for (owner, resource) in sides.old_objects() {
        let key = &resource.key;
        let namespace = |name: &str| {
            let id = crate::object::ObjectId::new(Kind::Namespace, "", name);
            sides.old.get_key_value(&key.beside(&id)).map(|(key, _)| *key)
        };
        let crd = crds.get(&(&key.cluster, json!([key.group, key.kind]).to_string())).copied();
        let containers = namespace(&key.namespace).into_iter().chain(crd).map(Reason::Container);
        let target = resource.object.wanted_target();
        let hosts = BTreeSet::from([&target.target_namespace, &target.storage_namespace]);
        let hosts = hosts
            .into_iter()
            .filter(|name| key.is(Kind::HelmRelease) && resource.object.is_installed_in(name));
        let reasons = hosts.filter_map(|name| namespace(name)).map(Reason::Host).chain(containers);
        edges.extend(reasons.map(|reason| Edge {
            resource,
            owner,
            reason,
            heir: None,
            is_race: false,
        }));
    }
    edges
}
