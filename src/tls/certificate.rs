//! What helmfence needs to know of an X.509 certificate.

use std::net::IpAddr;

use jiff::Timestamp;
use rustls::RootCertStore;
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::ParsedCertificate;
use x509_parser::extensions::GeneralName;

use super::pem;

/// ring, which kube uses too. rustls deprecates it for its lack of post-quantum key exchange.
#[allow(deprecated)]
pub fn provider() -> CryptoProvider {
    ring::default_provider()
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Certificate {
    pub der: CertificateDer<'static>,
    pub subject: String,
    /// Its DNS names and IP addresses.
    pub names: Vec<String>,
    pub not_before: Timestamp,
    pub not_after: Timestamp,
}

/// At least one certificate, or the line and cause of the fault.
pub fn read_certificates(text: &[u8]) -> Result<Vec<Certificate>, String> {
    let parse = |(line, der)| {
        Certificate::parse(der).ok_or(format!("line {line}: this is not an X.509 certificate"))
    };
    pem::blocks(text, "CERTIFICATE")?.into_iter().map(parse).collect()
}

impl Certificate {
    fn parse(der: CertificateDer<'static>) -> Option<Self> {
        let (_, parsed) = x509_parser::parse_x509_certificate(&der).ok()?;
        let alternatives = parsed.subject_alternative_name().ok()?;
        let names = alternatives.iter().flat_map(|names| &names.value.general_names);
        let names = names.filter_map(|name| match *name {
            GeneralName::DNSName(name) => Some(name.to_owned()),
            GeneralName::IPAddress(bytes) => <[u8; 4]>::try_from(bytes)
                .map(IpAddr::from)
                .or(<[u8; 16]>::try_from(bytes).map(IpAddr::from))
                .map(|address| address.to_string())
                .ok(),
            _ => None,
        });
        // "No expiry" is written as the last second of 9999, which is past the last `Timestamp`.
        let time = |second| Timestamp::from_second(second).unwrap_or(Timestamp::MAX);
        Some(Self {
            subject: parsed.subject().to_string(),
            names: names.collect(),
            not_before: time(parsed.validity().not_before.timestamp()),
            not_after: time(parsed.validity().not_after.timestamp()),
            der: der.clone(),
        })
    }

    pub fn to_pem(&self) -> String {
        pem::encode("CERTIFICATE", &self.der)
    }

    pub fn is_signed_by(
        &self,
        authorities: &[Self],
        intermediates: &[CertificateDer],
        at: Timestamp,
    ) -> bool {
        let Ok(leaf) = ParsedCertificate::try_from(&self.der) else { return false };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(authorities.iter().map(|ca| ca.der.clone()));
        let at = UnixTime::since_unix_epoch(at.as_duration().try_into().unwrap_or_default());
        let algorithms = provider().signature_verification_algorithms.all;
        verify_server_cert_signed_by_trust_anchor(&leaf, &roots, intermediates, at, algorithms)
            .is_ok()
    }

    pub fn has_expired(&self, now: Timestamp) -> bool {
        now > self.not_after
    }

    /// Two thirds into its life.
    pub fn renewal_time(&self) -> Timestamp {
        self.not_after - self.not_after.duration_since(self.not_before) / 3
    }
}
