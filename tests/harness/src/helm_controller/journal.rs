//! What helm-controller has done, going by the conditions that it writes.

use std::collections::HashMap;

use serde_json::Value;

use crate::ReleaseRef;
use crate::release::text;

/// One thing that the controller did to a Helm release.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The HelmRelease that it acted for.
    pub release: ReleaseRef,
    /// What it did.
    pub action: Action,
}

/// What the controller reports in the `Released` condition. A report that repeats counts once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Made the storage and the workloads.
    Installed,
    /// Changed a stored release, or adopted it.
    Upgraded,
    /// Removed the storage and the workloads.
    Uninstalled,
    /// Reported a successful uninstall, but found no storage and removed nothing.
    UninstalledNothing,
    /// Tried to uninstall and reported a failure.
    UninstallFailed,
}

#[derive(Default)]
pub(super) struct Journal {
    pub log: Vec<Entry>,
    /// The message of the latest `Released` condition.
    reported: HashMap<ReleaseRef, String>,
}

impl Journal {
    /// Takes note of the conditions that the controller writes.
    pub fn observe(&mut self, release: &ReleaseRef, conditions: &[Value]) {
        let Some(released) = conditions.iter().find(|it| it["type"] == "Released") else { return };
        let message = text(&released["message"]);
        if self.reported.insert(release.clone(), message.into()).as_deref() == Some(message) {
            return;
        }
        let action = match text(&released["reason"]) {
            "InstallSucceeded" => Action::Installed,
            "UpgradeSucceeded" => Action::Upgraded,
            "UninstallSucceeded" if message.contains("not found") => Action::UninstalledNothing,
            "UninstallSucceeded" => Action::Uninstalled,
            "UninstallFailed" => Action::UninstallFailed,
            _ => return,
        };
        self.log.push(Entry { release: release.clone(), action });
    }
}
