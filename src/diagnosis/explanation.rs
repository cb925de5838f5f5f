//! Why a release is where it is, what it waits for, and the ways forward.

mod causes;
#[cfg(test)]
mod tests;
mod ways;

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use super::{OnDelete, Summary, Way};
use crate::helmrelease::{FLUX_FINALIZER, Release, ReleaseId, Target};
use crate::policy::Policy;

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
#[derive(Clone, Debug, Default)]
pub struct Surroundings {
    /// Of whoever removes each finalizer, by finalizer.
    pub owners: BTreeMap<String, Presence>,
    pub missing_credential: Option<Credential>,
    pub is_storage_gone: bool,
    pub is_namespace_terminating: bool,
    /// Other HelmReleases that stand for the same Helm release.
    pub claimants: Vec<ReleaseId>,
}

/// An object in the release's namespace without which Flux skips the uninstall.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Credential {
    KubeConfig(String),
    ServiceAccount(String),
}

impl Credential {
    /// With a kubeconfig, the account is on the other cluster.
    pub fn needed_by(release: &Release) -> Option<Self> {
        match &release.spec.kube_config {
            Some(remote) => Some(Self::KubeConfig(remote.secret_ref.as_ref()?.name.clone())),
            None => release.spec.service_account_name.clone().map(Self::ServiceAccount),
        }
    }

    fn describe(&self) -> String {
        match self {
            Self::KubeConfig(name) => format!("kubeconfig Secret {name}"),
            Self::ServiceAccount(name) => format!("ServiceAccount {name}"),
        }
    }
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
    pub target: Target,
    pub causes: Vec<Cause>,
    pub waits_for: Option<String>,
    pub ways: Vec<Way>,
}

pub fn explain(
    release: &Release,
    policy: &Policy,
    around: &Surroundings,
    now: Timestamp,
) -> Explanation {
    let mut summary = Summary::of(release, policy, now);
    let is_skipped = around.missing_credential.is_some() || around.is_storage_gone;
    summary.on_delete = match summary.on_delete {
        OnDelete::Uninstall | OnDelete::UninstallOnResume if is_skipped => OnDelete::Orphan,
        OnDelete::Wait if around.is_namespace_terminating => OnDelete::Orphan,
        fate => fate,
    };
    let subject = Subject { release, policy, around, summary, target: release.target() };
    let (causes, waits_for, ways) = (subject.causes(), subject.waits_for(), subject.ways());
    Explanation { summary: subject.summary, target: subject.target, causes, waits_for, ways }
}

struct Subject<'a> {
    release: &'a Release,
    policy: &'a Policy,
    around: &'a Surroundings,
    summary: Summary,
    target: Target,
}

impl Subject<'_> {
    fn is_installed(&self) -> bool {
        self.summary.on_delete != OnDelete::Nothing
    }

    fn owner_of(&self, finalizer: &str) -> Presence {
        self.around.owners.get(finalizer).copied().unwrap_or_default()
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
