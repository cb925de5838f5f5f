//! helmfence as a HelmRelease under its own guard.

use helmfence_harness::{
    ControlPlane, Guard, HelmController, HelmRelease, finalizers, render_chart, yaml_documents,
};
use serde_json::json;

use crate::install::{HELMFENCE, read};

#[tokio::test]
async fn a_dead_helmfence_blocks_neither_its_repair_nor_its_removal() {
    let plane = ControlPlane::start();
    let (admin, flux) = (plane.admin(), HelmController::new(&plane).await);
    let [source, mut release] =
        <[_; 2]>::try_from(yaml_documents(&read("manifests/flux.yaml"))).unwrap();
    render_chart(&release["spec"]["values"], &[]).await.unwrap();
    admin.apply(&source, "git").dry_run().await.ok();
    // The guard is installed apart from it, so any chart will do.
    release["spec"]["chart"] = HelmRelease::new("", "").build()["spec"]["chart"].take();

    let harshest = json!({"policy": {
        "fenceSuspensions": "all",
        "rules": serde_json::Map::from_iter(
            helmfence_core::rules::rule_ids().into_iter().map(|rule| (rule.into(), "deny".into())),
        ),
    }});
    let guard = Guard::start(&plane, HELMFENCE, harshest, &[]).await;
    // Alice may not override, so she stands for every writer that the strict entry could stop.
    let alice = plane.user("alice");
    alice.apply(&release, "git").await.ok();
    flux.install(&release).await;
    let suspend = async |suspend: bool| {
        alice.merge_patch(&release, json!({"spec": {"suspend": suspend}})).await.ok()
    };
    assert_eq!(finalizers(&suspend(true).await), [helmfence_harness::FLUX_FINALIZER]);

    guard.kill().await;
    suspend(false).await;
    let mut repaired = release.clone();
    repaired["spec"]["values"]["image"]["tag"] = "mended".into();
    alice.apply(&repaired, "git").force().await.ok();
    alice
        .merge_patch(
            &release,
            json!({"metadata": {"annotations": {"reconcile.fluxcd.io/requestedAt": "now"}}}),
        )
        .await
        .ok();
    flux.reconcile(&release).await.unwrap();

    alice.delete(&release).await.ok();
    let unsafe_write = alice.merge_patch(&release, json!({"spec": {"suspend": true}})).await;
    assert!(unsafe_write.message().contains("failed calling webhook"), "{unsafe_write}");
    // The way past a removal hook whose image does not run.
    alice.merge_patch(&release, json!({"spec": {"uninstall": {"disableHooks": true}}})).await.ok();
    flux.reconcile(&release).await.unwrap();
    admin.wait_until_gone(&release).await;
    assert!(!flux.workloads_exist(&release).await);
}
