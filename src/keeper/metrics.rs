//! The keeper's metrics. Those about releases are counted from the cache at each scrape, on
//! every replica.

use std::fmt;

use jiff::Timestamp;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;

use super::decide::Task;
use crate::cluster::Cache;

#[derive(Clone, Default)]
pub struct Metrics {
    writes: Family<[(&'static str, &'static str); 1], Counter>,
    failures: Counter,
    leader: Gauge,
}

impl Metrics {
    pub fn register(registry: &mut Registry, cache: Cache) -> Self {
        let metrics = Self::default();
        for task in Task::ALL {
            // `increase()` misses the first write to a series that did not exist.
            drop(metrics.writes.get_or_create(&[("task", task.as_str())]));
        }
        registry.register("keeper_writes", "Writes by the keeper", metrics.writes.clone());
        registry.register(
            "keeper_failures",
            "Attempts of the keeper that failed or were refused",
            metrics.failures.clone(),
        );
        registry.register(
            "keeper_leader",
            "1 on the replica that holds the keeper's Lease",
            metrics.leader.clone(),
        );
        registry.register_collector(Box::new(Census(cache)));
        metrics
    }

    pub(super) fn count(&self, task: Task) {
        self.writes.get_or_create(&[("task", task.as_str())]).inc();
    }

    pub(super) fn count_failure(&self) {
        self.failures.inc();
    }

    pub(super) fn set_leader(&self, leads: bool) {
        self.leader.set(leads.into());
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
