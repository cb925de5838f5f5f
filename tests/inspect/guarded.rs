//! What needs helmfence installed: its stamps, its fence and its records.

use helmfence_harness::{ControlPlane, Guard, Options, eventually};
use serde_json::{Value, json};

use crate::inspect::fixture::*;

#[tokio::test]
async fn an_incident_under_the_guard_shows_in_status_explain_and_both_logs() {
    let plane = ControlPlane::start_with(Options::counting());
    let guard = Guard::start(&plane, BINARY, json!({}), &[]).await;
    let (fixture, alice, bob) = (Fixture::on(&plane).await, plane.user("alice"), plane.user("bob"));
    let db = fixture.install(fixture.release("db")).await;
    let web = fixture.install(fixture.release("web")).await;
    let hold = ["suspend", "db", "--hold", "freeze", "--reason", "restoring a backup"];
    fixture.run_as(&alice, &hold).await.ok();
    bob.flux(&["suspend", "helmrelease", "web", "-n", &fixture.ns]).await.ok();
    bob.merge_patch(&db, json!({"spec": {"suspend": false}})).await.refused();

    let listed = &fixture.json(&["status"]).await["releases"];
    assert_eq!(column(listed, "onDelete"), ["wait", "orphan"]);
    assert_eq!([&listed[0]["holders"][0]["by"], &listed[1]["holders"][0]["by"]], ["alice", "bob"]);
    assert!(listed[1]["holders"][0]["since"].is_string());

    fixture.delete(&db).await;
    fixture.delete(&web).await;
    let held = fixture.json(&["explain", "db"]).await;
    assert_eq!([&held["state"], &held["onDelete"]], ["deleted-suspended", "wait"]);
    assert_says(&held.to_string(), &["restoring a backup", "by alice", "somebody to decide"]);
    let lost = fixture.run(&["orphans", "-o", "json"]).await.json();
    assert_eq!(column(&lost["orphans"], "releaseName"), ["web"]);

    guard.wait_for_record(&fixture.ns, "web", |record| record["rules"][0] == "orphaned").await;
    let own = guard.records();
    let pod_log = format!("{}{}", guard.logs(), guard.process().stdout());
    let read = offline(&["audit", "-", "-o", "json"], &pod_log).await.ok();
    assert_eq!(json_lines(&read.stdout), own);
    assert_says(&read.stderr, &["Unreadable lines: 0"]);
    let from_api_server = async |args: &[&str]| {
        let log = String::from_iter(plane.audit_log().iter().map(|event| format!("{event}\n")));
        offline(&[&["audit", "-", "-o", "json"], args].concat(), &log).await.ok()
    };
    eventually("the API server's audit log gives the same records", || async {
        let read = json_lines(&from_api_server(&[]).await.stdout);
        let is_same = read.len() == own.len() && own.iter().all(|record| read.contains(record));
        is_same.then_some(()).ok_or(Value::from(read))
    })
    .await;

    guard.reconfigure(json!({"policy": {"mode": "observe"}})).await;
    for _ in 0..2 {
        let resume = bob.merge_patch(&db, json!({"spec": {"suspend": false}}));
        resume.dry_run().await.ok();
    }
    let trial = ["--summary", "--verdict=would-deny", "--rule=resumed-into-uninstall"];
    eventually("the trial shows what enforcing would refuse", || async {
        let groups = from_api_server(&trial).await.json()["groups"].take();
        (column(&groups, "user") == ["bob"] && groups[0]["count"] == 2).then_some(()).ok_or(groups)
    })
    .await;
}
