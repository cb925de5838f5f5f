//! What Flux will do to a release's objects. The rules and every command ask [`forecast`].
//!
//! ```text
//! Object + Event + ClusterState ─► Outcome ─► each object's Fate
//! ```
//!
//! Nothing here does I/O. With no [`ClusterState`] the forecast goes by the HelmRelease alone, takes
//! the rest to be in order, and names no object.

mod change;
mod cluster_state;
mod objects;
#[cfg(test)]
mod tests;
mod words;

pub use change::{Change, source_to_look_up};
pub use cluster_state::{ClusterState, Credential, Lookup};
pub use objects::{Fate, ObjectFate, Resource, SameName};
use serde::Serialize;
pub use words::list;

use crate::flux::helmrelease::Running;
use crate::object::{Action, OnFailure};
use crate::prelude::*;

#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// The HelmRelease is deleted as it is now, or has been.
    Delete,
    /// It is deleted and any suspension ended, with a finalizer that keeps it until Flux is done.
    Uninstall,
    /// Flux reconciles it as it is now, with any suspension ended.
    Resume,
    /// Flux reconciles it with this spec, with any suspension ended.
    Update(&'a Object),
    /// The fences are taken off a deleted release. Flux's finalizer stays, if it is there.
    Unfence,
    /// A deleted release loses Flux's finalizer to helm-controller itself.
    Finalize,
    /// A deleted release loses all its finalizers to somebody else.
    Drop,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "outcome", content = "cause", rename_all = "kebab-case")]
pub enum Outcome {
    /// Nothing is installed, or not any more.
    Nothing,
    /// The Helm release stays, and is upgraded if need be.
    Keep,
    Uninstall,
    /// A fence's manager holds alone, and the uninstall starts when it resumes.
    UninstallOnResume,
    /// The own fence keeps the HelmRelease until somebody decides.
    Wait,
    /// The HelmRelease goes, and the Helm release stays.
    Orphan(Skip),
    /// Flux uninstalls the Helm release, and installs a new one.
    Reinstall(Change),
}

/// Why there is no uninstall.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Skip {
    Suspended,
    /// No finalizer keeps the HelmRelease until helm-controller has seen the delete.
    NotHandled,
    /// helm-controller has finished with the delete, and reports no uninstall.
    Skipped,
    MissingCredential,
    /// Without Helm's record the uninstall succeeds, and removes nothing.
    StorageGone,
    /// `status.history` is empty after a failed adoption, or a first install that a restart cut off.
    NoHistory,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Forecast {
    #[serde(flatten)]
    pub outcome: Outcome,
    /// The Helm release that this is about.
    #[serde(skip)]
    pub target: HelmTarget,
    /// The spec's target namespace, where that is not the installed one. Helm looks there for every
    /// object whose template names no namespace.
    pub uninstalls_in: Option<String>,
    /// It comes first, and can change the outcome.
    pub running: Option<Running>,
    /// `None` where they are not known.
    pub objects: Option<Vec<ObjectFate>>,
}

pub fn forecast(release: &Object, event: Event, policy: &Policy, state: &ClusterState) -> Forecast {
    // helm-controller has ended any earlier pass by the time that it drops its finalizer.
    let running = running(release, state).filter(|_| !matches!(event, Event::Finalize));
    let outcome = outcome(release, event, policy, state, running.is_some());
    let target = release.target();
    let wanted = if let Event::Update(new) = event { new } else { release };
    let uninstalls_in = Some(wanted.wanted_target().target_namespace)
        .filter(|namespace| outcome.uninstalls() && *namespace != target.target_namespace);
    let mut forecast = Forecast { outcome, target, uninstalls_in, running, objects: None };
    forecast.objects = objects::fates(release, &forecast, state);
    forecast
}

/// An uninstall shows in no condition, unless it is a remediation.
fn running(release: &Object, state: &ClusterState) -> Option<Running> {
    let announced = release.running();
    let is_uninstalling = match state.record.found() {
        _ if release.status.latest.is_none() => false,
        Some(record) => {
            let is_stuck =
                release.condition("Ready").is_some_and(|ready| ready.reason == "StateError");
            record.status == "uninstalling"
                && release.may_be_acted_on()
                && release.uninstall_failure().is_none()
                && (release.is_terminating() || !is_stuck)
        }
        None => {
            announced.is_some_and(|running| running.action == Action::Reconciliation)
                && Change::of(release, release, state)
                    .is_some_and(|change| !matches!(change, Change::MissingSource(_)))
        }
    };
    let uninstall = Running { action: Action::Uninstall, on_failure: OnFailure::Nothing };
    is_uninstalling.then_some(uninstall).or(announced)
}

impl Outcome {
    /// Whether Flux runs Helm's uninstall.
    pub fn uninstalls(&self) -> bool {
        matches!(self, Self::Uninstall | Self::UninstallOnResume | Self::Reinstall(_))
    }

    pub fn reinstall(&self) -> Option<&Change> {
        if let Self::Reinstall(change) = self { Some(change) } else { None }
    }

    pub fn is_reinstall(&self) -> bool {
        self.reinstall().is_some()
    }
}

fn outcome(
    release: &Object,
    event: Event,
    policy: &Policy,
    state: &ClusterState,
    is_running: bool,
) -> Outcome {
    if release.has_nothing_installed(state.record.clone().known().map(|it| it.is_some())) {
        return Outcome::Nothing;
    }
    let uninstall = |outcome| match skip(release, state, is_running) {
        Some(skip) => Outcome::Orphan(skip),
        None => outcome,
    };
    let (is_suspended, is_deleted) = (release.is_suspended(), release.is_terminating());
    match event {
        Event::Resume | Event::Update(_) if !is_deleted => {
            let wanted = if let Event::Update(new) = event { new } else { release };
            // Without a history Flux installs beside what is there, unless a running action writes one.
            let can_uninstall = release.status.latest.is_some() || is_running;
            match Change::of(release, wanted, state) {
                Some(change) if can_uninstall => Outcome::Reinstall(change),
                Some(Change::Target(_)) => Outcome::Orphan(Skip::NoHistory),
                _ => Outcome::Keep,
            }
        }
        Event::Uninstall | Event::Resume | Event::Update(_) if !release.flux_finished_delete() => {
            uninstall(Outcome::Uninstall)
        }
        Event::Unfence if !is_deleted => Outcome::Keep,
        Event::Delete if is_suspended && policy.fence_holding_alone(release).is_some() => {
            uninstall(Outcome::UninstallOnResume)
        }
        // The own fence gives way to the namespace.
        Event::Delete if is_suspended && release.has_finalizer(OWN_FENCE) => {
            match state.terminating_namespaces.contains(&release.id.namespace) {
                true => Outcome::Orphan(Skip::Suspended),
                false => Outcome::Wait,
            }
        }
        _ if is_suspended => Outcome::Orphan(Skip::Suspended),
        _ if release.flux_finished_delete() => Outcome::Orphan(Skip::Skipped),
        Event::Delete if !release.finalizers.is_empty() => uninstall(Outcome::Uninstall),
        Event::Unfence if release.has_flux_finalizer() => uninstall(Outcome::Uninstall),
        Event::Finalize if release.status.latest.is_some() && could_have_skipped(release) => {
            Outcome::Orphan(Skip::Skipped)
        }
        Event::Finalize => uninstall(Outcome::Uninstall),
        _ => Outcome::Orphan(Skip::NotHandled),
    }
}

/// Why helm-controller would not uninstall a deleted, unsuspended release.
fn skip(release: &Object, state: &ClusterState, is_running: bool) -> Option<Skip> {
    if state.missing_credential().is_some() {
        Some(Skip::MissingCredential)
    } else if is_running {
        // The action writes both the history and Helm's record.
        None
    } else if release.status.latest.is_none() {
        Some(Skip::NoHistory)
    } else {
        (state.record == Lookup::Missing).then_some(Skip::StorageGone)
    }
}

/// helm-controller is taken at its word, except where it could have skipped the uninstall: for want
/// of a kubeconfig or an account, or by acting on a version from before a resume. There only its
/// `UninstallSucceeded` counts.
fn could_have_skipped(release: &Object) -> bool {
    // The delete itself is one new generation.
    let seen = release.status.observed_generation;
    let is_behind = seen.is_some_and(|seen| release.generation.saturating_sub(seen) > 1);
    is_behind || release.spec.kube_config.is_some() || release.spec.service_account_name.is_some()
}
