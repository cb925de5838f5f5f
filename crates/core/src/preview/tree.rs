//! The tree of Kustomizations on one side of a change, with what each applies.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::successors;
use std::rc::Rc;

use serde_json::Value;

use super::resource::{Resource, items, text};
use crate::prelude::*;

/// What a Kustomization applies.
pub type Build = Result<Rc<BTreeMap<ObjectId, Resource>>, Failure>;

/// Why a Kustomization could not be rendered. No variant holds anything of a file's contents.
#[derive(Clone, Debug, PartialEq, Eq, Hash, derive_more::Display)]
pub enum Failure {
    #[display("its source, {source:#}, is not mapped to a folder")]
    Unmapped { source: Box<ObjectId>, location: Value },
    #[display("its path {_0} is not in its source")]
    NoFolder(String),
    #[display("{_0}")]
    Broken(String),
    /// A file was not handed to the flux CLI, which would run out of memory or time.
    #[display("{_0}")]
    PastLimit(String),
}

#[derive(Clone)]
pub struct Node {
    pub definition: Resource,
    /// `None` for the root.
    pub parent: Option<ObjectId>,
    /// The part of its spec that decides what it renders, with the variables that are known.
    pub recipe: Value,
    /// A digest of the files that it reads, if its source is at hand.
    pub inputs: Option<String>,
    /// Empty where it was not built, because the change cannot reach it.
    pub build: Build,
}

#[derive(Clone, Default)]
pub struct Tree {
    pub nodes: BTreeMap<ObjectId, Node>,
    /// The URL and the ref of each source that a folder stands for.
    pub locations: BTreeMap<ObjectId, Value>,
    pub nested: BTreeMap<ObjectId, Nested>,
    /// The variables that read as `${NAME}`, because only the cluster knows them.
    pub unknown_variables: BTreeSet<String>,
}

/// An object that a chart installs, and that leads Flux on: a HelmRelease or a Kustomization, or a
/// source, a ConfigMap or a Secret that one may read.
#[derive(Clone)]
pub struct Nested {
    pub resource: Resource,
    /// The HelmRelease in Git that installs it, perhaps through others.
    pub release: ObjectId,
    /// The Kustomization that applies that release.
    pub owner: ObjectId,
}

pub struct Rendering {
    pub old: Tree,
    pub new: Tree,
    /// What each old Kustomization makes of the new files. It sees a commit as soon as its parent
    /// does, so it may apply that before its own spec has changed.
    pub interim: BTreeMap<ObjectId, Build>,
}

type InGit<'a> = BTreeMap<&'a ObjectId, Vec<(&'a Node, &'a Resource)>>;

/// Every object of a tree, as each Kustomization that applies it has it.
pub struct Index<'a> {
    in_git: InGit<'a>,
    pub tree: &'a Tree,
}

impl<'a> Index<'a> {
    /// The object as Git has it, or else as a chart does.
    pub fn find(&self, id: &ObjectId) -> Option<&'a Resource> {
        let in_git = self.in_git.get(id).and_then(|copies| copies.first()).map(|it| it.1);
        in_git.or_else(|| Some(&self.tree.nested.get(id)?.resource))
    }
}

impl<'a> std::ops::Deref for Index<'a> {
    type Target = InGit<'a>;

    fn deref(&self) -> &Self::Target {
        &self.in_git
    }
}

impl Node {
    pub fn key(&self) -> &ObjectId {
        &self.definition.key
    }

    pub fn resources(&self) -> impl Iterator<Item = &Resource> {
        self.build.iter().flat_map(|build| build.values())
    }

    pub fn is_suspended(&self) -> bool {
        self.definition.object.is_suspended()
    }

    /// Whether it applies a commit only after `other` has. A `readyExpr` replaces that check.
    pub fn waits_for(&self, other: &Node) -> bool {
        let names_other = |on: &Value| {
            let namespace = on["namespace"].as_str().unwrap_or(&self.key().namespace);
            (namespace, text(&on["name"])) == (&other.key().namespace, &other.key().name)
                && on["readyExpr"].is_null()
        };
        self.definition.source() == other.definition.source()
            && items(&self.definition.body["dependsOn"]).iter().any(names_other)
    }
}

impl Tree {
    pub fn index(&self) -> Index<'_> {
        let mut in_git = InGit::new();
        for node in self.nodes.values() {
            for resource in node.resources() {
                in_git.entry(&resource.key).or_default().push((node, resource));
            }
        }
        Index { in_git, tree: self }
    }

    /// A Kustomization, and then those above it.
    pub fn ancestry<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = &'a Node> {
        successors(Some(node), |node| self.nodes.get(node.parent.as_ref()?))
    }

    /// Describes Kustomizations that apply each other, or that wait for each other, if any do.
    pub fn cycle(&self) -> Option<String> {
        let mut needs = petgraph::Graph::<&ObjectId, ()>::new();
        let places = BTreeMap::from_iter(self.nodes.keys().map(|key| (key, needs.add_node(key))));
        for node in self.nodes.values() {
            let above = Vec::from_iter(self.ancestry(node).map(Node::key));
            let is_applied =
                |key: &&ObjectId| node.build.as_ref().is_ok_and(|it| it.contains_key(key));
            if let Some(top) = above.iter().rposition(is_applied).filter(|top| *top > 0) {
                let members = above[..=top].iter().rev().join(", ");
                return Some(format!("the Kustomizations {members} apply each other in a cycle"));
            }
            for id in node.definition.object.dependencies() {
                if let Some(needed) = places.get(&id) {
                    needs.add_edge(places[node.key()], *needed, ());
                }
            }
        }
        let mut groups = petgraph::algo::kosaraju_scc(&needs).into_iter();
        let members = groups.find(|group| group.len() > 1)?;
        let members = members.into_iter().map(|place| needs[place]).sorted().join(", ");
        Some(format!("the Kustomizations {members} wait for each other in a cycle of dependsOn"))
    }
}
