//! Audit records, `auditAnnotations` and Events.

use helmfence_bed::{eventually, metric_sum};
use serde_json::{Value, json};

use crate::scene::*;
use crate::writers::rebuilt;

#[tokio::test]
async fn a_refusal_leaves_one_record_annotations_and_an_event() {
    let scene = Scene::shared().await;
    let release = scene
        .flux
        .install(&scene.manifest("db").values(json!({"password": "hunter2"})).build())
        .await;
    let release = scene.delete_and_pass_over(&scene.plunge(&release).await).await;
    scene
        .alice
        .merge_patch(&release, without(&release, FENCE))
        .manager("kubectl-edit")
        .await
        .refused();

    let mut records = scene.records(&release).await;
    records.retain(|record| record["user"] == "alice");
    let [record] = records.as_slice() else { panic!("{records:?}") };
    let expected = json!({
        "version": 1, "time": record["time"], "uid": record["uid"], "verdict": "denied", "rules": ["fence-removed"],
        "namespace": scene.namespace, "name": "db", "operation": "UPDATE", "user": "alice",
        "fieldManager": "kubectl-edit", "holders": [PLUNGER], "reason": record["reason"], "dryRun": false,
    });
    assert_eq!(*record, expected);
    record["time"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    assert!(record["reason"].as_str().unwrap().contains("no owner"));

    let annotations = eventually("the API server logs the refusal", || async {
        let mut annotations =
            scene.plane.calls_by("alice").into_iter().map(|call| call["annotations"].clone());
        annotations.find(|annotations| annotations["strict.helmfence.dev/uid"] == record["uid"])
    })
    .await;
    assert_eq!(annotations["strict.helmfence.dev/verdict"], "denied");
    assert_eq!(annotations["strict.helmfence.dev/rules"], r#"["fence-removed"]"#);

    let event = eventually("an Event", || async {
        scene.events(&release).await.into_iter().find(|event| event["reason"] == "Denied")
    })
    .await;
    assert!(event["note"].as_str().unwrap().contains("UPDATE by alice as kubectl-edit"), "{event}");
    let labels = [("rule", "fence-removed"), ("verdict", "denied")];
    assert!(
        metric_sum(&scene.guard.metrics().await, "helmfence_rule_verdicts_total", &labels) >= 1.0
    );
    assert!(
        !format!("{:?}{}{event}", scene.guard.records(), scene.guard.logs()).contains("hunter2")
    );
}

#[tokio::test]
async fn a_loop_of_refusals_gets_one_event_and_a_dry_run_none() {
    let scene = Scene::shared().await;
    let (looped, tried, last) = (
        scene.fenced_delete("looped").await,
        scene.fenced_delete("tried").await,
        scene.fenced_delete("last").await,
    );
    for _ in 0..10 {
        scene.alice.merge_patch(&looped, without(&looped, FENCE)).await.refused();
    }
    scene.alice.merge_patch(&tried, without(&tried, FENCE)).dry_run().await.refused();
    scene.alice.merge_patch(&last, without(&last, FENCE)).await.refused();

    let denials = async |release: &Value| {
        scene
            .events(release)
            .await
            .into_iter()
            .filter(|event| event["reason"] == "Denied")
            .collect::<Vec<_>>()
    };
    eventually("Events, which go in order, reach the last", || async {
        denials(&last).await.len() == 1
    })
    .await;
    let [event] = &denials(&looped).await[..] else { panic!("not one Event") };
    assert!(event["series"].is_null() && denials(&tried).await.is_empty());
    assert_eq!(
        scene.records(&looped).await.iter().filter(|record| record["verdict"] == "denied").count(),
        10
    );
    assert_eq!(scene.record(&tried, "denied", "fence-removed").await["dryRun"], true);
}

#[tokio::test]
async fn a_write_from_an_outdated_version_fails_and_is_not_recorded_as_repaired() {
    let scene = Scene::shared().await;
    let outdated = scene.install("db").await;
    scene.alice.merge_patch(&outdated, json!({"spec": {"values": {"replicas": 3}}})).await.ok();

    let reply = scene.alice.put(&rebuilt(&scene, &outdated, Some(json!({"replicas": 2})))).await;
    assert!(reply.code == 409 && reply.warnings.is_empty(), "{reply}");
    assert_eq!(scene.records(&outdated).await, [] as [Value; 0]);
}

#[tokio::test]
async fn a_record_has_nothing_that_acts_on_a_terminal() {
    let scene = Scene::shared().await;
    let release = scene.fenced_delete("db").await;
    let reason = "a\n\u{1b}[2J\u{9b}2J\u{202e}";
    let mut patch = without(&release, FENCE);
    patch["metadata"]["annotations"] = json!({"helmfence.dev/override": reason});
    scene.admin.merge_patch(&release, patch).await.ok();

    assert_eq!(scene.record(&release, "overridden", "fence-removed").await["reason"], reason);
    let lines = scene.guard.process().stdout_lines().concat();
    assert!(!lines.contains(['\u{1b}', '\u{9b}', '\u{202e}']));
}

#[tokio::test]
async fn a_collection_delete_is_recorded_under_each_releases_name() {
    let scene = Scene::shared().await;
    let release = scene.suspend_as(&scene.install("db").await, "flux").await;
    let collection =
        format!("/apis/helm.toolkit.fluxcd.io/v2/namespaces/{}/helmreleases", scene.namespace);
    scene.admin.request(http::Method::DELETE, &collection).await.ok();
    assert_eq!(
        scene.record(&release, "warned", "deleted-while-suspended").await["operation"],
        "DELETE"
    );
}
