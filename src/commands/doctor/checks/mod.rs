//! Whether the guard really works: pure checks over what was seen of an installation.

mod access;
mod accounts;
mod evidence;
mod probe;
mod prune;
mod secrets;
#[cfg(test)]
mod tests;
mod trust;
mod volumes;

pub use access::{Permission, permissions};
pub use evidence::{Entry, Evidence, Fenced, Fetched, Workload};
use helmfence_core::chart::{ENTRIES, LENIENT_ENTRY, NAME, POLICY_CONFIG_MAP, STRICT_ENTRY};
use helmfence_core::policy::Mode;
pub use probe::Probe;
pub use prune::{Exposure, exposure};
pub use secrets::Secrets;
use serde::Serialize;
pub use volumes::Volumes;

use crate::prelude::*;

const OLDEST_KUBERNETES: (u32, u32) = (1, 30);
const REINSTALL: &str =
    "install or upgrade the chart; under Flux: flux reconcile helmrelease --force";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    /// Worth knowing, and no fault.
    Note,
    Fail,
    /// It could not be checked, which is not the same as working.
    Unknown,
}

#[derive(Clone, Debug, Serialize)]
pub struct Check {
    pub name: &'static str,
    #[serde(flatten)]
    pub outcome: Outcome,
}

#[derive(Clone, Debug, Serialize)]
pub struct Outcome {
    pub status: Status,
    pub detail: String,
    pub fix: Option<String>,
}

impl Outcome {
    pub fn is_finding(&self) -> bool {
        matches!(self.status, Status::Fail | Status::Unknown)
    }

    fn ok(detail: impl Into<String>) -> Self {
        Self { status: Status::Ok, detail: detail.into(), fix: None }
    }

    fn note(detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { status: Status::Note, detail: detail.into(), fix: Some(fix.into()) }
    }

    fn fail(detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { status: Status::Fail, ..Self::note(detail, fix) }
    }

    fn unknown(detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { status: Status::Unknown, ..Self::note(detail, fix) }
    }

    fn of<T>(seen: &Fetched<T>, judge: impl FnOnce(&T) -> Self) -> Self {
        seen.as_ref().map_or_else(|cause| Self::unseen(cause), judge)
    }

    fn unseen(cause: &str) -> Self {
        Self::unknown(cause, "run doctor again as somebody who may do that")
    }
}

/// Causes come before their effects, so the first finding is the one to fix.
pub fn examine(evidence: &Evidence, now: Timestamp) -> Vec<Check> {
    let mut outcomes = vec![
        ("kubernetes", kubernetes(&evidence.kubernetes)),
        ("flux", Outcome::of(&evidence.helmrelease_version, |version| flux(version.as_deref()))),
    ];
    if evidence.shows_no_installation() {
        let install = format!(
            "helm install helmfence manifests/helmfence -n {} --create-namespace --wait --set image.repository=IMAGE",
            shell_word(&evidence.namespace)
        );
        outcomes.push(("policy", Outcome::fail("helmfence is not installed", install)));
        return named(outcomes);
    }
    outcomes.extend([
        ("policy", policy(evidence)),
        ("accounts", accounts::helm_controllers(evidence)),
        ("fences", Outcome::of(&evidence.ownerless, |fenced| accounts::fences(fenced))),
        ("rbac", access::check(evidence)),
        ("server", server(evidence)),
        ("ca", trust::check(evidence, now)),
    ]);
    outcomes.extend(ENTRIES.map(|entry| (entry, probe::check(evidence, entry))));
    outcomes.extend([
        ("cache", cache(evidence)),
        ("kinds", kinds(evidence)),
        ("volumes", volumes::check(evidence)),
        ("secrets", secrets::check(evidence)),
        ("version", version(evidence)),
        ("mode", mode(evidence)),
        ("prune", prune::check(evidence)),
    ]);
    named(outcomes)
}

fn named(outcomes: Vec<(&'static str, Outcome)>) -> Vec<Check> {
    outcomes.into_iter().map(|(name, outcome)| Check { name, outcome }).collect()
}

fn kubernetes(version: &str) -> Outcome {
    let mut numbers = version.trim_start_matches('v').split('.').map(|part| part.parse().ok());
    let (major, minor) = OLDEST_KUBERNETES;
    let fix = format!("helmfence needs Kubernetes {major}.{minor} or later");
    match numbers.next().flatten().zip(numbers.next().flatten()) {
        Some(found) if found >= OLDEST_KUBERNETES => Outcome::ok(version),
        Some(_) => Outcome::fail(format!("{version} is too old"), fix),
        None => Outcome::unknown(format!("{version:?} is no version"), fix),
    }
}

fn flux(helmrelease_version: Option<&str>) -> Outcome {
    let fix = "install Flux 2.3 or later, with helm-controller";
    match helmrelease_version {
        Some("v2") => Outcome::ok("HelmRelease v2 is served"),
        Some(other) => Outcome::fail(format!("HelmRelease is at {other}, not v2"), fix),
        None => Outcome::fail("the cluster has no HelmRelease kind", fix),
    }
}

fn policy(evidence: &Evidence) -> Outcome {
    let place = format!("the ConfigMap {}/{POLICY_CONFIG_MAP}", evidence.namespace);
    match &evidence.installed_mode {
        Ok(Some(_)) => Outcome::ok(format!("{place} is valid")),
        Ok(None) => Outcome::fail(
            format!("{place} is missing"),
            "install the chart, or say where it is with -n",
        ),
        Err(cause) => Outcome::fail(cause, "correct the chart value policy"),
    }
}

fn server(evidence: &Evidence) -> Outcome {
    if let Some(url) = evidence.entries().find_map(|entry| entry.url.as_deref()) {
        return Outcome::ok(format!("outside the cluster, so no replicas to count: {url}"));
    }
    Outcome::of(&evidence.workload, |workload| {
        let Some(Workload { wanted, ready, .. }) = *workload else {
            let detail = format!("there is no Deployment {}/{NAME}", evidence.namespace);
            return Outcome::fail(detail, REINSTALL);
        };
        let detail = format!("{ready} of {wanted} replicas are ready");
        let pods = evidence.kubectl("describe pods -l app.kubernetes.io/name=helmfence");
        match (wanted, ready) {
            (0, _) => {
                Outcome::fail(detail, evidence.kubectl("scale deployment helmfence --replicas=2"))
            }
            (_, 0) => Outcome::fail(detail, pods),
            _ if ready < wanted => Outcome::note(detail, pods),
            _ => Outcome::ok(detail),
        }
    })
}

fn cache(evidence: &Evidence) -> Outcome {
    match evidence.probe.answers().map(|it| it.is_stale).max() {
        Some(false) => Outcome::ok("the server follows the cluster"),
        Some(true) => Outcome::fail(
            "a replica has lost track of the cluster, so it refuses deletes of namespaces and CRDs",
            format!(
                "see the line rbac, and then: {}",
                evidence.kubectl("logs deployment/helmfence")
            ),
        ),
        None => Outcome::unknown("no entry answered", "see the lines above"),
    }
}

/// An entry that answers may still get no write to a kind, as after an upgrade of the image alone.
fn kinds(evidence: &Evidence) -> Outcome {
    let lacking = |entry: &Entry| {
        let wanted = match &*entry.name {
            STRICT_ENTRY | LENIENT_ENTRY => {
                [CACHED, &[Kind::Volume, Kind::Crd, Kind::GitRepository]].concat()
            }
            _ => RECONCILED.to_vec(),
        };
        let is_possible = |kind: &&Kind| **kind != Kind::Volume || !evidence.is_autopilot;
        let plurals = wanted.iter().filter(is_possible).map(Kind::plural);
        let lacking =
            Vec::from_iter(plurals.filter(|plural| !entry.resources.iter().any(|it| it == plural)));
        (!lacking.is_empty()).then(|| format!("{} gets no {}", entry.name, lacking.join(", ")))
    };
    Outcome::of(&evidence.entries, |entries| {
        match Vec::from_iter(entries.iter().filter_map(lacking)) {
            _ if entries.is_empty() => {
                Outcome::unknown("no entry is registered", "see the lines above")
            }
            gaps if gaps.is_empty() => Outcome::ok("every guarded kind reaches its entries"),
            gaps => Outcome::fail(gaps.join("; "), REINSTALL),
        }
    })
}

fn version(evidence: &Evidence) -> Outcome {
    let own = env!("CARGO_PKG_VERSION");
    match evidence.probe.answers().map(|answer| answer.version).find(|version| *version != own) {
        Some(other) => Outcome::note(
            format!("the server is {other}, and this program is {own}"),
            "use the same version of both",
        ),
        None if evidence.probe.answers().next().is_some() => {
            Outcome::ok(format!("the server and this program are {own}"))
        }
        None => Outcome::unknown("no entry answered", "see the lines above"),
    }
}

fn mode(evidence: &Evidence) -> Outcome {
    let installed = evidence.installed_mode.as_ref().ok().copied().flatten();
    let mut running = evidence.probe.answers().map(|answer| answer.mode).peekable();
    let Some(mode) = installed.or(running.peek().copied()) else {
        return Outcome::unknown(
            "no policy was found, and no entry answered",
            "see the lines above",
        );
    };
    if running.any(|running| running != mode) {
        Outcome::fail(
            "a replica runs in another mode than the installed policy's",
            evidence.kubectl("rollout restart deployment helmfence"),
        )
    } else if mode == Mode::Observe {
        Outcome::fail(
            "observe: nothing is refused or repaired",
            "when the trial is over, set the chart value policy.mode to enforce",
        )
    } else if evidence.entry(STRICT_ENTRY).is_some_and(|strict| !strict.fails_closed) {
        Outcome::note(
            "enforce, but nothing is refused while no replica answers",
            "set the chart value webhook.failurePolicy to Fail",
        )
    } else {
        Outcome::ok("enforce")
    }
}
