//! Reads and checks certificates and keys, for the server and for `doctor`.

mod certificate;
mod pair;
mod pem;

use rustls::crypto::{CryptoProvider, ring};

pub use certificate::{Certificate, read_certificates};
pub use pair::{Fault, Pair};

/// ring, which kube uses too. rustls deprecates it for its lack of post-quantum key exchange.
#[allow(deprecated)]
pub fn provider() -> CryptoProvider {
    ring::default_provider()
}
