//! The programs that write to HelmReleases in real clusters, each as it really writes.

use helmfence_bed::{FLUX_FINALIZER, eventually, finalizers};
use serde_json::{Value, json};

use crate::scene::*;

fn no_finalizers() -> Value {
    json!({"metadata": {"finalizers": null}})
}

/// An object built anew from an application's own model: no finalizers, annotations or `suspend`.
pub fn rebuilt(scene: &Scene, release: &Value, values: Option<Value>) -> Value {
    let mut object = scene.manifest(name(release)).build();
    object["metadata"]["resourceVersion"] = release["metadata"]["resourceVersion"].clone();
    if let Some(values) = values {
        object["spec"]["values"] = values;
    }
    object
}

#[tokio::test]
async fn flux_plunger_is_never_refused() {
    let scene = Scene::shared().await;
    let live = scene.plunge(&scene.install("live").await).await;
    let live = scene.plunger_applies(&live, partial(&live)).await.ok();
    assert!(!is_suspended(&live) && finalizers(&live) == [FLUX_FINALIZER]);

    let deleted = scene.fenced_delete("deleted").await;
    scene.plunger_applies(&deleted, partial(&deleted).finalizer(FENCE)).await.ok();
    scene.flux.reconcile(&deleted).await.unwrap();
    scene.plunger_applies(&deleted, partial(&deleted)).await.ok();
    assert!(!scene.admin.exists(&deleted).await && !scene.flux.workloads_exist(&deleted).await);

    let shared =
        scene.suspend_as(&scene.plunge(&scene.install("shared").await).await, "backup").await;
    scene.delete_and_pass_over(&shared).await;
    scene.plunger_applies(&shared, partial(&shared).finalizer(FENCE)).await.ok();
    scene.plunger_applies(&shared, partial(&shared)).await.ok();
    assert!(scene.flux.workloads_exist(&shared).await);
    scene.record(&shared, "warned", "orphaned").await;
}

#[tokio::test]
async fn the_flux_cli_and_headlamp_work_on_a_live_release() {
    let scene = Scene::shared().await;
    let release = scene.install("db").await;
    let running = scene.flux.run(&scene.namespace);
    let flux = async |args: &[&str]| {
        scene.alice.flux(&[args, &["-n", &scene.namespace]].concat()).await.ok()
    };

    flux(&["suspend", "helmrelease", "db"]).await;
    let stamps = scene.get(&release).await["metadata"]["annotations"].clone();
    assert_eq!(
        (&stamps["helmfence.dev/suspended-by"], &stamps["helmfence.dev/suspended-as"]),
        (&json!("alice"), &json!("flux"))
    );
    flux(&["resume", "helmrelease", "db"]).await;
    assert!(scene.get(&release).await["metadata"]["annotations"].is_null());
    flux(&["reconcile", "helmrelease", "db"]).await;
    for suspend in [true, false] {
        scene.alice.merge_patch(&release, set_suspend(suspend)).manager("headlamp").await.ok();
    }
    flux(&["delete", "helmrelease", "db", "--silent"]).await;

    scene.admin.wait_until_gone(&release).await;
    running.stop().await;
    assert!(!scene.flux.workloads_exist(&release).await);
    assert_eq!(scene.records(&release).await, [] as [Value; 0]);
}

#[tokio::test]
async fn flux_uninstall_meets_a_stand_down_and_the_crd_goes() {
    let guard = private(json!({})).await;
    let scene = Scene::on(&guard).await;
    let fenced = scene.fenced_delete("fenced").await;
    let held = scene.hold(&scene.install("held").await, "freeze", "why").await;
    let held_delete = scene.hold(&scene.install("held-delete").await, "freeze", "why").await;
    scene.delete_and_pass_over(&held_delete).await;
    // An answer cached from this refusal would refuse what follows.
    scene.admin.merge_patch(&fenced, no_finalizers()).await.refused();

    scene.admin.flux(&["uninstall", "--silent"]).await.ok();

    let crd = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/helmreleases.helm.toolkit.fluxcd.io";
    eventually("the CRD is gone", || async {
        scene.admin.request(http::Method::GET, crd).await.code == 404
    })
    .await;
    scene.record(&fenced, "stood-down", "fence-removed").await;
    scene.record(&held, "stood-down", "fence-suspension").await;
    assert!(guard.logs().contains("STOOD DOWN"));
    assert!(scene.flux.workloads_exist(&held_delete).await);
}

#[tokio::test]
async fn flux_operator_may_empty_finalizers() {
    let scene = Scene::shared().await;
    let release = scene.fenced_delete("db").await;
    scene
        .robot("flux-system", "flux-operator")
        .await
        .merge_patch(&release, no_finalizers())
        .await
        .ok();
    assert_eq!(
        scene.record(&release, "warned", "fence-removed").await["rules"],
        json!(["fence-removed", "orphaned"])
    );
}

#[tokio::test]
async fn kustomize_controller_gets_only_a_403_that_it_will_not_answer_with_a_delete() {
    let scene = Scene::shared().await;
    let kustomize = scene.plane.service_account("flux-system", "kustomize-controller").await;
    let apply = |manifest: Value| kustomize.apply(&manifest, "kustomize-controller").force();
    let release = scene.flux.install(&apply(scene.manifest("db").build()).await.ok()).await;
    scene.alice.merge_patch(&release, set_suspend(true)).manager("kubectl-patch").await.ok();
    let held = scene.hold(&release, "freeze", "this field is immutable").await;

    let taken_over = held["metadata"]["managedFields"]
        .to_string()
        .replace("kubectl-patch", "kustomize-controller");
    let takeover = json!([{"op": "replace", "path": "/metadata/managedFields", "value": taken_over.parse::<Value>().unwrap()}]);
    assert!(kustomize.json_patch(&release, takeover).await.warnings.is_empty());
    assert!(is_suspended(&apply(scene.manifest("db").suspend(false).build()).dry_run().await.ok()));
    let pruned = kustomize.delete(&release).await;
    assert!(pruned.is_ok() && pruned.warns("deleted-while-suspended"), "{pruned}");

    let refusal = apply(scene.manifest("db").suspend(false).build()).dry_run().await.refused();
    assert!(!refusal.contains("is immutable") && !refusal.contains("immutable field"), "{refusal}");
}

#[tokio::test]
async fn flux_migrate_and_a_restore_rewrite_managed_fields_freely() {
    let scene = Scene::shared().await;
    let release =
        scene.suspend_as(&scene.suspend_as(&scene.install("db").await, "a").await, "b").await;
    scene.admin.flux(&["migrate"]).await.ok();

    let velero = scene.robot("velero", "velero").await;
    let saved = release["metadata"]["managedFields"].clone();
    for managed_fields in [json!([{}]), saved] {
        let restored =
            json!({"metadata": {"managedFields": managed_fields, "finalizers": [FLUX_FINALIZER]}});
        velero.merge_patch(&release, restored).await.ok();
    }
    assert!(is_suspended(&scene.get(&release).await));
}

#[tokio::test]
async fn a_rebuilt_object_goes_through_and_is_repaired_if_it_changes_anything_else() {
    let scene = Scene::shared().await;
    let api = scene.robot("cozy-system", "cozystack-api").await;
    let release = scene.install("db").await;

    let changed = api.put(&rebuilt(&scene, &release, Some(json!({"replicas": 2})))).await;
    assert!(changed.warns("[restore-flux-finalizer]"), "{changed}");
    let changed = changed.ok();
    assert!(has(&changed, FLUX_FINALIZER) && changed["spec"]["values"]["replicas"] == 2);
    assert_eq!(
        scene.records(&release).await.iter().map(|record| &record["verdict"]).collect::<Vec<_>>(),
        ["repaired"]
    );

    let unchanged = api.put(&rebuilt(&scene, &changed, Some(json!({"replicas": 2})))).await;
    assert!(unchanged.warns("[flux-finalizer-removed]"), "{unchanged}");
    assert!(finalizers(&unchanged.ok()).is_empty());
}

#[tokio::test]
async fn a_backup_controller_resumes_whoever_suspended() {
    let scene = Scene::shared().await;
    let backup = scene.robot("ops", "backup").await;
    let release = scene.suspend_as(&scene.install("db").await, "flux").await;
    for suspend in [true, false] {
        let written =
            backup.put(&merged(&scene.get(&release).await, &set_suspend(suspend))).await.ok();
        assert_eq!(is_suspended(&written), suspend);
    }
}

#[tokio::test]
async fn cozystacks_migrations_and_hooks_are_exempt_in_its_profile() {
    let plane = helmfence_bed::ControlPlane::start();
    plane.service_account("cozy-fluxcd", "flux").await;
    let values = json!({"profile": "cozystack", "policy": {"fenceSuspensions": "all"}});
    let guard = helmfence_bed::Guard::start(&plane, HELMFENCE, values, &[]).await;
    let scene = Scene::on(&guard).await;

    let migration = scene.robot("cozy-system", "cozystack-migration-hook").await;
    let release = scene.plunge(&scene.install("migrated").await).await;
    assert!(has(&release, OWN_FENCE));
    migration.merge_patch(&release, set_suspend(true)).await.ok();
    assert!(finalizers(&migration.merge_patch(&release, no_finalizers()).await.ok()).is_empty());
    migration.delete(&release).await.ok();
    scene.record(&release, "exempted", "deleted-while-suspended").await;

    for (namespace, account, is_exempt) in [
        ("cozy-fluxcd", "flux-plunger-uninstall-fence-cleanup", true),
        ("tenant-a", "kubernetes-cleanup", true),
        ("cozy-keycloak", "keycloak-configure-flux-teardown", true),
        ("tenant-a", "cleanup-not", false),
    ] {
        let release = scene.delete(&scene.plunge(&scene.install(account).await).await).await;
        let reply =
            scene.robot(namespace, account).await.merge_patch(&release, no_finalizers()).await;
        assert_eq!(reply.code, if is_exempt { 200 } else { 403 }, "{account}: {reply}");
    }
}
