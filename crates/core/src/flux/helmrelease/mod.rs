//! What the view means for a HelmRelease.

mod action;
pub mod chart;
mod ownership;
pub mod storage;
mod target;
mod version;

pub use action::{ActionExt, Running};
pub use ownership::OwnershipExt;
pub use target::{HelmTarget, TargetExt};
pub use version::HelmController;

use super::{ChartExt, ReconciledExt, SuspensionExt};
use crate::object::{Action, CHART_MANAGER, Condition, Object, ObjectId, OnFailure};

#[easy_ext::ext(HelmReleaseExt)]
impl Object {
    /// The HelmRelease whose chart contains it.
    pub fn parent_chart(&self) -> Option<ObjectId> {
        storage::labelled_owner(&self.labels)
    }

    /// The HelmRelease whose chart has installed it, and not only labelled it.
    pub fn installed_by(&self) -> Option<ObjectId> {
        self.parent_chart().filter(|_| self.is_written_by(CHART_MANAGER) || self.is_restored())
    }

    /// As helm-controller leaves what a chart has.
    pub fn mark_as_installed_by(&mut self, release: &ObjectId) {
        self.labels.insert(storage::NAMESPACE_LABEL.to_owned(), release.namespace.clone());
        self.labels.insert(storage::NAME_LABEL.to_owned(), release.name.clone());
        self.managers.push(crate::object::ManagerEntry::new(CHART_MANAGER, true));
    }

    /// Whether it has installed helmfence on this cluster, alone or as a subchart.
    pub fn installs_helmfence(&self) -> bool {
        if !self.is_release() || self.spec.kube_config.is_some() {
            return false;
        }
        self.installed_chart() == Some(crate::chart::NAME)
            || self.lists(&crate::chart::webhook_configuration())
    }

    /// Whether the uninstall of its chart is sure to leave it. That reads Helm's stored manifest, so
    /// an annotation counts only if helm-controller has applied it.
    pub fn has_keep_in_template(&self) -> bool {
        let mut applied = self.managers.iter().filter(|it| it.manager == CHART_MANAGER);
        applied.any(|it| it.annotations.iter().any(|key| key == crate::object::RESOURCE_POLICY))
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
    pub fn flux_finished_delete(&self) -> bool {
        self.is_release()
            && self.is_terminating()
            && !self.is_suspended()
            && !self.has_flux_finalizer()
            && self.is_observed()
    }

    /// True after an uninstall, and for a first install that stored nothing or was cleanly remediated.
    /// `has_record` says whether Helm's storage has the release, if that was looked up.
    pub fn has_nothing_installed(&self, has_record: Option<bool>) -> bool {
        if !self.is_installed() || self.reports_uninstalled() {
            return true;
        }
        let released = self.condition("Released");
        // On a deleted release helm-controller rewrites `Ready`, and only the generations tell.
        let announced =
            self.condition("Reconciling").filter(|it| it.message.starts_with("Running"));
        let is_newer_attempt = announced.zip(released).is_some_and(|(announced, released)| {
            announced.observed_generation > released.observed_generation
        });
        if is_newer_attempt
            || matches!(self.unfinished_action(), Some(Action::Install | Action::Upgrade))
        {
            return false;
        }
        let Some(latest) = &self.status.latest else {
            return released.is_some_and(|released| released.reason == "InstallFailed");
        };
        // The history says `uninstalling` both after an uninstall and after a failed pre-delete hook.
        let was_remediated =
            self.condition("Remediated").is_some_and(|it| it.reason == "UninstallSucceeded");
        let has_failed_afterwards = &*latest.status == "uninstalling"
            || self.uninstall_failure().is_some_and(|message| message.contains("release mismatch"));
        match has_record {
            Some(true) => false,
            Some(false) if has_failed_afterwards => true,
            _ => was_remediated || &*latest.status == "uninstalled",
        }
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
        let mut failed = conditions_once_deleted(self, "UninstallFailed");
        failed.find(|condition| is_current(self, condition)).map(|condition| &*condition.message)
    }

    /// The uninstall fails because the remote cluster does not answer, or no longer accepts the
    /// credentials: Helm reports both alike.
    pub fn is_unreachable(&self) -> bool {
        self.uninstall_failure().is_some() && self.was_unreachable()
    }

    /// The same of the latest attempt, even if the spec has changed since.
    pub fn was_unreachable(&self) -> bool {
        let mut failed = conditions_once_deleted(self, "UninstallFailed");
        self.spec.kube_config.is_some()
            && failed.any(|it| it.message.contains("ubernetes cluster unreachable"))
    }

    /// helm-controller writes this before it drops its finalizer, so it shows even where the
    /// object goes before the rest of its status is written.
    ///
    /// An earlier generation counts while the history is there: a hold taken during the uninstall
    /// is a new generation, and a reinstall clears the history. `Ready` only repeats the others.
    pub fn reports_uninstalled(&self) -> bool {
        conditions_once_deleted(self, "UninstallSucceeded").any(|condition| {
            !["Ready", "Remediated"].contains(&&*condition.r#type)
                && (is_current(self, condition) || self.status.latest.is_some())
        })
    }
}

fn conditions_once_deleted<'a>(
    release: &'a Object,
    reason: &str,
) -> impl Iterator<Item = &'a Condition> {
    let conditions = release.status.conditions.iter().filter(|_| release.is_terminating());
    conditions.filter(move |condition| condition.reason == reason)
}

fn is_current(release: &Object, condition: &Condition) -> bool {
    condition.observed_generation.is_none_or(|seen| seen == release.generation)
}
