//! Finds the objects that carry Flux's labels, and looks up those that an orphan names.

use std::collections::{BTreeMap, BTreeSet};

use helmfence_cluster::{ApiKind, ApiKinds, Error};
use helmfence_core::flux::helmrelease::storage::Listed;
use helmfence_core::flux::helmrelease::storage::{NAME_LABEL, NAMESPACE_LABEL};

use super::orphan::{Leftover, ObjectState, Origin, Orphan};
use crate::prelude::*;
use helmfence_core::object::RESOURCE_POLICY;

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
        let scope = Scope::namespace(namespace).labelled(format!("{NAME_LABEL},{NAMESPACE_LABEL}"));
        let list =
            async |kind| (kind, cluster.metadata_listing(kind, scope.clone(), sighting).await);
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
        let served = named.iter().filter_map(|it| Some((kinds.get(&it.0.kind)?, it)));
        let read = async |(kind, listed): (_, &Listed)| {
            (kind, listed.clone(), cluster.read(&listed.0).await)
        };
        let own = [&orphan.release_name, &orphan.target_namespace].map(Option::as_deref);
        let mut objects = Vec::new();
        for (kind, (id, template), answer) in concurrently(served, read).await {
            let is_kept_by_helm = template.is_some_and(|it| it.is_kept);
            let state = match answer.map_err(|error| note(&mut self.unseen, kind, &error)) {
                Ok(None) => continue,
                Ok(Some(it)) if it.is_controlled || it.other_owner(own).is_some() => {
                    ObjectState::TakenOver
                }
                Ok(Some(it)) if is_kept_by_helm || outlives_uninstall(&it) => ObjectState::Kept,
                Ok(Some(_)) => ObjectState::Present,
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
fn sighting(mut object: Object) -> Option<(Origin, Labelled)> {
    // Flux puts its labels on the source that it makes for a release, which is no workload.
    let is_fluxs_own = [Kind::HelmChart, Kind::OciRepository].contains(&object.id.kind)
        && object.helm_names()[0].is_none();
    let is_managed = is_fluxs_own || object.other_tool().is_some() || !object.owners.is_empty();
    let is_left_out = is_managed || object.is_terminating() || outlives_uninstall(&object);
    let origin = Origin::of(&object).filter(|_| !is_left_out)?;
    let (chart, oldest) = (object.labels.remove("helm.sh/chart"), object.created_at);
    Some((origin, Labelled { objects: vec![(object.id, None)], chart, oldest }))
}

/// Whether a proper uninstall leaves it too, so that it is no sign of an orphaning.
fn outlives_uninstall(object: &Object) -> bool {
    [Kind::Crd, Kind::Namespace].contains(&object.id.kind)
        || ["helm.sh/hook", RESOURCE_POLICY].iter().any(|key| object.annotation(key).is_some())
}
