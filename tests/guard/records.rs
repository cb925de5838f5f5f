//! Audit records, `auditAnnotations` and Events.

use helmfence_harness::{eventually, metric_sum};
use serde_json::{Value, json};

use crate::guard::fixture::*;
use crate::guard::writers::rebuilt;

#[tokio::test]
async fn a_refusal_leaves_one_record_annotations_and_an_event() {
    let fixture = Fixture::counting().await;
    let release = fixture
        .flux
        .install(&fixture.manifest("db").values(json!({"password": "hunter2"})).build())
        .await;
    let release = fixture.delete_and_pass_over(&fixture.plunge(&release).await).await;
    fixture
        .alice
        .merge_patch(&release, without(&release, FENCE))
        .manager("kubectl-edit")
        .await
        .refused();

    let mut records = fixture.records(&release).await;
    records.retain(|record| record["user"] == "alice");
    let [record] = records.as_slice() else { panic!("{records:?}") };
    let expected = json!({
        "version": 1, "time": record["time"], "uid": record["uid"], "verdict": "denied", "rules": ["fence-removed"],
        "kind": "HelmRelease", "namespace": fixture.namespace, "name": "db", "operation": "UPDATE", "user": "alice",
        "fieldManager": "kubectl-edit", "holders": [PLUNGER], "reason": record["reason"], "dryRun": false,
    });
    assert_eq!(*record, expected);
    record["time"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    assert!(record["reason"].as_str().unwrap().contains("no owner"));

    let annotations = eventually("the API server logs the refusal", || async {
        let mut annotations =
            fixture.plane.calls_by("alice").into_iter().map(|call| call["annotations"].clone());
        annotations.find(|annotations| annotations["strict.helmfence.dev/uid"] == record["uid"])
    })
    .await;
    assert_eq!(annotations["strict.helmfence.dev/verdict"], "denied");
    assert_eq!(annotations["strict.helmfence.dev/rules"], r#"["fence-removed"]"#);

    let event = eventually("an Event", || async {
        fixture.events(&release).await.into_iter().find(|event| event["reason"] == "Denied")
    })
    .await;
    assert!(event["note"].as_str().unwrap().contains("UPDATE by alice as kubectl-edit"), "{event}");
    let labels = [("rule", "fence-removed"), ("verdict", "denied")];
    assert!(
        metric_sum(&fixture.guard.metrics().await, "helmfence_rule_verdicts_total", &labels) >= 1.0
    );
    assert!(
        !format!("{:?}{}{event}", fixture.guard.records(), fixture.guard.logs())
            .contains("hunter2")
    );
}

#[tokio::test]
async fn a_loop_of_refusals_gets_one_event_and_a_dry_run_none() {
    let fixture = Fixture::counting().await;
    let (looped, tried, last) = (
        fixture.fenced_delete("looped").await,
        fixture.fenced_delete("tried").await,
        fixture.fenced_delete("last").await,
    );
    for _ in 0..10 {
        fixture.alice.merge_patch(&looped, without(&looped, FENCE)).await.refused();
    }
    fixture.alice.merge_patch(&tried, without(&tried, FENCE)).dry_run().await.refused();
    fixture.alice.merge_patch(&last, without(&last, FENCE)).await.refused();

    let denials = async |release: &Value| {
        fixture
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
        fixture
            .records(&looped)
            .await
            .iter()
            .filter(|record| record["verdict"] == "denied")
            .count(),
        10
    );
    assert_eq!(fixture.record(&tried, "denied", "fence-removed").await["dryRun"], true);
}

#[tokio::test]
async fn a_write_from_an_outdated_version_fails_and_is_not_recorded_as_repaired() {
    let fixture = Fixture::counting().await;
    let outdated = fixture.install("db").await;
    fixture.alice.merge_patch(&outdated, json!({"spec": {"values": {"replicas": 3}}})).await.ok();

    let reply =
        fixture.alice.put(&rebuilt(&fixture, &outdated, Some(json!({"replicas": 2})))).await;
    assert!(reply.code == 409 && reply.warnings.is_empty(), "{reply}");
    assert_eq!(fixture.records(&outdated).await, [] as [Value; 0]);
}

#[tokio::test]
async fn a_record_has_nothing_that_acts_on_a_terminal() {
    let fixture = Fixture::shared().await;
    let release = fixture.fenced_delete("db").await;
    let reason = "a\n\u{1b}[2J\u{9b}2J\u{202e}";
    let mut patch = without(&release, FENCE);
    patch["metadata"]["annotations"] = json!({"helmfence.dev/override": reason});
    fixture.admin.merge_patch(&release, patch).await.ok();

    assert_eq!(fixture.record(&release, "overridden", "fence-removed").await["reason"], reason);
    let lines = fixture.guard.process().stdout_lines().concat();
    assert!(!lines.contains(['\u{1b}', '\u{9b}', '\u{202e}']));
}

#[tokio::test]
async fn a_collection_delete_is_recorded_under_each_releases_name() {
    let fixture = Fixture::shared().await;
    let release = fixture.suspend_as(&fixture.install("db").await, "flux").await;
    let collection =
        format!("/apis/helm.toolkit.fluxcd.io/v2/namespaces/{}/helmreleases", fixture.namespace);
    fixture.admin.request(http::Method::DELETE, &collection).await.ok();
    assert_eq!(
        fixture.record(&release, "warned", "deleted-while-suspended").await["operation"],
        "DELETE"
    );
}
