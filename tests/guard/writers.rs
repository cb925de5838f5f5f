//! The programs that write to HelmReleases in real clusters, each as it really writes.

use helmfence_harness::{FLUX_FINALIZER, eventually, finalizers};
use serde_json::{Value, json};

use crate::guard::fixture::*;

fn no_finalizers() -> Value {
    json!({"metadata": {"finalizers": null}})
}

/// An object built anew from an application's own model: no finalizers, annotations or `suspend`.
pub fn rebuilt(fixture: &Fixture, release: &Value, values: Option<Value>) -> Value {
    let mut object = fixture.manifest(name(release)).build();
    object["metadata"]["resourceVersion"] = release["metadata"]["resourceVersion"].clone();
    if let Some(values) = values {
        object["spec"]["values"] = values;
    }
    object
}

#[tokio::test]
async fn flux_plunger_is_never_refused() {
    let fixture = Fixture::shared().await;
    let live = fixture.plunge(&fixture.install("live").await).await;
    let live = fixture.plunger_applies(&live, partial(&live)).await.ok();
    assert!(!is_suspended(&live) && finalizers(&live) == [FLUX_FINALIZER]);

    let deleted = fixture.fenced_delete("deleted").await;
    fixture.plunger_applies(&deleted, partial(&deleted).finalizer(FENCE)).await.ok();
    fixture.flux.reconcile(&deleted).await.unwrap();
    fixture.plunger_applies(&deleted, partial(&deleted)).await.ok();
    assert!(!fixture.admin.exists(&deleted).await && !fixture.flux.workloads_exist(&deleted).await);

    let shared =
        fixture.suspend_as(&fixture.plunge(&fixture.install("shared").await).await, "backup").await;
    fixture.delete_and_pass_over(&shared).await;
    fixture.plunger_applies(&shared, partial(&shared).finalizer(FENCE)).await.ok();
    fixture.plunger_applies(&shared, partial(&shared)).await.ok();
    assert!(fixture.flux.workloads_exist(&shared).await);
    fixture.record(&shared, "warned", "orphaned").await;
}

#[tokio::test]
async fn the_flux_cli_and_headlamp_work_on_a_live_release() {
    let fixture = Fixture::counting().await;
    let release = fixture.install("db").await;
    let running = fixture.flux.run(&fixture.namespace).await;
    let flux = async |args: &[&str]| {
        fixture.alice.flux(&[args, &["-n", &fixture.namespace]].concat()).await.ok()
    };

    flux(&["suspend", "helmrelease", "db"]).await;
    let stamps = fixture.get(&release).await["metadata"]["annotations"].clone();
    assert_eq!(
        (&stamps["helmfence.dev/suspended-by"], &stamps["helmfence.dev/suspended-as"]),
        (&json!("alice"), &json!("flux"))
    );
    flux(&["resume", "helmrelease", "db"]).await;
    assert!(fixture.get(&release).await["metadata"]["annotations"].is_null());
    flux(&["reconcile", "helmrelease", "db"]).await;
    for suspend in [true, false] {
        fixture.alice.merge_patch(&release, set_suspend(suspend)).manager("headlamp").await.ok();
    }
    flux(&["delete", "helmrelease", "db", "--silent"]).await;

    fixture.admin.wait_until_gone(&release).await;
    drop(running);
    assert!(!fixture.flux.workloads_exist(&release).await);
    assert_eq!(fixture.records(&release).await, [] as [Value; 0]);
}

#[tokio::test]
async fn flux_uninstall_meets_a_stand_down_and_the_crd_goes() {
    let guard = private(json!({})).await;
    let fixture = Fixture::on(&guard).await;
    let fenced = fixture.fenced_delete("fenced").await;
    let held = fixture.hold(&fixture.install("held").await, "freeze", "why").await;
    let held_delete = fixture.hold(&fixture.install("held-delete").await, "freeze", "why").await;
    fixture.delete_and_pass_over(&held_delete).await;
    // An answer cached from this refusal would refuse what follows.
    fixture.admin.merge_patch(&fenced, no_finalizers()).await.refused();

    fixture.admin.flux(&["uninstall", "--silent"]).await.ok();

    let crd = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/helmreleases.helm.toolkit.fluxcd.io";
    eventually("the CRD is gone", || async {
        fixture.admin.request(http::Method::GET, crd).await.code == 404
    })
    .await;
    fixture.record(&fenced, "stood-down", "fence-removed").await;
    fixture.record(&held, "stood-down", "fence-suspension").await;
    assert!(guard.logs().contains("STOOD DOWN"));
    assert!(fixture.flux.workloads_exist(&held_delete).await);
}

#[tokio::test]
async fn flux_operator_may_empty_finalizers() {
    let fixture = Fixture::shared().await;
    let release = fixture.fenced_delete("db").await;
    fixture
        .robot("flux-system", "flux-operator")
        .await
        .merge_patch(&release, no_finalizers())
        .await
        .ok();
    assert_eq!(
        fixture.record(&release, "warned", "fence-removed").await["rules"],
        json!(["fence-removed", "orphaned"])
    );
}

#[tokio::test]
async fn kustomize_controller_gets_only_a_403_that_it_will_not_answer_with_a_delete() {
    let fixture = Fixture::shared().await;
    let kustomize = fixture.plane.service_account("flux-system", "kustomize-controller").await;
    let apply = |manifest: Value| kustomize.apply(&manifest, "kustomize-controller").force();
    let release = fixture.flux.install(&apply(fixture.manifest("db").build()).await.ok()).await;
    fixture.alice.merge_patch(&release, set_suspend(true)).manager("kubectl-patch").await.ok();
    let held = fixture.hold(&release, "freeze", "this field is immutable").await;

    let taken_over = held["metadata"]["managedFields"]
        .to_string()
        .replace("kubectl-patch", "kustomize-controller");
    let takeover = json!([{"op": "replace", "path": "/metadata/managedFields", "value": taken_over.parse::<Value>().unwrap()}]);
    assert!(kustomize.json_patch(&release, takeover).await.warnings.is_empty());
    assert!(is_suspended(
        &apply(fixture.manifest("db").suspend(false).build()).dry_run().await.ok()
    ));
    let pruned = kustomize.delete(&release).await;
    assert!(pruned.is_ok() && pruned.warns("deleted-while-suspended"), "{pruned}");

    let refusal = apply(fixture.manifest("db").suspend(false).build()).dry_run().await.refused();
    assert!(!refusal.contains("is immutable") && !refusal.contains("immutable field"), "{refusal}");
}

#[tokio::test]
async fn flux_migrate_and_a_restore_rewrite_managed_fields_freely() {
    let fixture = Fixture::shared().await;
    let release =
        fixture.suspend_as(&fixture.suspend_as(&fixture.install("db").await, "a").await, "b").await;
    fixture.admin.flux(&["migrate"]).await.ok();

    let velero = fixture.robot("velero", "velero").await;
    let saved = release["metadata"]["managedFields"].clone();
    for managed_fields in [json!([{}]), saved] {
        let restored =
            json!({"metadata": {"managedFields": managed_fields, "finalizers": [FLUX_FINALIZER]}});
        velero.merge_patch(&release, restored).await.ok();
    }
    assert!(is_suspended(&fixture.get(&release).await));
}

#[tokio::test]
async fn a_rebuilt_object_goes_through_and_is_repaired_if_it_changes_anything_else() {
    let fixture = Fixture::counting().await;
    let api = fixture.robot("cozy-system", "cozystack-api").await;
    let release = fixture.install("db").await;

    let changed = api.put(&rebuilt(&fixture, &release, Some(json!({"replicas": 2})))).await;
    assert!(changed.warns("[restore-flux-finalizer]"), "{changed}");
    let changed = changed.ok();
    assert!(has(&changed, FLUX_FINALIZER) && changed["spec"]["values"]["replicas"] == 2);
    assert_eq!(
        fixture.records(&release).await.iter().map(|record| &record["verdict"]).collect::<Vec<_>>(),
        ["repaired"]
    );

    let unchanged = api.put(&rebuilt(&fixture, &changed, Some(json!({"replicas": 2})))).await;
    assert!(unchanged.warns("[flux-finalizer-removed]"), "{unchanged}");
    assert!(finalizers(&unchanged.ok()).is_empty());
}

#[tokio::test]
async fn a_backup_controller_resumes_whoever_suspended() {
    let fixture = Fixture::shared().await;
    let backup = fixture.robot("ops", "backup").await;
    let release = fixture.suspend_as(&fixture.install("db").await, "flux").await;
    for suspend in [true, false] {
        let written =
            backup.put(&merged(&fixture.get(&release).await, &set_suspend(suspend))).await.ok();
        assert_eq!(is_suspended(&written), suspend);
    }
}

#[tokio::test]
async fn cozystacks_migrations_and_hooks_are_exempt_in_its_profile() {
    let plane = helmfence_harness::ControlPlane::start();
    plane.service_account("cozy-fluxcd", "flux").await;
    let values = json!({"profile": "cozystack", "policy": {"fenceSuspensions": "all"}});
    let guard = helmfence_harness::Guard::start(&plane, HELMFENCE, values, &[]).await;
    let fixture = Fixture::on(&guard).await;

    let migration = fixture.robot("cozy-system", "cozystack-migration-hook").await;
    let release = fixture.plunge(&fixture.install("migrated").await).await;
    assert!(has(&release, OWN_FENCE));
    migration.merge_patch(&release, set_suspend(true)).await.ok();
    assert!(finalizers(&migration.merge_patch(&release, no_finalizers()).await.ok()).is_empty());
    migration.delete(&release).await.ok();
    fixture.record(&release, "exempted", "deleted-while-suspended").await;

    for (namespace, account, is_exempt) in [
        ("cozy-fluxcd", "flux-plunger-uninstall-fence-cleanup", true),
        ("tenant-a", "kubernetes-cleanup", true),
        ("cozy-keycloak", "keycloak-configure-flux-teardown", true),
        ("tenant-a", "cleanup-not", false),
    ] {
        let release = fixture.delete(&fixture.plunge(&fixture.install(account).await).await).await;
        let reply =
            fixture.robot(namespace, account).await.merge_patch(&release, no_finalizers()).await;
        assert_eq!(reply.code, if is_exempt { 200 } else { 403 }, "{account}: {reply}");
    }
}
