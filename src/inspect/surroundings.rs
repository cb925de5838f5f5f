//! Looks at what surrounds a release. A look-up that fails is noted, and never counts as absence.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1 as core;

use crate::chart;
use crate::cluster::{Cluster, Error, Scope, retried};
use crate::diagnosis::explanation::{Credential, Presence, Surroundings};
use crate::helmrelease::{FLUX_FINALIZER, OWN_FENCE, Release};
use crate::policy::{Policy, ServiceAccount};

/// Remembers what the releases of one namespace have in common.
pub struct Survey<'a> {
    cluster: &'a Cluster,
    policy: &'a Policy,
    helmfence_namespace: &'a str,
    owners: BTreeMap<String, Presence>,
    all_releases: Option<Vec<Release>>,
    unseen: BTreeSet<String>,
}

impl<'a> Survey<'a> {
    pub fn new(cluster: &'a Cluster, policy: &'a Policy, helmfence_namespace: &'a str) -> Self {
        let (owners, all_releases, unseen) = Default::default();
        Self { cluster, policy, helmfence_namespace, owners, all_releases, unseen }
    }

    pub fn unseen(self) -> Vec<String> {
        Vec::from_iter(self.unseen)
    }

    /// The outer `None` means that it could not be read.
    pub async fn namespace(&mut self, name: &str) -> Option<Option<core::Namespace>> {
        let cluster = self.cluster;
        self.look(format!("whether namespace {name} is Terminating"), || cluster.get(None, name))
            .await
    }

    pub async fn around(&mut self, release: &Release) -> Surroundings {
        let mut around = Surroundings::default();
        let awaits_flux = release.is_terminating() && !release.is_handled();
        let policy = self.policy;
        for finalizer in policy.fences_on(release).chain(awaits_flux.then_some(FLUX_FINALIZER)) {
            around.owners.insert(finalizer.to_owned(), self.owner_of(finalizer).await);
        }
        if !release.is_installed() {
            return around;
        }
        around.missing_credential = self.missing_credential(release).await;
        if release.spec.kube_config.is_none() {
            let (cluster, target) = (self.cluster, release.target());
            let what = format!("Helm's storage in {}", target.storage_namespace);
            let is_stored = self.look(what, || cluster.has_helm_storage(&target)).await;
            around.is_storage_gone = is_stored == Some(false);
        }
        let others = self.all_releases().await.iter();
        let claimants = others.filter(|other| release.shares_helm_release_with(other));
        around.claimants = claimants.map(|other| other.id.clone()).collect();
        around
    }

    async fn look<T, F: Future<Output = Result<T, Error>>>(
        &mut self,
        what: String,
        call: impl FnMut() -> F,
    ) -> Option<T> {
        let note = |error: Error| self.unseen.insert(format!("{what} ({})", error.briefly()));
        retried(call).await.map_err(note).ok()
    }

    async fn all_releases(&mut self) -> &[Release] {
        if self.all_releases.is_none() {
            let (cluster, everywhere) = (self.cluster, Scope::default());
            let what = "whether another HelmRelease claims the same Helm release".to_owned();
            let all = self.look(what, || cluster.releases(&everywhere, |_| true)).await;
            self.all_releases = Some(all.unwrap_or_default());
        }
        self.all_releases.as_deref().unwrap_or_default()
    }

    async fn missing_credential(&mut self, release: &Release) -> Option<Credential> {
        let (cluster, namespace) = (self.cluster, &release.id.namespace);
        let credential = Credential::needed_by(release)?;
        let exists = match &credential {
            Credential::KubeConfig(name) => {
                let what = format!("whether Secret {namespace}/{name} exists");
                self.look(what, || cluster.is_present::<core::Secret>(namespace, name)).await
            }
            Credential::ServiceAccount(name) => self.account_exists(namespace, name).await,
        };
        (exists == Some(false)).then_some(credential)
    }

    async fn account_exists(&mut self, namespace: &str, name: &str) -> Option<bool> {
        let cluster = self.cluster;
        let what = format!("whether ServiceAccount {namespace}/{name} exists");
        self.look(what, || cluster.is_present::<core::ServiceAccount>(namespace, name)).await
    }

    async fn owner_of(&mut self, finalizer: &str) -> Presence {
        if let Some(known) = self.owners.get(finalizer) {
            return *known;
        }
        let mut best = None;
        for account in self.accounts_behind(finalizer) {
            best = best.max(Some(match account {
                Some(account) => self.presence(&account).await,
                None => Presence::Unknown,
            }));
        }
        *self.owners.entry(finalizer.to_owned()).or_insert(best.unwrap_or_default())
    }

    /// `None` for an owner that is a person, or otherwise cannot be looked up.
    fn accounts_behind(&self, finalizer: &str) -> Vec<Option<ServiceAccount>> {
        match self.policy.managed_fence(finalizer) {
            Some(fence) => fence.owners.iter().map(|user| user.clone().try_into().ok()).collect(),
            None if finalizer == OWN_FENCE => {
                let namespace = self.helmfence_namespace.to_owned();
                vec![Some(ServiceAccount { namespace, name: chart::NAME.to_owned() })]
            }
            None => self.policy.helm_controllers.iter().cloned().map(Some).collect(),
        }
    }

    async fn presence(&mut self, ServiceAccount { namespace, name }: &ServiceAccount) -> Presence {
        match self.account_exists(namespace, name).await {
            None => return Presence::Unknown,
            Some(false) => return Presence::Gone,
            Some(true) => {}
        }
        let cluster = self.cluster;
        let what = format!("whether a pod runs as {namespace}/{name}");
        match self.look(what, || cluster.has_pod_running_as(namespace, name)).await {
            None => Presence::Unknown,
            Some(false) => Presence::Idle,
            Some(true) => Presence::Running,
        }
    }
}
