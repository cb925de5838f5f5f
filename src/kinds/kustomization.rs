//! What the view means for a Kustomization.

use serde::{Deserialize, Serialize};

use super::helmrelease::chart::{SourceKind, SourceRef};
use super::helmrelease::storage::Strings;
use super::{Kind, Row};
use crate::object::{Object, ObjectId};

pub const ROW: Row = Row {
    name: "Kustomization",
    group: "kustomize.toolkit.fluxcd.io",
    version: "v1",
    plural: "kustomizations",
    short: "ks",
    is_namespaced: true,
    read,
};

/// The field manager with which kustomize-controller writes a Kustomization's own finalizer.
pub const STATUS_MANAGER: &str = "gotk-kustomize-controller";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub enum DeletionPolicy {
    Orphan,
    Delete,
    WaitForTermination,
    #[serde(other)]
    MirrorPrune,
}

/// Why Git no longer manages an object that has a Kustomization's labels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, derive_more::Display)]
#[serde(rename_all = "kebab-case")]
pub enum Detached {
    #[display("does not exist on this cluster")]
    KustomizationGone,
    #[display("is being deleted")]
    KustomizationDeleted,
    /// Before 1.9, kustomize-controller also forgets an object whose prune was refused.
    #[display("no longer lists it")]
    NotListed,
    #[display("keeps trying to prune it")]
    PruneRefused,
}

/// Its history and its target namespace are not Helm's.
fn read(object: &mut Object) {
    (object.status.latest, object.spec.target_namespace) = (None, None);
    object.status.keep_conditions(&["Ready", "Reconciling"]);
}

impl Object {
    /// The Kustomization whose labels it carries.
    pub fn kustomization(&self) -> Option<ObjectId> {
        let label = |key| self.labels.get(&format!("{}/{key}", ROW.group));
        Some(ObjectId::new(Kind::Kustomization, label("namespace")?, label("name")?))
    }

    /// The Kustomization or the parent chart that applies it. The root Kustomization applies itself.
    pub fn parent(&self) -> Option<ObjectId> {
        let parent = self.kustomization().or_else(|| self.parent_chart());
        parent.filter(|parent| *parent != self.id && parent.is_well_formed())
    }

    /// A Kustomization's source, if it is of a kind that can be suspended.
    pub fn source(&self) -> Option<ObjectId> {
        let SourceRef { kind, name, namespace } = self.spec.source_ref.as_deref()?;
        let kind = match kind {
            SourceKind::GitRepository => Kind::GitRepository,
            SourceKind::OciRepository => Kind::OciRepository,
            SourceKind::Bucket => Kind::Bucket,
            _ => return None,
        };
        let id = ObjectId::new(kind, namespace.as_deref().unwrap_or(&self.id.namespace), &**name);
        Some(id).filter(ObjectId::is_well_formed)
    }

    /// Whether a Kustomization's policy asks for a prune when it is deleted. A suspension prevents it.
    pub fn means_to_prune(&self) -> bool {
        let prunes = match self.spec.deletion_policy {
            None | Some(DeletionPolicy::MirrorPrune) => self.spec.prune,
            Some(policy) => policy != DeletionPolicy::Orphan,
        };
        prunes && self.entries().next().is_some()
    }

    /// Whether that Kustomization's prune deletes this object, if its inventory lists it.
    pub fn is_pruned_by(&self, kustomization: &ObjectId) -> bool {
        is_pruned_by(&self.labels, &self.annotations, kustomization)
    }

    /// `parent` is the Kustomization that its labels name, if that exists.
    pub fn detachment(&self, parent: Option<&Object>) -> Option<Detached> {
        self.kustomization()?;
        let Some(parent) = parent else { return Some(Detached::KustomizationGone) };
        if parent.is_terminating() {
            return Some(Detached::KustomizationDeleted);
        }
        let (ready, id) = (parent.condition("Ready")?, &self.id);
        if self.is_prune_refused_for(parent) {
            return Some(Detached::PruneRefused);
        }
        // An apply that is under way, or has failed, has made objects that are not listed yet.
        let is_settled = !parent.is_applying() && ready.reason != "ReconciliationFailed";
        let is_listed = parent.status.inventory.as_ref()?.lists(id);
        (is_settled && !is_listed).then_some(Detached::NotListed)
    }

    /// From 1.9, kustomize-controller goes on listing what it has failed to prune.
    pub fn is_prune_refused_for(&self, parent: &Object) -> bool {
        let failure = format!("{}/{} delete failed", self.id.kind.row().name, self.id);
        parent
            .failure()
            .is_some_and(|it| it.reason == "PruneFailed" && it.message.contains(&failure))
    }

    /// Whether a Kustomization may still apply or prune something in its present pass.
    pub fn is_applying(&self) -> bool {
        !self.is_release()
            && self.condition("Reconciling").is_some_and(|it| {
                it.reason == "Progressing" && !it.message.starts_with("Running health checks")
            })
    }
}

/// The same for an object of any kind. `ssa: ignore` counts only from kustomize-controller 1.8.5.
pub fn is_pruned_by(labels: &Strings, annotations: &Strings, kustomization: &ObjectId) -> bool {
    let key = |name| format!("{}/{name}", ROW.group);
    let is_set = |(name, value)| {
        let mut found = [labels, annotations].into_iter().filter_map(|map| map.get(&key(name)));
        found.any(|found| found.eq_ignore_ascii_case(value))
    };
    labels.get(&key("namespace")) == Some(&kustomization.namespace)
        && labels.get(&key("name")) == Some(&kustomization.name)
        && ![("prune", "disabled"), ("reconcile", "disabled"), ("ssa", "ignore")]
            .into_iter()
            .any(is_set)
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn an_object_has_left_git_only_where_its_kustomization_shows_that() {
    use crate::object::fixture::*;
    use Detached::*;

    let db = installed().applied_from("apps");
    let ready = |parent: Object, status, reason| Some(parent.reporting("Ready", status, reason));
    let (listing, other) = (|| kustomization("apps", &[&db]), || kustomization("apps", &[]));
    let mut refused = ready(listing(), "False", "PruneFailed").unwrap();
    refused.status.conditions[0].message = "errors: HelmRelease/apps/db delete failed: denied".into();
    for (name, parent, expected) in [
        ("listed", ready(listing(), "True", "ReconciliationSucceeded"), None),
        ("another's prune fails", ready(listing(), "False", "PruneFailed"), None),
        ("its prune fails", Some(refused), Some(PruneRefused)),
        ("forgotten", ready(other(), "True", "ReconciliationSucceeded"), Some(NotListed)),
        ("just applied", Some(other().running_action("apply")), None),
        ("applied before a failure", ready(other(), "False", "ReconciliationFailed"), None),
        ("deleted", Some(listing().deleted()), Some(KustomizationDeleted)),
        ("gone", None, Some(KustomizationGone)),
    ] {
        assert_eq!(db.detachment(parent.as_ref()), expected, "{name}");
    }
    assert_eq!(installed().detachment(None), None);
}
