//! Releases whose remote cluster is gone.

use helmfence_bed::{FLUX_FINALIZER, eventually, finalizers};
use serde_json::{Value, json};

use crate::scene::*;

const SINCE: &str = "helmfence.dev/unreachable-since";
const OTHER: &str = "example.com/other";

async fn stranded(scene: &Scene<'_>, name: &str) -> Value {
    let release =
        scene.flux.install(&scene.manifest(name).kube_config(name).finalizer(OTHER).build()).await;
    scene.flux.set_kubeconfig(&scene.namespace, name, false).await;
    scene.delete(&release).await;
    scene.flux.reconcile(&release).await.unwrap_err();
    release
}

async fn backdate(scene: &Scene<'_>, release: &Value, seconds: u64) {
    let since = jiff::Timestamp::now() - std::time::Duration::from_secs(seconds);
    scene
        .admin
        .merge_patch(release, json!({"metadata": {"annotations": {SINCE: since}}}))
        .await
        .ok();
}

async fn wait_for_mark(scene: &Scene<'_>, release: &Value, is_wanted: bool) {
    eventually("the mark", || async {
        scene.get(release).await["metadata"]["annotations"][SINCE].is_string() == is_wanted
    })
    .await;
}

/// Shows that the keeper has got past everything written so far.
async fn let_the_keeper_catch_up(scene: &Scene<'_>) {
    let marker = scene.manifest(&scene.plane.unique("marker")).finalizer(OWN_FENCE).build();
    scene.alice.create(&marker).await.ok();
    eventually("the keeper acts", || async { !has(&scene.get(&marker).await, OWN_FENCE) }).await;
}

#[tokio::test]
async fn with_the_setting_unset_nothing_is_evicted() {
    let scene = Scene::shared().await;
    let release = stranded(&scene, "db").await;
    backdate(&scene, &release, 86_400).await;
    let_the_keeper_catch_up(&scene).await;
    assert!(has(&scene.get(&release).await, FLUX_FINALIZER));
}

#[tokio::test]
async fn a_release_is_evicted_after_the_setting_and_not_before() {
    let guard = private(json!({"policy": {"evictUnreachableAfter": "1h"}})).await;
    let scene = Scene::on(&guard).await;
    let [gone, back, frozen] = [
        stranded(&scene, "gone").await,
        stranded(&scene, "back").await,
        stranded(&scene, "frozen").await,
    ];
    for release in [&gone, &back, &frozen] {
        wait_for_mark(&scene, release, true).await;
    }
    scene.flux.set_kubeconfig(&scene.namespace, "back", true).await;
    scene.flux.set_helm_error(&back, Some("a hook failed"));
    scene.flux.reconcile(&back).await.unwrap_err();
    wait_for_mark(&scene, &back, false).await;

    let suspend = json!({"metadata": {"annotations": {"helmfence.dev/override": "look first"}}, "spec": {"suspend": true}});
    scene.admin.merge_patch(&frozen, suspend).await.ok();
    backdate(&scene, &frozen, 7200).await;
    backdate(&scene, &gone, 3000).await;
    let_the_keeper_catch_up(&scene).await;
    assert!(has(&scene.get(&gone).await, FLUX_FINALIZER));

    // The last two seconds pass on the keeper's own timer.
    backdate(&scene, &gone, 3598).await;
    let record = scene.record(&gone, "overridden", "flux-finalizer-removed").await;
    assert!(record["reason"].as_str().unwrap().contains("unreachable since"), "{record}");
    eventually("the write lands", || async { finalizers(&scene.get(&gone).await) == [OTHER] })
        .await;
    assert!(
        has(&scene.get(&back).await, FLUX_FINALIZER)
            && has(&scene.get(&frozen).await, FLUX_FINALIZER)
    );
}
