//! The webhook's metrics. Every label value is one of helmfence's own words, so all are bounded.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Registry, Unit};

use super::Entry;
use crate::audit::Verdict;
use crate::rules::Judgement;

type Labels<const N: usize> = [(&'static str, &'static str); N];

#[derive(Clone)]
pub struct Metrics {
    reviews: Family<Labels<2>, Counter>,
    rules: Family<Labels<2>, Counter>,
    duration: Family<Labels<1>, Histogram>,
    failed_look_ups: Family<Labels<1>, Counter>,
    pub dropped_records: Counter,
    pub dropped_events: Counter,
}

impl Metrics {
    pub fn register(registry: &mut Registry) -> Self {
        let metrics = Self {
            reviews: Family::default(),
            rules: Family::default(),
            duration: Family::new_with_constructor(|| {
                Histogram::new(exponential_buckets(0.0001, 4.0, 9))
            }),
            failed_look_ups: Family::default(),
            dropped_records: Counter::default(),
            dropped_events: Counter::default(),
        };
        registry.register("reviews", "Reviews answered", metrics.reviews.clone());
        registry.register(
            "rule_verdicts",
            "Rules and repairs named in records, dry runs apart",
            metrics.rules.clone(),
        );
        registry.register_with_unit(
            "review_duration",
            "Time to answer a review",
            Unit::Seconds,
            metrics.duration.clone(),
        );
        registry.register(
            "lookup_failures",
            "Look-ups that failed or timed out",
            metrics.failed_look_ups.clone(),
        );
        registry.register(
            "audit_records_dropped",
            "Audit records that did not reach stdout",
            metrics.dropped_records.clone(),
        );
        registry.register(
            "events_dropped",
            "Events that were not posted",
            metrics.dropped_events.clone(),
        );
        metrics
    }

    pub(super) fn count_review(
        &self,
        entry: Entry,
        judgement: &Judgement,
        dry_run: bool,
        took: Duration,
    ) {
        let verdict = ("verdict", judgement.verdict.map_or("admitted", Verdict::as_str));
        self.reviews.get_or_create(&[("webhook", entry.name()), verdict]).inc();
        self.duration.get_or_create(&[("webhook", entry.name())]).observe(took.as_secs_f64());
        // Alerts go by this one, and a dry run orphans nothing.
        for rule in judgement.rules.iter().filter(|_| !dry_run) {
            self.rules.get_or_create(&[("rule", rule), verdict]).inc();
        }
    }

    pub(super) fn count_failed_look_up(&self, what: &'static str) {
        self.failed_look_ups.get_or_create(&[("lookup", what)]).inc();
    }
}
