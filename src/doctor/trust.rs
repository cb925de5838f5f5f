//! Whether the API server trusts the server's certificate, and for how long.

use std::time::Duration;

use jiff::Timestamp;
use rustls::RootCertStore;
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::ParsedCertificate;

use super::{ENTRIES, Evidence, Outcome};

pub(super) fn check(evidence: &Evidence, now: Timestamp) -> Outcome {
    let fix = format!(
        "correct the chart value webhook.caBundle if you set it; else see why it is not kept: {}",
        evidence.kubectl("logs deployment/helmfence")
    );
    let chain = certificates(evidence.certificate.as_deref().unwrap_or_default());
    let life = chain.first().and_then(life);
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
        if !chain.is_empty() && !is_signed(&chain, authorities, now) {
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

fn certificates(pem: &[u8]) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem).map_while(Result::ok).collect()
}

fn life(certificate: &CertificateDer) -> Option<(Timestamp, Timestamp)> {
    let (_, parsed) = x509_parser::parse_x509_certificate(certificate).ok()?;
    let time = |time: x509_parser::time::ASN1Time| Timestamp::from_second(time.timestamp()).ok();
    time(parsed.validity().not_before).zip(time(parsed.validity().not_after))
}

fn is_signed(chain: &[CertificateDer], authorities: Vec<CertificateDer>, now: Timestamp) -> bool {
    let Some((leaf, intermediates)) = chain.split_first() else { return false };
    if authorities.contains(leaf) {
        return true;
    }
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(authorities);
    let now = UnixTime::since_unix_epoch(Duration::from_secs(now.as_second().unsigned_abs()));
    #[allow(deprecated, reason = "ring is the provider that kube brings")]
    let algorithms = rustls::crypto::ring::default_provider().signature_verification_algorithms.all;
    ParsedCertificate::try_from(leaf).is_ok_and(|leaf| {
        verify_server_cert_signed_by_trust_anchor(&leaf, &roots, intermediates, now, algorithms)
            .is_ok()
    })
}
