//! What HelmReleases and Kustomizations have in common.

use super::{HelmReleaseExt, KustomizationExt, SuspensionExt, TargetExt};
use crate::kind::Kind;
use crate::object::{Condition, FLUX_FINALIZER, Inventory, OWN_FENCE, Object, ObjectId};
use crate::policy::Policy;

#[easy_ext::ext(ReconciledExt)]
impl Object {
    /// Whether Flux has begun to install it, and has not uninstalled it. The guards go by this,
    /// because Flux empties the history for a moment in some upgrades. The forecast knows more.
    pub fn is_installed(&self) -> bool {
        match self.id.kind {
            Kind::Kustomization => self.status.inventory.is_some(),
            _ => self.status.storage_namespace.as_deref().is_some_and(|it| !it.is_empty()),
        }
    }

    /// With Flux's finalizer, an install may be under way that the status does not show yet.
    pub fn may_be_installed(&self) -> bool {
        self.is_installed() || self.has_flux_finalizer()
    }

    /// Whether its delete is still to come, and a release may have installed something.
    pub fn has_something_to_lose(&self) -> bool {
        !self.is_terminating() && (!self.is_release() || self.may_be_installed())
    }

    /// What Flux has installed for it, as the singular subject of a sentence.
    pub fn contents(&self) -> String {
        match self.is_release() {
            true => format!("Helm release {}", self.target()),
            false => "what it has applied".to_owned(),
        }
    }

    /// Whether a delete is meant to remove its contents. A Kustomization's policy may say otherwise.
    pub fn has_contents_to_remove(&self) -> bool {
        self.is_release() || self.means_to_prune()
    }

    /// What its inventory lists, on the cluster that it applies to.
    pub fn entries(&self) -> impl Iterator<Item = ObjectId> {
        let cluster = self.target_cluster();
        self.status.inventory.iter().flat_map(Inventory::entries).map(move |id| id.on(&cluster))
    }

    pub fn lists(&self, id: &ObjectId) -> bool {
        self.status.inventory.as_ref().is_some_and(|inventory| inventory.lists(id))
    }

    pub fn target_cluster(&self) -> String {
        let ObjectId { cluster, namespace, .. } = &self.id;
        let Some(remote) = &self.spec.kube_config else { return cluster.to_string() };
        let reference = remote.secret_ref.as_ref().or(remote.config_map_ref.as_ref());
        format!("{cluster}/{namespace}/{}", reference.map_or("", |it| &it.name))
    }

    pub fn has_flux_finalizer(&self) -> bool {
        self.has_finalizer(FLUX_FINALIZER)
    }

    /// Deleted while suspended, and kept by the own fence until somebody decides.
    pub fn is_held_delete(&self) -> bool {
        self.is_terminating() && self.is_suspended() && self.has_finalizer(OWN_FENCE)
    }

    /// The objects that `spec.dependsOn` names.
    pub fn dependencies(&self) -> impl Iterator<Item = ObjectId> {
        self.spec.depends_on.iter().map(|on| {
            let namespace = on.namespace.as_deref().filter(|namespace| !namespace.is_empty());
            self.id.beside(self.id.kind.clone(), namespace.unwrap_or(&self.id.namespace), &on.name)
        })
    }

    /// Whether helm-controller has finished with the present generation.
    pub fn is_observed(&self) -> bool {
        self.status.observed_generation == Some(self.generation)
    }

    /// Whether it has been deleted, and Flux is at work on that.
    pub fn is_being_removed(&self) -> bool {
        self.is_terminating() && self.has_flux_finalizer() && !self.is_suspended()
    }

    /// The objects whose deletes protection refused in its last pass, going by the refusals that it
    /// quotes. Those give no API group, so an operator's kind has none here.
    pub fn refused_deletes(&self) -> impl Iterator<Item = ObjectId> {
        let named = |refusal: &str| {
            let mut words = refusal.split(' ').skip(1);
            let (kind, path) = (words.next()?, words.next()?);
            let (namespace, name) = path.split_once('/').unwrap_or(("", path));
            Some(ObjectId::new(
                Kind::named(kind).unwrap_or_else(|| Kind::of("", kind)),
                namespace,
                name,
            ))
        };
        let message = self.failure().map_or("", |it| &it.message);
        let is_of_a_delete = |refusal: &&str| {
            ["protected-", "helmfence-removed]", "flux-removed]"]
                .iter()
                .any(|it| refusal.starts_with(it))
        };
        message.split("request: [").skip(1).filter(is_of_a_delete).filter_map(named)
    }

    /// One of [`refused_deletes`](Self::refused_deletes), as this Kustomization or release has left it.
    pub fn delivered(&self, id: &ObjectId, policy: &Policy) -> Object {
        let kind = policy.with_group(&id.kind);
        let mut object = Object::from(ObjectId { kind, ..id.clone() });
        match self.is_release() {
            true => object.mark_as_installed_by(&self.id),
            false => object.mark_as_applied_by(&self.id),
        }
        object
    }

    /// Its `Ready` condition, where that is false.
    pub fn failure(&self) -> Option<&Condition> {
        self.condition("Ready").filter(|ready| ready.status == "False")
    }
}
