//! Looks at what surrounds a release, and at who removes its finalizers.

use std::collections::BTreeMap;
use std::sync::Arc;

use helmfence_core::chart;
use helmfence_core::graph::goes_with;
use helmfence_core::policy::ServiceAccount;
use k8s_openapi::api::core::v1 as core;

use super::explanation::{Ancestor, Context, Presence};
use crate::prelude::*;

/// Remembers what the releases of one namespace have in common.
pub struct ContextReader<'a> {
    cluster: &'a Cluster,
    pub reader: ClusterReader<'a>,
    policy: &'a Policy,
    helmfence_namespace: &'a str,
    owners: BTreeMap<String, Presence>,
}

impl<'a> ContextReader<'a> {
    pub fn new(cluster: &'a Cluster, policy: &'a Policy, helmfence_namespace: &'a str) -> Self {
        let (reader, owners) = (ClusterReader::under(cluster, policy), BTreeMap::new());
        Self { cluster, reader, policy, helmfence_namespace, owners }
    }

    pub fn unseen(self) -> Vec<String> {
        self.reader.unseen()
    }

    /// The outer `None` means that it could not be read.
    pub async fn namespace(&self, name: &str) -> Option<Option<core::Namespace>> {
        let what = format!("whether namespace {name} is Terminating");
        self.reader.look(what, self.cluster.get(None, name)).await
    }

    pub async fn list(&self, kind: &Kind, scope: &Scope) -> Vec<Object> {
        let list = self.cluster.select(kind, scope, Some);
        self.reader.look(format!("{}s", kind.name()), list).await.unwrap_or_default()
    }

    pub async fn context(&mut self, release: &Object) -> Context {
        let graph = self.reader.graph(&release.id).await;
        let mut context = Context {
            state: self.reader.state_of(release).await,
            kustomization: self.reader.kustomization_of(release, graph.as_deref()).await,
            above: self.above(release).await,
            source: self.source_of(release).await,
            children: self.children(release).await,
            impact: self.reader.impact(release, self.policy).await,
            owners: BTreeMap::new(),
            graph,
        };
        let awaits_flux =
            release.is_release() && release.is_terminating() && !release.flux_finished_delete();
        let policy = self.policy;
        for finalizer in policy.fences_on(release).chain(awaits_flux.then_some(FLUX_FINALIZER)) {
            context.owners.insert(finalizer.to_owned(), self.owner_of(finalizer).await);
        }
        context
    }

    async fn above(&self, object: &Object) -> Vec<Ancestor> {
        let (mut above, mut next) = (Vec::<Ancestor>::new(), object.parent());
        while let Some(id) =
            next.filter(|id| *id != object.id && above.iter().all(|it| it.object.id != *id))
        {
            let Lookup::Found(parent) = self.reader.read(&id).await else { break };
            next = parent.parent();
            // Kustomizations often share one source, which is named once.
            let source = self.source_of(&parent).await;
            let is_new = |source: &Arc<Object>| {
                object.source().as_ref() != Some(&source.id)
                    && above.iter().all(|it| it.source.as_ref() != Some(source))
            };
            above.push(Ancestor { source: source.filter(is_new), object: parent.into() });
        }
        above
    }

    async fn source_of(&self, object: &Object) -> Option<Arc<Object>> {
        self.reader.read(&object.source()?).await.known()?.map(Arc::new)
    }

    async fn children(&self, parent: &Object) -> Vec<Arc<Object>> {
        let listed = parent.entries().filter(|id| parent.is_terminating() && id.is_local());
        let listed = listed.filter(|id| helmfence_core::name::is_path_segment(&id.name));
        let read =
            concurrently(listed, async |id| self.reader.read(&id).await.known().flatten()).await;
        let is_guarded = |it: &Object| {
            self.policy.is_judged_by_server(&it.id.kind)
                || Graph::unknown().protects(it, self.policy)
        };
        read.into_iter()
            .flatten()
            .filter(|it| is_guarded(it) && goes_with(it, &parent.id))
            .map(Arc::new)
            .collect()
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
        match self.reader.account_exists(namespace, name).await {
            None => return Presence::Unknown,
            Some(false) => return Presence::Gone,
            Some(true) => {}
        }
        let what = format!("whether a pod runs as {namespace}/{name}");
        match self.reader.look(what, self.cluster.has_pod_running_as(namespace, name)).await {
            None => Presence::Unknown,
            Some(false) => Presence::Idle,
            Some(true) => Presence::Running,
        }
    }
}
