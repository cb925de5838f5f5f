//! What has been looked up about the cluster, besides the object that is judged.

use std::collections::BTreeSet;

use super::Resource;
use crate::flux::helmrelease::HelmController;
use crate::flux::helmrelease::chart::ChartSource;
use crate::flux::helmrelease::storage::Record;
use crate::prelude::*;

/// `None` and [`Lookup::Unknown`] mean that nobody has looked, or could not. The forecast takes that to
/// be in order, and the rules ask for it where it matters.
#[derive(Clone, Debug)]
pub struct ClusterState {
    pub may_override: Option<bool>,
    /// None of the policy's helm-controller accounts exists.
    pub flux_is_absent: Option<bool>,
    /// The release as a live read finds it.
    pub current: Option<Lookup<Box<Object>>>,
    pub credential: Option<(Credential, Lookup<()>)>,
    /// The newest revision in Helm's storage.
    pub record: Lookup<Record>,
    pub chart_source: Option<(ObjectId, Lookup<ChartSource>)>,
    /// Of the namespaces that have the HelmRelease, its storage or its workloads.
    pub terminating_namespaces: BTreeSet<String>,
    /// Other HelmReleases that stand for the same Helm release.
    pub claimants: Option<Vec<ObjectId>>,
    /// What the Helm release has installed.
    pub objects: Option<Vec<Resource>>,
    pub helm_controller: HelmController,
    /// Why the graph may be out of date, if it may.
    pub doubt: Option<String>,
}

impl ClusterState {
    pub const UNKNOWN: Self = Self {
        may_override: None,
        flux_is_absent: None,
        current: None,
        credential: None,
        record: Lookup::Unknown,
        chart_source: None,
        terminating_namespaces: BTreeSet::new(),
        claimants: None,
        objects: None,
        helm_controller: HelmController::Unknown,
        doubt: None,
    };

    pub fn missing_credential(&self) -> Option<&Credential> {
        self.credential.as_ref().filter(|(_, found)| *found == Lookup::Missing).map(|(it, _)| it)
    }

    pub fn claimant(&self) -> Option<&ObjectId> {
        self.claimants.as_ref()?.first()
    }
}

/// The answer to a look-up. One that failed never counts as absence.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Lookup<T> {
    Unknown,
    Missing,
    Found(T),
}

impl<T> Lookup<T> {
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Lookup<U> {
        self.known().map(|it| it.map(convert)).into()
    }

    /// `None` for a look-up that failed.
    pub fn known(self) -> Option<Option<T>> {
        match self {
            Self::Unknown => None,
            Self::Missing => Some(None),
            Self::Found(found) => Some(Some(found)),
        }
    }

    pub fn found(&self) -> Option<&T> {
        if let Self::Found(found) = self { Some(found) } else { None }
    }
}

/// The outer `None` is a look-up that failed.
impl<T> From<Option<Option<T>>> for Lookup<T> {
    fn from(answer: Option<Option<T>>) -> Self {
        answer.map_or(Self::Unknown, |found| found.map_or(Self::Missing, Self::Found))
    }
}

/// An object in the release's namespace without which Flux skips the uninstall.
#[derive(Clone, Debug, PartialEq, Eq, derive_more::Display)]
pub enum Credential {
    #[display("kubeconfig Secret {_0}")]
    KubeConfigSecret(String),
    #[display("kubeconfig ConfigMap {_0}")]
    KubeConfigMap(String),
    #[display("ServiceAccount {_0}")]
    ServiceAccount(String),
}

impl Credential {
    /// With a kubeconfig, a release's account is on the other cluster. A Kustomization's never is.
    pub fn needed_by(release: &Object) -> Option<Self> {
        let Some(remote) = release.spec.kube_config.as_ref().filter(|_| release.is_release())
        else {
            let account = release.spec.service_account_name.clone();
            return account.filter(|name| !name.is_empty()).map(Self::ServiceAccount);
        };
        let secret = remote.secret_ref.as_ref().map(|it| Self::KubeConfigSecret(it.name.clone()));
        secret.or_else(|| Some(Self::KubeConfigMap(remote.config_map_ref.as_ref()?.name.clone())))
    }
}
