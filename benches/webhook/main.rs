//! What the webhook costs, beside OPA, a CEL policy, a do-nothing server and no admission at all.

mod capture;
#[path = "../common/mod.rs"]
mod common;
mod do_nothing;
mod growth;
mod latency;
mod load;
mod peers;
mod throughput;

use helmfence_harness::{ControlPlane, Guard, Options, labelled_only};
use serde_json::json;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    if std::env::args().any(|argument| argument == do_nothing::FLAG) {
        return do_nothing::serve().await;
    }
    let plane = ControlPlane::start_with(Options::like_production());
    // The peers have only the rules against orphans.
    let guard = Guard::start(&plane, common::HELMFENCE, labelled_only(json!({})), &[]).await;
    let opa = peers::register(&guard).await;
    eprintln!("checking that the peers give the same verdicts");
    peers::check_verdicts(&plane).await;

    latency::measure(&guard).await;
    latency::storm(&guard).await;
    let reviews = capture::reviews(&guard).await;

    // Nothing else is to compete for the two cores.
    opa.process.kill().await;
    guard.kill().await;
    plane.stop_api_server().await;
    throughput::measure(&guard, &reviews).await;
    growth::measure(&guard, &reviews[0].review).await;
}
