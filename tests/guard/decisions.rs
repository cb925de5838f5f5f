//! `helmfence uninstall` and `helmfence abandon`.

use helmfence_bed::{Action, FLUX_FINALIZER, finalizers};
use serde_json::{Value, json};

use crate::scene::*;

#[tokio::test]
async fn uninstall_ends_in_an_uninstall_from_every_state_and_never_upgrades_first() {
    let scene = Scene::shared().await;
    let bare = scene.install("bare").await;
    scene.alice.merge_patch(&bare, without(&bare, FLUX_FINALIZER)).await.ok();
    let drifted = scene.suspend_as(&scene.install("drifted").await, "flux").await;
    scene
        .alice
        .merge_patch(&drifted, json!({"spec": {"values": {"image": "untested"}}}))
        .await
        .ok();
    let releases = [scene.install("live").await, bare, drifted, scene.held_delete("held").await];
    let _flux = scene.flux.run(&scene.namespace);

    for release in &releases {
        let report = scene
            .helmfence(&scene.admin, &["uninstall", name(release), "--yes", "-o", "json"])
            .await
            .json();
        assert_eq!(
            (&report["outcome"], &report["finalizers"]),
            (&json!("uninstalled"), &json!([])),
            "{report}"
        );
        assert!(!scene.admin.exists(release).await && !scene.flux.workloads_exist(release).await);
        assert!(!scene.flux.actions(release).contains(&Action::Upgraded));
    }
    assert_eq!(
        scene.record(&releases[3], "overridden", "hold-lifted").await["holders"],
        json!(["helmfence-hold/freeze"])
    );
}

#[tokio::test]
async fn a_decision_shows_its_plan_and_writes_nothing_without_consent_or_the_verb() {
    let scene = Scene::shared().await;
    let release = scene.hold(&scene.install("db").await, "freeze", "incident 42").await;
    for decision in [&["uninstall", "db"][..], &["abandon", "db", "--reason", "why"]] {
        for (actor, flag, code, words) in [
            (&scene.admin, "-otext", 2, "--yes"),
            (&scene.admin, "--dry-run", 0, "dry run"),
            (&scene.alice, "--yes", 1, "lacks the RBAC verb override"),
        ] {
            let run = scene.helmfence(actor, &[decision, &[flag]].concat()).await;
            assert!(
                run.code == code && format!("{}{}", run.stdout, run.stderr).contains(words),
                "{}{}",
                run.stdout,
                run.stderr
            );
            assert!(run.stdout.contains("hold freeze (\"incident 42\""), "{}", run.stdout);
        }
    }
    assert_eq!(scene.get(&release).await, release);
}

#[tokio::test]
async fn uninstall_refuses_a_helm_release_that_another_helmrelease_claims() {
    let (scene, elsewhere) = (Scene::shared().await, Scene::shared().await);
    let release = scene.install("db").await;
    let adopter = elsewhere
        .manifest("adopter")
        .spec("releaseName", "db")
        .spec("storageNamespace", &*scene.namespace);
    elsewhere.alice.create(&adopter.build()).await.ok();

    let run = scene.helmfence(&scene.admin, &["uninstall", "db", "--yes"]).await;

    assert!(
        run.code == 1
            && run.stderr.contains("/adopter claims")
            && run.stderr.contains("helmfence abandon"),
        "{}",
        run.stderr
    );
    assert_eq!(scene.get(&release).await, release);
}

#[tokio::test]
async fn uninstall_reports_what_really_happened() {
    let scene = Scene::shared().await;
    let outcome = async |name: &str, timeout: &str| {
        let run = scene
            .helmfence(
                &scene.admin,
                &["uninstall", name, "--yes", "--timeout", timeout, "-o", "json"],
            )
            .await;
        (
            run.code,
            run.stdout.parse::<Value>().unwrap_or_else(|_| panic!("{}", run.stderr))["outcome"]
                .clone(),
        )
    };
    scene.install("ignored").await;
    assert_eq!(outcome("ignored", "1s").await, (1, json!("timed-out")));

    let skipped =
        scene.flux.install(&scene.manifest("skipped").kube_config("missing").build()).await;
    scene.hold(&skipped, "freeze", "why").await;
    scene
        .flux
        .install(&scene.manifest("unfenced").spec("serviceAccountName", "missing").build())
        .await;
    scene.flux.set_helm_error(&scene.install("failing").await, Some("a hook failed"));
    scene.suspend_as(&scene.install("forgotten").await, "flux").await;
    scene
        .admin
        .kubectl(&["delete", "secret", "-n", &scene.namespace, "-l", "name=forgotten"])
        .await
        .ok();
    scene.alice.create(&scene.manifest("empty").suspend(true).build()).await.ok();
    let _flux = scene.flux.run(&scene.namespace);

    for (name, code, expected) in [
        ("skipped", 1, "skipped"),
        ("unfenced", 1, "skipped"),
        ("failing", 1, "failed"),
        ("forgotten", 1, "storage-gone"),
        ("empty", 0, "nothing-installed"),
    ] {
        assert_eq!(outcome(name, "2m").await, (code, json!(expected)), "{name}");
    }
    scene.record(&skipped, "warned", "orphaned").await;
    scene.record(&scene.manifest("unfenced").build(), "warned", "orphaned").await;
}

#[tokio::test]
async fn abandon_keeps_the_workloads_from_every_state_and_says_how_to_adopt_them() {
    let scene = Scene::shared().await;
    let data = scene.plane.namespace("data").await;
    let live =
        scene.flux.install(&scene.manifest("live").spec("targetNamespace", &*data).build()).await;
    let failing = scene.install("failing").await;
    scene.flux.set_helm_error(&failing, Some("a hook failed"));
    scene.delete(&failing).await;
    let releases =
        [live, failing, scene.held_delete("held").await, scene.fenced_delete("plunged").await];
    let _flux = scene.flux.run(&scene.namespace);

    let mut printed = Vec::new();
    for release in &releases {
        printed.push(
            scene
                .helmfence(
                    &scene.admin,
                    &["abandon", name(release), "--reason", "moving to Argo", "--yes"],
                )
                .await
                .ok(),
        );
        assert!(
            !scene.admin.exists(release).await && scene.flux.workloads_exist(release).await,
            "{}",
            name(release)
        );
        let has_reason = |record: &Value| {
            record["verdict"] == "overridden"
                && record["reason"].as_str().unwrap().contains("moving to Argo")
        };
        scene.guard.wait_for_record(&scene.namespace, name(release), has_reason).await;
    }

    let names =
        printed[0].stdout.lines().filter_map(|line| line.strip_prefix("  ")?.split_once(": "));
    let adopter = names
        .fold(scene.manifest("adopter"), |manifest, (field, value)| manifest.spec(field, value))
        .build();
    scene.alice.create(&adopter).await.ok();
    let adopted = helmfence_bed::eventually("Flux acts on it", || async {
        scene.flux.actions(&adopter).first().cloned()
    })
    .await;
    assert_eq!(adopted, Action::Upgraded);
}

#[tokio::test]
async fn abandon_leaves_foreign_finalizers_and_the_suspension() {
    let scene = Scene::shared().await;
    let release =
        scene.flux.install(&scene.manifest("db").finalizer("example.com/other").build()).await;
    for _rerun in 0..2 {
        let printed = scene
            .helmfence(&scene.admin, &["abandon", "db", "--reason", "why", "--yes"])
            .await
            .ok();
        assert!(printed.stdout.contains("still kept by example.com/other"), "{}", printed.stdout);
    }
    scene.flux.reconcile(&release).await.unwrap();
    let left = scene.get(&release).await;
    assert!(
        is_suspended(&left)
            && finalizers(&left) == ["example.com/other"]
            && scene.flux.workloads_exist(&release).await
    );
}
