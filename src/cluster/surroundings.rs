//! Looks up what a forecast needs. A look-up that fails is noted, and never counts as absence.

mod objects;

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};

use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret, ServiceAccount};
use tokio::sync::OnceCell;

use super::{Cluster, Error, Kind, Scope, retried};
use crate::forecast::{Credential, Seen, Surroundings, source_to_look_up};
use crate::helmrelease::storage::Record;
use crate::helmrelease::{Release, ReleaseId};

/// Remembers what releases have in common, so make a new one to see the cluster afresh.
pub struct Surveyor<'a> {
    cluster: &'a Cluster,
    kinds: OnceCell<Option<Vec<Kind>>>,
    releases: OnceCell<Vec<Release>>,
    /// By the namespace that was listed. `None` is all.
    inventories: tokio::sync::Mutex<HashMap<Option<String>, Option<objects::Inventories>>>,
    unseen: RefCell<BTreeSet<String>>,
}

impl<'a> Surveyor<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        let (kinds, releases, inventories, unseen) = Default::default();
        Self { cluster, kinds, releases, inventories, unseen }
    }

    /// What could not be read so far, each with its cause.
    pub fn unseen(&self) -> Vec<String> {
        self.unseen.borrow().iter().cloned().collect()
    }

    /// `what` is noted if the call fails.
    pub async fn look<T, F: Future<Output = Result<T, Error>>>(
        &self,
        what: String,
        call: impl FnMut() -> F,
    ) -> Option<T> {
        let note =
            |error: Error| self.unseen.borrow_mut().insert(format!("{what} ({})", error.briefly()));
        retried(call).await.map_err(note).ok()
    }

    /// Only the source that tells the name of the chart that `wanted` asks for, where one is needed.
    pub async fn chart(&self, release: &Release, wanted: &Release) -> Surroundings {
        let mut around = Surroundings::default();
        if let Some(id) = source_to_look_up(release, wanted).filter(|_| release.is_installed()) {
            let source =
                self.look(format!("the chart of {id}"), || self.cluster.chart_source(&id)).await;
            around.chart_source = Some((id, source.into()));
        }
        around
    }

    /// Everything but the claimants, which a caller with a listing has already.
    pub async fn around(&self, release: &Release) -> Surroundings {
        let mut around = self.chart(release, release).await;
        let target = release.target();
        let local = [&target.target_namespace, &target.storage_namespace];
        let local = local.into_iter().filter(|_| release.spec.kube_config.is_none());
        for name in BTreeSet::from_iter(local.chain([&release.id.namespace])) {
            let what = format!("whether namespace {name} is Terminating");
            if self.look(what, || self.cluster.is_terminating::<Namespace>(name)).await
                == Some(true)
            {
                around.terminating_namespaces.insert(name.clone());
            }
        }
        if release.is_installed() {
            around.missing_credential = self.missing_credential(release).await;
            around.record = self.record(release).await;
            around.objects = self.objects(release, around.record.found()).await;
        }
        around
    }

    /// A remote cluster's storage cannot be seen.
    pub async fn record(&self, release: &Release) -> Seen<Record> {
        if release.spec.kube_config.is_some() {
            return Seen::Unknown;
        }
        let target = release.target();
        let what = format!("Helm's storage in {}", target.storage_namespace);
        self.look(what, || self.cluster.helm_record(&target)).await.into()
    }

    /// The other HelmReleases that stand for the same Helm release.
    pub async fn claimants(&self, release: &Release) -> Vec<ReleaseId> {
        let list = async || {
            let what = "whether another HelmRelease claims the same Helm release".to_owned();
            let everywhere = Scope::default();
            self.look(what, || self.cluster.releases(&everywhere, |_| true))
                .await
                .unwrap_or_default()
        };
        let others = self.releases.get_or_init(list).await.iter();
        others
            .filter(|other| release.shares_helm_release_with(other))
            .map(|other| other.id.clone())
            .collect()
    }

    pub async fn account_exists(&self, namespace: &str, name: &str) -> Option<bool> {
        let what = format!("whether ServiceAccount {namespace}/{name} exists");
        self.look(what, || self.cluster.is_present::<ServiceAccount>(namespace, name)).await
    }

    async fn missing_credential(&self, release: &Release) -> Option<Credential> {
        let (cluster, namespace) = (self.cluster, &release.id.namespace);
        let credential = Credential::needed_by(release)?;
        let exists = match &credential {
            Credential::KubeConfigSecret(name) => {
                let what = format!("whether Secret {namespace}/{name} exists");
                self.look(what, || cluster.is_present::<Secret>(namespace, name)).await
            }
            Credential::KubeConfigMap(name) => {
                let what = format!("whether ConfigMap {namespace}/{name} exists");
                self.look(what, || cluster.is_present::<ConfigMap>(namespace, name)).await
            }
            Credential::ServiceAccount(name) => self.account_exists(namespace, name).await,
        };
        (exists == Some(false)).then_some(credential)
    }
}
