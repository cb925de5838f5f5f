//! Whether the API server trusts the server's certificate, and for how long.

use helmfence_core::chart::ENTRIES;

use super::{Evidence, Outcome};
use crate::prelude::*;
use crate::server::tls::{Certificate, read_certificates};

pub(super) fn check(evidence: &Evidence, now: Timestamp) -> Outcome {
    let fix = format!(
        "correct the chart value webhook.caBundle if you set it; else see why it is not kept: {}",
        evidence.kubectl("logs deployment/helmfence")
    );
    let chain = certificates(evidence.certificate.as_deref().unwrap_or_default());
    let life = chain.first().map(|leaf| (leaf.not_before, leaf.not_after));
    // Renewal is due with a third of the life left.
    if let Some((start, end)) = life
        && end.duration_since(now) < end.duration_since(start) / 6
    {
        let verb = if end < now { "expired" } else { "was not renewed, and expires" };
        let logs = evidence.kubectl("logs deployment/helmfence");
        return Outcome::fail(
            format!("the certificate {verb} at {end}"),
            format!("renew it; if the server keeps its own, see why it has not: {logs}"),
        );
    }
    if let Some(cause) = evidence.probe.certificate_error() {
        return Outcome::fail(format!("the API server does not trust the server: {cause}"), fix);
    }
    // An answer proves trust better than anything that can be worked out here.
    for entry in evidence.entries().filter(|entry| !evidence.probe.was_answered_by(&entry.name)) {
        let (name, authorities) = (&entry.name, certificates(&entry.ca_bundle));
        if authorities.is_empty() {
            return Outcome::fail(format!("the caBundle of {name} has no certificate"), fix);
        }
        if !chain.is_empty() && !is_signed(&chain, &authorities, now) {
            let detail = format!("no CA in the caBundle of {name} signed the server's certificate");
            return Outcome::fail(detail, fix);
        }
    }
    let is_answered = ENTRIES.iter().any(|entry| evidence.probe.was_answered_by(entry));
    match life {
        Some((_, end)) if is_answered || evidence.entries().next().is_some() => {
            Outcome::ok(format!("the certificate is trusted, and valid until {end}"))
        }
        _ if is_answered => Outcome::ok("the certificate is trusted"),
        _ => Outcome::unknown(
            "no entry answered, and there is no certificate to hold against a caBundle",
            "see the lines below",
        ),
    }
}

fn certificates(pem: &[u8]) -> Vec<Certificate> {
    read_certificates(pem).unwrap_or_default()
}

fn is_signed(chain: &[Certificate], authorities: &[Certificate], now: Timestamp) -> bool {
    let Some((leaf, intermediates)) = chain.split_first() else { return false };
    let intermediates = Vec::from_iter(intermediates.iter().map(|link| link.der.clone()));
    authorities.contains(leaf) || leaf.is_signed_by(authorities, &intermediates, now)
}
