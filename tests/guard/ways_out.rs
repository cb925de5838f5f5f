//! Override, stand-down and observe mode, and the rules' levels.

use helmfence_harness::{FLUX_FINALIZER, eventually, metric_sum};
use serde_json::{Value, json};

use crate::guard::fixture::*;

fn overriding(patch: Value, reason: &str) -> Value {
    merged(&patch, &json!({"metadata": {"annotations": {"helmfence.dev/override": reason}}}))
}

#[tokio::test]
async fn an_override_needs_the_verb_and_counts_for_one_write() {
    let fixture = Fixture::shared().await;
    let release =
        fixture.hold(&fixture.plunge(&fixture.install("db").await).await, "freeze", "why").await;
    let unfence = overriding(without(&release, FENCE), "ticket 7");
    assert!(
        fixture
            .alice
            .merge_patch(&release, unfence.clone())
            .await
            .refused()
            .contains("override was ignored")
    );

    // A namespace's own admin has the verb through aggregation.
    let owner = fixture.plane.user(&fixture.plane.unique("owner"));
    fixture.plane.grant_cluster_role_in(&owner, "admin", &fixture.namespace).await;
    assert!(owner.merge_patch(&release, unfence).await.warns("overridden"));
    let record = fixture.record(&release, "overridden", "fence-removed").await;
    assert_eq!((&record["reason"], &record["user"]), (&json!("ticket 7"), &json!(owner.name())));

    owner.merge_patch(&release, overriding(set_suspend(false), "ticket 7")).await.refused();
    owner.merge_patch(&release, overriding(set_suspend(false), "ticket 8")).await.ok();
}

#[tokio::test]
async fn an_override_passes_the_repairs_too() {
    let fixture = Fixture::counting().await;
    let release = fixture.install("db").await;
    let written = fixture
        .admin
        .merge_patch(&release, overriding(without(&release, FLUX_FINALIZER), "keep them"))
        .await
        .ok();
    assert!(!has(&written, FLUX_FINALIZER));
    let records = fixture.records(&release).await;
    assert_eq!(records.len(), 1);
    assert_eq!(records[0]["rules"], json!(["flux-finalizer-removed", "restore-flux-finalizer"]));
}

#[tokio::test]
async fn the_policy_decides_how_far_helmfence_goes() {
    let guard = private(json!({"policy": {"rules": {"deleted-while-suspended": "deny", "namespace-deleted-first": "deny", "hold-lifted": "off"}}})).await;
    let fixture = Fixture::on(&guard).await;
    levels_apply_and_a_refused_delete_has_a_way_through(&fixture).await;
    the_betas_are_guarded_too(&fixture).await;
    a_failed_look_up_is_no_stand_down(&fixture).await;

    let held_delete = fixture.hold(&fixture.install("held-delete").await, "freeze", "why").await;
    fixture
        .admin
        .merge_patch(&held_delete, overriding(json!({}), &jiff::Timestamp::now().to_string()))
        .await
        .ok();
    fixture.delete_and_pass_over(&held_delete).await;
    guard.reconfigure(json!({"policy": {"mode": "observe"}})).await;
    observe_mode_changes_and_refuses_nothing(&fixture).await;
    assert!(has(&fixture.get(&held_delete).await, OWN_FENCE), "a held delete stays held");
}

async fn levels_apply_and_a_refused_delete_has_a_way_through(fixture: &Fixture<'_>) {
    let held = fixture.hold(&fixture.install("held").await, "freeze", "why").await;
    assert!(fixture.alice.merge_patch(&held, set_suspend(false)).await.warnings.is_empty());

    let release = fixture.suspend_as(&fixture.install("db").await, "flux").await;
    let stale = overriding(json!({}), "long ago 2020-01-01T00:00:00Z");
    fixture.admin.merge_patch(&release, stale).await.ok();
    let refusal = fixture.admin.delete(&release).await.refused();
    fixture.admin.shell(crate::guard::advice::command(&refusal, "do it anyway")).await.ok();
    fixture.record(&release, "overridden", "deleted-while-suspended").await;

    let doomed = Fixture::on(fixture.guard).await;
    let release = doomed.suspend_as(&doomed.install("db").await, "flux").await;
    let path = format!("/api/v1/namespaces/{}", doomed.namespace);
    let refusal = eventually("the cache has the release", || async {
        let reply = fixture.admin.request(http::Method::DELETE, &path).dry_run().await;
        (reply.code == 403).then(|| reply.refused())
    })
    .await;
    fixture.admin.shell(crate::guard::advice::command(&refusal, "do it anyway")).await.ok();
    let record = doomed.record(&release, "warned", "deleted-while-suspended").await;
    assert!(record["user"].as_str().unwrap().ends_with("namespace-controller"), "{record}");
}

/// Flux 2.8 serves only v2, so this adds the betas to its CRD as older releases have them.
async fn the_betas_are_guarded_too(fixture: &Fixture<'_>) {
    let path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/helmreleases.helm.toolkit.fluxcd.io";
    let mut crd = fixture.admin.request(http::Method::GET, path).await.ok();
    let release = fixture.delete(&fixture.install("beta").await).await;
    for version in ["v2beta1", "v2beta2"] {
        let beta = merged(&crd["spec"]["versions"][0], &json!({"name": version, "storage": false}));
        crd["spec"]["versions"].as_array_mut().unwrap().push(beta);
    }
    fixture.admin.request(http::Method::PUT, path).json(&crd).await.ok();
    for version in ["v2beta1", "v2beta2"] {
        let path = format!(
            "/apis/helm.toolkit.fluxcd.io/{version}/namespaces/{}/helmreleases/beta",
            fixture.namespace
        );
        eventually("the beta is served", || async {
            fixture.alice.request(http::Method::GET, &path).await.is_ok()
        })
        .await;
        let strip = fixture
            .alice
            .request(http::Method::PATCH, &path)
            .body("application/merge-patch+json", &without(&release, FLUX_FINALIZER));
        assert!(strip.await.refused().contains("[flux-finalizer-removed]"));
    }
}

async fn a_failed_look_up_is_no_stand_down(fixture: &Fixture<'_>) {
    let release = fixture.delete(&fixture.install("unlucky").await).await;
    let path = "/apis/rbac.authorization.k8s.io/v1/clusterroles/helmfence";
    let mut role = fixture.admin.request(http::Method::GET, path).await.ok();
    let whole = role.clone();
    role["rules"]
        .as_array_mut()
        .unwrap()
        .retain(|rule| rule["resources"] != json!(["serviceaccounts"]));
    fixture.admin.put(&role).manager("harness").await.ok();
    eventually("a look-up fails", || async {
        fixture.alice.merge_patch(&release, without(&release, FLUX_FINALIZER)).await.refused();
        metric_sum(&fixture.guard.metrics().await, "helmfence_lookup_failures_total", &[]) > 0.0
    })
    .await;
    fixture.admin.put(&merged(&whole, &json!({"metadata": {"resourceVersion": null}}))).await.ok();
}

async fn observe_mode_changes_and_refuses_nothing(fixture: &Fixture<'_>) {
    let held = fixture.hold(&fixture.install("observed").await, "freeze", "why").await;
    assert!(
        !has(&held, OWN_FENCE)
            && held["metadata"]["annotations"]["helmfence.dev/suspended-by"].is_null()
    );
    let robot = fixture.robot("ops", "backup").await;
    assert!(!is_suspended(&robot.merge_patch(&held, set_suspend(false)).await.ok()));
    let record = fixture.record(&held, "would-repair", "keep-hold").await;
    assert!(
        record["reason"]
            .as_str()
            .unwrap()
            .contains("is resumed, without regard to the hold freeze")
    );
    let query = crate::guides::page::Page::guide("operations").only("--verdict would-deny");
    let query = query.trim();
    let found = fixture
        .admin
        .run_with_stdin("sh", &["-c", &format!("{query} -")], &record.to_string())
        .await;
    assert!(found.ok().stdout.contains("keep-hold"));

    let [first, second] = [
        fixture.delete(&fixture.install("first").await).await,
        fixture.delete(&fixture.install("second").await).await,
    ];
    let reply = fixture.alice.merge_patch(&first, without(&first, FLUX_FINALIZER)).await;
    assert!(reply.is_ok() && reply.warns("would refuse"), "{reply}");
    fixture.record(&first, "would-deny", "flux-finalizer-removed").await;
    fixture.guard.kill().await;
    fixture.alice.merge_patch(&second, without(&second, FLUX_FINALIZER)).await.ok();
}
