//! Why a release is where it is, what it waits for, and the ways forward.

mod causes;
mod family;

mod obstacles;
mod remedies;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use causes::cause;
pub use family::{Ancestor, recreate_kustomization, waiver};
use helmfence_core::flux::helmrelease::storage::{Record, is_unfinished};
use helmfence_core::forecast::{Event, Forecast, forecast};
use helmfence_core::graph::{Impact, Loss};
use serde::Serialize;

use crate::cli::remedy::Remedy;
use crate::commands::status::summary::{OnDelete, Summary};
use crate::prelude::*;

/// The id of the last cause, which says what becomes of the Helm release.
pub const ON_DELETE: &str = "on-delete";

/// Whether a controller is there to do its part. Of several accounts, the greatest counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Presence {
    /// Its ServiceAccount does not exist.
    Gone,
    /// The account exists, and no running pod uses it.
    Idle,
    #[default]
    Unknown,
    Running,
}

/// What is known of the cluster around a release. What could not be read counts as in order.
#[derive(Clone, Debug)]
pub struct Context {
    pub state: ClusterState,
    /// Of whoever removes each finalizer, by finalizer.
    pub owners: BTreeMap<String, Presence>,
    /// The one that its labels name.
    pub kustomization: Lookup<Arc<Object>>,
    /// The nearest first.
    pub above: Vec<Ancestor>,
    /// A Kustomization's own.
    pub source: Option<Arc<Object>>,
    /// Of a deleted parent, the guarded objects that it has yet to remove.
    pub children: Vec<Arc<Object>>,
    pub graph: Option<Arc<Graph>>,
    /// Of its uninstall or its prune, once any suspension is over.
    pub impact: Option<Impact>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Cause {
    /// For programs. The words of `text` may change.
    pub id: &'static str,
    pub text: String,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    #[serde(flatten)]
    pub summary: Summary,
    pub kind: Kind,
    /// This and `forecast` are only for a HelmRelease.
    pub target: Option<HelmTarget>,
    pub causes: Vec<Cause>,
    pub waits_for: Option<String>,
    #[serde(rename = "ways")]
    pub remedies: Vec<Remedy>,
    pub forecast: Option<Forecasts>,
}

/// What each would do now.
#[derive(Clone, Debug, Serialize)]
pub struct Forecasts {
    pub delete: Forecast,
    pub resume: Forecast,
    /// `helmfence uninstall`
    pub uninstall: Forecast,
}

pub fn explain(
    release: &Object,
    policy: &Policy,
    context: &Context,
    now: Timestamp,
) -> Explanation {
    let (state, kind) = (&context.state, release.id.kind.clone());
    let summary = Summary::of(release, policy, state, context.graph.as_deref(), now)
        .under(release, &context.kustomization);
    let [delete, resume, uninstall] = [Event::Delete, Event::Resume, Event::Uninstall]
        .map(|event| forecast(release, event, policy, state));
    let (target, forecast) = (release.target(), Forecasts { delete, resume, uninstall });
    let subject = Subject { release, policy, context, state, summary, target, forecast };
    let (causes, waits_for) = (subject.causes(), subject.waits_for());
    let remedies = recreate_kustomization(release, subject.graph())
        .into_iter()
        .chain(subject.remedies())
        .collect();
    let (target, forecast) =
        release.is_release().then_some((subject.target, subject.forecast)).unzip();
    Explanation { summary: subject.summary, kind, target, causes, waits_for, remedies, forecast }
}

impl Context {
    fn protected(&self) -> Vec<&Loss> {
        self.impact.iter().flat_map(Impact::protected).collect()
    }
}

struct Subject<'a> {
    release: &'a Object,
    policy: &'a Policy,
    context: &'a Context,
    state: &'a ClusterState,
    summary: Summary,
    target: HelmTarget,
    forecast: Forecasts,
}

impl Subject<'_> {
    fn by_kind<T>(&self, release: T, kustomization: T) -> T {
        if self.release.is_release() { release } else { kustomization }
    }

    fn is_installed(&self) -> bool {
        self.summary.on_delete != OnDelete::Nothing
    }

    /// Helm's record, where it shows an action that nothing is known to be running.
    fn stuck_record(&self) -> Option<&Record> {
        let is_idle = self.summary.running.is_none()
            && (!self.release.is_terminating() || !self.release.may_be_acted_on());
        self.state.record.found().filter(|record| is_idle && is_unfinished(&record.status))
    }

    /// The namespace of its workloads, if that is being deleted.
    fn terminating_target(&self) -> Option<&String> {
        let namespace = self.state.terminating_namespaces.get(&self.target.target_namespace);
        namespace.filter(|_| self.release.spec.kube_config.is_none())
    }

    fn owner_of(&self, finalizer: &str) -> Presence {
        self.context.owners.get(finalizer).copied().unwrap_or_default()
    }

    /// The finalizers of a deleted release that are neither Flux's nor a fence, with their places.
    fn foreign_finalizers(&self) -> impl Iterator<Item = (usize, &String)> {
        self.release.finalizers.iter().enumerate().filter(|(_, finalizer)| {
            self.release.is_terminating()
                && *finalizer != FLUX_FINALIZER
                && !self.summary.fences.contains(finalizer)
        })
    }
}
