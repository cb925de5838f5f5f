//! Releases whose remote cluster is gone.

use helmfence_harness::{FLUX_FINALIZER, eventually, finalizers};
use serde_json::{Value, json};

use crate::guard::fixture::*;

const SINCE: &str = "helmfence.dev/unreachable-since";
const OTHER: &str = "example.com/other";

async fn stranded(fixture: &Fixture<'_>, name: &str) -> Value {
    let release = fixture
        .flux
        .install(&fixture.manifest(name).kube_config(name).finalizer(OTHER).build())
        .await;
    fixture.flux.set_kubeconfig(&fixture.namespace, name, false).await;
    fixture.delete(&release).await;
    fixture.flux.reconcile(&release).await.unwrap_err();
    release
}

async fn backdate(fixture: &Fixture<'_>, release: &Value, seconds: u64) {
    let since = jiff::Timestamp::now() - std::time::Duration::from_secs(seconds);
    fixture
        .admin
        .merge_patch(release, json!({"metadata": {"annotations": {SINCE: since}}}))
        .await
        .ok();
}

async fn wait_for_mark(fixture: &Fixture<'_>, release: &Value, is_wanted: bool) {
    eventually("the mark", || async {
        fixture.get(release).await["metadata"]["annotations"][SINCE].is_string() == is_wanted
    })
    .await;
}

/// Shows that the keeper has got past everything written so far.
async fn let_the_keeper_catch_up(fixture: &Fixture<'_>) {
    let marker = fixture.manifest(&fixture.plane.unique("marker")).finalizer(OWN_FENCE).build();
    fixture.alice.create(&marker).await.ok();
    eventually("the keeper acts", || async { !has(&fixture.get(&marker).await, OWN_FENCE) }).await;
}

#[tokio::test]
async fn with_the_setting_unset_nothing_is_evicted() {
    let fixture = Fixture::shared().await;
    let release = stranded(&fixture, "db").await;
    backdate(&fixture, &release, 86_400).await;
    let_the_keeper_catch_up(&fixture).await;
    assert!(has(&fixture.get(&release).await, FLUX_FINALIZER));
}

#[tokio::test]
async fn a_release_is_evicted_after_the_setting_and_not_before() {
    let guard = private(json!({"policy": {"evictUnreachableAfter": "1h"}})).await;
    let fixture = Fixture::on(&guard).await;
    let [gone, back, frozen] = [
        stranded(&fixture, "gone").await,
        stranded(&fixture, "back").await,
        stranded(&fixture, "frozen").await,
    ];
    for release in [&gone, &back, &frozen] {
        wait_for_mark(&fixture, release, true).await;
    }
    fixture.flux.set_kubeconfig(&fixture.namespace, "back", true).await;
    fixture.flux.set_helm_error(&back, Some("a hook failed"));
    fixture.flux.reconcile(&back).await.unwrap_err();
    wait_for_mark(&fixture, &back, false).await;

    let suspend = json!({"metadata": {"annotations": {"helmfence.dev/override": "look first"}}, "spec": {"suspend": true}});
    fixture.admin.merge_patch(&frozen, suspend).await.ok();
    backdate(&fixture, &frozen, 7200).await;
    backdate(&fixture, &gone, 3000).await;
    let_the_keeper_catch_up(&fixture).await;
    assert!(has(&fixture.get(&gone).await, FLUX_FINALIZER));

    // The last two seconds pass on the keeper's own timer.
    backdate(&fixture, &gone, 3598).await;
    let record = fixture.record(&gone, "overridden", "flux-finalizer-removed").await;
    assert!(record["reason"].as_str().unwrap().contains("unreachable since"), "{record}");
    eventually("the write lands", || async { finalizers(&fixture.get(&gone).await) == [OTHER] })
        .await;
    assert!(
        has(&fixture.get(&back).await, FLUX_FINALIZER)
            && has(&fixture.get(&frozen).await, FLUX_FINALIZER)
    );
}
