//! The cluster as it is once Flux has applied the old side. Files in Git have no status, and the
//! forecast and the rules go by one.

use std::collections::BTreeMap;

use serde_json::json;

use super::Sides;
use super::resource::{Key, Resource, parsed};
use super::tree::{Index, Node};
use crate::forecast::Seen;
use crate::kinds::Kind;
use crate::kinds::helmrelease::Snapshot;
use crate::kinds::helmrelease::chart::ChartSource;
use crate::object::inventory::Entry;
use crate::object::{FLUX_FINALIZER, Inventory, Object, ObjectId};
use crate::policy::Policy;
use crate::rules::{Facts, refuses_delete};

fn inventory<'a>(entries: impl Iterator<Item = Entry<'a>>) -> Option<Inventory> {
    let id = |it: Entry| format!("{}_{}_{}_{}", it.namespace, it.name, it.group, it.kind);
    parsed(&json!({"entries": Vec::from_iter(entries.map(|entry| json!({"id": id(entry)})))}))
}

pub fn kustomization(node: &Node) -> Object {
    let mut object = node.definition.object.clone();
    object.add_finalizer(FLUX_FINALIZER);
    object.status.inventory = inventory(node.resources().map(|it| it.key.entry()));
    object
}

/// `side` has the source that may tell its chart's name.
pub fn release(resource: &Resource, side: &Index) -> Object {
    let (mut object, target) = (resource.object.clone(), resource.object.wanted_target());
    object.add_finalizer(FLUX_FINALIZER);
    object.status.storage_namespace = Some(target.storage_namespace);
    object.status.latest = Some(Snapshot {
        name: target.release_name,
        namespace: target.target_namespace,
        version: 1,
        status: "deployed".into(),
        chart_name: chart_name(resource, side).unwrap_or_default().into(),
        oci_digest: None,
    });
    object
}

/// `None` where the files do not tell.
pub fn chart_name(release: &Resource, side: &Index) -> Option<String> {
    let named = || release.object.named_chart().map(str::to_owned);
    let referenced = || Some(chart_source(release, side)?.1.found()?.chart_name(None)?.to_owned());
    release.folder_chart.clone().or_else(named).or_else(referenced)
}

/// The source that `spec.chartRef` names, as a look-up in a cluster with that side would find it.
pub fn chart_source(release: &Resource, side: &Index) -> Option<(ObjectId, Seen<ChartSource>)> {
    let id = release.object.referenced_source()?;
    let (_, source) = side.get(&release.key.beside(&id))?.first()?;
    let metadata = json!({"name": id.name, "namespace": id.namespace, "annotations": source.object.annotations});
    let source = json!({"kind": source.key.kind, "metadata": metadata, "spec": source.body});
    Some((id, Seen::Found(parsed(&source)?)))
}

/// One state that the cluster may be in.
pub struct World(BTreeMap<ObjectId, Object>);

impl World {
    /// The cluster itself if it was read. Otherwise one for each thing that a release's inventory may
    /// be, since the files do not show what a chart installs: absent, stateless or stateful.
    pub fn all(sides: &Sides, cluster: Option<&[Object]>) -> Vec<Self> {
        match cluster {
            Some(objects) => vec![Self::new(sides, objects.iter().cloned())],
            None => [None, Some("ConfigMap"), Some(Kind::VolumeClaim.row().name)]
                .map(|contents| Self::new(sides, assumed(sides, contents)))
                .into(),
        }
    }

    /// The releases that the change adds are applied before anything is pruned.
    fn new(sides: &Sides, present: impl Iterator<Item = Object>) -> Self {
        let added = sides.added().filter(|it| it.key.is(Kind::HelmRelease) && is_local(&it.key));
        let added = added.map(|it| {
            let mut object = it.object.clone();
            object.add_finalizer(FLUX_FINALIZER);
            object
        });
        Self(added.chain(present).map(|object| (object.id.clone(), object)).collect())
    }

    pub fn get(&self, key: &Key) -> Option<&Object> {
        self.0.get(&key.id().filter(|_| is_local(key))?)
    }

    pub fn refuses_delete(&self, key: &Key, policy: &Policy) -> bool {
        let bare =
            key.id().filter(|id| id.kind == Kind::Crd).map(|id| Object { id, ..Object::default() });
        self.get(key).or(bare.as_ref()).is_some_and(|object| {
            let facts = Facts::of_delete(object, &Vec::from_iter(self.0.values()), policy);
            refuses_delete(object, policy, &facts)
        })
    }
}

/// The answer that all worlds give, if they agree. Another cluster may have another guard, or none.
pub fn agreed(key: &Key, mut answers: impl Iterator<Item = bool>) -> Option<bool> {
    let first = answers.next().filter(|_| is_local(key))?;
    answers.all(|answer| answer == first).then_some(first)
}

fn is_local(key: &Key) -> bool {
    key.cluster.is_empty()
}

/// `contents` is the kind of the one object that each release is taken to have installed.
fn assumed(sides: &Sides, contents: Option<&str>) -> impl Iterator<Item = Object> {
    let guarded = sides.old_objects().filter(|(_, it)| is_local(&it.key) && it.key.id().is_some());
    guarded.map(move |(_, resource)| match sides.old_node(&resource.key) {
        Some(node) => kustomization(node),
        None if resource.key.is(Kind::HelmRelease) => {
            let mut object = release(resource, &sides.old);
            let name = format!("{}.chart", resource.key.name);
            let entry = |kind| Entry { name: &name, group: "", kind, ..resource.key.entry() };
            object.status.inventory =
                contents.and_then(|kind| inventory([entry(kind)].into_iter()));
            object
        }
        None => resource.object.clone(),
    })
}
