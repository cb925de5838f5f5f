//! Looks up what a forecast needs. A look-up that fails is noted, and never counts as absence.

mod family;
mod objects;
mod others;

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use k8s_openapi::api::core::v1::{ConfigMap, Secret, ServiceAccount};
use kube::Resource;
use tokio::sync::{Mutex, OnceCell};

use super::{ApiKinds, Cluster, Error};
use crate::forecast::{Credential, Seen, Surroundings, source_to_look_up};
use crate::kinds::Kind;
use crate::kinds::helmrelease::HelmController;
use crate::kinds::helmrelease::storage::{Record, is_unfinished};
use crate::object::{Object, ObjectId};

/// By kind and namespace. `None` where one could not be made.
type Listings = HashMap<(Kind, Option<String>), Option<Vec<Rc<Object>>>>;

/// Remembers for a moment what releases have in common. A new one sees the cluster afresh.
pub struct Surveyor<'a> {
    cluster: &'a Cluster,
    kinds: OnceCell<Option<ApiKinds>>,
    helm_controller: OnceCell<HelmController>,
    /// By the namespace that was listed. `None` is all.
    others: Mutex<HashMap<Option<String>, others::Listing>>,
    listings: Mutex<Listings>,
    objects: RefCell<HashMap<ObjectId, Seen<Rc<Object>>>>,
    unseen: RefCell<BTreeSet<String>>,
}

impl<'a> Surveyor<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        let (kinds, helm_controller, others, listings, objects, unseen) = Default::default();
        Self { cluster, kinds, helm_controller, others, listings, objects, unseen }
    }

    /// What could not be read so far, each with its cause.
    pub fn unseen(&self) -> Vec<String> {
        self.unseen.borrow().iter().cloned().collect()
    }

    /// `what` is noted if the call fails.
    pub async fn look<T>(
        &self,
        what: String,
        call: impl Future<Output = Result<T, Error>>,
    ) -> Option<T> {
        call.await.map_err(|error| self.note(what, &error)).ok()
    }

    fn note(&self, what: String, error: &Error) {
        self.unseen.borrow_mut().insert(format!("{what} ({})", error.briefly()));
    }

    /// Only the source that tells the name of the chart that `wanted` asks for, where one is needed.
    pub async fn chart(&self, release: &Object, wanted: &Object) -> Surroundings {
        let mut around = Surroundings::default();
        if let Some(id) = source_to_look_up(release, wanted).filter(|_| release.is_installed()) {
            let source =
                self.look(format!("the chart of {id:#}"), self.cluster.chart_source(&id)).await;
            around.chart_source = Some((id, source.into()));
        }
        around
    }

    pub async fn around(&self, release: &Object) -> Surroundings {
        let mut around = self.chart(release, release).await;
        if !release.is_release() {
            around.missing_credential = self.missing_credential(release).await;
            return around;
        }
        let target = release.target();
        let local = [&target.target_namespace, &target.storage_namespace];
        let local = local.into_iter().filter(|_| release.spec.kube_config.is_none());
        for name in BTreeSet::from_iter(local.chain([&release.id.namespace])) {
            let what = format!("whether namespace {name} is Terminating");
            let is_terminating = self.cluster.is_terminating(Kind::Namespace, name);
            if self.look(what, is_terminating).await == Some(true) {
                around.terminating_namespaces.insert(name.clone());
            }
        }
        if release.is_installed() {
            let claimants = self.others(release, |others| Some(others.claimants_of(release))).await;
            around.are_claimants_unknown = claimants.is_none();
            around.claimants = claimants.unwrap_or_default();
            around.missing_credential = self.missing_credential(release).await;
            around.record = self.record(release).await;
            around.objects = self.objects(release, around.record.found()).await;
            let is_stuck = around.record.found().is_some_and(|it| is_unfinished(&it.status));
            let mut objects = around.objects.iter().flatten();
            if is_stuck || objects.any(|it| it.is_disowned || it.namesake.is_some()) {
                around.helm_controller = self.helm_controller().await;
            }
        }
        around
    }

    /// Whether this revision may have to be deleted before Flux can adopt its Helm release.
    pub async fn blocks_adoption(&self, record: &Record) -> bool {
        is_unfinished(&record.status) && self.helm_controller().await != HelmController::From1_7
    }

    async fn helm_controller(&self) -> HelmController {
        let what = || "helm-controller's version".to_owned();
        let look =
            async || self.look(what(), self.cluster.helm_controller()).await.unwrap_or_default();
        *self.helm_controller.get_or_init(look).await
    }

    /// A remote cluster's storage cannot be seen.
    pub async fn record(&self, release: &Object) -> Seen<Record> {
        if release.spec.kube_config.is_some() {
            return Seen::Unknown;
        }
        let target = release.target();
        let what = format!("Helm's storage in {}", target.storage_namespace);
        self.look(what, self.cluster.helm_record(&target)).await.into()
    }

    pub async fn account_exists(&self, namespace: &str, name: &str) -> Option<bool> {
        self.exists::<ServiceAccount>(namespace, name).await
    }

    async fn exists<K: Resource<DynamicType = ()>>(
        &self,
        namespace: &str,
        name: &str,
    ) -> Option<bool> {
        let what = format!("whether {} {namespace}/{name} exists", K::kind(&()));
        self.look(what, self.cluster.is_present::<K>(namespace, name)).await
    }

    async fn missing_credential(&self, release: &Object) -> Option<Credential> {
        let (credential, namespace) = (Credential::needed_by(release)?, &release.id.namespace);
        let exists = match &credential {
            Credential::KubeConfigSecret(name) => self.exists::<Secret>(namespace, name).await,
            Credential::KubeConfigMap(name) => self.exists::<ConfigMap>(namespace, name).await,
            Credential::ServiceAccount(name) => self.account_exists(namespace, name).await,
        };
        (exists == Some(false)).then_some(credential)
    }
}
