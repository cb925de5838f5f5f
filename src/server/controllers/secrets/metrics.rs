//! The Secret controller's metrics.

use helmfence_core::secrets::Size;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use strum::VariantNames;

use crate::server::controllers::Writes;
use crate::server::metrics::{Counters, register, register_gauges, start_at_zero};

#[derive(Clone, Copy, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum Task {
    Keep,
    Expire,
    Evict,
}

/// Why a Secret that should have been kept was not.
#[derive(Clone, Copy, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum Dropped {
    NoRoom,
    Failed,
}

pub struct Metrics {
    pub writes: Writes,
    pub dropped: Counters<1>,
    pub gaps: Counter,
    pub is_watching: Gauge,
}

impl Metrics {
    pub fn register(into: &mut Registry, size: impl Fn() -> Size + Send + Sync + 'static) -> Self {
        register_gauges(into, move || {
            let Size { count, bytes } = size();
            vec![
                ("kept_secrets", "Copies of deleted Secrets.", count as i64),
                ("kept_secret_bytes", "Their size.", bytes.try_into().unwrap_or(i64::MAX)),
            ]
        });
        let dropped = register(into, "secrets_dropped", "Deleted Secrets that could not be kept");
        start_at_zero(&dropped, "reason", Dropped::VARIANTS);
        Self {
            writes: Writes::register(into, "secret", Task::VARIANTS),
            dropped,
            gaps: register(
                into,
                "secret_gaps",
                "Times that the watch of Secrets has missed events",
            ),
            is_watching: register(into, "secret_watch_up", "1 while this replica watches Secrets"),
        }
    }
}
