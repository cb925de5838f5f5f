//! Whether a review's time and memory grow in step with its size.

use std::time::Duration;

use bytes::Bytes;
use helmfence_harness::Guard;
use serde_json::{Value, json};

use crate::common::{MIB, peak_memory, percentile, row, scaled, values};
use crate::load::{Kind, Server};

/// Gives the old release, and the new one, this many of something.
type Grow = fn(&mut Value, usize);

pub async fn measure(guard: &Guard, review: &Bytes) {
    let dimensions: [(&str, usize, Grow); 3] = [
        ("finalizers", 2000, |release, count| {
            let finalizers = release["metadata"]["finalizers"].as_array_mut().unwrap();
            finalizers
                .extend((0..count).map(|number| json!(format!("example.com/finalizer-{number}"))));
        }),
        ("managers", 1000, |release, count| {
            let fields = json!({"f:spec": {"f:suspend": {}}});
            let entry = |number| json!({"manager": format!("manager-{number}"), "operation": "Apply", "fieldsV1": fields});
            release["metadata"]["managedFields"]
                .as_array_mut()
                .unwrap()
                .extend((0..count).map(entry));
            release["spec"]["suspend"] = true.into();
        }),
        ("settings in the values", 3000, |release, count| {
            release["spec"]["values"] = values(count)
        }),
    ];
    for (what, few, grow) in dimensions {
        eprintln!("growth with {what}");
        let (small_time, small_memory) = cost(guard, review, grow, few).await;
        let (large_time, large_memory) = cost(guard, review, grow, few * 10).await;
        let (time, memory) = (large_time / small_time, large_memory / small_memory);
        row(
            format!("A review with ten times the {what}"),
            format!("{time:.1} times the time, {memory:.1} times the added memory"),
            format!("{:.2} ms and {:.1} MiB for {few}", small_time * 1000.0, small_memory / MIB),
            "about 10 times at most",
            time.max(memory) <= crate::common::ABOUT_TEN,
        );
    }
}

/// Seconds for one review, and the peak memory above that of a server that has
/// seen only a plain one.
async fn cost(guard: &Guard, plain: &Bytes, grow: Grow, count: usize) -> (f64, f64) {
    let mut review: Value = serde_json::from_slice(plain).unwrap();
    for side in ["oldObject", "object"] {
        grow(&mut review["request"][side], count);
    }
    let review = Bytes::from(review.to_string());
    let server = Server::start(Kind::Helmfence, guard, "0").await;
    server.connect().await.unwrap().admit(plain).await;
    let before = peak_memory(server.process.pid()).unwrap();
    let mut rates = Vec::new();
    for _ in 0..5 {
        rates.push(server.rate(&review, 1, Duration::from_millis(scaled(400) as u64)).await);
    }
    (1.0 / percentile(&rates, 0.5), peak_memory(server.process.pid()).unwrap() - before)
}
