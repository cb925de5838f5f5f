//! Looks up what a forecast needs. A look-up that fails is noted, and never counts as absence.

mod graph;
mod objects;

use std::cell::RefCell;
use std::collections::BTreeSet;

use helmfence_core::flux::helmrelease::HelmController;
use helmfence_core::flux::helmrelease::storage::{Record, is_unfinished};
use helmfence_core::forecast::{ClusterState, Credential, Lookup, source_to_look_up};
use helmfence_core::prelude::*;
use k8s_openapi::api::core::v1::{ConfigMap, Secret, ServiceAccount};
use tokio::sync::{Mutex, OnceCell};

use crate::{ApiKinds, Cluster, Error, Typed};

/// Remembers for a moment what releases have in common. A new one sees the cluster afresh.
pub struct ClusterReader<'a> {
    pub cluster: &'a Cluster,
    /// With it, the graph has the volumes and the operators' objects too.
    policy: Option<&'a Policy>,
    kinds: OnceCell<Option<&'a ApiKinds>>,
    helm_controller: OnceCell<HelmController>,
    graphs: Mutex<graph::Graphs>,
    /// The Kustomizations whose passes it has waited for.
    settled: Mutex<std::collections::HashMap<ObjectId, std::sync::Arc<Object>>>,
    stops_waiting_at: std::cell::OnceCell<std::time::Instant>,
    unseen: RefCell<BTreeSet<String>>,
}

impl<'a> ClusterReader<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        let (kinds, helm_controller, graphs, settled, stops_waiting_at, unseen) =
            Default::default();
        Self {
            cluster,
            policy: None,
            kinds,
            helm_controller,
            graphs,
            settled,
            stops_waiting_at,
            unseen,
        }
    }

    /// For questions about protection.
    pub fn under(cluster: &'a Cluster, policy: &'a Policy) -> Self {
        Self { policy: Some(policy), ..Self::new(cluster) }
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
    pub async fn chart(&self, release: &Object, wanted: &Object) -> ClusterState {
        let mut state = ClusterState::UNKNOWN;
        if let Some(id) = source_to_look_up(release, wanted).filter(|_| release.is_installed()) {
            let source =
                self.look(format!("the chart of {id:#}"), self.cluster.chart_source(&id)).await;
            state.chart_source = Some((id, source.into()));
        }
        state
    }

    pub async fn state_of(&self, release: &Object) -> ClusterState {
        let mut state = self.chart(release, release).await;
        if !release.is_release() {
            state.credential = self.credential(release).await;
            return state;
        }
        let target = release.target();
        let local = [&target.target_namespace, &target.storage_namespace];
        let local = local.into_iter().filter(|_| release.spec.kube_config.is_none());
        for name in BTreeSet::from_iter(local.chain([&release.id.namespace])) {
            let what = format!("whether namespace {name} is Terminating");
            let is_terminating = self.cluster.is_terminating(Kind::Namespace, name);
            if self.look(what, is_terminating).await == Some(true) {
                state.terminating_namespaces.insert(name.clone());
            }
        }
        if release.is_installed() {
            let graph = self.graph(&release.id).await;
            state.claimants =
                graph.as_ref().map(|it| it.rivals(release).map(|it| it.id.clone()).collect());
            state.credential = self.credential(release).await;
            state.record = self.record(release).await;
            state.objects = self.objects(release, state.record.found(), graph.as_deref()).await;
            let is_stuck = state.record.found().is_some_and(|it| is_unfinished(&it.status));
            let mut objects = state.objects.iter().flatten();
            if is_stuck || objects.any(|it| it.is_disowned || it.same_name.is_some()) {
                state.helm_controller = self.helm_controller().await;
            }
        }
        state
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
    pub async fn record(&self, release: &Object) -> Lookup<Record> {
        if release.spec.kube_config.is_some() {
            return Lookup::Unknown;
        }
        let target = release.target();
        let what = format!("Helm's storage in {}", target.storage_namespace);
        self.look(what, self.cluster.helm_record(&target)).await.into()
    }

    pub async fn account_exists(&self, namespace: &str, name: &str) -> Option<bool> {
        self.exists::<ServiceAccount>(namespace, name).await
    }

    async fn exists<K: Typed>(&self, namespace: &str, name: &str) -> Option<bool> {
        let what = format!("whether {} {namespace}/{name} exists", K::kind(&()));
        self.look(what, self.cluster.is_present::<K>(namespace, name)).await
    }

    async fn credential(&self, release: &Object) -> Option<(Credential, Lookup<()>)> {
        let (credential, namespace) = (Credential::needed_by(release)?, &release.id.namespace);
        let exists = match &credential {
            Credential::KubeConfigSecret(name) => self.exists::<Secret>(namespace, name).await,
            Credential::KubeConfigMap(name) => self.exists::<ConfigMap>(namespace, name).await,
            Credential::ServiceAccount(name) => self.account_exists(namespace, name).await,
        };
        Some((credential, exists.map(|it| it.then_some(())).into()))
    }
}
