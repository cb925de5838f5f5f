//! What the view means for a HelmRelease.

mod action;
pub mod chart;
pub mod ownership;
pub mod storage;
mod target;
mod version;

pub use action::{Action, ActionSpec, OnFailure, Running};
use serde::Deserialize;
pub use target::HelmTarget;
pub use version::HelmController;

use super::{Kind, Row};
use crate::object::{Condition, Object, ObjectId};

pub const GROUP: &str = "helm.toolkit.fluxcd.io";
pub const KIND: &str = "HelmRelease";
pub const PLURAL: &str = "helmreleases";

pub const ROW: Row = Row {
    name: KIND,
    group: GROUP,
    version: "v2",
    plural: PLURAL,
    short: "hr",
    is_namespaced: true,
    read,
};

fn read(object: &mut Object) {
    object.status.keep_conditions(&["Ready", "Released", "Reconciling", "Remediated", "Stalled"]);
}

/// The field manager of what helm-controller applies for a chart, whichever account it impersonates.
pub const CHART_MANAGER: &str = "helm-controller";

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Snapshot {
    pub name: String,
    pub namespace: String,
    pub version: i64,
    /// Helm's word, such as `deployed` or `uninstalled`.
    pub status: Box<str>,
    pub chart_name: Box<str>,
    pub oci_digest: Option<Box<str>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct ValuesFrom {
    optional: bool,
}

impl Object {
    pub fn is_release(&self) -> bool {
        self.id.kind == Kind::HelmRelease
    }

    /// The HelmRelease whose chart contains it.
    pub fn parent_chart(&self) -> Option<ObjectId> {
        storage::labelled_owner(&self.labels)
    }

    /// Whether the uninstall of its chart is sure to leave it. That reads Helm's stored manifest, so
    /// an annotation counts only if helm-controller has applied it.
    pub fn has_keep_in_template(&self) -> bool {
        let mut applied = self.managers.iter().filter(|it| it.manager == CHART_MANAGER);
        applied.any(|it| it.annotations.iter().any(|key| key == storage::RESOURCE_POLICY))
    }

    /// The settings with which an upgrade can lose data, which protection does not prevent.
    pub fn upgrade_risks(&self) -> impl Iterator<Item = &'static str> {
        let uninstalls = self.spec.upgrade.remediation.strategy == Some(OnFailure::Uninstall);
        let has_optional = self.spec.values_from.iter().flatten().any(|values| values.optional);
        [
            uninstalls.then_some("remediation.strategy is uninstall, so a failed upgrade uninstalls it"),
            has_optional.then_some("a valuesFrom is optional, so without that object it upgrades to the chart's defaults"),
        ].into_iter().flatten()
    }

    /// helm-controller has finished with the delete. If the release is still installed, it
    /// skipped the uninstall.
    pub fn is_handled(&self) -> bool {
        self.is_release()
            && self.is_terminating()
            && !self.is_suspended()
            && !self.has_flux_finalizer()
            && self.is_observed()
    }

    /// Whether deleting the namespace takes this installed release, its Helm storage or its workloads.
    pub fn is_kept_in(&self, namespace: &str) -> bool {
        self.is_installed() && (self.id.namespace == namespace || self.is_installed_in(namespace))
    }

    /// Whether that namespace of this cluster has its Helm storage or its workloads.
    pub fn is_installed_in(&self, namespace: &str) -> bool {
        let target = self.target();
        self.is_release()
            && self.spec.kube_config.is_none()
            && (target.storage_namespace == namespace || target.target_namespace == namespace)
    }

    /// Why helm-controller's latest attempt to uninstall a deleted release failed. A condition from
    /// an earlier generation is about something else.
    pub fn uninstall_failure(&self) -> Option<&str> {
        let mut failed = self.conditions_once_deleted("UninstallFailed");
        failed.find(|condition| self.is_current(condition)).map(|condition| &*condition.message)
    }

    /// The uninstall fails because the remote cluster does not answer, or no longer accepts the
    /// credentials: Helm reports both alike.
    pub fn is_unreachable(&self) -> bool {
        self.uninstall_failure().is_some() && self.was_unreachable()
    }

    /// The same of the latest attempt, even if the spec has changed since.
    pub fn was_unreachable(&self) -> bool {
        let mut failed = self.conditions_once_deleted("UninstallFailed");
        self.spec.kube_config.is_some()
            && failed.any(|it| it.message.contains("ubernetes cluster unreachable"))
    }

    /// helm-controller writes this before it drops its finalizer, so it shows even where the
    /// object goes before the rest of its status is written.
    ///
    /// An earlier generation counts while the history is there: a hold taken during the uninstall
    /// is a new generation, and a reinstall clears the history. `Ready` only repeats the others.
    pub fn reports_uninstalled(&self) -> bool {
        self.conditions_once_deleted("UninstallSucceeded").any(|condition| {
            !["Ready", "Remediated"].contains(&&*condition.r#type)
                && (self.is_current(condition) || self.status.latest.is_some())
        })
    }

    fn conditions_once_deleted(&self, reason: &str) -> impl Iterator<Item = &Condition> {
        let conditions = self.status.conditions.iter().filter(|_| self.is_terminating());
        conditions.filter(move |condition| condition.reason == reason)
    }

    fn is_current(&self, condition: &Condition) -> bool {
        condition.observed_generation.is_none_or(|seen| seen == self.generation)
    }
}
