//! What was seen of an installation.

use helmfence_core::policy::{Mode, ServiceAccount};

use super::{Exposure, Permission, Probe, Secrets, Volumes};
use crate::prelude::*;

const FRESH: jiff::SignedDuration = jiff::SignedDuration::from_mins(2);

/// A fact, or why it could not be had.
pub type Fetched<T> = Result<T, String>;

pub struct Evidence {
    /// Where helmfence is installed.
    pub namespace: String,
    pub kubernetes: String,
    /// The preferred version of the kind, if it is served.
    pub helmrelease_version: Fetched<Option<String>>,
    /// `None` where no policy was found.
    pub installed_mode: Fetched<Option<Mode>>,
    /// The policy's `helmControllers`, and whether each exists.
    pub accounts: Fetched<Vec<(ServiceAccount, bool)>>,
    /// The accounts that helm-controller runs as, as far as they could be found.
    pub running_as: Vec<ServiceAccount>,
    /// Releases with a managed fence none of whose owners exists.
    pub ownerless: Fetched<Vec<Fenced>>,
    /// What the server needs and may not do.
    pub denied: Fetched<Vec<Permission>>,
    pub workload: Fetched<Option<Workload>>,
    pub entries: Fetched<Vec<Entry>>,
    /// The PEM chain that the server is meant to present, if it could be read.
    pub certificate: Option<Vec<u8>>,
    pub probe: Probe,
    pub exposures: Fetched<Vec<Exposure>>,
    pub keeps_volumes: bool,
    pub is_autopilot: bool,
    pub volumes: Fetched<Volumes>,
    pub secrets: Fetched<Secrets>,
}

pub struct Fenced {
    pub fence: String,
    pub release: ObjectId,
}

pub struct Workload {
    pub wanted: i32,
    pub ready: i32,
    /// When it was created, or last rolled out or became available.
    pub changed_at: Option<Timestamp>,
    /// The Secret that it mounts, unless it keeps its own certificate.
    pub mounted_secret: Option<String>,
}

/// One entry of a webhook configuration.
pub struct Entry {
    pub name: String,
    pub fails_closed: bool,
    /// The plurals in its rules.
    pub resources: Vec<String>,
    pub ca_bundle: Vec<u8>,
    pub url: Option<String>,
    /// The namespace of the Service that it calls, where it has no URL.
    pub namespace: Option<String>,
}

impl Evidence {
    /// Whether the Service may still lack a route to new pods, or have one to a pod that is stopping.
    pub fn may_be_settling(&self, now: Timestamp) -> bool {
        let is_fresh = |it: &Workload| {
            it.ready > 0 && it.changed_at.is_some_and(|at| now.duration_since(at) < FRESH)
        };
        let is_silent = |entry: &Entry| !self.probe.was_answered_by(&entry.name);
        let installed = self.installed_mode.as_ref().ok().copied().flatten();
        let is_from_before = self.probe.answers().any(|answer| {
            installed.is_some_and(|mode| mode != answer.mode)
                || answer.version != env!("CARGO_PKG_VERSION")
        });
        self.workload.iter().flatten().any(is_fresh)
            && (is_from_before || self.entries().any(is_silent))
    }

    /// Whether it has no policy, no webhook entry and no Deployment.
    pub(super) fn shows_no_installation(&self) -> bool {
        matches!(self.installed_mode, Ok(None))
            && matches!(self.workload, Ok(None))
            && self.entries.as_ref().is_ok_and(Vec::is_empty)
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().flatten()
    }

    pub(super) fn entry(&self, name: &str) -> Option<&Entry> {
        self.entries().find(|entry| entry.name == name)
    }

    /// A kubectl command in helmfence's namespace.
    pub(super) fn kubectl(&self, arguments: &str) -> String {
        format!("kubectl -n {} {arguments}", shell_word(&self.namespace))
    }
}
