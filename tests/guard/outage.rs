//! What reaches the server, and what happens while it is down.

use helmfence_bed::{FLUX_FINALIZER, eventually};
use serde_json::{Value, json};

use crate::scene::*;

#[tokio::test]
async fn ordinary_writes_cause_no_call_and_an_outage_stops_only_unsafe_ones() {
    let guard = private(json!({})).await;
    let scene = Scene::on(&guard).await;
    ordinary_writes_cause_no_call(&scene).await;
    admitted_writes_cause_no_look_up(&scene).await;
    an_outage_stops_only_unsafe_writes(&scene).await;
}

async fn ordinary_writes_cause_no_call(scene: &Scene<'_>) {
    let releases = [
        scene.install("plain").await,
        scene.hold(&scene.install("held").await, "freeze", "why").await,
        scene.fenced_delete("in-uninstall").await,
    ];
    let before = scene.guard.calls().await;
    for release in &releases {
        scene.flux.actor().patch_status(release, json!({"lastAttemptedRevision": "2"})).await.ok();
        scene
            .alice
            .merge_patch(
                release,
                json!({"metadata": {"labels": {"a": "b"}, "annotations": {"c": "d"}}}),
            )
            .await
            .ok();
        scene.alice.merge_patch(release, json!({"spec": {"values": {"replicas": 3}}})).await.ok();
        scene
            .alice
            .apply(&partial(release).values(json!({"image": "new"})).build(), "git")
            .await
            .ok();
    }
    let fresh = scene.install("fresh").await;
    assert_eq!(scene.guard.calls().await.since(before).total(), 0);

    scene.delete(&fresh).await;
    scene.flux.reconcile(&fresh).await.unwrap();
    assert_eq!(
        scene.guard.calls().await.since(before).total(),
        1,
        "an ordinary uninstall shows only its DELETE"
    );
}

async fn admitted_writes_cause_no_look_up(scene: &Scene<'_>) {
    let look_ups = || {
        let calls = scene.plane.calls_by(scene.guard.account().name());
        let is_look_up = |call: &&Value| {
            ["serviceaccounts", "subjectaccessreviews"]
                .iter()
                .any(|kind| call["objectRef"]["resource"] == *kind)
        };
        calls.iter().filter(is_look_up).count()
    };
    let (release, fenced) = (scene.install("quiet").await, scene.fenced_delete("loud").await);
    let (before, calls_before) = (look_ups(), scene.guard.calls().await);
    for suspend in [true, false] {
        scene.alice.merge_patch(&release, set_suspend(suspend)).await.ok();
    }
    assert_eq!(
        scene.guard.calls().await.since(calls_before).total(),
        2,
        "one call each, for the stamp"
    );
    scene.alice.merge_patch(&fenced, without(&fenced, FENCE)).await.refused();
    eventually("the refusal's look-up is logged", || async { look_ups() > before + 1 }).await;
    assert_eq!(look_ups(), before + 2, "Flux's account, and its rights");
}

async fn an_outage_stops_only_unsafe_writes(scene: &Scene<'_>) {
    let [fenced, other] = [scene.fenced_delete("fenced").await, scene.fenced_delete("other").await];
    scene.guard.kill().await;

    let live =
        scene.flux.install(&scene.manifest("live").finalizer("example.com/other").build()).await;
    scene.alice.create(&scene.manifest("helmfence-probe").build()).await.ok();
    scene.suspend_as(&scene.suspend_as(&live, "a").await, "b").await;
    scene.alice.merge_patch(&live, set_suspend(false)).await.ok();
    scene.alice.merge_patch(&live, without(&live, FLUX_FINALIZER)).dry_run().await.ok();
    let deleted = scene.delete(&live).await;
    scene.alice.merge_patch(&deleted, without(&deleted, "example.com/other")).await.ok();
    scene.flux.reconcile(&live).await.unwrap();
    assert!(!scene.admin.exists(&live).await && !scene.flux.workloads_exist(&live).await);

    let failed = scene.alice.merge_patch(&fenced, without(&fenced, FENCE)).await;
    assert!(
        failed.message().contains("failed calling webhook \"strict.helmfence.dev\""),
        "{failed}"
    );
    scene.admin.merge_patch(&other, without(&other, FENCE)).await.ok();
    scene.plunger_applies(&fenced, partial(&fenced).finalizer(FENCE)).await.ok();
    scene.flux.reconcile(&fenced).await.unwrap();
    scene.alice.merge_patch(&fenced, without(&fenced, FENCE)).await.ok();
    assert!(!scene.flux.workloads_exist(&fenced).await);
}
