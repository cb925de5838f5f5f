//! A certificate with its key, checked so that it can be served.

use std::sync::Arc;

use rustls::client::verify_server_name;
use rustls::crypto::ring;
use rustls::pki_types::{PrivateKeyDer, ServerName};
use rustls::server::ParsedCertificate;
use rustls::sign::CertifiedKey;

use super::certificate::read_pem;
use super::{Certificate, read_certificates};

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
        let key = read_pem::<PrivateKeyDer>(key, "PRIVATE KEY").map_err(Fault::Key)?.remove(0);
        let key = ring::sign::any_supported_type(&key).map_err(|_| {
            let kinds = "RSA of 2048 to 4096 bits, ECDSA P-256 or P-384, or Ed25519";
            Fault::Key(format!("the key is damaged, or is not {kinds}"))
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
        self.leaf.is_signed_by(authorities, &self.key.cert[1..], self.leaf.not_before)
    }
}
