//! flux-operator, and a Flux that is removed or is not where the policy says.

use helmfence_harness::labelled_only;
use helmfence_harness::{Actor, eventually, finalizers};
use serde_json::{Value, json};

use crate::flux::fixture::*;

const CRD: &str = "helmreleases.helm.toolkit.fluxcd.io";

async fn operator(it: &Fixture<'_>) -> Actor {
    let operator = it.plane.service_account("flux-system", "flux-operator").await;
    it.plane.grant_helmreleases(&operator).await;
    operator
}

#[tokio::test]
async fn flux_operator_lifts_no_hold_and_is_not_refused() {
    let it = Fixture::strict().await;
    let (db, operator) = (it.install(it.db()).await, operator(&it).await);
    it.hold().await;
    assert!(
        operator
            .merge_patch(&db, json!({"spec": {"releaseName": "pg"}}))
            .dry_run()
            .await
            .warns("[target-changed]")
    );
    for _live_then_deleted in 0..2 {
        let resumed = operator.merge_patch(&db, json!({"spec": {"suspend": false}})).await;
        assert!(resumed.warns("[keep-hold]") && resumed.ok()["spec"]["suspend"] == true);
        it.admin.delete(&db).await.ok();
    }
}

/// Both of its ways put each release back with no finalizers, and then delete the CRD.
#[tokio::test]
async fn flux_operator_removes_flux_as_itself_and_through_its_cli() {
    for is_cli in [false, true] {
        let guard = guard(labelled_only(json!({}))).await;
        let (held, uninstalling) = (Fixture::on(&guard).await, Fixture::on(&guard).await);
        let releases =
            [held.install(held.db()).await, uninstalling.install(uninstalling.db()).await];
        held.hold().await;
        held.admin.delete(&releases[1]).await.ok();
        let mut writer = operator(&held).await;
        if is_cli {
            writer = held.admin.clone();
            let rbac = "clusterroles,clusterrolebindings";
            writer.kubectl(&["delete", rbac, "-l", "app.kubernetes.io/part-of=flux"]).await.ok();
            eventually("Flux loses its rights", || async {
                !held.flux.actor().can("patch", "flux-system").await
            })
            .await;
        }

        for release in &releases {
            let mut emptied = held.get(release).await;
            emptied["metadata"]["finalizers"] = json!([]);
            writer.put(&emptied).await.ok();
        }
        held.admin.kubectl(&["delete", "crd", CRD, "--timeout=2m"]).await.ok();

        let verdict = if is_cli { "stood-down" } else { "warned" };
        assert_eq!(uninstalling.record("flux-finalizer-removed").await["verdict"], verdict);
        assert!(held.claim().await.is_some() && uninstalling.claim().await.is_some());
    }
}

#[tokio::test]
async fn where_flux_is_elsewhere_suspend_shows_the_stand_down_and_doctor_the_value_that_ends_it() {
    let wrong = json!({"policy": {"helmControllers": ["system:serviceaccount:kcm-system:helm-controller"]}});
    let guard = guard(wrong).await;
    let it = Fixture::on(&guard).await;
    let db = it.install(it.db()).await;

    assert_ends(&it.hold().await, 0, &["Warning: helmfence STOOD DOWN", "helmfence doctor"]);

    // A chart's Deployment has none of the labels of Flux's own manifests. At first there is none.
    it.admin.kubectl(&["delete", "deployment", "helm-controller", "-n", "flux-system"]).await.ok();
    let labels = json!({"app": "flux"});
    let container =
        json!({"name": "manager", "image": "registry.example/fluxcd/helm-controller:v1"});
    let pod = json!({"serviceAccountName": "helm-controller", "containers": [container]});
    let deployment = json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"namespace": "flux-system", "name": "flux-helm"},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
    });
    let account = it.flux.actor().name();
    for objects in [&[][..], &[deployment]] {
        it.plane.apply_all(objects).await;
        let flag = format!("--set 'policy.helmControllers={{{account}}}'");
        let report: Value = it.admin.shell("helmfence doctor -o json").await.json();
        assert!(report.to_string().contains(&flag), "{report:#}");
    }

    guard.reconfigure(json!({"policy": {"helmControllers": [account]}})).await;
    eventually("the hold gets its fence", || async {
        finalizers(&it.get(&db).await).contains(&OWN_FENCE)
    })
    .await;
}
