//! `helmfence suspend` and `helmfence resume`.

use helmfence_harness::{FLUX_FINALIZER, eventually, finalizers, metric_sum};
use serde_json::{Value, json};

use crate::guard::fixture::*;
use crate::guard::writers::rebuilt;

const FREEZE: &str = "helmfence-hold/freeze";
const BACKUP: &str = "helmfence-hold/backup";

async fn held_twice(fixture: &Fixture<'_>, name: &str) -> Value {
    let release = fixture.hold(&fixture.install(name).await, "freeze", "incident 42").await;
    fixture.hold(&release, "backup", "nightly").await
}

#[tokio::test]
async fn resuming_either_of_two_holds_leaves_the_release_suspended() {
    let fixture = Fixture::counting().await;
    for (first, second) in [("freeze", "backup"), ("backup", "freeze")] {
        let release = held_twice(&fixture, first).await;
        assert!(has(&release, OWN_FENCE));

        let run = fixture.helmfence(&fixture.alice, &["resume", first, "--hold", first]).await;
        assert!(
            run.code == 0 && run.stdout.ends_with(&format!("1 still held by {second}\n")),
            "{}",
            run.stdout
        );
        let between = fixture.get(&release).await;
        assert!(
            holders(&between) == [format!("helmfence-hold/{second}")] && has(&between, OWN_FENCE)
        );

        fixture.helmfence(&fixture.alice, &["resume", first, "--hold", second]).await.ok();
        let after = fixture.get(&release).await;
        assert!(!is_suspended(&after) && finalizers(&after) == [FLUX_FINALIZER]);
        assert!(
            after["metadata"]["annotations"].is_null() && !after.to_string().contains("helmfence"),
            "{after}"
        );
        assert_eq!(fixture.records(&release).await, [] as [Value; 0]);
    }
}

#[tokio::test]
async fn a_hold_joins_a_suspension_and_takes_the_field_only_from_an_owner_of_false() {
    let fixture = Fixture::shared().await;
    let (joined, forced) = (fixture.install("joined").await, fixture.install("forced").await);
    fixture.alice.merge_patch(&joined, set_suspend(true)).manager("flux").await.ok();
    fixture.alice.merge_patch(&forced, set_suspend(false)).manager("headlamp").await.ok();

    let dry = fixture
        .helmfence(&fixture.alice, &["suspend", "--all", "--hold", "freeze", "--dry-run"])
        .await;
    assert!(
        dry.stdout.ends_with("2 suspended (dry run)\n")
            && !is_suspended(&fixture.get(&forced).await)
    );
    fixture.helmfence(&fixture.alice, &["suspend", "--all", "--hold", "freeze"]).await.ok();
    assert_eq!(holders(&fixture.get(&joined).await), ["flux", FREEZE]);
    assert_eq!(holders(&fixture.get(&forced).await), [FREEZE]);

    let report = fixture
        .helmfence(&fixture.alice, &["resume", "--all", "--hold", "freeze", "-o", "json"])
        .await
        .json();
    assert_eq!(report["summary"], "1 resumed, 1 still held by flux");
    assert_eq!(report["releases"][1]["holders"], json!(["flux"]));
}

#[tokio::test]
async fn a_selector_reaches_across_namespaces_and_no_selection_is_bad_usage() {
    let (here, there) = (Fixture::shared().await, Fixture::shared().await);
    let chosen =
        there.flux.install(&there.manifest("chosen").label("wave", &here.namespace).build()).await;
    let other = there.install("other").await;
    here.helmfence(
        &here.alice,
        &["suspend", "-A", "-l", &format!("wave={}", here.namespace), "--hold", "freeze"],
    )
    .await
    .ok();
    assert!(is_suspended(&there.get(&chosen).await) && !is_suspended(&there.get(&other).await));

    for (args, code) in [
        (&["suspend", "--hold", "a"][..], 2),
        (&["suspend", "x", "--hold", "a b"], 2),
        (&["resume", "x"], 2),
        (&["suspend", "x", "--hold", "a"], 1),
    ] {
        assert_eq!(here.helmfence(&here.alice, args).await.code, code, "{args:?}");
    }
}

#[tokio::test]
async fn a_service_accounts_put_of_false_goes_through_and_the_holds_survive() {
    let fixture = Fixture::counting().await;
    let robot = fixture.robot("ops", "backup").await;
    let release = fixture.install("db").await;
    let release = robot.put(&merged(&release, &set_suspend(true))).await.ok();
    let release = fixture
        .hold(&fixture.hold(&release, "freeze", "incident 42").await, "backup", "nightly")
        .await;

    let reply = robot.put(&merged(&release, &set_suspend(false))).await;

    assert!(reply.warns("[keep-hold]") && !reply.warns("holders-erased"), "{reply}");
    let after = reply.ok();
    assert_eq!(holders(&after), [BACKUP, FREEZE]);
    assert_eq!(after["metadata"]["generation"], release["metadata"]["generation"]);
    assert_eq!(
        fixture.records(&release).await.iter().map(|record| &record["verdict"]).collect::<Vec<_>>(),
        ["repaired"]
    );
}

#[tokio::test]
async fn after_a_rebuilt_object_each_holder_can_still_give_up_what_it_had() {
    let fixture = Fixture::shared().await;
    let api = fixture.robot("cozy-system", "cozystack-api").await;
    let release = fixture.plunge(&held_twice(&fixture, "db").await).await;

    let after = api.put(&rebuilt(&fixture, &release, Some(json!({"replicas": 2})))).await.ok();

    assert_eq!(holders(&after), [PLUNGER, BACKUP, FREEZE]);
    assert_eq!(after["metadata"]["annotations"], release["metadata"]["annotations"]);
    assert_eq!(
        (finalizers(&after), &after["spec"]["values"]["replicas"]),
        (vec![FENCE, OWN_FENCE], &json!(2))
    );
    assert!(!has(&fixture.plunger_applies(&release, partial(&release)).await.ok(), FENCE));
    for hold in ["freeze", "backup"] {
        fixture.helmfence(&fixture.alice, &["resume", "db", "--hold", hold]).await.ok();
    }
    assert_eq!(finalizers(&fixture.get(&release).await), [FLUX_FINALIZER]);
}

#[tokio::test]
async fn flux_resume_is_refused_with_the_holders_names_and_reasons() {
    let fixture = Fixture::shared().await;
    held_twice(&fixture, "db").await;
    let run = fixture.alice.flux(&["resume", "helmrelease", "db", "-n", &fixture.namespace]).await;
    assert_ne!(run.code, 0);
    for expected in
        ["hold-lifted", "hold freeze (\"incident 42\", by alice", "hold backup (\"nightly\""]
    {
        assert!(run.stderr.contains(expected), "{}", run.stderr);
    }
}

#[tokio::test]
async fn a_reason_is_stored_as_typed_and_shown_as_text() {
    let fixture = Fixture::shared().await;
    let reason = "it's \"$(id)\"\n\x1b[2J\u{9b}2J";
    let release = fixture.hold(&fixture.install("db").await, "freeze", reason).await;
    let note = release["metadata"]["annotations"]["hold.helmfence.dev/freeze"].as_str().unwrap();
    assert_eq!(note.parse::<Value>().unwrap()["reason"], reason);

    let refusal = fixture.alice.merge_patch(&release, set_suspend(false)).await.refused();
    let run = fixture
        .helmfence(&fixture.admin, &["abandon", "db", "--reason", reason, "--yes"])
        .await
        .ok();
    for shown in [refusal, run.stdout] {
        assert!(shown.contains(r#"it's "$(id)"\n\u{1b}[2J\u{9b}2J"#), "{shown}");
    }
    assert!(
        fixture.record(&release, "overridden", "deleted-while-suspended").await["reason"]
            .as_str()
            .unwrap()
            .contains(reason)
    );
}

#[tokio::test]
async fn a_dead_holders_share_is_removed_by_override_and_audited() {
    let fixture = Fixture::counting().await;
    let release = fixture.install("db").await;
    fixture.alice.merge_patch(&release, set_suspend(true)).manager("old-operator").await.ok();
    fixture.hold(&release, "freeze", "why").await;

    let refused =
        fixture.helmfence(&fixture.alice, &["resume", "db", "--holder", "old-operator"]).await;
    assert!(
        refused.code == 1 && refused.stdout.contains("lacks the RBAC verb override"),
        "{}",
        refused.stdout
    );
    fixture.helmfence(&fixture.admin, &["resume", "db", "--holder", "old-operator"]).await.ok();
    assert_eq!(holders(&fixture.get(&release).await), [FREEZE]);

    fixture.helmfence(&fixture.admin, &["resume", "db", "--holder", FREEZE]).await.ok();
    let after = fixture.get(&release).await;
    assert!(!is_suspended(&after) && finalizers(&after) == [FLUX_FINALIZER], "{after}");
    assert_eq!(
        fixture.records(&release).await.iter().map(|record| &record["verdict"]).collect::<Vec<_>>(),
        ["overridden"; 2]
    );
}

#[tokio::test]
async fn resume_names_a_terminating_release_and_leaves_it() {
    let fixture = Fixture::shared().await;
    let release = fixture
        .delete_and_pass_over(&fixture.hold(&fixture.install("db").await, "freeze", "why").await)
        .await;
    for share in [["--hold", "freeze"], ["--holder", FREEZE]] {
        let run =
            fixture.helmfence(&fixture.admin, &[&["resume", "--all"], &share[..]].concat()).await;
        assert!(
            run.code == 1
                && run.stdout.contains("/db terminating")
                && run.stdout.contains("helmfence uninstall db"),
            "{}",
            run.stdout
        );
    }
    assert_eq!(holders(&fixture.get(&release).await), [FREEZE]);
}

#[tokio::test]
async fn an_overdue_hold_is_counted_and_stays() {
    let fixture = Fixture::shared().await;
    let release = fixture.install("db").await;
    fixture
        .helmfence(&fixture.alice, &["suspend", "db", "--hold", "freeze", "--until", "1s"])
        .await
        .ok();
    eventually("it is overdue", || async {
        metric_sum(&fixture.guard.metrics().await, "helmfence_overdue_holds", &[]) == 1.0
    })
    .await;
    assert_eq!(holders(&fixture.get(&release).await), [FREEZE]);

    fixture
        .helmfence(&fixture.alice, &["suspend", "db", "--hold", "freeze", "--until", "4h"])
        .await
        .ok();
    eventually("it is extended", || async {
        metric_sum(&fixture.guard.metrics().await, "helmfence_overdue_holds", &[]) == 0.0
    })
    .await;
}

#[tokio::test]
async fn an_empty_selector_selects_nothing_and_a_mistyped_hold_lists_the_real_ones() {
    let fixture = Fixture::shared().await;
    let release = fixture.hold(&fixture.install("db").await, "freeze", "why").await;
    for (command, hold) in [("suspend", "other"), ("resume", "freeze")] {
        let run = fixture.helmfence(&fixture.alice, &[command, "--hold", hold, "-l", ""]).await;
        assert!(run.code == 2 && run.stderr.contains("the selector is empty"), "{run}");
    }
    let run = fixture.helmfence(&fixture.alice, &["resume", "--hold", "freez", "--all"]).await;
    assert!(run.stderr.contains("held by: --hold=freeze"), "{run}");
    assert_eq!(fixture.get(&release).await, release);
}

#[tokio::test]
async fn two_people_who_take_one_hold_are_both_named_and_their_reasons_stay_text() {
    let fixture = Fixture::shared().await;
    let release = fixture.hold(&fixture.install("db").await, "freeze", "restore").await;
    let second = ["suspend", "db", "--hold", "freeze", "--reason", "audit\nUninstalled"];
    fixture.helmfence(&fixture.plane.user("bob"), &second).await.ok();

    let status = fixture.helmfence(&fixture.alice, &["status", "-o", "json"]).await.json();
    let holder = &status["releases"][0]["holders"][0];
    assert_eq!([&holder["by"], &holder["reason"]], ["alice", "restore"]);
    assert_eq!(holder["joined"][0]["by"], "bob");
    let mut texts = vec![fixture.alice.merge_patch(&release, set_suspend(false)).await.refused()];
    for line in ["status", "explain db", "uninstall db --dry-run", "teardown --dry-run"] {
        texts.push(
            fixture.helmfence(&fixture.admin, &Vec::from_iter(line.split(' '))).await.to_string(),
        );
    }
    for text in texts {
        assert!(["alice", "restore", "bob", "audit"].iter().all(|it| text.contains(it)), "{text}");
        assert!(!text.lines().any(|line| line.trim().starts_with("Uninstalled")), "{text}");
    }
}

#[tokio::test]
async fn annotations_at_their_limit_leave_a_way_out() {
    let fixture = Fixture::shared().await;
    let release = fixture.held_delete("db").await;
    let annotations = release["metadata"]["annotations"].as_object().unwrap();
    let used: usize =
        annotations.iter().map(|(key, it)| key.len() + it.as_str().unwrap().len()).sum();
    let filler = json!({"metadata": {"annotations": {"big": "x".repeat((256 << 10) - used - 10)}}});
    fixture.admin.merge_patch(&release, filler).await.ok();
    let refusal = fixture.alice.merge_patch(&release, set_suspend(false)).await.refused();
    assert!(refusal.contains("make room"), "{refusal}");
    let abandon = ["abandon", "db", "--reason", "why", "--yes", "--no-wait"];
    let stopped = fixture.helmfence(&fixture.admin, &abandon).await;
    assert_eq!(stopped.code, 1, "{stopped}");

    fixture.admin.shell(stopped.stderr.split_once("256 KiB: ").unwrap().1).await.ok();

    fixture.helmfence(&fixture.admin, &abandon).await.ok();
    assert!(!fixture.admin.exists(&release).await && fixture.flux.workloads_exist(&release).await);
}
