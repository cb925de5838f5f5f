//! The fields of a status that helmfence reads, for all kinds.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Inventory, read};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub observed_generation: Option<i64>,
    pub storage_namespace: Option<String>,
    #[serde(deserialize_with = "read::null_as_default")]
    pub conditions: Vec<Condition>,
    /// The newest entry of `status.history`.
    #[serde(rename = "history", deserialize_with = "read::newest")]
    pub latest: Option<Snapshot>,
    /// The source that Flux last made from `spec.chart`, as `[OCIRepository/]NAMESPACE/NAME`.
    pub helm_chart: Option<Box<str>>,
    pub last_attempted_release_action: Option<Action>,
    /// Of a Kustomization's last pass that has ended.
    #[serde(skip)]
    pub last_prune_failed: bool,
    /// When a Kustomization last ended a pass in any other way than with a failed prune. From Flux 2.7.
    #[serde(skip)]
    pub last_settled_at: Option<Timestamp>,
    pub failures: i64,
    pub install_failures: i64,
    pub upgrade_failures: i64,
    /// A HelmRelease has one once Flux 2.8 or later has installed or upgraded it.
    pub inventory: Option<Inventory>,
}

impl Status {
    pub(super) fn keep_conditions(&mut self, types: &[&str]) {
        self.conditions.retain(|condition| types.contains(&&*condition.r#type));
        self.conditions.shrink_to_fit();
        // Nothing quotes a success, and a cache keeps thousands of them.
        let is_success =
            |it: &Condition| it.status == "True" && ["Ready", "Released"].contains(&&*it.r#type);
        self.conditions
            .iter_mut()
            .filter(|it| is_success(it))
            .for_each(|it| it.message = String::new());
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    pub r#type: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    pub last_transition_time: Option<Timestamp>,
    pub observed_generation: Option<i64>,
}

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
    /// Only in a Kustomization's history.
    pub last_reconciled_status: Option<Box<str>>,
    /// Only there too. In the newest entry, it is that of the newest one that is not `PruneFailed`.
    pub last_reconciled: Option<Timestamp>,
    /// When Helm began this revision or, after several failures in a row, the first of those.
    #[serde(rename = "lastDeployed")]
    pub attempt_began: Option<jiff::Timestamp>,
}

/// A Helm action, as helm-controller names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize, derive_more::Display)]
#[serde(rename_all = "lowercase")]
#[display(rename_all = "lowercase")]
pub enum Action {
    Install,
    Upgrade,
    Test,
    Rollback,
    Uninstall,
    /// A pass that has yet to choose an action, or one that is not named here.
    #[serde(other)]
    Reconciliation,
}
