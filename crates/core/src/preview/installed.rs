//! The cluster as it is once Flux has applied the old side. Files in Git have no status, and the
//! forecast and the rules go by one.

use serde_json::json;

use super::charts::Release;
use super::resource::{Resource, STORAGE_CLASS, parsed, type_of};
use super::tree::{Index, Node};
use super::{Live, Sides, forced, stateful_sets};
use crate::flux::helmrelease::chart::ChartSource;
use crate::forecast::{ClusterState, Event, Forecast, Lookup, Outcome, forecast};
use crate::graph::Graph;
use crate::object::{ALLOW_DELETE, Snapshot};
use crate::prelude::*;
use crate::volumes::Classes;

pub fn kustomization(node: &Node) -> Object {
    let mut object = node.definition.object.clone();
    object.add_finalizer(FLUX_FINALIZER);
    object.status.inventory = Some(node.resources().map(|it| &it.key).collect());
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
        ..Snapshot::default()
    });
    object
}

/// `None` where the files do not tell.
pub fn chart_name(release: &Resource, side: &Index) -> Option<String> {
    let named = || release.object.named_chart().map(str::to_owned);
    let referenced = || Some(chart_source(release, side)?.1.found()?.chart_name(None)?.to_owned());
    release.folder_chart.as_ref().and_then(|it| it.name.clone()).or_else(named).or_else(referenced)
}

/// The source that `spec.chartRef` names, as a look-up in a cluster with that side would find it.
pub fn chart_source(release: &Resource, side: &Index) -> Option<(ObjectId, Lookup<ChartSource>)> {
    let id = release.object.referenced_source()?;
    let source = side.find(&id)?;
    let metadata = json!({"name": id.name, "namespace": id.namespace, "annotations": source.object.annotations});
    let source = json!({"kind": source.key.kind, "metadata": metadata, "spec": *source.body});
    Some((id, Lookup::Found(parsed(&source)?)))
}

/// The states that the cluster may be in: its own if that was read. Otherwise one for each thing that a
/// release's inventory may be where its chart was not rendered: absent, stateless or stateful.
pub fn worlds(sides: &Sides, cluster: Option<&Live>) -> Vec<Graph> {
    let classes = cluster.map_or_else(|| classes_in_git(sides), |live| live.classes.clone());
    // The releases that the change adds are applied before anything is pruned.
    let added = sides.added().filter(|it| it.key.kind == Kind::HelmRelease).map(|it| {
        let mut object = it.object.clone();
        object.add_finalizer(FLUX_FINALIZER);
        object
    });
    let added = Vec::from_iter(added);
    // A refused prune is tried again, and by then the change's own labels and annotations are there.
    let world = |objects: Vec<Object>| {
        Graph::new(objects.into_iter().map(|it| with_waivers(it, sides)).chain(added.clone()))
            .with_classes(classes.clone())
    };
    match cluster {
        // Only Flux's own kinds, namespaces and claims were read.
        Some(Live { objects, .. }) => vec![world(
            objects
                .iter()
                .cloned()
                .chain(assumed(sides, None).filter(|it| !CACHED.contains(&it.id.kind)))
                .collect(),
        )],
        None => [None, Some(Kind::of("", "ConfigMap")), Some(Kind::VolumeClaim)]
            .map(|contents| world(assumed(sides, contents).collect()))
            .into(),
    }
}

fn classes_in_git(sides: &Sides) -> Classes {
    let classes = sides
        .old_objects()
        .filter(|(_, it)| type_of(&it.key) == STORAGE_CLASS && it.key.is_local());
    Classes::of(classes.filter_map(|(_, class)| parsed(&class.body)).collect())
}

/// With the waivers that Flux will have applied: the new side's, unless a root cannot get that far.
fn with_waivers(mut object: Object, sides: &Sides) -> Object {
    let side = if forced::blocks_root(sides, &object.id) { &sides.old } else { &sides.new };
    if let Some((_, applied)) = side.get(&object.id).and_then(|it| it.first()) {
        match object.id.kind {
            Kind::Kustomization => {
                object.set_annotation(ALLOW_DELETE, applied.object.annotation(ALLOW_DELETE))
            }
            Kind::Namespace | Kind::HelmRelease => {
                if let Some(label) = applied.object.protect_label() {
                    object.set_protect_label(label);
                }
            }
            _ => {}
        }
    }
    object
}

/// The answer that all worlds give, if they agree. Another cluster may have another guard, or none.
pub fn agreed(key: &ObjectId, mut answers: impl Iterator<Item = bool>) -> Option<bool> {
    answers.all_equal_value().ok().filter(|_| key.is_local())
}

/// `contents` is the kind of the one object that a release is taken to have, where its chart was not rendered.
pub fn assumed(sides: &Sides, contents: Option<Kind>) -> impl Iterator<Item = Object> {
    sides.old_objects().flat_map(move |(_, resource)| match sides.old_node(&resource.key) {
        Some(node) => vec![kustomization(node)],
        None if resource.key.kind == Kind::HelmRelease => {
            with_contents(sides, Release::in_git(resource, &sides.old), contents.as_ref())
        }
        None => with_claims(resource),
    })
}

/// A StatefulSet's claims are in no manifest, and stop Flux's delete of their namespace.
fn with_claims(resource: &Resource) -> Vec<Object> {
    let mut objects = stateful_sets::claim_objects(resource);
    objects.push(resource.object.clone());
    objects
}

fn with_contents(sides: &Sides, it: Release, assumed: Option<&Kind>) -> Vec<Object> {
    let (mut object, id) = (release(it.resource, &sides.old), &it.resource.key);
    let unseen = assumed
        .map(|kind| ObjectId::new(kind.clone(), &id.namespace, format!("{}.chart", id.name)));
    let install = (!sides.charts.known.rendered.is_empty()).then(|| it.install());
    let Some(contents) = install.as_ref().and_then(|it| sides.charts.at_hand(it)) else {
        object.status.inventory = unseen.map(|entry| [entry].into_iter().collect());
        return vec![object];
    };
    // Values that were not read may add anything.
    let unseen = unseen.filter(|_| install.is_some_and(|it| it.gap().is_some()));
    let crds =
        contents.has_crd_files.then(|| ObjectId::new(Kind::Crd, "", format!("{}.chart", id.name)));
    object.status.inventory = Some(contents.objects.keys().chain(&unseen).chain(&crds).collect());
    let below = contents.objects.values().flat_map(|resource| {
        match (it.child(resource, contents), sides.old_node(&resource.key)) {
            (Some(child), _) => with_contents(sides, child, assumed),
            (None, Some(node)) => vec![kustomization(node)],
            (None, None) => with_claims(resource),
        }
    });
    below.chain([object]).collect()
}

pub fn forecast_of(sides: &Sides, old: &Resource, new: &Resource) -> Forecast {
    let mut release = release(old, &sides.old);
    let mut state =
        ClusterState { chart_source: chart_source(new, &sides.new), ..ClusterState::UNKNOWN };
    let name = new.folder_chart.as_ref().and_then(|it| it.name.as_ref());
    if let Some((name, template)) = name.zip(new.object.spec.chart.as_ref()) {
        // Flux reads a folder's name into the HelmChart that it makes for the release.
        release.status.helm_chart = Some(old.key.to_string().into());
        let chart = json!({"metadata": {"namespace": release.id.namespace}, "spec": template.spec, "status": {"observedChartName": name}});
        state.chart_source = release.generated_source().zip(parsed(&chart).map(Lookup::Found));
    }
    forecast(&release, Event::Update(&new.object), sides.policy, &state)
}

/// What changes, if that has Flux reinstall a release.
pub fn reinstall(sides: &Sides, old: &Resource, new: &Resource) -> Option<String> {
    let Outcome::Reinstall(change) = forecast_of(sides, old, new).outcome else { return None };
    Some(change.describe(&release(old, &sides.old)))
}
