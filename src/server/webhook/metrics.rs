//! The webhook's metrics.

use std::time::Duration;

use helmfence_core::object::KUSTOMIZE_MANAGER;
use helmfence_core::review::Review;
use helmfence_core::rules::{Judgement, Verdict, repair_ids, rule_ids};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::{Registry, Unit};
use strum::VariantArray;

use super::{Entry, look_ups};
use crate::server::http::Rejections;
use crate::server::metrics::{Counters, Labels, register, start_at_zero};

const DURATION_BUCKETS: [f64; 12] =
    [0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0];
const OTHER_WRITER: &str = "other";

#[derive(Clone)]
pub struct Metrics {
    reviews: Counters<2>,
    rules: Counters<2>,
    refused_dry_runs: Counters<2>,
    duration: Family<Labels<1>, Histogram>,
    failed_look_ups: Counters<1>,

    pub journal_failures: Counter,
    pub dropped_events: Counter,

    pub rejections: Rejections,
}

impl Metrics {
    pub fn register(into: &mut Registry) -> Self {
        let metrics = Self {
            reviews: register(into, "reviews", "Reviews answered"),
            rules: register(into, "rule_verdicts", "Rules and repairs in records, dry runs apart"),
            refused_dry_runs: register(into, "refused_dry_runs", "Rules that refused a dry run"),
            duration: Family::new_with_constructor(|| Histogram::new(DURATION_BUCKETS)),
            failed_look_ups: register(into, "lookup_failures", "Look-ups that failed or timed out"),

            journal_failures: register(
                into,
                "journal_failures",
                "Failed attempts to write the journal",
            ),
            dropped_events: register(into, "events_dropped", "Events not posted"),

            rejections: Rejections::register(into),
        };
        let duration = metrics.duration.clone();
        into.register_with_unit("review_duration", "Time to answer", Unit::Seconds, duration);
        into.sub_registry_with_label(("version".into(), env!("CARGO_PKG_VERSION").into()))
            .register("build_info", "The running version, as a label", ConstGauge::new(1_i64));
        metrics.start_at_zero();
        metrics
    }

    fn start_at_zero(&self) {
        let all_but = |never: Verdict| {
            let others =
                Verdict::VARIANTS.iter().filter(move |it| ![never, Verdict::Admitted].contains(it));
            Vec::from_iter(others.map(|verdict| verdict.as_str()))
        };
        let of_mutation = vec![Verdict::Repaired.as_str(), Verdict::StoodDown.as_str()];
        for (entry, verdicts) in [
            (Entry::Strict, all_but(Verdict::Repaired)),
            (Entry::Lenient, all_but(Verdict::Repaired)),
            (Entry::Mutating, of_mutation),
        ] {
            let webhook = ("webhook", entry.name());
            self.duration.get_or_create_owned(&[webhook]);
            for verdict in verdicts.into_iter().chain([Verdict::Admitted.as_str()]) {
                self.reviews.get_or_create_owned(&[webhook, ("verdict", verdict)]);
            }
        }
        for (ids, never) in [(rule_ids(), Verdict::Repaired), (repair_ids(), Verdict::Denied)] {
            for id in ids {
                for verdict in all_but(never) {
                    self.rules.get_or_create_owned(&[("rule", id), ("verdict", verdict)]);
                }
            }
        }
        for id in rule_ids() {
            for writer in [KUSTOMIZE_MANAGER, OTHER_WRITER] {
                self.refused_dry_runs.get_or_create_owned(&[("rule", id), ("writer", writer)]);
            }
        }
        start_at_zero(&self.failed_look_ups, "lookup", &look_ups::NAMES);
    }

    pub(super) fn count_review(
        &self,
        entry: Entry,
        judgement: &Judgement,
        review: &Review,
        took: Duration,
    ) {
        let verdict = ("verdict", judgement.verdict.unwrap_or(Verdict::Admitted).as_str());
        self.reviews.get_or_create(&[("webhook", entry.name()), verdict]).inc();
        self.duration.get_or_create(&[("webhook", entry.name())]).observe(took.as_secs_f64());
        let is_kustomize = review.field_manager.as_deref() == Some(KUSTOMIZE_MANAGER);
        let writer = ("writer", if is_kustomize { KUSTOMIZE_MANAGER } else { OTHER_WRITER });
        for rule in &judgement.rules {
            // Alerts go by these, and a dry run orphans nothing.
            if !review.dry_run {
                self.rules.get_or_create(&[("rule", rule), verdict]).inc();
            } else if judgement.refusal.is_some() {
                self.refused_dry_runs.get_or_create(&[("rule", rule), writer]).inc();
            }
        }
    }

    pub(super) fn count_failed_look_up(&self, what: &'static str) {
        self.failed_look_ups.get_or_create(&[("lookup", what)]).inc();
    }
}
