//! The volume controller's metrics. The gauges are counted from the index at each scrape, on every replica.

use std::fmt;

use jiff::Timestamp;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::registry::Registry;
use strum::VariantNames;

use super::SharedIndex;
use crate::metrics::{Counters, encode_gauges, register, start_at_zero};
use crate::volumes::{KeptVolume, State, Task};

pub struct Metrics {
    pub writes: Counters<1>,
    pub failures: Counter,
}

impl Metrics {
    pub(super) fn register(into: &mut Registry, index: &SharedIndex) -> Self {
        into.register_collector(Box::new(Gauges(index.clone())));
        let writes = register(into, "volume_writes", "Writes by the volume controller");
        start_at_zero(&writes, "task", Task::VARIANTS);
        Self { writes, failures: register(into, "volume_failures", "Its attempts that failed") }
    }
}

#[derive(derive_more::Debug)]
#[debug("Gauges")]
struct Gauges(SharedIndex);

impl Collector for Gauges {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        let (waiting, kept): (Vec<_>, Vec<_>) =
            self.0.lock().unclaimed().partition(|it| it.state == State::Waiting);
        let bytes = kept.iter().map(|it| it.bytes).fold(0, u64::saturating_add);
        let old = Vec::from_iter(kept.iter().filter(|it| it.is_worth_an_alert()));
        let expires_soon = |it: &&&KeptVolume| {
            it.expires_at.is_some_and(|end| end.duration_since(Timestamp::now()).as_hours() < 24)
        };
        let expiring = old.iter().filter(expires_soon).count();
        let gauges = [
            ("kept_volumes", "Volumes that are kept or reserved.", kept.len() as i64),
            ("kept_volume_bytes", "Their capacity.", bytes.try_into().unwrap_or(i64::MAX)),
            (
                "kept_old_volumes",
                "Those that had existed for over a day, and will expire.",
                old.len() as i64,
            ),
            ("expiring_old_volumes", "Those of them that expire within a day.", expiring as i64),
            (
                "waiting_volumes",
                "Volumes whose claim is gone, and that are not kept yet.",
                waiting.len() as i64,
            ),
        ];
        encode_gauges(encoder, gauges)
    }
}
