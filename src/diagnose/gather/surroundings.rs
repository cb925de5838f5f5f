//! Looks at what surrounds a release, and at who removes its finalizers.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1 as core;

use crate::chart::{self, ENTRY_SUFFIX};
use crate::cluster::{Cluster, Surveyor};
use crate::diagnose::conclude::explanation::{Context, Presence};
use crate::object::{FLUX_FINALIZER, OWN_FENCE, Object};
use crate::policy::{Policy, ServiceAccount};

/// Remembers what the releases of one namespace have in common.
pub struct Survey<'a> {
    cluster: &'a Cluster,
    surveyor: Surveyor<'a>,
    policy: &'a Policy,
    helmfence_namespace: &'a str,
    owners: BTreeMap<String, Presence>,
}

impl<'a> Survey<'a> {
    pub fn new(cluster: &'a Cluster, policy: &'a Policy, helmfence_namespace: &'a str) -> Self {
        let (surveyor, owners) = (Surveyor::new(cluster), BTreeMap::new());
        Self { cluster, surveyor, policy, helmfence_namespace, owners }
    }

    pub fn unseen(self) -> Vec<String> {
        self.surveyor.unseen()
    }

    /// The outer `None` means that it could not be read.
    pub async fn namespace(&self, name: &str) -> Option<Option<core::Namespace>> {
        let what = format!("whether namespace {name} is Terminating");
        self.surveyor.look(what, || self.cluster.get(None, name)).await
    }

    pub async fn context(&mut self, release: &Object) -> Context {
        let mut context = Context {
            around: self.surveyor.around(release).await,
            refused_apply: self.refused_apply(release).await,
            ..Context::default()
        };
        let awaits_flux = release.is_terminating() && !release.is_handled();
        let policy = self.policy;
        for finalizer in policy.fences_on(release).chain(awaits_flux.then_some(FLUX_FINALIZER)) {
            context.owners.insert(finalizer.to_owned(), self.owner_of(finalizer).await);
        }
        context
    }

    async fn refused_apply(&self, release: &Object) -> Option<String> {
        let id = release.kustomization().filter(|id| id.is_well_formed())?;
        let parent = self.surveyor.look(format!("{id:#}"), || self.cluster.read(&id)).await??;
        let message = &parent.condition("Ready")?.message;
        message.contains(&format!("{ENTRY_SUFFIX}\" denied the request")).then(|| message.clone())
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

    async fn presence(&self, ServiceAccount { namespace, name }: &ServiceAccount) -> Presence {
        match self.surveyor.account_exists(namespace, name).await {
            None => return Presence::Unknown,
            Some(false) => return Presence::Gone,
            Some(true) => {}
        }
        let what = format!("whether a pod runs as {namespace}/{name}");
        match self.surveyor.look(what, || self.cluster.has_pod_running_as(namespace, name)).await {
            None => Presence::Unknown,
            Some(false) => Presence::Idle,
            Some(true) => Presence::Running,
        }
    }
}
