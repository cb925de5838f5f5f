//! `helmfence uninstall` and `helmfence abandon`.

use helmfence_harness::{Action, FLUX_FINALIZER, finalizers};
use serde_json::{Value, json};

use crate::guard::fixture::*;

#[tokio::test]
async fn uninstall_ends_in_an_uninstall_from_every_state_and_never_upgrades_first() {
    let fixture = Fixture::shared().await;
    let bare = fixture.install("bare").await;
    fixture.alice.merge_patch(&bare, without(&bare, FLUX_FINALIZER)).await.ok();
    let drifted = fixture.suspend_as(&fixture.install("drifted").await, "flux").await;
    fixture
        .alice
        .merge_patch(&drifted, json!({"spec": {"values": {"image": "untested"}}}))
        .await
        .ok();
    let releases =
        [fixture.install("live").await, bare, drifted, fixture.held_delete("held").await];
    let _flux = fixture.flux.run(&fixture.namespace).await;

    for release in &releases {
        let report = fixture
            .helmfence(&fixture.admin, &["uninstall", name(release), "--yes", "-o", "json"])
            .await
            .json();
        assert_eq!(
            (&report["outcome"], &report["finalizers"]),
            (&json!("uninstalled"), &json!([])),
            "{report}"
        );
        assert!(
            !fixture.admin.exists(release).await && !fixture.flux.workloads_exist(release).await
        );
        assert!(!fixture.flux.actions(release).contains(&Action::Upgraded));
    }
    assert_eq!(
        fixture.record(&releases[3], "overridden", "hold-lifted").await["holders"],
        json!(["helmfence-hold/freeze"])
    );
}

#[tokio::test]
async fn a_decision_shows_its_plan_and_writes_nothing_without_consent_or_the_verb() {
    let fixture = Fixture::shared().await;
    let release = fixture.hold(&fixture.install("db").await, "freeze", "incident 42").await;
    for decision in [&["uninstall", "db"][..], &["abandon", "db", "--reason", "why"]] {
        for (actor, flag, code, words) in [
            (&fixture.admin, "-otext", 2, "--yes"),
            (&fixture.admin, "--dry-run", 0, "dry run"),
            (&fixture.alice, "--yes", 1, "lacks the RBAC verb override"),
        ] {
            let run = fixture.helmfence(actor, &[decision, &[flag]].concat()).await;
            assert!(
                run.code == code && format!("{}{}", run.stdout, run.stderr).contains(words),
                "{}{}",
                run.stdout,
                run.stderr
            );
            assert!(run.stdout.contains("hold freeze (\"incident 42\""), "{}", run.stdout);
        }
    }
    assert_eq!(fixture.get(&release).await, release);
}

#[tokio::test]
async fn uninstall_refuses_a_helm_release_that_another_helmrelease_claims() {
    let (fixture, elsewhere) = (Fixture::shared().await, Fixture::shared().await);
    let release = fixture.install("db").await;
    let adopter = elsewhere
        .manifest("adopter")
        .spec("releaseName", "db")
        .spec("storageNamespace", &*fixture.namespace);
    elsewhere.alice.create(&adopter.build()).await.ok();

    let run = fixture.helmfence(&fixture.admin, &["uninstall", "db", "--yes"]).await;

    assert!(
        run.code == 1
            && run.stderr.contains("/adopter claims")
            && run.stderr.contains("helmfence abandon"),
        "{}",
        run.stderr
    );
    assert_eq!(fixture.get(&release).await, release);
}

#[tokio::test]
async fn uninstall_reports_what_really_happened() {
    let fixture = Fixture::shared().await;
    let outcome = async |name: &str, timeout: &str| {
        let run = fixture
            .helmfence(
                &fixture.admin,
                &["uninstall", name, "--yes", "--timeout", timeout, "-o", "json"],
            )
            .await;
        (
            run.code,
            run.stdout.parse::<Value>().unwrap_or_else(|_| panic!("{}", run.stderr))["outcome"]
                .clone(),
        )
    };
    fixture.install("ignored").await;
    assert_eq!(outcome("ignored", "1s").await, (1, json!("timed-out")));

    let skipped =
        fixture.flux.install(&fixture.manifest("skipped").kube_config("missing").build()).await;
    fixture.hold(&skipped, "freeze", "why").await;
    fixture
        .flux
        .install(&fixture.manifest("unfenced").spec("serviceAccountName", "missing").build())
        .await;
    fixture.flux.set_helm_error(&fixture.install("failing").await, Some("a hook failed"));
    fixture.suspend_as(&fixture.install("forgotten").await, "flux").await;
    fixture
        .admin
        .kubectl(&["delete", "secret", "-n", &fixture.namespace, "-l", "name=forgotten"])
        .await
        .ok();
    fixture.alice.create(&fixture.manifest("empty").suspend(true).build()).await.ok();
    let _flux = fixture.flux.run(&fixture.namespace).await;

    for (name, code, expected) in [
        ("skipped", 1, "skipped"),
        ("unfenced", 1, "skipped"),
        ("failing", 1, "failed"),
        ("forgotten", 1, "storage-gone"),
        ("empty", 0, "nothing-installed"),
    ] {
        assert_eq!(outcome(name, "2m").await, (code, json!(expected)), "{name}");
    }
    fixture.record(&skipped, "warned", "orphaned").await;
    fixture.record(&fixture.manifest("unfenced").build(), "warned", "orphaned").await;
}

#[tokio::test]
async fn abandon_keeps_the_workloads_from_every_state_and_says_how_to_adopt_them() {
    let fixture = Fixture::shared().await;
    let data = fixture.plane.namespace("data").await;
    let live = fixture
        .flux
        .install(&fixture.manifest("live").spec("targetNamespace", &*data).build())
        .await;
    let failing = fixture.install("failing").await;
    fixture.flux.set_helm_error(&failing, Some("a hook failed"));
    fixture.delete(&failing).await;
    let releases =
        [live, failing, fixture.held_delete("held").await, fixture.fenced_delete("plunged").await];
    let _flux = fixture.flux.run(&fixture.namespace).await;

    let mut printed = Vec::new();
    for release in &releases {
        printed.push(
            fixture
                .helmfence(
                    &fixture.admin,
                    &["abandon", name(release), "--reason", "moving to Argo", "--yes"],
                )
                .await
                .ok(),
        );
        assert!(
            !fixture.admin.exists(release).await && fixture.flux.workloads_exist(release).await,
            "{}",
            name(release)
        );
        let has_reason = |record: &Value| {
            record["verdict"] == "overridden"
                && record["reason"].as_str().unwrap().contains("moving to Argo")
        };
        fixture.guard.wait_for_record(&fixture.namespace, name(release), has_reason).await;
    }

    let names =
        printed[0].stdout.lines().filter_map(|line| line.strip_prefix("  ")?.split_once(": "));
    let adopter = names
        .fold(fixture.manifest("adopter"), |manifest, (field, value)| manifest.spec(field, value))
        .build();
    fixture.alice.create(&adopter).await.ok();
    let adopted = helmfence_harness::eventually("Flux acts on it", || async {
        fixture.flux.actions(&adopter).first().cloned()
    })
    .await;
    assert_eq!(adopted, Action::Upgraded);
}

#[tokio::test]
async fn abandon_leaves_foreign_finalizers_and_the_suspension() {
    let fixture = Fixture::shared().await;
    let release =
        fixture.flux.install(&fixture.manifest("db").finalizer("example.com/other").build()).await;
    for _rerun in 0..2 {
        let printed = fixture
            .helmfence(&fixture.admin, &["abandon", "db", "--reason", "why", "--yes"])
            .await
            .ok();
        assert!(printed.stdout.contains("still kept by example.com/other"), "{}", printed.stdout);
    }
    fixture.flux.reconcile(&release).await.unwrap();
    let left = fixture.get(&release).await;
    assert!(
        is_suspended(&left)
            && finalizers(&left) == ["example.com/other"]
            && fixture.flux.workloads_exist(&release).await
    );
}
