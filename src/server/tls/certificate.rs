//! What helmfence needs to know of an X.509 certificate.

use std::net::IpAddr;

use pem::{EncodeConfig, LineEnding, Pem};
use rustls::RootCertStore;
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::pem::{Error, PemObject};
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::ParsedCertificate;
use x509_parser::extensions::GeneralName;

use crate::prelude::*;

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

/// At least one certificate, or the cause of the fault.
pub fn read_certificates(text: &[u8]) -> Result<Vec<Certificate>, String> {
    let parse = |der| Certificate::parse(der).ok_or("this is not an X.509 certificate".to_owned());
    read_pem(text, "CERTIFICATE")?.into_iter().map(parse).collect()
}

/// At least one block. rustls's errors can quote the text, which may be a key.
pub fn read_pem<T: PemObject>(text: &[u8], label: &str) -> Result<Vec<T>, String> {
    let text = String::from_utf8_lossy(text);
    let text = text.trim_start_matches('\u{feff}').lines().map(str::trim).join("\n");
    let cause = match T::pem_slice_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>() {
        Ok(blocks) if !blocks.is_empty() => return Ok(blocks),
        Ok(_) => &format!("there is no line `-----BEGIN {label}-----`"),
        Err(Error::MissingSectionEnd { .. }) => "an END line is missing; is the file cut short?",
        Err(_) => "a block is damaged",
    };
    Err(format!("{cause} (it must be PEM in UTF-8, and not encrypted)"))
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
        pem::encode_config(
            &Pem::new("CERTIFICATE", &*self.der),
            EncodeConfig::new().set_line_ending(LineEnding::LF),
        )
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

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn pem_reads_the_same_however_it_was_saved_and_a_damaged_key_is_not_quoted() {
    let plain = pem::encode_many(&[Pem::new("CERTIFICATE", [7; 100]), Pem::new("CERTIFICATE", [8; 48])]);
    for text in [plain.replace('\r', ""), plain.replace('\n', "  \n\n  "), format!("\u{feff}{plain}"), format!("---\n# mine\n{}", plain.trim_end())] {
        let read = read_pem::<CertificateDer>(text.as_bytes(), "CERTIFICATE").unwrap();
        assert_eq!(read, [vec![7; 100], vec![8; 48]].map(CertificateDer::from), "{text:?}");
    }
    for (text, expected) in [
        ("hunter2", "there is no line `-----BEGIN PRIVATE KEY-----`"),
        ("\n-----BEGIN PRIVATE KEY-----\nhunter2", "END line is missing"),
        ("-----BEGIN PRIVATE KEY-----\nhunter2!\n-----END PRIVATE KEY-----", "damaged"),
        ("-----BEGIN ENCRYPTED PRIVATE KEY-----\nhunter2", "encrypted"),
    ] {
        let error = read_pem::<rustls::pki_types::PrivateKeyDer>(text.as_bytes(), "PRIVATE KEY").unwrap_err();
        assert!(error.contains(expected) && !error.contains("hunter2"), "{error}");
    }
}
