//! What reaches the server, and what happens while it is down.

use helmfence_harness::{FLUX_FINALIZER, eventually};
use serde_json::{Value, json};

use crate::guard::fixture::*;

#[tokio::test]
async fn ordinary_writes_cause_no_call_and_an_outage_stops_only_unsafe_ones() {
    let guard = private_counting(json!({})).await;
    let fixture = Fixture::on(&guard).await;
    ordinary_writes_cause_no_call(&fixture).await;
    admitted_writes_cause_no_look_up(&fixture).await;
    an_outage_stops_only_unsafe_writes(&fixture).await;
}

async fn ordinary_writes_cause_no_call(fixture: &Fixture<'_>) {
    let releases = [
        fixture.install("plain").await,
        fixture.hold(&fixture.install("held").await, "freeze", "why").await,
        fixture.fenced_delete("in-uninstall").await,
    ];
    let before = fixture.guard.calls().await;
    for release in &releases {
        fixture
            .flux
            .actor()
            .patch_status(release, json!({"lastAttemptedRevision": "2"}))
            .await
            .ok();
        fixture
            .alice
            .merge_patch(
                release,
                json!({"metadata": {"labels": {"a": "b"}, "annotations": {"c": "d"}}}),
            )
            .await
            .ok();
        fixture.alice.merge_patch(release, json!({"spec": {"values": {"replicas": 3}}})).await.ok();
        fixture
            .alice
            .apply(&partial(release).values(json!({"image": "new"})).build(), "git")
            .await
            .ok();
    }
    let fresh = fixture.install("fresh").await;
    assert_eq!(fixture.guard.calls().await.since(before).total(), 0);

    fixture.delete(&fresh).await;
    fixture.flux.reconcile(&fresh).await.unwrap();
    assert_eq!(
        fixture.guard.calls().await.since(before).total(),
        1,
        "an ordinary uninstall shows only its DELETE"
    );
}

async fn admitted_writes_cause_no_look_up(fixture: &Fixture<'_>) {
    let look_ups = || {
        let calls = fixture.plane.calls_by(fixture.guard.account().name());
        let is_look_up = |call: &&Value| {
            ["serviceaccounts", "subjectaccessreviews"]
                .iter()
                .any(|kind| call["objectRef"]["resource"] == *kind)
        };
        calls.iter().filter(is_look_up).count()
    };
    let (release, fenced) = (fixture.install("quiet").await, fixture.fenced_delete("loud").await);
    let (before, calls_before) = (look_ups(), fixture.guard.calls().await);
    for suspend in [true, false] {
        fixture.alice.merge_patch(&release, set_suspend(suspend)).await.ok();
    }
    assert_eq!(
        fixture.guard.calls().await.since(calls_before).total(),
        2,
        "one call each, for the stamp"
    );
    fixture.alice.merge_patch(&fenced, without(&fenced, FENCE)).await.refused();
    eventually("the refusal's look-up is logged", || async { look_ups() > before + 1 }).await;
    assert_eq!(look_ups(), before + 2, "Flux's account, and its rights");
}

async fn an_outage_stops_only_unsafe_writes(fixture: &Fixture<'_>) {
    let [fenced, other] =
        [fixture.fenced_delete("fenced").await, fixture.fenced_delete("other").await];
    fixture.guard.kill().await;

    let live = fixture
        .flux
        .install(&fixture.manifest("live").finalizer("example.com/other").build())
        .await;
    fixture.alice.create(&fixture.manifest("helmfence-probe").build()).await.ok();
    fixture.suspend_as(&fixture.suspend_as(&live, "a").await, "b").await;
    fixture.alice.merge_patch(&live, set_suspend(false)).await.ok();
    fixture.alice.merge_patch(&live, without(&live, FLUX_FINALIZER)).dry_run().await.ok();
    let deleted = fixture.delete(&live).await;
    fixture.alice.merge_patch(&deleted, without(&deleted, "example.com/other")).await.ok();
    fixture.flux.reconcile(&live).await.unwrap();
    assert!(!fixture.admin.exists(&live).await && !fixture.flux.workloads_exist(&live).await);

    let failed = fixture.alice.merge_patch(&fenced, without(&fenced, FENCE)).await;
    assert!(
        failed.message().contains("failed calling webhook \"strict.helmfence.dev\""),
        "{failed}"
    );
    fixture.admin.merge_patch(&other, without(&other, FENCE)).await.ok();
    fixture.plunger_applies(&fenced, partial(&fenced).finalizer(FENCE)).await.ok();
    fixture.flux.reconcile(&fenced).await.unwrap();
    fixture.alice.merge_patch(&fenced, without(&fenced, FENCE)).await.ok();
    assert!(!fixture.flux.workloads_exist(&fenced).await);
}
