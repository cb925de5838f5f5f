//! What the forecast needs to know besides the HelmRelease.

use std::collections::BTreeSet;

use super::Resource;
use crate::kinds::helmrelease::HelmController;
use crate::kinds::helmrelease::chart::ChartSource;
use crate::kinds::helmrelease::storage::Record;
use crate::object::{Object, ObjectId};

/// What was not looked up, or could not be read, counts as in order.
#[derive(Clone, Debug, Default)]
pub struct Surroundings {
    pub missing_credential: Option<Credential>,
    /// The newest revision in Helm's storage.
    pub record: Seen<Record>,
    pub chart_source: Option<(ObjectId, Seen<ChartSource>)>,
    /// Of the namespaces that have the HelmRelease, its storage or its workloads.
    pub terminating_namespaces: BTreeSet<String>,
    /// Other HelmReleases that stand for the same Helm release.
    pub claimants: Vec<ObjectId>,
    /// Not even the release's own namespace could be searched for them.
    pub are_claimants_unknown: bool,
    /// What the Helm release has installed.
    pub objects: Option<Vec<Resource>>,
    pub helm_controller: HelmController,
}

/// The answer to a look-up. One that failed never counts as absence.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Seen<T> {
    #[default]
    Unknown,
    Missing,
    Found(T),
}

impl<T> Seen<T> {
    pub fn found(&self) -> Option<&T> {
        if let Self::Found(found) = self { Some(found) } else { None }
    }
}

/// The outer `None` is a look-up that failed.
impl<T> From<Option<Option<T>>> for Seen<T> {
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
