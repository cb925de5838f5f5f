//! What helm-controller is doing to a release, and what it does if that fails.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::flux::{HelmReleaseExt, ReconciledExt, SuspensionExt};
use crate::object::{Action, Object, OnFailure, Remediation, StrategyName};

/// An action that the status shows as under way. A suspension does not stop it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Running {
    pub action: Action,
    pub on_failure: OnFailure,
}

impl Running {
    pub fn may_uninstall(self) -> bool {
        self.action == Action::Uninstall || self.on_failure == OnFailure::Uninstall
    }
}

#[easy_ext::ext(ActionExt)]
impl Object {
    /// A restart of helm-controller leaves the same status behind, until it has looked again.
    pub fn running(&self) -> Option<Running> {
        let has_looked_again = !self.is_release()
            || (self.is_observed() && (self.is_suspended() || self.is_terminating()));
        let action = self.unfinished_action().filter(|_| !has_looked_again)?;
        let on_failure = match (action, self.status.last_attempted_release_action) {
            (Action::Rollback | Action::Uninstall, _) => OnFailure::Nothing,
            (Action::Test, Some(tested)) => remedy_for(self, tested),
            (Action::Reconciliation, _) if self.status.latest.is_none() => {
                remedy_for(self, Action::Install)
            }
            _ => remedy_for(self, action),
        };
        Some(Running { action, on_failure })
    }

    /// Whether helm-controller may be at work, although the status need not show it: a running
    /// uninstall shows nowhere, and a pass can begin from a version that is not yet suspended.
    pub fn may_be_acted_on(&self) -> bool {
        let unseen = self.generation.saturating_sub(self.status.observed_generation.unwrap_or(0));
        self.running().is_some()
            || (self.may_be_installed() && unseen > i64::from(self.is_suspended()))
    }

    /// Whether the spec has changed since the running action began, apart from a suspension.
    pub fn runs_earlier_spec(&self) -> bool {
        let began_at = self.condition("Reconciling").and_then(|it| it.observed_generation);
        let changes = began_at.map_or(0, |began_at| self.generation.saturating_sub(began_at));
        self.running().is_some() && changes > i64::from(self.is_suspended())
    }

    /// The action that helm-controller announced last, unless its result has followed.
    pub fn unfinished_action(&self) -> Option<Action> {
        let reconciling = self.condition("Reconciling").filter(|it| it.reason == "Progressing")?;
        let name = reconciling.message.strip_prefix("Running '").and_then(|it| it.split_once('\''));
        let name = serde_json::json!(name.map_or("", |(name, _)| name));
        let action = Action::deserialize(name).ok()?;
        // A pass that ends in an error leaves the announcement standing. A remediation follows one.
        let has_failed = self.condition("Ready").is_some_and(|ready| ready.status == "False");
        let is_remediation = matches!(action, Action::Rollback | Action::Uninstall);
        let is_over = (has_failed && !is_remediation) || self.uninstall_failure().is_some();
        (!is_over).then_some(action)
    }

    /// Whether it was an install or an upgrade that has failed which created the object. A rollback and
    /// an install's remediation delete such objects. After a day, one may have data that matters.
    pub fn failed_after_creating(&self, object: &Object, now: Timestamp) -> bool {
        let Some((latest, created)) = self.status.latest.as_ref().zip(object.created_at) else {
            return false;
        };
        // After a failed test, the revision still counts as deployed.
        let is_remediating =
            matches!(self.unfinished_action(), Some(Action::Rollback | Action::Uninstall));
        (&*latest.status == "failed" || is_remediating)
            && latest.attempt_began.is_some_and(|began| began <= created)
            && now.duration_since(created).abs() < SignedDuration::from_hours(24)
    }

    /// Whether Flux upgrades to a chart of another name, where it would otherwise reinstall.
    pub fn changes_chart_in_place(&self) -> bool {
        self.spec.upgrade.chart_name_change_strategy == Some(StrategyName::InPlaceUpdate)
    }
}

fn remedy_for(release: &Object, action: Action) -> OnFailure {
    let (spec, failures) = match action {
        Action::Install => (&release.spec.install, release.status.install_failures),
        _ => (&release.spec.upgrade, release.status.upgrade_failures),
    };
    let Remediation { retries, remediate_last_failure, strategy } = spec.remediation;
    let is_last_try = retries >= 0 && failures >= retries;
    let covers_last = remediate_last_failure.unwrap_or(action != Action::Install && retries > 0);
    let only_retries = spec.strategy.and_then(|it| it.name) == Some(StrategyName::RetryOnFailure);
    match action {
        _ if only_retries || (is_last_try && !covers_last) => OnFailure::Nothing,
        Action::Install => OnFailure::Uninstall,
        _ => strategy.unwrap_or(OnFailure::Rollback),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixture::installed;
    use crate::object::{Action, ActionSpec};

    #[test]
    #[rustfmt::skip]
    fn a_failure_is_remediated_as_the_spec_and_the_count_of_failures_say() {
        use crate::object::OnFailure::*;
        for (action, spec, failures, expected) in [
            ("install", json!({}), 0, Nothing),
            ("install", json!({"remediation": {"retries": 1}}), 0, Uninstall),
            ("install", json!({"remediation": {"retries": 1}}), 1, Nothing),
            ("install", json!({"remediation": {"retries": -1}}), 9, Uninstall),
            ("install", json!({"remediation": {"remediateLastFailure": true}}), 0, Uninstall),
            ("upgrade", json!({"remediation": {"strategy": "uninstall"}}), 0, Nothing),
            ("upgrade", json!({"remediation": {"retries": 1}}), 1, Rollback),
            ("upgrade", json!({"remediation": {"retries": 1, "remediateLastFailure": false}}), 1, Nothing),
            ("upgrade", json!({"remediation": {"retries": 1, "strategy": "uninstall"}}), 0, Uninstall),
            ("upgrade", json!({"remediation": {"retries": 1}, "strategy": {"name": "RetryOnFailure"}}), 0, Nothing),
        ] {
            let mut release = installed().running_action(action);
            let spec = ActionSpec::deserialize(&spec).unwrap();
            match action {
                "install" => (release.spec.install, release.status.install_failures) = (spec, failures),
                _ => (release.spec.upgrade, release.status.upgrade_failures) = (spec, failures),
            }
            assert_eq!(release.running().unwrap().on_failure, expected, "{release:?}");
        }
    }

    #[test]
    #[rustfmt::skip]
    fn an_announcement_counts_until_a_result_or_a_later_pass() {
        let upgrading = || installed().running_action("upgrade");
        let held = || Object { generation: 2, ..upgrading().held("freeze", "") };
        for (release, expected) in [
            (upgrading(), Some(Action::Upgrade)),
            (held(), Some(Action::Upgrade)),
            (held().observed(), None),
            (upgrading().reporting("Ready", "False", "UpgradeFailed"), None),
            (installed().running_action("rollback").reporting("Ready", "False", "UpgradeFailed"), Some(Action::Rollback)),
            (installed().running_action("correct cluster drift"), Some(Action::Reconciliation)),
            (installed().reporting("Reconciling", "True", "ProgressingWithRetry"), None),
        ] {
            assert_eq!(release.running().map(|running| running.action), expected, "{release:?}");
        }
    }
}
