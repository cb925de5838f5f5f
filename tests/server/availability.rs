//! Restarts and a change of CA under a steady stream of guarded writes.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use helmfence_harness::{
    ControlPlane, HelmController, HelmRelease, Process, eventually, finalizers, metric_sum,
};
use serde_json::{Value, json};

use crate::server::fleet::*;

const FENCE: &str = "flux-plunger.cozystack.io/uninstall-fence";
const ARGS: &[&str] = &["--tls-validity=30s", "--shutdown-delay=3s"];

/// The API server's own count of calls that got no answer, whether it then admitted or refused.
async fn failed_calls(plane: &ControlPlane) -> f64 {
    let metrics = plane.metrics().await;
    let by_error = [("error_type", "calling_webhook_error")];
    metric_sum(&metrics, "apiserver_admission_webhook_fail_open_count", &[])
        + metric_sum(&metrics, "apiserver_admission_webhook_rejection_count", &by_error)
}

/// One write for each entry, whose outcome shows whether helmfence answered.
async fn write_to_each_entry(plane: &ControlPlane, fenced: &Value, live: &Value) {
    let (alice, admin) = (plane.user("alice"), plane.admin());
    let strip = json!({"metadata": {"finalizers": null}});
    let (strict, lenient, mutated) = tokio::join!(
        alice.merge_patch(fenced, strip.clone()).into_future(),
        admin.merge_patch(fenced, strip).into_future(),
        alice.merge_patch(live, json!({"spec": {"suspend": true}})).dry_run().into_future(),
    );
    for (reply, entry) in [(strict, "strict"), (lenient, "lenient")] {
        let refusal = reply.refused();
        assert!(refusal.contains(entry) && refusal.contains("[fence-removed]"), "{refusal}");
    }
    assert_eq!(mutated.ok()["metadata"]["annotations"]["helmfence.dev/suspended-by"], "alice");
}

async fn restart(fleet: &Fleet, replicas: &mut [Process], replica: usize) {
    assert!(replicas[replica].terminate().await.success(), "{}", replicas[replica].stderr());
    replicas[replica] = fleet.spawn(replica, "info", ARGS);
    fleet.wait_for(replicas).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn restarts_and_a_whole_rotation_fail_no_call_and_let_no_unsafe_write_through() {
    let fleet = Fleet::install(2).await;
    let plane = &fleet.plane;
    fleet.call_by_service_name().await;
    let flux = HelmController::new(plane).await;
    let live = flux.install(&HelmRelease::new("default", "live").build()).await;
    let fenced = HelmRelease::new("default", "fenced").finalizer(FENCE).build();
    let fenced = flux.install(&fenced).await;
    plane.admin().merge_patch(&fenced, json!({"spec": {"suspend": true}})).await.ok();
    plane.admin().delete(&fenced).await.ok();
    assert!(failed_calls(plane).await > 0.0, "with no replica yet, those calls must count");

    let mut replicas = [0, 1].map(|replica| fleet.spawn(replica, "info", ARGS));
    fleet.wait_for(&replicas).await;
    let first_ca = authorities(&fleet.settled_secret().await).remove(0);
    let failed_before = failed_calls(plane).await;

    let (rounds, is_over) = (AtomicUsize::new(0), AtomicBool::new(false));
    let writing = async {
        while !is_over.load(SeqCst) {
            write_to_each_entry(plane, &fenced, &live).await;
            rounds.fetch_add(1, SeqCst);
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    let disturbing = async {
        restart(&fleet, &mut replicas, 0).await;
        restart(&fleet, &mut replicas, 1).await;
        let newest = || async { authorities(&fleet.settled_secret().await).remove(0) };
        eventually("a new CA is trusted", || async { newest().await != first_ca }).await;
        restart(&fleet, &mut replicas, 0).await;
        eventually("the first CA is no longer trusted", || async {
            !authorities(&fleet.settled_secret().await).contains(&first_ca)
        })
        .await;
        let so_far = rounds.load(SeqCst);
        eventually("more writes", || async { rounds.load(SeqCst) > so_far + 5 }).await;
        is_over.store(true, SeqCst);
    };
    tokio::join!(writing, disturbing);

    assert_eq!(failed_calls(plane).await, failed_before);
    assert!(finalizers(&plane.admin().get(&fenced).await.ok()).contains(&FENCE));
    for ports in fleet.ports.iter() {
        assert_eq!(ports.metric("connections_dropped_total", &[]).await, 0.0);
    }
}
