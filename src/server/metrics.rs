//! What the server's metrics have in common. Every label value is one of helmfence's own words.

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::{Metric, Registry};

pub type Labels<const N: usize> = [(&'static str, &'static str); N];
pub type Counters<const N: usize> = Family<Labels<N>, Counter>;

pub fn register<M: Metric + Clone + Default>(into: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    into.register(name, help, metric.clone());
    metric
}

/// `increase()` cannot see the first count of a series that begins at 1.
pub fn start_at_zero(family: &Counters<1>, label: &'static str, values: &[&'static str]) {
    values.iter().for_each(|value| drop(family.get_or_create(&[(label, value)])));
}

/// A name, its help and its value.
pub type Gauge = (&'static str, &'static str, i64);

/// They are counted at each scrape, on every replica.
pub fn register_gauges(
    into: &mut Registry,
    count: impl Fn() -> Vec<Gauge> + Send + Sync + 'static,
) {
    into.register_collector(Box::new(Gauges(Box::new(count))));
}

#[derive(derive_more::Debug)]
#[debug("Gauges")]
struct Gauges(Box<dyn Fn() -> Vec<Gauge> + Send + Sync>);

impl Collector for Gauges {
    fn encode(&self, mut encoder: DescriptorEncoder) -> std::fmt::Result {
        self.0().into_iter().try_for_each(|(name, help, value)| {
            let gauge = ConstGauge::new(value);
            gauge.encode(encoder.encode_descriptor(name, help, None, gauge.metric_type())?)
        })
    }
}
