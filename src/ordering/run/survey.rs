//! Reads what a plan is made from: the selected releases, and all the others around them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use tokio::sync::OnceCell;

use crate::cluster::{ApiKinds, Cluster, Error, Scope};
use crate::kinds::Kind;
use crate::kinds::helmrelease::storage::labelled_owner;
use crate::object::{Object, ObjectId, Tree};
use crate::ordering::plan::hazards::Live;
use crate::ordering::plan::{
    self, Direction, Manifest, Needs, Node, ObjectRef, Plan, PlanError, Problem, ProblemKind, Steps,
};

pub enum Selection {
    Names(BTreeSet<ObjectId>),
    Scope(Scope),
    Manifests(BTreeMap<ObjectId, Manifest>),
}

impl Selection {
    pub(super) fn manifest(&self, id: &ObjectId) -> Option<&Manifest> {
        match self {
            Self::Manifests(manifests) => manifests.get(id),
            Self::Names(_) | Self::Scope(_) => None,
        }
    }
}

pub struct Survey {
    pub selection: Selection,
    pub(super) live: Live,
    /// The only namespaces that were read, for somebody who may not list all.
    pub(super) limited_to: Option<BTreeSet<String>>,
    /// `None` where they may not be listed.
    pub(super) kustomizations: Option<Live>,
    pub(super) selected: BTreeSet<ObjectId>,
}

impl Survey {
    pub async fn take(cluster: &Cluster, selection: Selection) -> Result<Self, Error> {
        let selected: BTreeSet<_> = match &selection {
            Selection::Names(names) => names.clone(),
            Selection::Manifests(manifests) => manifests.keys().cloned().collect(),
            Selection::Scope(scope) => list(cluster, scope).await?.into_keys().collect(),
        };
        let (live, limited_to) = match read(cluster, None).await {
            Err(error) if error.is_forbidden() => {
                let mut own: BTreeSet<_> = selected.iter().map(|id| id.namespace.clone()).collect();
                if let Selection::Scope(scope) = &selection {
                    own.extend(scope.namespace.clone());
                }
                (read(cluster, Some(&own)).await?, Some(own))
            }
            live => (live?, None),
        };
        let (everywhere, keyed) = (Scope::default(), |it: Object| Some((it.id.clone(), it)));
        let kustomizations = match cluster.select(Kind::Kustomization, &everywhere, keyed).await {
            Err(error)
                if error.is_forbidden()
                    && selected.iter().all(|id| id.kind == Kind::HelmRelease) =>
            {
                None
            }
            listed => Some(listed?.into_iter().collect()),
        };
        Ok(Self { selection, live, limited_to, kustomizations, selected })
    }

    pub fn selects_kustomization(&self) -> bool {
        self.selected.iter().any(|id| id.kind == Kind::Kustomization)
    }

    pub(super) fn tree(&self) -> Tree<'_> {
        Tree::new(self.live.values().chain(self.kustomizations.iter().flat_map(Live::values)))
    }

    /// The same releases, as they are now.
    pub(super) async fn read_again(&self, cluster: &Cluster) -> Result<Live, Error> {
        read(cluster, self.limited_to.as_ref()).await
    }

    /// The waves of a rollout. A [`PlanError`] means that the input is at fault.
    pub(super) async fn plan(
        &self,
        cluster: &Cluster,
        steps: Option<&Steps>,
        direction: Direction,
    ) -> anyhow::Result<Plan> {
        let (kinds, mut owners) = (OnceCell::new(), BTreeMap::new());
        let (mut nodes, mut problems) = (Vec::new(), Vec::new());
        let selected = self.selected.iter().filter(|id| id.kind == Kind::HelmRelease);
        let known = BTreeSet::from_iter(self.live.keys().chain(selected));
        for &id in &known {
            let (mut node, objects) = self.node(id, direction)?;
            for object in objects {
                let kinds = kinds.get_or_try_init(|| cluster.kinds()).await?;
                if !owners.contains_key(&object) {
                    owners.insert(object.clone(), owner_of(cluster, kinds, &object).await?);
                }
                let owner = match owners[&object].clone() {
                    Ok(owner) => owner,
                    Err(cause) => {
                        let words = format!(
                            "depends on {object}, which cannot be read ({cause}), so the release \
                             that it needs is not known."
                        );
                        let problem = Problem::about(id, ProblemKind::UnreadableDependency, words);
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
                            "depends on {object}, which orders nothing: no HelmRelease is known \
                             to have installed it."
                        );
                        problems.push(Problem::about(id, ProblemKind::UnownedDependency, words));
                    }
                    None => {}
                }
            }
            nodes.push(node);
        }
        problems.extend(plan::inherit(&mut nodes, &self.tree(), direction));
        let mut plan = plan::plan(&nodes, steps)?;
        plan.problems.append(&mut problems);
        Ok(plan)
    }

    /// Whether the object is where a selected release puts its own, or in no namespace.
    fn may_have_installed(&self, object: &ObjectRef) -> bool {
        let mut selected = self.selected.iter().filter_map(|id| self.live.get(id));
        object.namespace.is_empty()
            || selected.any(|release| release.target().target_namespace == object.namespace)
    }

    /// A release with its dependencies on other releases, and the other objects that it needs.
    fn node(
        &self,
        id: &ObjectId,
        direction: Direction,
    ) -> Result<(Node, BTreeSet<ObjectRef>), PlanError> {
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

async fn read(cluster: &Cluster, namespaces: Option<&BTreeSet<String>>) -> Result<Live, Error> {
    let Some(namespaces) = namespaces else { return list(cluster, &Scope::default()).await };
    let mut live = Live::new();
    for namespace in namespaces {
        live.append(&mut list(cluster, &Scope::namespace(Some(namespace))).await?);
    }
    Ok(live)
}

async fn list(cluster: &Cluster, scope: &Scope) -> Result<Live, Error> {
    let releases = cluster.releases(scope).await?;
    Ok(releases.into_iter().map(|release| (release.id.clone(), release)).collect())
}

/// `None` if the object does not exist, or its kind does not.
pub(super) async fn read_object(
    cluster: &Cluster,
    kinds: &ApiKinds,
    object: &ObjectRef,
) -> Result<Option<Value>, Error> {
    let Some(mut kind) = kinds.get(&object.group, &object.kind).cloned() else { return Ok(None) };
    kind.version = object.version.clone().unwrap_or(kind.version);
    cluster.object(&kind, Some(&object.namespace), &object.name).await
}

/// The release that installed an object, by the labels that helm-controller gives it. The inner
/// error says why the object cannot be read.
async fn owner_of(
    cluster: &Cluster,
    kinds: &ApiKinds,
    object: &ObjectRef,
) -> Result<Result<Option<ObjectId>, String>, Error> {
    let labels = |mut it: Value| serde_json::from_value(it["metadata"]["labels"].take()).ok();
    Ok(match read_object(cluster, kinds, object).await {
        Err(error) if !error.is_transient() => Err(error.briefly()),
        found => Ok(found?.and_then(labels).as_ref().and_then(labelled_owner)),
    })
}
