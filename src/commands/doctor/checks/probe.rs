//! Reads the API server's reply to the probe. An entry that fails open leaves no sign in it but
//! its missing answer.

use helmfence_core::chart::{ENTRY_SUFFIX, PROBE_NAME};
use helmfence_core::policy::Mode;

use super::{Evidence, Outcome, REINSTALL};

#[derive(Default)]
pub struct Probe {
    /// The API server's warnings.
    pub warnings: Vec<String>,
    /// Why the dry run failed, if it did.
    pub error: Option<String>,
}

pub(super) struct Answer<'a> {
    entry: &'a str,
    pub version: &'a str,
    pub mode: Mode,
    pub is_stale: bool,
}

impl Probe {
    pub(super) fn answers(&self) -> impl Iterator<Item = Answer<'_>> {
        self.warnings.iter().filter_map(|warning| {
            let (_, text) = warning.split_once(PROBE_NAME)?;
            let (entry, fields) = text.strip_prefix(": ")?.split_once(" answered: ")?;
            let field = |key| fields.split(' ').find_map(|field| field.strip_prefix(key));
            let mode = if field("mode=")? == "enforce" { Mode::Enforce } else { Mode::Observe };
            Some(Answer {
                entry,
                version: field("version=")?,
                mode,
                is_stale: field("cache=") == Some("stale"),
            })
        })
    }

    pub(super) fn was_answered_by(&self, entry: &str) -> bool {
        self.answers().any(|answer| answer.entry == entry)
    }

    /// Why the API server could not call helmfence. Only an entry that fails closed tells.
    pub(super) fn failed_call(&self) -> Option<&str> {
        let (_, call) = self.error.as_deref()?.split_once("failed calling webhook \"")?;
        let (entry, cause) = call.split_once("\": ")?;
        entry.ends_with(ENTRY_SUFFIX).then(|| cause.trim_start_matches("failed to call webhook: "))
    }

    pub(super) fn certificate_error(&self) -> Option<&str> {
        self.failed_call()?.split_once("x509: ").map(|(_, cause)| cause)
    }
}

pub(super) fn check(evidence: &Evidence, name: &str) -> Outcome {
    let (probe, entry) = (&evidence.probe, evidence.entry(name));
    if probe.was_answered_by(name) {
        return Outcome::ok("answers a dry run");
    }
    if entry.is_none() && evidence.entries.is_ok() {
        return Outcome::fail("is not registered, so it guards nothing", REINSTALL);
    }
    // Something may have stopped the request before it came to this entry.
    if let (Some(error), None) = (&probe.error, probe.failed_call()) {
        return Outcome::unknown(
            format!("the dry run failed: {error}"),
            "pass a --probe-namespace in which you may create a HelmRelease",
        );
    }
    let detail = match probe.failed_call() {
        Some(cause) if entry.is_none_or(|entry| entry.fails_closed) => {
            format!("does not answer: {cause}")
        }
        _ => "does not answer, and the API server lets its writes pass".to_owned(),
    };
    let fix = match entry.and_then(|entry| entry.url.as_ref()) {
        _ if probe.certificate_error().is_some() => "see the line ca".to_owned(),
        Some(url) => format!("start the server behind {url}, where the API server can reach it"),
        None => "if server and ca are ok, let the API server reach the pods' port 9443 \
                 (firewall, networkPolicy.webhookFrom)"
            .to_owned(),
    };
    Outcome::fail(detail, fix)
}
