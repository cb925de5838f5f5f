//! A certificate with its key, checked so that it can be served.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use rustls::RootCertStore;
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::CertifiedKey;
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

    pub fn has_expired(&self, now: Timestamp) -> bool {
        now > self.not_after
    }

    /// Two thirds into its life.
    pub fn renewal_time(&self) -> Timestamp {
        self.not_after - self.not_after.duration_since(self.not_before) / 3
    }
}

/// Which half of a pair is at fault, and why.
#[derive(Debug)]
pub enum Fault {
    Certificate(String),
    Key(String),
    Mismatch,
}

#[derive(Debug)]
pub struct Pair {
    pub leaf: Certificate,
    pub key: Arc<CertifiedKey>,
}

impl Pair {
    pub fn from_pem(chain: &[u8], key: &[u8]) -> Result<Self, Fault> {
        let mut chain = read_certificates(chain).map_err(Fault::Certificate)?;
        let (line, key) =
            pem::blocks::<PrivateKeyDer>(key, "PRIVATE KEY").map_err(Fault::Key)?.remove(0);
        let key = ring::sign::any_supported_type(&key).map_err(|_| {
            let kinds = "RSA of 2048 to 4096 bits, ECDSA P-256 or P-384, or Ed25519";
            Fault::Key(format!("line {line}: the key is damaged, or is not {kinds}"))
        })?;
        let key = CertifiedKey::new(chain.iter().map(|link| link.der.clone()).collect(), key);
        key.keys_match().map_err(|error| match error {
            rustls::Error::InconsistentKeys(_) => Fault::Mismatch,
            other => Fault::Certificate(format!("the first certificate cannot be served: {other}")),
        })?;
        Ok(Self { leaf: chain.remove(0), key: Arc::new(key) })
    }

    pub fn covers(&self, names: &[String]) -> bool {
        let Ok(leaf) = ParsedCertificate::try_from(&self.leaf.der) else { return false };
        names.iter().all(|name| {
            ServerName::try_from(name.as_str())
                .is_ok_and(|name| verify_server_name(&leaf, &name).is_ok())
        })
    }

    /// Whatever the time is, so that replicas whose clocks differ give one answer.
    pub fn is_signed_by(&self, authorities: &[Certificate]) -> bool {
        let Ok(leaf) = ParsedCertificate::try_from(&self.leaf.der) else { return false };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(authorities.iter().map(|ca| ca.der.clone()));
        let issued = self.leaf.not_before.as_second().try_into().unwrap_or_default();
        verify_server_cert_signed_by_trust_anchor(
            &leaf,
            &roots,
            &self.key.cert[1..],
            UnixTime::since_unix_epoch(Duration::from_secs(issued)),
            provider().signature_verification_algorithms.all,
        )
        .is_ok()
    }
}
