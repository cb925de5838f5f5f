//! What helmfence assumes of helm-controller.

use helmfence_harness::Action::{Installed, UninstallFailed, UninstalledNothing, Upgraded};
use helmfence_harness::{
    Actor, ControlPlane, FLUX_FINALIZER, HelmController, HelmRelease, Method, Write, condition,
    eventually, finalizers, is_observed,
};
use serde_json::json;

const FENCE: &str = "example.com/fence";

async fn fixture() -> (String, Actor, HelmController) {
    let plane = ControlPlane::shared();
    (plane.namespace("apps").await, plane.user("alice"), HelmController::new(plane).await)
}

#[tokio::test]
async fn two_callers_at_once_install_a_release_once() {
    let (ns, alice, flux) = fixture().await;
    let db = alice.create(&HelmRelease::new(&ns, "db").build()).await.ok();
    let _running = flux.run(&ns).await;

    flux.reconcile(&db).await.unwrap();

    assert_eq!(flux.actions(&db), [Installed]);
}

#[tokio::test]
async fn deleting_a_suspended_release_orphans_it() {
    let (ns, alice, flux) = fixture().await;
    let db = flux.install(&HelmRelease::new(&ns, "db").build()).await;

    alice.flux(&["suspend", "helmrelease", "db", "-n", &ns]).await.ok();
    alice.delete(&db).await.ok();
    flux.reconcile(&db).await.unwrap();

    assert!(!alice.exists(&db).await);
    assert!(flux.workloads_exist(&db).await);
    assert_eq!(flux.actions(&db), [Installed]);
    let listed = ControlPlane::shared().admin().helm(&["list", "-n", &ns, "-o", "json"]).await;
    assert_eq!(listed.ok().json()[0]["name"], "db");
}

#[tokio::test]
async fn a_fenced_release_is_uninstalled_on_resume_without_fluxs_finalizer() {
    let (ns, alice, flux) = fixture().await;
    let db = flux.install(&HelmRelease::new(&ns, "db").finalizer(FENCE).build()).await;
    let hold = HelmRelease::partial(&ns, "db").suspend(true).build();
    alice.apply(&hold, "backup/nightly").await.ok();
    alice.delete(&db).await.ok();
    flux.reconcile(&db).await.unwrap();
    assert_eq!(finalizers(&alice.get(&db).await.ok()), [FENCE]);

    alice.json_patch(&db, json!([{"op": "remove", "path": "/spec/suspend"}])).await.ok();
    flux.reconcile(&db).await.unwrap();

    let after = alice.get(&db).await.ok();
    assert!(!flux.workloads_exist(&db).await);
    assert!(after["status"]["storageNamespace"].is_null());
    assert_eq!(after["status"]["observedGeneration"], after["metadata"]["generation"]);
}

#[tokio::test]
async fn missing_credentials_skip_the_uninstall_and_leave_no_condition() {
    let (ns, alice, flux) = fixture().await;
    for manifest in [
        HelmRelease::new(&ns, "remote").kube_config("gone"),
        HelmRelease::new(&ns, "tenant").spec("serviceAccountName", "gone"),
    ] {
        let release = flux.install(&manifest.finalizer(FENCE).build()).await;
        alice.delete(&release).await.ok();
        flux.reconcile(&release).await.unwrap();

        let after = alice.get(&release).await.ok();
        assert!(flux.workloads_exist(&release).await);
        assert_eq!(finalizers(&after), [FENCE]);
        assert_eq!(after["status"]["storageNamespace"], ns);
        assert_eq!(after["status"]["conditions"], release["status"]["conditions"]);
    }
}

#[tokio::test]
async fn an_unreachable_cluster_is_retried_until_it_is_back() {
    let (ns, alice, flux) = fixture().await;
    let db = flux.install(&HelmRelease::new(&ns, "db").kube_config("remote").build()).await;
    flux.set_kubeconfig(&ns, "remote", false).await;
    alice.delete(&db).await.ok();
    let _running = flux.run(&ns).await;

    let stuck = eventually("a second attempt", || async {
        Some(alice.get(&db).await.ok()).filter(|db| db["status"]["failures"].as_u64() > Some(1))
    })
    .await;
    assert_eq!(flux.actions(&db), [Installed, UninstallFailed]);
    assert_eq!(condition(&stuck, "Released")["reason"], "UninstallFailed");
    assert!(
        condition(&stuck, "Ready")["message"]
            .to_string()
            .contains("kubernetes cluster unreachable")
    );
    assert_ne!(stuck["status"]["observedGeneration"], stuck["metadata"]["generation"]);

    flux.set_kubeconfig(&ns, "remote", true).await;
    alice.wait_until_gone(&db).await;
    assert!(!flux.workloads_exist(&db).await);
}

#[tokio::test]
async fn a_late_pass_overwrites_the_finalizer_list_and_goes_on_after_a_failed_write() {
    let (ns, alice, flux) = fixture().await;
    let db = flux.install(&HelmRelease::new(&ns, "db").finalizer(FENCE).build()).await;
    alice.delete(&db).await.ok();
    let pass = flux.pause_before(Write::Conditions, &db).await;
    assert!(!flux.workloads_exist(&db).await);
    assert_eq!(alice.get(&db).await.ok()["status"], db["status"]);

    alice.merge_patch(&db, json!({"metadata": {"finalizers": [FLUX_FINALIZER]}})).await.ok();
    pass.finish().await;

    // The outdated list would put the fence back, which a deleted object does not allow.
    let after = alice.get(&db).await.ok();
    assert_eq!(finalizers(&after), [FLUX_FINALIZER]);
    assert!(after["status"]["storageNamespace"].is_null());
}

#[tokio::test]
async fn an_uninstall_without_storage_succeeds_and_removes_nothing() {
    let (ns, alice, flux) = fixture().await;
    let db = flux.install(&HelmRelease::new(&ns, "db").build()).await;
    let secrets = format!("/api/v1/namespaces/{ns}/secrets");
    ControlPlane::shared().admin().request(Method::DELETE, &secrets).await.ok();

    alice.delete(&db).await.ok();
    flux.reconcile(&db).await.unwrap();

    assert_eq!(flux.actions(&db), [Installed, UninstalledNothing]);
    assert!(flux.workloads_exist(&db).await);
}

#[tokio::test]
async fn renaming_a_release_destroys_what_another_has_adopted() {
    let (ns, alice, flux) = fixture().await;
    let old = flux.install(&HelmRelease::new(&ns, "db").build()).await;
    let heir = flux.install(&HelmRelease::new(&ns, "heir").spec("releaseName", "db").build()).await;

    alice.merge_patch(&old, json!({"spec": {"releaseName": "other"}})).await.ok();
    assert!(flux.reconcile(&old).await.unwrap_err().to_string().contains("release mismatch"));
    flux.reconcile(&old).await.unwrap();

    assert_eq!(flux.actions(&heir), [Upgraded]);
    assert_eq!(flux.actions(&old), [Installed, UninstallFailed, UninstalledNothing, Installed]);
    assert!(!flux.workloads_exist(&heir).await);
}

#[tokio::test]
async fn a_request_wakes_the_controller_and_a_finalizer_change_does_not() {
    let (ns, alice, flux) = fixture().await;
    let db = flux.install(&HelmRelease::new(&ns, "db").build()).await;
    let running = flux.run(&ns).await;
    alice.shell(&format!("flux reconcile helmrelease db -n {ns}")).await.ok();
    assert!(is_observed(&alice.get(&db).await.ok()));

    alice.merge_patch(&db, json!({"metadata": {"finalizers": null}})).await.ok();
    let later = alice.create(&HelmRelease::new(&ns, "later").build()).await.ok();
    eventually("the later release is installed", || flux.workloads_exist(&later)).await;
    assert!(finalizers(&alice.get(&db).await.ok()).is_empty());

    alice.shell(&format!("flux reconcile helmrelease db -n {ns}")).await.ok();
    assert_eq!(finalizers(&alice.get(&db).await.ok()), [FLUX_FINALIZER]);
    drop(running);
}

#[tokio::test]
async fn people_have_only_the_rights_they_are_given_and_their_calls_are_logged() {
    let plane = ControlPlane::shared();
    let (ns, bob) = (plane.namespace("rights").await, plane.user("bob"));
    assert!(!bob.can("override", &ns).await);
    plane.grant_override(&bob).await;
    assert!(bob.can("override", &ns).await);

    let robot = plane.service_account(&ns, "robot").await;
    let manifest = HelmRelease::new(&ns, "db").spec("typo", true).build();
    robot.create(&manifest).await.refused();
    plane.grant_cluster_role_in(&robot, "admin", &ns).await;
    assert!(robot.create(&manifest).dry_run().await.warns(r#"unknown field "spec.typo""#));

    eventually("the refusal is in the audit log", || async {
        plane.calls_by(robot.name()).iter().any(|call| call["responseStatus"]["code"] == 403)
    })
    .await;
}
