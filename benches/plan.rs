//! Whether planning grows in step with the number of releases.

mod common;

use std::hint::black_box;
use std::time::{Duration, Instant};

use common::{ABOUT_TEN, percentile, row, scaled};
use helmfence_core::flux::needs::Needs;
use helmfence_core::object::Object;
use helmfence_core::ordering::{Node, Steps, plan};
use serde_json::json;

const ROUNDS: usize = 25;

const STEPS: &str = "
steps:
  - matchExpressions: [{key: ring, operator: In, values: ['0']}]
  - matchExpressions: [{key: ring, operator: In, values: ['1', '2']}]
  - matchExpressions: [{key: ring, operator: NotIn, values: ['0', '1', '2']}]
";

/// Which earlier releases the one with this number depends on.
type Shape = fn(usize) -> Vec<usize>;

fn main() {
    let few = scaled(1000);
    let steps = Steps::parse(STEPS).expect("valid steps");
    let shapes: [(&str, Shape); 2] = [
        ("three dependencies each", |number| vec![number / 2, number / 3, number / 7]),
        ("one chain", |number| vec![number.saturating_sub(1)]),
    ];
    for (name, shape) in shapes {
        eprintln!("planning: {name}");
        // Ten small fleets, so that both sides go through as much memory. One fleet planned ten
        // times would stay in the processor's cache, which no real plan does.
        let (small, large) =
            (Vec::from_iter((0..10).map(|_| fleet(few, shape))), [fleet(few * 10, shape)]);
        let round = |_| (time(&small, &steps) / 10, time(&large, &steps));
        let (baselines, results): (Vec<_>, Vec<_>) = (0..ROUNDS).map(round).unzip();
        let [baseline, result] = [baselines, results].map(|times| percentile(&times, 0.5));
        let ratio = result.div_duration_f64(baseline);
        row(
            format!("Plan {} releases, {name}", few * 10),
            format!("{result:.1?}, {ratio:.1} times"),
            format!("{baseline:.1?} for {few}"),
            "about 10 times at most",
            ratio <= ABOUT_TEN,
        );
    }
}

fn fleet(count: usize, shape: Shape) -> Vec<Object> {
    let id = |number: usize| json!({"namespace": format!("tenant-{}", number % 97), "name": format!("app-{number}")});
    let release = |number| {
        let mut metadata = id(number);
        metadata["labels"] = json!({"ring": (number * 5 / count).to_string()});
        let needs: Vec<_> = shape(number).into_iter().filter(|it| *it < number).map(id).collect();
        let object = json!({"metadata": metadata, "spec": {"dependsOn": needs}});
        serde_json::from_value(object).expect("a valid release")
    };
    (0..count).map(release).collect()
}

/// From releases to waves.
fn time(fleets: &[Vec<Object>], steps: &Steps) -> Duration {
    let node = |release: &Object| Node {
        id: release.id.clone(),
        labels: release.labels.clone(),
        needs: Needs::of(release).releases,
        is_selected: true,
    };
    let began = Instant::now();
    let plan_one = |releases: &Vec<Object>| {
        let nodes: Vec<_> = releases.iter().map(node).collect();
        (plan(&nodes, Some(steps)).expect("a plan"), nodes)
    };
    let plans: Vec<_> = black_box(fleets).iter().map(plan_one).collect();
    let elapsed = began.elapsed();
    assert!(plans.iter().all(|(plan, nodes)| plan.releases().count() == nodes.len()));
    elapsed
}
