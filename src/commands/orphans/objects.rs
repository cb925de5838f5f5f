//! Finds the objects that carry Flux's labels, and looks up those that an orphan names.

use std::collections::{BTreeMap, BTreeSet};

use helmfence_cluster::workloads::Partial;
use helmfence_cluster::{ApiKind, ApiKinds, Error};
use helmfence_core::flux::helmrelease::ownership::{helm_names, other_owner, other_tool};
use helmfence_core::flux::helmrelease::storage::{Listed, Template};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::orphan::{Leftover, ObjectState, Origin, Orphan, outlives_uninstall};
use crate::prelude::*;

/// No chart installs these, or they only copy the labels of something that one does.
const SKIPPED_GROUPS: [&str; 6] = [
    "authentication.k8s.io",
    "authorization.k8s.io",
    "events.k8s.io",
    "metrics.k8s.io",
    "custom.metrics.k8s.io",
    "external.metrics.k8s.io",
];
const SKIPPED_CORE_KINDS: [&str; 5] = ["Binding", "ComponentStatus", "Endpoints", "Event", "Node"];

/// The objects that share one origin.
#[derive(Default)]
pub struct Labelled {
    pub objects: Vec<Listed>,
    pub chart: Option<String>,
    pub oldest: Option<Timestamp>,
}

pub struct Objects<'a> {
    pub cluster: &'a Cluster,
    pub kinds: ApiKinds,
    /// The kinds that could not be read, by cause.
    pub unseen: BTreeMap<String, BTreeSet<String>>,
}

impl Objects<'_> {
    pub async fn labelled(&mut self, namespace: Option<&str>) -> BTreeMap<Origin, Labelled> {
        let cluster = self.cluster;
        let is_searched = |kind: &&ApiKind| {
            let is_skipped = match kind.kind.group() {
                "" => SKIPPED_CORE_KINDS.contains(&kind.kind.name()),
                group => SKIPPED_GROUPS.contains(&group),
            };
            !is_skipped && (kind.is_namespaced || namespace.is_none())
        };
        let list = |kind| async move {
            let keep = |metadata| sighting(kind, metadata);
            (kind, cluster.labelled_by_flux(kind, namespace, keep).await)
        };

        let mut groups = BTreeMap::<Origin, Labelled>::new();
        for (kind, listing) in concurrently(self.kinds.0.iter().filter(is_searched), list).await {
            let listing = listing.map_err(|error| note(&mut self.unseen, kind, &error));
            for (origin, one) in listing.unwrap_or_default() {
                let group = groups.entry(origin).or_default();
                group.objects.extend(one.objects);
                group.chart = group.chart.take().or(one.chart);
                group.oldest = group.oldest.into_iter().chain(one.oldest).min();
            }
        }
        groups
    }

    /// Those of `named` that are not gone, as they are now.
    pub async fn look_up(&mut self, orphan: &Orphan, named: &[Listed]) -> Vec<Leftover> {
        let (cluster, kinds) = (self.cluster, &self.kinds);
        let served =
            named.iter().filter_map(|(id, template)| Some((kinds.get(&id.kind)?, id, *template)));
        let read = async |(kind, id, template): (_, &ObjectId, _)| {
            let get = cluster.metadata_of::<Partial>(kind, Some(&id.namespace), &id.name);
            (kind, id.clone(), template, get.await)
        };
        let mut objects = Vec::new();
        for (kind, id, template, answer) in concurrently(served, read).await {
            let is_kept_by_helm = Option::is_some_and(template, |it: Template| it.is_kept);
            let state = match answer.map_err(|error| note(&mut self.unseen, kind, &error)) {
                Ok(None) => continue,
                Ok(Some(found)) => state(orphan, &id, is_kept_by_helm, &found.metadata),
                Err(()) => ObjectState::Unknown,
            };
            objects.push(Leftover { id: id.scoped(kind.is_namespaced), state, is_kept_by_helm });
        }
        objects
    }
}

fn note(unseen: &mut BTreeMap<String, BTreeSet<String>>, kind: &ApiKind, error: &Error) {
    unseen.entry(error.briefly()).or_default().insert(kind.plural.clone());
}

/// Leaves out what is on its way out, what something else manages, and what any uninstall leaves.
fn sighting(kind: &ApiKind, metadata: ObjectMeta) -> Option<(Origin, Labelled)> {
    let is_managed = other_tool(&metadata).is_some();
    let (mut labels, annotations) = (metadata.labels?, metadata.annotations.unwrap_or_default());
    // Flux puts its labels on the source that it makes for a release, which is no workload.
    let is_fluxs_own = [Kind::HelmChart, Kind::OciRepository].contains(&kind.kind)
        && helm_names(&annotations).0.is_none();
    if is_managed
        || is_fluxs_own
        || metadata.deletion_timestamp.is_some()
        || metadata.owner_references.is_some_and(|owners| !owners.is_empty())
        || outlives_uninstall(&kind.kind, &annotations)
    {
        return None;
    }
    let id =
        ObjectId::new(kind.kind.clone(), metadata.namespace.unwrap_or_default(), metadata.name?);
    let (chart, oldest) = (labels.remove("helm.sh/chart"), metadata.creation_timestamp);
    let one = Labelled { objects: vec![(id, None)], chart, oldest: oldest.map(|time| time.0) };
    Some((Origin::of(&labels, &annotations)?, one))
}

fn state(orphan: &Orphan, id: &ObjectId, is_kept: bool, metadata: &ObjectMeta) -> ObjectState {
    let own = (orphan.release_name.as_ref(), orphan.target_namespace.as_ref());
    let is_kept =
        is_kept || outlives_uninstall(&id.kind, &metadata.annotations.clone().unwrap_or_default());
    let is_controlled =
        metadata.owner_references.iter().flatten().any(|it| it.controller == Some(true));
    if is_controlled || other_owner(metadata, own).is_some() {
        ObjectState::TakenOver
    } else if is_kept {
        ObjectState::Kept
    } else {
        ObjectState::Present
    }
}
