//! The certificate in use, which can change between two handshakes.

use std::fmt;
use std::sync::Arc;

use parking_lot::RwLock;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Unit;
use rustls::ServerConfig;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;

use super::{Pair, provider};

/// Until it has a pair, every handshake fails.
#[derive(Clone, Debug, Default)]
pub struct Serving(Arc<RwLock<Option<Arc<Pair>>>>);

impl Serving {
    pub fn pair(&self) -> Option<Arc<Pair>> {
        self.0.read().clone()
    }

    /// Open connections carry on as they are.
    pub fn switch_to(&self, pair: Arc<Pair>) {
        let old = self.0.write().replace(pair.clone());
        if old.is_none_or(|old| old.key.cert != pair.key.cert) {
            tracing::info!(expires = %pair.leaf.not_after, "using a certificate");
        }
    }

    pub fn config(&self) -> Result<Arc<ServerConfig>, rustls::Error> {
        let mut config = ServerConfig::builder_with_provider(Arc::new(provider()))
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(self.clone()));
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(Arc::new(config))
    }
}

impl ResolvesServerCert for Serving {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.pair().map(|pair| pair.key.clone())
    }
}

/// Without a certificate there is no sample, because 0 would read as long expired.
impl Collector for Serving {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let Some(pair) = self.pair() else { return Ok(()) };
        let gauge = ConstGauge::new(pair.leaf.not_after.as_second());
        gauge.encode(encoder.encode_descriptor(
            "certificate_expiry_timestamp",
            "When the certificate in use expires.",
            Some(&Unit::Seconds),
            gauge.metric_type(),
        )?)
    }
}
