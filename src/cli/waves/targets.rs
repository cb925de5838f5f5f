//! Reads what a plan is made from: the selected releases, and all the others around them.

use std::collections::{BTreeMap, BTreeSet};

use helmfence_cluster::Error;
use helmfence_core::flux::needs::Needs;
use helmfence_core::ordering as plan;
use helmfence_core::ordering::{Direction, Manifest, Node, Plan, PlanError, ProblemKind, Steps};

use crate::prelude::*;

pub enum Selection {
    Names(BTreeSet<ObjectId>),
    Scope(Scope),
    Manifests(BTreeMap<ObjectId, Manifest>),
}

impl Selection {
    pub fn manifest(&self, id: &ObjectId) -> Option<&Manifest> {
        match self {
            Self::Manifests(manifests) => manifests.get(id),
            Self::Names(_) | Self::Scope(_) => None,
        }
    }
}

pub struct Targets {
    pub selection: Selection,
    /// The HelmReleases, and the Kustomizations where those may be listed.
    pub live: Graph,
    /// Only the namespaces of the selection were read, for somebody who may not list all.
    pub is_limited: bool,
    pub sees_kustomizations: bool,
    pub selected: BTreeSet<ObjectId>,
}

impl Targets {
    pub async fn take(cluster: &Cluster, selection: Selection) -> Result<Self, Error> {
        let selected: BTreeSet<_> = match &selection {
            Selection::Names(names) => names.clone(),
            Selection::Manifests(manifests) => manifests.keys().cloned().collect(),
            Selection::Scope(scope) => {
                cluster.releases(scope).await?.into_iter().map(|it| it.id).collect()
            }
        };
        let everywhere = Scope::default();
        let (mut live, is_limited) = match cluster.releases(&everywhere).await {
            Err(error) if error.is_forbidden() => (Vec::new(), true),
            live => (live?, false),
        };
        let mut own = BTreeSet::from_iter(selected.iter().map(|id| &id.namespace));
        if let Selection::Scope(scope) = &selection {
            own.extend(&scope.namespace);
        }
        for namespace in own.into_iter().filter(|_| is_limited) {
            live.extend(cluster.releases(&Scope::namespace(Some(namespace))).await?);
        }
        let are_releases = selected.iter().all(|id| id.kind == Kind::HelmRelease);
        let kustomizations = match cluster.select(&Kind::Kustomization, &everywhere, Some).await {
            Err(error) if error.is_forbidden() && are_releases => None,
            listed => Some(listed?),
        };
        let sees_kustomizations = kustomizations.is_some();
        let live = Graph::new(live.into_iter().chain(kustomizations.into_iter().flatten()));
        Ok(Self { selection, live, is_limited, sees_kustomizations, selected })
    }

    pub fn selects_kustomization(&self) -> bool {
        self.selected.iter().any(|id| id.kind == Kind::Kustomization)
    }

    /// The waves of a rollout. A [`PlanError`] means that the input is at fault.
    pub async fn plan(
        &self,
        cluster: &Cluster,
        steps: Option<&Steps>,
        direction: Direction,
    ) -> Result<Plan> {
        let mut owners = BTreeMap::new();
        let (mut nodes, mut problems) = (Vec::new(), Vec::new());
        let all = self.live.objects().map(|it| &it.id).chain(&self.selected);
        let known = BTreeSet::from_iter(all.filter(|id| id.kind == Kind::HelmRelease));
        for &id in &known {
            let (mut node, objects) = self.node(id, direction)?;
            for object in objects {
                if !owners.contains_key(&object) {
                    let owner = match cluster.read(&object).await {
                        Err(error) if !error.is_transient() => Err(error.briefly()),
                        read => Ok(read?.and_then(|it| it.parent_chart())),
                    };
                    owners.insert(object.clone(), owner);
                }
                let what = format!("{} {}", object.kind, object.name);
                let owner = match owners[&object].clone() {
                    Ok(owner) => owner,
                    Err(cause) => {
                        let words = format!(
                            "depends on {what}, which cannot be read ({cause}), so the release \
                             that it needs is not known."
                        );
                        let problem = ProblemKind::UnreadableDependency.about(id, words);
                        let matters = node.is_selected || self.may_have_installed(&object);
                        problems.extend(matters.then_some(problem));
                        continue;
                    }
                };
                // An object can outlive its release, as CRDs do.
                match owner.filter(|owner| known.contains(owner)) {
                    Some(owner) => node.needs.extend(Some(owner).filter(|owner| owner != id)),
                    None if node.is_selected => {
                        let words = format!(
                            "depends on {what}, which orders nothing: no HelmRelease is known \
                             to have installed it."
                        );
                        problems.push(ProblemKind::UnownedDependency.about(id, words));
                    }
                    None => {}
                }
            }
            nodes.push(node);
        }
        problems.extend(plan::inherit(&mut nodes, &self.live, direction));
        let mut plan = plan::plan(&nodes, steps)?;
        plan.problems.append(&mut problems);
        Ok(plan)
    }

    /// Whether the object is where a selected release puts its own, or in no namespace.
    fn may_have_installed(&self, object: &ObjectId) -> bool {
        let mut selected = self.selected.iter().filter_map(|id| self.live.get(id));
        object.namespace.is_empty()
            || selected.any(|release| {
                release.is_release() && release.target().target_namespace == object.namespace
            })
    }

    /// A release with its dependencies on other releases, and the other objects that it needs.
    fn node(
        &self,
        id: &ObjectId,
        direction: Direction,
    ) -> Result<(Node, BTreeSet<ObjectId>), PlanError> {
        let is_selected = self.selected.contains(id);
        let mut node = Node { id: id.clone(), is_selected, ..Node::default() };
        let live = self.live.get(id);
        let written = self.selection.manifest(id).map(|manifest| &manifest.release);
        node.labels.extend(live.into_iter().chain(written).flat_map(|it| it.labels.clone()));
        // A rollout replaces the dependencies that a release has in the cluster with its manifest's.
        let live = live.filter(|_| written.is_none() || direction == Direction::Teardown);
        let mut objects = BTreeSet::new();
        for needs in live.into_iter().chain(written).map(Needs::of) {
            if let Some(fault) = needs.fault.filter(|_| is_selected) {
                return Err(PlanError::Annotation(id.clone(), fault));
            }
            node.needs.extend(needs.releases);
            objects.extend(needs.objects);
        }
        Ok((node, objects))
    }
}
