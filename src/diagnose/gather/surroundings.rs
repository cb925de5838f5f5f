//! Looks at what surrounds a release, and at who removes its finalizers.

use std::collections::BTreeMap;
use std::rc::Rc;

use k8s_openapi::api::core::v1 as core;

use crate::chart;
use crate::cluster::{Cluster, Scope, Surveyor};
use crate::diagnose::conclude::explanation::{Ancestor, Context, Presence};
use crate::forecast::Seen;
use crate::kinds::{Kind, PROTECTABLE};
use crate::object::inventory::Entry;
use crate::object::{FLUX_FINALIZER, OWN_FENCE, Object, ObjectId};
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
        self.surveyor.look(what, self.cluster.get(None, name)).await
    }

    pub async fn list(&self, kind: Kind, scope: &Scope) -> Vec<Object> {
        let list = self.cluster.select(kind, scope, Some);
        self.surveyor.look(format!("{}s", kind.row().name), list).await.unwrap_or_default()
    }

    pub async fn context(&mut self, release: &Object) -> Context {
        let mut context = Context {
            around: self.surveyor.around(release).await,
            kustomization: self.surveyor.kustomization_of(release).await,
            above: self.above(release).await,
            source: self.source_of(release).await,
            children: self.children(release).await,
            losses: self.surveyor.losses(release, self.policy).await,
            ..Context::default()
        };
        let awaits_flux = release.is_release() && release.is_terminating() && !release.is_handled();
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
            let Seen::Found(parent) = self.surveyor.read(&id).await else { break };
            next = parent.parent();
            // Kustomizations often share one source, which is named once.
            let source = self.source_of(&parent).await;
            let is_new = |source: &Rc<Object>| {
                object.source().as_ref() != Some(&source.id)
                    && above.iter().all(|it| it.source.as_ref() != Some(source))
            };
            above.push(Ancestor { source: source.filter(is_new), object: parent });
        }
        above
    }

    async fn source_of(&self, object: &Object) -> Option<Rc<Object>> {
        self.surveyor.read(&object.source()?).await.found().cloned()
    }

    async fn children(&self, parent: &Object) -> Vec<Rc<Object>> {
        let is_pruning = parent.is_terminating() && parent.spec.kube_config.is_none();
        let listed = parent
            .entries()
            .filter_map(Entry::id)
            .filter(|id| is_pruning && PROTECTABLE.contains(&id.kind));
        let mut children = Vec::new();
        for id in listed.filter(ObjectId::is_well_formed) {
            let child = self.surveyor.read(&id).await.found().cloned();
            children.extend(child.filter(|it| parent.is_release() || it.is_pruned_by(&parent.id)));
        }
        children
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
        match self.surveyor.look(what, self.cluster.has_pod_running_as(namespace, name)).await {
            None => Presence::Unknown,
            Some(false) => Presence::Idle,
            Some(true) => Presence::Running,
        }
    }
}
