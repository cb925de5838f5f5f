//! Admitted reviews a second and peak memory, each server on one core and the load on another.

use std::time::Duration;

use helmfence_harness::Guard;

use crate::capture::Captured;
use crate::common::{figure, peak_memory, percentile, row, scaled};
use crate::load::{Kind, Server, pin_self};

const CONNECTIONS: usize = 8;
const ROUNDS: usize = 21;
const TIMES_OPA: f64 = 8.0;

pub async fn measure(guard: &Guard, [small, large]: &[Captured; 2]) {
    pin_self("1");
    for (Captured { review, entries }, most_mb) in [(small, 20.0), (large, 40.0)] {
        let size = format!("{:.0} KB with {entries} entries", review.len() as f64 / 1000.0);
        eprintln!("throughput with reviews of {size}");
        let mut servers = Vec::new();
        for kind in [Kind::Helmfence, Kind::Opa, Kind::DoNothing] {
            servers.push((Server::start(kind, guard, "0").await, Vec::new()));
        }
        // Turn about, so that a slow moment falls on all alike.
        for _ in 0..ROUNDS {
            for (server, rates) in &mut servers {
                rates.push(
                    server
                        .rate(review, CONNECTIONS, Duration::from_millis(scaled(500) as u64))
                        .await,
                );
            }
        }
        let [ours, opa, nothing] = [0, 1, 2].map(|index| percentile(&servers[index].1, 0.5));
        let measure = format!("Admitted reviews a second, {size}");
        let result = format!("{ours:.0}, {:.0} times OPA", ours / opa);
        row(
            &measure,
            result,
            format!("{opa:.0} (OPA)"),
            format!("{TIMES_OPA} times"),
            ours / opa >= TIMES_OPA,
        );
        let result = format!("{:.0}% of the do-nothing server", ours / nothing * 100.0);
        figure(&measure, result, format!("{nothing:.0}"));

        let [ours, opa] =
            [0, 1].map(|index| peak_memory(servers[index].0.process.pid()).unwrap() / 1e6);
        let measure = format!("Peak memory under that load, {size}");
        row(
            measure,
            format!("{ours:.0} MB"),
            format!("{opa:.0} MB (OPA)"),
            format!("{most_mb} MB"),
            ours <= most_mb,
        );
    }
}
