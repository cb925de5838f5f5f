//! What the view means for a Kustomization.

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::{HelmReleaseExt, ReconciledExt};
use crate::kind::{KUSTOMIZE_GROUP, Kind};
use crate::object::{DeletionPolicy, KUSTOMIZE_MANAGER, Object, ObjectId, SourceKind, SourceRef};

/// The field manager with which kustomize-controller writes a Kustomization's own finalizer.
pub const STATUS_MANAGER: &str = "gotk-kustomize-controller";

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

#[easy_ext::ext(KustomizationExt)]
impl Object {
    /// The Kustomization whose labels it carries.
    pub fn kustomization(&self) -> Option<ObjectId> {
        let label = |key| self.labels.get(&format!("{KUSTOMIZE_GROUP}/{key}"));
        Some(self.id.beside(Kind::Kustomization, label("namespace")?, label("name")?))
    }

    /// The Kustomization that has applied it, and not only labelled it.
    pub fn applying_kustomization(&self) -> Option<ObjectId> {
        self.kustomization().filter(|_| self.is_written_by(KUSTOMIZE_MANAGER) || self.is_restored())
    }

    /// As a Kustomization leaves what it applies.
    pub fn mark_as_applied_by(&mut self, kustomization: &ObjectId) {
        for (label, value) in
            [("namespace", &kustomization.namespace), ("name", &kustomization.name)]
        {
            self.labels.insert(format!("{KUSTOMIZE_GROUP}/{label}"), value.clone());
        }
        self.managers.push(crate::object::ManagerEntry::new(KUSTOMIZE_MANAGER, true));
    }

    /// Whether a Kustomization is trying a prune again. Until that ends, it does not say what had failed.
    pub fn is_retrying_prune(&self) -> bool {
        self.is_applying() && self.status.last_prune_failed
    }

    /// Whether this Kustomization has created the object since it last got through a prune, and in the last
    /// day. That is what the revert of a refused rename deletes.
    pub fn created_while_stuck(&self, object: &Object, now: Timestamp) -> bool {
        let (Some(settled), Some(created)) = (self.status.last_settled_at, object.created_at)
        else {
            return false;
        };
        self.status.last_prune_failed
            && settled < created
            && now.duration_since(created).abs() < SignedDuration::from_hours(24)
    }

    /// The Kustomization or the parent chart that applies it. The root Kustomization applies itself.
    pub fn parent(&self) -> Option<ObjectId> {
        let parent = self.kustomization().or_else(|| self.parent_chart());
        parent.filter(|parent| *parent != self.id && parent.is_well_formed())
    }

    /// Whether it is a root. While one is being renamed, the labels of the new one can name the old.
    pub fn applies_itself(&self) -> bool {
        self.id.kind == Kind::Kustomization
            && self.spec.kube_config.is_none()
            && (self.kustomization().as_ref() == Some(&self.id) || self.lists(&self.id))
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

    /// Whether that Kustomization's prune deletes this object, if its inventory lists it. `ssa: ignore`
    /// counts only from kustomize-controller 1.8.5.
    pub fn is_pruned_by(&self, kustomization: &ObjectId) -> bool {
        let is_its = |id: ObjectId| {
            (&id.namespace, &id.name) == (&kustomization.namespace, &kustomization.name)
        };
        self.kustomization().is_some_and(is_its)
            && !self.is_marked("prune", "disabled")
            && !self.is_skipped()
    }

    /// Whether kustomize-controller neither applies nor prunes it.
    pub fn is_skipped(&self) -> bool {
        self.is_marked("reconcile", "disabled") || self.is_marked("ssa", "ignore")
    }

    /// Whether a label or an annotation `kustomize.toolkit.fluxcd.io/NAME` has this value.
    pub fn is_marked(&self, name: &str, value: &str) -> bool {
        let key = format!("{KUSTOMIZE_GROUP}/{name}");
        [&self.labels, &self.annotations]
            .iter()
            .filter_map(|it| it.get(&key))
            .any(|it| it.eq_ignore_ascii_case(value))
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
        let failure = format!("{}/{} delete failed", self.id.kind, self.id);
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

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn an_object_has_left_git_only_where_its_kustomization_shows_that() {
    use crate::fixture::*;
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
