//! The keeper's metrics. Those about releases are counted from the cache at each scrape, on
//! every replica.

use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::registry::Registry;
use strum::VariantNames;

use super::decide::Task;
use crate::cluster::Cache;
use crate::kinds::kustomization::Detached;
use crate::kinds::{Kind, PROTECTABLE};
use crate::metrics::{Counters, encode_gauges, register, start_at_zero};
use crate::policy::Policy;

#[derive(Clone)]
pub struct Metrics {
    pub(super) writes: Counters<1>,
    pub(super) failures: Counter,
}

impl Metrics {
    pub fn register(into: &mut Registry, cache: Cache, policy: Arc<Policy>) -> Self {
        into.register_collector(Box::new(Census(cache, policy)));
        let writes = register(into, "keeper_writes", "Writes by the keeper");
        start_at_zero(&writes, "task", Task::VARIANTS);
        Self {
            writes,
            failures: register(into, "keeper_failures", "Attempts that failed or were refused"),
        }
    }
}

#[derive(derive_more::Debug)]
#[debug("Census")]
struct Census(Cache, Arc<Policy>);

impl Census {
    /// A Kustomization that is not here may be another cluster's, and one that does not prune has
    /// not been refused.
    fn refused_prunes(&self) -> i64 {
        let mut count = 0;
        for kind in PROTECTABLE {
            self.0.for_each(*kind, |object| {
                let parent = object
                    .kustomization()
                    .filter(|_| self.1.protects(object))
                    .and_then(|id| self.0.get(&id));
                let is_refused =
                    parent.is_some_and(|parent| match object.detachment(Some(&parent.object)) {
                        Some(Detached::NotListed) => {
                            parent.object.spec.prune && object.is_pruned_by(&parent.object.id)
                        }
                        detached => detached.is_some(),
                    });
                count += i64::from(is_refused);
            });
        }
        count
    }
}

impl Collector for Census {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        let now = Timestamp::now();
        let (mut releases, mut held, mut oldest, mut overdue) = (0_i64, 0, 0, 0);
        let mut kustomizations = 0;
        self.0.for_each(Kind::Kustomization, |kustomization| {
            kustomizations += 1;
            overdue += kustomization.holds().filter(|hold| hold.is_overdue(now)).count() as i64;
        });
        self.0.for_each(Kind::HelmRelease, |release| {
            releases += 1;
            overdue += release.holds().filter(|hold| hold.is_overdue(now)).count() as i64;
            if let Some(deleted) = release.deleted_at.filter(|_| release.is_held_delete()) {
                held += 1;
                oldest = now.duration_since(deleted).as_secs().max(oldest);
            }
        });
        let gauges = [
            ("releases", "HelmReleases in the cache.", releases),
            ("kustomizations", "Kustomizations in the cache.", kustomizations),
            ("held_deletes", "Deleted releases that wait for a decision.", held),
            (
                "oldest_held_delete_age_seconds",
                "How long the oldest of them has waited, or 0.",
                oldest,
            ),
            ("refused_prunes", "Protected objects that have left Git.", self.refused_prunes()),
            ("overdue_holds", "Named holds past their --until.", overdue),
        ];
        encode_gauges(encoder, gauges)
    }
}
