//! The keeper's metrics. Those about releases are counted from the cache at each scrape, on
//! every replica.

use std::fmt;

use jiff::Timestamp;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use strum::VariantNames;

use super::decide::Task;
use crate::cluster::Cache;
use crate::metrics::{Counters, register, start_at_zero};

#[derive(Clone)]
pub struct Metrics {
    pub(super) writes: Counters<1>,
    pub(super) failures: Counter,
    pub(super) leader: Gauge,
}

impl Metrics {
    pub fn register(into: &mut Registry, cache: Cache) -> Self {
        into.register_collector(Box::new(Census(cache)));
        let writes = register(into, "keeper_writes", "Writes by the keeper");
        start_at_zero(&writes, "task", Task::VARIANTS);
        Self {
            writes,
            failures: register(into, "keeper_failures", "Attempts that failed or were refused"),
            leader: register(into, "keeper_leader", "1 on the replica that holds the Lease"),
        }
    }
}

#[derive(Debug)]
struct Census(Cache);

impl Collector for Census {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let now = Timestamp::now();
        let (mut releases, mut held, mut oldest, mut overdue) = (0_i64, 0, 0, 0);
        self.0.for_each(|release| {
            releases += 1;
            overdue += release.holds().filter(|hold| hold.is_overdue(now)).count() as i64;
            if let Some(deleted) = release.deleted_at.filter(|_| release.is_held_delete()) {
                held += 1;
                oldest = now.duration_since(deleted).as_secs().max(oldest);
            }
        });
        for (name, help, value) in [
            ("releases", "HelmReleases in the cache.", releases),
            ("held_deletes", "Deleted releases that wait for a decision.", held),
            (
                "oldest_held_delete_age_seconds",
                "How long the oldest of them has waited, or 0.",
                oldest,
            ),
            ("overdue_holds", "Named holds past their --until.", overdue),
        ] {
            let gauge = ConstGauge::new(value);
            gauge.encode(encoder.encode_descriptor(name, help, None, gauge.metric_type())?)?;
        }
        Ok(())
    }
}
