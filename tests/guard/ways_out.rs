//! Override, stand-down and observe mode, and the rules' levels.

use helmfence_bed::{FLUX_FINALIZER, eventually, metric_sum};
use serde_json::{Value, json};

use crate::scene::*;

fn overriding(patch: Value, reason: &str) -> Value {
    merged(&patch, &json!({"metadata": {"annotations": {"helmfence.dev/override": reason}}}))
}

#[tokio::test]
async fn an_override_needs_the_verb_and_counts_for_one_write() {
    let scene = Scene::shared().await;
    let release =
        scene.hold(&scene.plunge(&scene.install("db").await).await, "freeze", "why").await;
    let unfence = overriding(without(&release, FENCE), "ticket 7");
    assert!(
        scene
            .alice
            .merge_patch(&release, unfence.clone())
            .await
            .refused()
            .contains("override was ignored")
    );

    // A namespace's own admin has the verb through aggregation.
    let owner = scene.plane.user(&scene.plane.unique("owner"));
    scene.plane.grant_cluster_role_in(&owner, "admin", &scene.namespace).await;
    assert!(owner.merge_patch(&release, unfence).await.warns("overridden"));
    let record = scene.record(&release, "overridden", "fence-removed").await;
    assert_eq!((&record["reason"], &record["user"]), (&json!("ticket 7"), &json!(owner.name())));

    owner.merge_patch(&release, overriding(set_suspend(false), "ticket 7")).await.refused();
    owner.merge_patch(&release, overriding(set_suspend(false), "ticket 8")).await.ok();
}

#[tokio::test]
async fn an_override_passes_the_repairs_too() {
    let scene = Scene::shared().await;
    let release = scene.install("db").await;
    let written = scene
        .admin
        .merge_patch(&release, overriding(without(&release, FLUX_FINALIZER), "keep them"))
        .await
        .ok();
    assert!(!has(&written, FLUX_FINALIZER));
    let records = scene.records(&release).await;
    assert_eq!(records.len(), 1);
    assert_eq!(records[0]["rules"], json!(["flux-finalizer-removed", "restore-flux-finalizer"]));
}

#[tokio::test]
async fn the_policy_decides_how_far_helmfence_goes() {
    let guard = private(json!({"policy": {"rules": {"deleted-while-suspended": "deny", "namespace-deleted-first": "deny", "hold-lifted": "off"}}})).await;
    let scene = Scene::on(&guard).await;
    levels_apply_and_a_refused_delete_has_a_way_through(&scene).await;
    the_betas_are_guarded_too(&scene).await;
    a_failed_look_up_is_no_stand_down(&scene).await;

    let held_delete = scene.hold(&scene.install("held-delete").await, "freeze", "why").await;
    scene
        .admin
        .merge_patch(&held_delete, overriding(json!({}), &jiff::Timestamp::now().to_string()))
        .await
        .ok();
    scene.delete_and_pass_over(&held_delete).await;
    guard.reconfigure(json!({"policy": {"mode": "observe"}})).await;
    observe_mode_changes_and_refuses_nothing(&scene).await;
    assert!(has(&scene.get(&held_delete).await, OWN_FENCE), "a held delete stays held");
}

async fn levels_apply_and_a_refused_delete_has_a_way_through(scene: &Scene<'_>) {
    let held = scene.hold(&scene.install("held").await, "freeze", "why").await;
    assert!(scene.alice.merge_patch(&held, set_suspend(false)).await.warnings.is_empty());

    let release = scene.suspend_as(&scene.install("db").await, "flux").await;
    let stale = overriding(json!({}), "long ago 2020-01-01T00:00:00Z");
    scene.admin.merge_patch(&release, stale).await.ok();
    let refusal = scene.admin.delete(&release).await.refused();
    scene.admin.shell(crate::advice::command(&refusal, "do it anyway")).await.ok();
    scene.record(&release, "overridden", "deleted-while-suspended").await;

    let doomed = Scene::on(scene.guard).await;
    let release = doomed.suspend_as(&doomed.install("db").await, "flux").await;
    let path = format!("/api/v1/namespaces/{}", doomed.namespace);
    let refusal = eventually("the cache has the release", || async {
        let reply = scene.admin.request(http::Method::DELETE, &path).dry_run().await;
        (reply.code == 403).then(|| reply.refused())
    })
    .await;
    scene.admin.shell(crate::advice::command(&refusal, "do it anyway")).await.ok();
    let record = doomed.record(&release, "warned", "deleted-while-suspended").await;
    assert!(record["user"].as_str().unwrap().ends_with("namespace-controller"), "{record}");
}

/// Flux 2.8 serves only v2, so this adds the betas to its CRD as older releases have them.
async fn the_betas_are_guarded_too(scene: &Scene<'_>) {
    let path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/helmreleases.helm.toolkit.fluxcd.io";
    let mut crd = scene.admin.request(http::Method::GET, path).await.ok();
    let release = scene.delete(&scene.install("beta").await).await;
    for version in ["v2beta1", "v2beta2"] {
        let beta = merged(&crd["spec"]["versions"][0], &json!({"name": version, "storage": false}));
        crd["spec"]["versions"].as_array_mut().unwrap().push(beta);
    }
    scene.admin.request(http::Method::PUT, path).json(&crd).await.ok();
    for version in ["v2beta1", "v2beta2"] {
        let path = format!(
            "/apis/helm.toolkit.fluxcd.io/{version}/namespaces/{}/helmreleases/beta",
            scene.namespace
        );
        eventually("the beta is served", || async {
            scene.alice.request(http::Method::GET, &path).await.is_ok()
        })
        .await;
        let strip = scene
            .alice
            .request(http::Method::PATCH, &path)
            .body("application/merge-patch+json", &without(&release, FLUX_FINALIZER));
        assert!(strip.await.refused().contains("[flux-finalizer-removed]"));
    }
}

async fn a_failed_look_up_is_no_stand_down(scene: &Scene<'_>) {
    let release = scene.delete(&scene.install("unlucky").await).await;
    let path = "/apis/rbac.authorization.k8s.io/v1/clusterroles/helmfence";
    let mut role = scene.admin.request(http::Method::GET, path).await.ok();
    let whole = role.clone();
    role["rules"]
        .as_array_mut()
        .unwrap()
        .retain(|rule| rule["resources"] != json!(["serviceaccounts"]));
    scene.admin.put(&role).manager("bed").await.ok();
    eventually("a look-up fails", || async {
        scene.alice.merge_patch(&release, without(&release, FLUX_FINALIZER)).await.refused();
        metric_sum(&scene.guard.metrics().await, "helmfence_lookup_failures_total", &[]) > 0.0
    })
    .await;
    scene.admin.put(&merged(&whole, &json!({"metadata": {"resourceVersion": null}}))).await.ok();
}

async fn observe_mode_changes_and_refuses_nothing(scene: &Scene<'_>) {
    let held = scene.hold(&scene.install("observed").await, "freeze", "why").await;
    assert!(
        !has(&held, OWN_FENCE)
            && held["metadata"]["annotations"]["helmfence.dev/suspended-by"].is_null()
    );
    let robot = scene.robot("ops", "backup").await;
    assert!(!is_suspended(&robot.merge_patch(&held, set_suspend(false)).await.ok()));
    let record = scene.record(&held, "would-repair", "keep-hold").await;
    assert!(
        record["reason"]
            .as_str()
            .unwrap()
            .contains("is resumed, without regard to the hold freeze")
    );
    let manual = include_str!("../../docs/troubleshooting.md");
    let query = manual.split('`').find(|code| code.contains("--verdict would-deny")).unwrap();
    let found =
        scene.admin.run_with_stdin("sh", &["-c", &format!("{query} -")], &record.to_string()).await;
    assert!(found.ok().stdout.contains("keep-hold"));

    let [first, second] = [
        scene.delete(&scene.install("first").await).await,
        scene.delete(&scene.install("second").await).await,
    ];
    let reply = scene.alice.merge_patch(&first, without(&first, FLUX_FINALIZER)).await;
    assert!(reply.is_ok() && reply.warns("would refuse"), "{reply}");
    scene.record(&first, "would-deny", "flux-finalizer-removed").await;
    scene.guard.kill().await;
    scene.alice.merge_patch(&second, without(&second, FLUX_FINALIZER)).await.ok();
}
