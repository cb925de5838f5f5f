//! The time of a PATCH through the API server, with each kind of admission and in a storm.

use std::cell::Cell;
use std::time::Instant;

use helmfence_harness::{Actor, FLUX_FINALIZER, Guard, HelmRelease, metric_sum};
use serde_json::{Value, json};

use crate::common::{create_installed, percentile, row, scaled, values};
use crate::peers::{PEERS, STAMPED_BY_OPA};

/// Suspends and resumes by turns. helmfence answers each with a patch of the stamp.
fn suspension(turn: usize) -> Value {
    json!({"spec": {"suspend": turn.is_multiple_of(2).then_some(true)}})
}

/// Spells the release's name out and leaves it out by turns, which helmfence only validates.
fn name_spelt_out(turn: usize) -> Value {
    json!({"spec": {"releaseName": turn.is_multiple_of(2).then_some("validated")}})
}

fn unguarded(turn: usize) -> Value {
    json!({"spec": {"values": {"turn": turn}}})
}

async fn release(admin: &Actor, namespace: &str, name: &str) -> Value {
    let manifest = HelmRelease::new(namespace, name).values(values(52));
    let manifest = if name == STAMPED_BY_OPA { manifest.label(name, "") } else { manifest };
    create_installed(admin, manifest, "kustomize-controller").await
}

async fn milliseconds(writer: &Actor, release: &Value, patch: Value) -> f64 {
    let began = Instant::now();
    let reply = writer.merge_patch(release, patch).await;
    let took = began.elapsed();
    reply.ok();
    took.as_secs_f64() * 1000.0
}

/// For each peer, in an order that changes each turn, so that none always follows the same one.
async fn times(guard: &Guard, name: &str, patch: fn(usize) -> Value) -> [Vec<f64>; 4] {
    let (admin, writer) = (guard.plane().admin(), guard.plane().user("alice"));
    let releases = futures::future::join_all(PEERS.map(|peer| release(&admin, peer, name))).await;
    let mut times: [Vec<f64>; 4] = Default::default();
    for turn in 0..scaled(1500) {
        for peer in (0..PEERS.len()).map(|place| place ^ (turn / 2 % PEERS.len())) {
            times[peer].push(milliseconds(&writer, &releases[peer], patch(turn)).await);
        }
    }
    times
}

pub async fn measure(guard: &Guard) {
    eprintln!("guarded and unguarded PATCHes");
    for (kind, name, patch) in [
        ("validated", "validated", name_spelt_out as fn(usize) -> Value),
        ("repaired, as OPA does too", STAMPED_BY_OPA, suspension),
        ("repaired, as OPA does not", "repaired", suspension),
    ] {
        let before = guard.calls().await;
        let times = times(guard, name, patch).await;
        // A few go through admission twice, when the API server's cache lags.
        let calls = guard.calls().await.since(before).total() as f64 / times[0].len() as f64;
        assert!((1.0..=1.02).contains(&calls), "{calls} calls for each write, and not one");
        for (name, share) in [("Median", 0.5), ("p99", 0.99)] {
            let [ours, opa, cel, none] = times.each_ref().map(|times| percentile(times, share));
            row(
                format!("{name} of a guarded PATCH, {kind}"),
                format!("{ours:.1} ms, {:.2} times OPA", ours / opa),
                format!("{opa:.1} ms (OPA), {cel:.1} ms (CEL), {none:.1} ms (none)"),
                "no slower than OPA",
                ours <= opa,
            );
        }
    }
    for peer in ["helmfence", "opa"] {
        let release = guard.plane().admin().get((peer, STAMPED_BY_OPA)).await.ok();
        let writer = guard.plane().user("alice");
        let suspended = writer.merge_patch(&release, suspension(0)).await.ok();
        assert_eq!(suspended["metadata"]["annotations"]["helmfence.dev/suspended-as"], "alice");
    }
    let before = guard.calls().await;
    let [ours, opa, cel, none] =
        times(guard, "unguarded", unguarded).await.map(|times| percentile(&times, 0.5));
    let calls = guard.calls().await.since(before).total();
    row(
        "Median of an unguarded PATCH",
        format!("{ours:.1} ms, {:.2} times none; {calls} calls", ours / none),
        format!("{opa:.1} ms (OPA), {cel:.1} ms (CEL), {none:.1} ms (none)"),
        "no call; 1.10 times",
        calls == 0 && ours <= none * 1.1,
    );
}

/// A controller's four workers each retry a refused write with no back-off, while somebody else
/// makes guarded writes.
pub async fn storm(guard: &Guard) {
    eprintln!("a storm of refusals");
    let (plane, admin) = (guard.plane(), guard.plane().admin());
    let (looping, writer) = (plane.user("looping-controller"), plane.user("alice"));
    let other = release(&admin, "helmfence", "other").await;
    let mut stuck = Vec::new();
    for worker in 0..4 {
        stuck.push(release(&admin, "helmfence", &format!("stuck-{worker}")).await);
        admin.delete(&stuck[worker]).await.ok();
    }
    let strip = json!([{"op": "test", "path": "/metadata/finalizers/0", "value": FLUX_FINALIZER}, {"op": "remove", "path": "/metadata/finalizers/0"}]);
    let api_calls = async || {
        let metrics = plane.metrics().await;
        ["serviceaccounts", "events", "subjectaccessreviews", "configmaps"]
            .map(|resource| {
                metric_sum(&metrics, "apiserver_request_total", &[("resource", resource)])
            })
            .iter()
            .sum::<f64>()
    };
    let write = async |times: &mut Vec<f64>| {
        for turn in 0..scaled(400) {
            times.push(milliseconds(&writer, &other, suspension(turn)).await);
        }
    };
    let (mut calm, mut stormy, mut seconds, refusals) =
        (Vec::new(), Vec::new(), 0.0, Cell::new(0.0));
    let calls_before = api_calls().await;
    for _ in 0..5 {
        write(&mut calm).await;
        let retry = async |stuck: &Value| loop {
            looping.json_patch(stuck, strip.clone()).await.refused();
            refusals.set(refusals.get() + 1.0);
        };
        let began = Instant::now();
        tokio::select! {
            () = write(&mut stormy) => seconds += began.elapsed().as_secs_f64(),
            _ = futures::future::join_all(stuck.iter().map(retry)) => {}
        }
    }
    let (calls, refusals) =
        ((api_calls().await - calls_before) / seconds, refusals.get() / seconds);
    row(
        "Storm: helmfence's API calls a second",
        format!("{calls:.0}"),
        format!("{refusals:.0} refusals a second"),
        "at most 30",
        calls <= 30.0,
    );
    let (calm, stormy) = (percentile(&calm, 0.99), percentile(&stormy, 0.99));
    let result = format!("{stormy:.1} ms, {:.1} times", stormy / calm);
    row(
        "Storm: another writer's p99",
        result,
        format!("{calm:.1} ms with no storm"),
        "2 times",
        stormy <= calm * 2.0,
    );
}
