//! Makes a CA and the one certificate that it will ever sign. The CA's key is never stored.

use std::time::Duration;

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, IsCa, KeyPair, KeyUsagePurpose, PKCS_ECDSA_P256_SHA256,
};
use time::OffsetDateTime;

use super::Certificate;
use crate::prelude::*;

const AUTHORITY_NAME: &str = "helmfence CA";

/// What a certificate must be good for.
#[derive(Clone, Debug)]
pub struct Order {
    pub names: Vec<String>,
    pub validity: Duration,
}

/// All as PEM.
pub struct Issued {
    pub authority: String,
    pub certificate: String,
    pub key: String,
}

impl Order {
    /// How long before its issue a certificate is valid, for API servers whose clocks are behind.
    pub(super) fn backdating(&self) -> Duration {
        (self.validity / 10).min(Duration::from_mins(5))
    }

    /// How long a CA is in every `caBundle` before it is used, so that each API server has seen it.
    pub(super) fn settling_time(&self) -> Duration {
        (self.validity / 10).min(Duration::from_mins(1))
    }

    pub fn issue(&self, now: Timestamp) -> Result<Issued, rcgen::Error> {
        let start = OffsetDateTime::UNIX_EPOCH + time::Duration::seconds(now.as_second());
        let params = |names: Vec<String>, common_name: &str| {
            let mut params = CertificateParams::new(names)?;
            params.distinguished_name = DistinguishedName::new();
            params.distinguished_name.push(DnType::CommonName, common_name);
            params.not_before = start - self.backdating();
            params.not_after = start + self.validity;
            Ok::<_, rcgen::Error>(params)
        };
        let mut authority = params(Vec::new(), &format!("{AUTHORITY_NAME} {now:.3}"))?;
        authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let authority = CertifiedIssuer::self_signed(authority, new_key()?)?;

        let names = self.names.iter().cloned().sorted().dedup().collect();
        let mut leaf = params(names, "helmfence")?;
        leaf.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        leaf.use_authority_key_identifier_extension = true;
        let key = new_key()?;
        Ok(Issued {
            certificate: leaf.signed_by(&key, &authority)?.pem(),
            authority: authority.pem(),
            key: key.serialize_pem(),
        })
    }
}

/// rcgen's default is P-384, whose signature makes a handshake many times dearer.
fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)
}

pub fn is_our_authority(certificate: &Certificate) -> bool {
    certificate.subject.starts_with(&format!("CN={AUTHORITY_NAME} "))
}

#[cfg(test)]
#[test]
fn the_key_is_of_the_kind_that_the_manual_names() {
    let order = Order { names: vec!["a".to_owned()], validity: Duration::from_hours(1) };
    let key = KeyPair::from_pem(&order.issue(Timestamp::now()).unwrap().key).unwrap();
    assert_eq!(key.algorithm(), &PKCS_ECDSA_P256_SHA256);
}
