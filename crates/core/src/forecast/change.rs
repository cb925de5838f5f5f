//! The changes to a spec that make Flux uninstall before it installs.

use serde::Serialize;

use super::{ClusterState, Lookup};
use crate::flux::helmrelease::chart::ChartSource;
use crate::prelude::*;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Change {
    /// To this release name, target namespace or storage namespace.
    Target(HelmTarget),
    /// To the chart of this name. `None` where the chart has changed and its name cannot be told.
    Chart(Option<String>),
    /// To whichever chart this source will have. The spec is as it was, and the source is not there.
    MissingSource(ObjectId),
}

impl Change {
    /// What the spec of `wanted` changes of what `release` has installed.
    pub(super) fn of(release: &Object, wanted: &Object, state: &ClusterState) -> Option<Self> {
        let target = wanted.wanted_target();
        if target != release.target() {
            return Some(Self::Target(target));
        }
        Self::of_chart(release, wanted, state)
    }

    /// Whether it is sure to make Flux uninstall.
    pub fn is_certain(&self) -> bool {
        matches!(self, Self::Target(_) | Self::Chart(Some(_)))
    }

    /// What it changes of the chart alone.
    pub fn of_chart(release: &Object, wanted: &Object, state: &ClusterState) -> Option<Self> {
        if wanted.changes_chart_in_place() {
            return None;
        }
        // What was looked up for another reference says nothing about this one.
        let source = match &state.chart_source {
            Some((id, seen)) if source_of(release, wanted).as_ref() == Some(id) => seen,
            _ => &Lookup::Unknown,
        };
        if *source == Lookup::Missing
            && wanted.spec.chart_ref == release.spec.chart_ref
            && let Some(id) = wanted.referenced_source()
        {
            return Some(Self::MissingSource(id));
        }
        match (chart_name(release, wanted, source), installed_name(release)) {
            (Some(name), Some(installed)) => {
                (name != installed).then(|| Self::Chart(Some(name.into())))
            }
            _ => has_other_reference(release, wanted, source).then_some(Self::Chart(None)),
        }
    }
}

/// The source to read, if the spec of `wanted` does not itself show that the chart is the installed one.
pub fn source_to_look_up(release: &Object, wanted: &Object) -> Option<ObjectId> {
    let named = wanted.named_chart();
    let is_settled =
        wanted.changes_chart_in_place() || named.is_some() && named == installed_name(release);
    source_of(release, wanted).filter(|source| !is_settled && source.is_well_formed())
}

fn source_of(release: &Object, wanted: &Object) -> Option<ObjectId> {
    match wanted.spec.chart_ref {
        Some(_) => wanted.referenced_source(),
        None => release.generated_source(),
    }
}

/// While the history is empty, the spec from before a write has to do.
fn installed_name(release: &Object) -> Option<&str> {
    release.installed_chart().or_else(|| release.named_chart())
}

fn chart_name<'a>(
    release: &'a Object,
    wanted: &'a Object,
    source: &'a Lookup<ChartSource>,
) -> Option<&'a str> {
    match source {
        Lookup::Found(source)
            if wanted.chart_location().is_none_or(|it| it == source.location()) =>
        {
            source.chart_name(release.status.latest.as_ref())
        }
        _ => wanted.named_chart(),
    }
}

/// Whether anything shows that the chart comes from somewhere else than the installed one did.
fn has_other_reference(release: &Object, wanted: &Object, source: &Lookup<ChartSource>) -> bool {
    match (wanted.chart_location(), source) {
        (Some(location), Lookup::Found(last_used)) => location != last_used.location(),
        (Some(location), _) => Some(location) != release.chart_location(),
        (None, _) => {
            wanted.spec.chart_ref != release.spec.chart_ref
                || (wanted.spec.chart_ref.is_some() && release.generated_source().is_some())
        }
    }
}
