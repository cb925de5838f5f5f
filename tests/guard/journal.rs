//! The journal, as the servers write it and `helmfence audit` reads it.

use std::time::Instant;

use helmfence_harness::{ControlPlane, Guard, Options, Port, Process, Run, eventually, metric_sum};
use serde_json::{Value, json};

use crate::guard::fixture::*;

const OWN_NAMESPACE: &str = "helmfence-system";

async fn audit(fixture: &Fixture<'_>, args: &[&str]) -> Run {
    fixture.helmfence(&fixture.admin, &[&["audit"], args].concat()).await
}

/// Waits until the entries that these arguments select have that many records in all.
async fn entries(fixture: &Fixture<'_>, args: &[&str], count: u64) -> Vec<Value> {
    eventually(&format!("the journal has {count} records for {args:?}"), || async {
        let run = audit(fixture, &[args, &["-o", "json"]].concat()).await;
        let entries = Vec::from_iter(run.stdout.lines().map(|it| it.parse::<Value>().unwrap()));
        let total: u64 = entries.iter().map(|entry| entry["count"].as_u64().unwrap()).sum();
        if run.code == 0 && total == count { Ok(entries) } else { Err(run) }
    })
    .await
}

#[tokio::test]
async fn who_took_and_gave_up_a_hold_and_who_changed_protection_is_on_record() {
    let fixture = Fixture::counting().await;
    let (db, bob) = (fixture.install("db").await, fixture.plane.user("bob"));
    let never_installed = fixture.admin.create(&fixture.manifest("new").build()).await.ok();
    fixture.hold(&never_installed, "freeze", "not yet").await;
    fixture.hold(&db, "freeze", "incident 42").await;
    fixture.helmfence(&bob, &["suspend", "db", "--hold=backup"]).await.ok();
    fixture.helmfence(&bob, &["suspend", "db", "--hold=freeze", "--reason=mine too"]).await.ok();
    fixture.helmfence(&bob, &["resume", "db", "--hold=freeze"]).await.ok();
    fixture.helmfence(&fixture.alice, &["protect", "db"]).await.ok();
    fixture.helmfence(&bob, &["unprotect", "db"]).await.ok();

    let line =
        |it: &Value| format!("{} {} {}", it["name"], it["user"], it["rules"]).replace('"', "");
    let changes = entries(&fixture, &["--verdict=admitted"], 7).await;
    assert_eq!(
        Vec::from_iter(changes.iter().map(line)),
        [
            "new alice [hold-taken]",
            "db alice [hold-taken]",
            "db bob [hold-taken]",
            "db bob [hold-taken]",
            "db bob [hold-released]",
            "db alice [protection-changed]",
            "db bob [protection-changed]",
        ]
    );
    assert_eq!(changes[1]["reason"], r#"The write took the hold freeze ("incident 42")."#);
    assert_eq!(fixture.record(&db, "admitted", "hold-released").await["user"], "bob");
}

#[tokio::test]
async fn the_journal_counts_repeats_across_replicas_and_outlasts_restarts_and_failures() {
    let plane = ControlPlane::start_with(Options::counting());
    let guard = Guard::start(&plane, HELMFENCE, json!({}), &["--cluster-name=prod"]).await;
    let fixture = Fixture::on(&guard).await;
    let db = fixture.hold(&fixture.install("db").await, "freeze", "why").await;
    a_loop_is_one_entry_and_a_few_writes(&fixture, &db).await;
    a_server_that_is_stopped_writes_what_it_has(&fixture, &db).await;
    a_second_replica_counts_in_the_same_entry(&fixture, &db).await;
    records_wait_for_a_missing_config_map(&fixture, &db).await;
    let can = async |args: &str| {
        guard.account().shell(&format!("kubectl auth can-i -n {OWN_NAMESPACE} {args}")).await.code
            == 0
    };
    for denied in ["create configmaps", "update configmaps/helmfence-policy"] {
        assert!(!can(denied).await, "{denied}");
    }
}

async fn refuse(fixture: &Fixture<'_>, release: &Value, times: usize) {
    for _ in 0..times {
        fixture.alice.merge_patch(release, set_suspend(false)).await.refused();
    }
}

async fn refusals(fixture: &Fixture<'_>, count: u64) -> Value {
    let [entry] = entries(fixture, &["--verdict=denied"], count).await.try_into().unwrap();
    entry
}

async fn a_loop_is_one_entry_and_a_few_writes(fixture: &Fixture<'_>, db: &Value) {
    entries(fixture, &[], 1).await;
    let writes = || {
        let calls = fixture.plane.calls_by(fixture.guard.account().name());
        calls
            .iter()
            .filter(|it| it["verb"] == "update" && it["objectRef"]["resource"] == "configmaps")
            .count()
    };
    let (began, before) = (Instant::now(), writes());
    refuse(fixture, db, 30).await;
    let entry = refusals(fixture, 30).await;
    assert!(writes().saturating_sub(before) as u64 <= 2 + began.elapsed().as_secs() / 5);

    let mut records = fixture.records(db).await;
    let (first, last) = (records.remove(0), records.pop().unwrap());
    assert_eq!(
        entry,
        merged(&last, &json!({"count": 30, "first": first["time"], "last": last["time"]}))
    );
    assert_eq!(entry["cluster"], "prod");
    let table = audit(fixture, &[]).await.ok();
    assert!(table.stdout.contains("denied 30 times since"), "{table}");
    assert!(table.stderr.contains("The journal is complete since"), "{table}");
    let summary = audit(fixture, &["--summary", "-ojson"]).await.json();
    assert_eq!(
        (&summary["groups"][0]["count"], &summary["groups"][0]["first"]),
        (&json!(30), &first["time"])
    );
}

async fn a_server_that_is_stopped_writes_what_it_has(fixture: &Fixture<'_>, db: &Value) {
    let since =
        async || audit(fixture, &["--summary", "-ojson"]).await.json()["completeSince"].take();
    let before = since().await;
    refuse(fixture, db, 5).await;
    assert!(fixture.guard.terminate().await.success());
    fixture.guard.reconfigure(json!({"logFormat": "text"})).await;
    refusals(fixture, 35).await;
    assert!(before.is_string() && since().await == before);
}

async fn a_second_replica_counts_in_the_same_entry(fixture: &Fixture<'_>, db: &Value) {
    let (guard, port) = (fixture.guard, Port::reserve());
    let mut command = guard.account().command(HELMFENCE);
    command.args([
        "serve",
        "--probe-listen=127.0.0.1:0",
        "--tls-cert=tls.crt",
        "--tls-key=tls.key",
    ]);
    command.arg(format!("--listen={}", port.address())).current_dir(guard.directory());
    let second = Process::spawn(&command);
    eventually("it listens", || tokio::net::TcpStream::connect(port.address())).await;
    let request = json!({
        "uid": "u", "operation": "UPDATE", "userInfo": {"username": "alice"},
        "kind": {"group": "helm.toolkit.fluxcd.io", "kind": "HelmRelease"},
        "oldObject": db, "object": merged(db, &set_suspend(false)),
    });
    let review =
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request});
    for _ in 0..10 {
        for address in [guard.address(), port.address()] {
            assert_eq!(guard.review_at(address, &review).await["response"]["allowed"], false);
        }
    }
    tokio::join!(second.terminate(), guard.terminate());
    refusals(fixture, 55).await;
    guard.restart().await;
}

async fn records_wait_for_a_missing_config_map(fixture: &Fixture<'_>, db: &Value) {
    let kubectl = async |line: &str| {
        fixture.admin.shell(&format!("kubectl -n {OWN_NAMESPACE} {line}")).await.ok()
    };
    kubectl("delete configmap $(seq -f helmfence-journal-verdicts-%g 0 7)").await;
    refuse(fixture, db, 3).await;
    eventually("the failure is counted", || async {
        metric_sum(&fixture.guard.metrics().await, "helmfence_journal_failures_total", &[]) > 0.0
    })
    .await;
    let partial = audit(fixture, &[]).await;
    assert!(partial.code == 1 && partial.stdout.contains("hold-taken"), "{partial}");
    assert!(partial.stderr.contains("helmfence-journal-verdicts-0 is missing"), "{partial}");

    for index in 0..8 {
        kubectl(&format!("create configmap helmfence-journal-verdicts-{index}")).await;
    }
    assert!(fixture.guard.terminate().await.success());
    fixture.guard.restart().await;
    refusals(fixture, 3).await;
}
