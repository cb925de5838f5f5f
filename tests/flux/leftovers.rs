//! What `orphans` and `explain` say of what is left, and the commands that they give.

use helmfence_harness::{HelmRelease, Method, eventually, volume_claim};
use serde_json::{Value, json};

use crate::flux::fixture::*;

async fn orphan(it: &Fixture<'_>) -> Value {
    let run = it.run("orphans -o json").await;
    let orphans = run.json()["orphans"].take();
    assert_eq!(orphans.as_array().unwrap().len(), 1, "{run}");
    orphans[0].clone()
}

#[tokio::test]
async fn removing_an_orphan_spares_what_argo_cd_manages_and_what_is_marked_keep() {
    for has_storage in [true, false] {
        let it = Fixture::new().await;
        let mut kept = volume_claim("kept");
        kept["metadata"]["annotations"] = json!({"helm.sh/resource-policy": "Keep"});
        let db = it
            .install(it.db().claim("tracked").claim("applied").claim("marked").object(kept))
            .await;
        it.run("abandon db --reason test --yes").await.ok();
        for change in [
            "annotate pvc/tracked argocd.argoproj.io/tracking-id=db",
            "label pvc/applied app.kubernetes.io/instance=db --field-manager=argocd-controller",
            "annotate pvc/marked helm.sh/resource-policy=KEEP",
        ]
        .into_iter()
        .chain((!has_storage).then_some("delete secret -l owner=helm"))
        {
            it.admin.shell(&format!("kubectl {change} -n {}", it.ns)).await.ok();
        }

        it.follow(&orphan(&it).await, "remove it").await;

        assert!(it.claim().await.is_none() && !it.flux.workloads_exist(&db).await);
        for name in ["kept", "tracked", "applied", "marked"] {
            assert!(it.claim_in(&it.ns, name).await.is_some(), "{name}");
        }
        it.run("orphans").await.ok();
    }
}

/// Kills the controller while it waits for the hook of this event.
async fn cut_off(it: &Fixture<'_>, event: &str) -> Value {
    let manifest = it.db().hook(event);
    let db = if event == "post-install" {
        it.create(manifest).await
    } else {
        it.install(manifest).await
    };
    match event {
        "pre-upgrade" => it.set(&db, json!({"values": {"image": "new"}})).await,
        "pre-delete" => it.set(&db, json!({"releaseName": "pg"})).await,
        _ => {}
    }
    let flux = it.flux.run(&it.ns).await;
    it.hook(event).await;
    flux.kill().await;
    db
}

#[tokio::test]
async fn an_orphan_whose_record_is_stuck_can_be_adopted_by_the_way_that_is_given() {
    for (event, status) in [
        ("post-install", "pending-install"),
        ("pre-upgrade", "pending-upgrade"),
        ("pre-delete", "uninstalling"),
    ] {
        let it = Fixture::labelled().await.with_private_flux().await;
        cut_off(&it, event).await;
        let claim = it.claim().await;
        it.run("abandon db --reason test --yes --no-wait").await.ok();

        let orphan = orphan(&it).await;
        assert_eq!(orphan["helmStatus"], status);
        let is_told = text(&orphan["adopt"]).contains(&format!("stuck in {status}"));
        assert_eq!(is_told, !is_flux_2_10(), "{orphan}");
        if is_told {
            it.follow(&orphan, "delete the stuck revision").await;
        }
        it.settle(&it.create(it.db()).await).await;

        assert_eq!(it.claim().await, claim, "{status}");
        it.run("orphans").await.ok();
    }
}

#[tokio::test]
async fn a_live_release_whose_record_is_stuck_uninstalling_is_mended_by_the_way_that_is_given() {
    let it = Fixture::labelled().await.with_private_flux().await;
    let db = cut_off(&it, "pre-delete").await;
    let claim = it.claim().await;
    it.set(&db, json!({"releaseName": "db"})).await;
    let way = if is_flux_2_10() {
        it.hold().await;
        it.settle(&db).await;
        "give up only hold freeze"
    } else {
        it.flux.reconcile(&db).await.unwrap_err();
        "delete the stuck revision"
    };

    let report = it.explain().await;
    assert!(cause(&report, "record-stuck").contains("stuck in uninstalling"));
    assert_eq!(report["ways"].to_string().contains("delete secret"), !is_flux_2_10());
    it.follow(&report, way).await;
    it.flux.reconcile(&db).await.unwrap();
    assert_eq!(it.claim().await, claim);
}

#[tokio::test]
async fn the_warning_and_explain_say_that_a_namespace_takes_its_volumes() {
    let (it, only_target) = (Fixture::labelled().await, Fixture::labelled().await);
    it.install(it.db().finalizer("example.com/other")).await;
    it.install(HelmRelease::new(&it.ns, "web").spec("targetNamespace", &*only_target.ns)).await;
    it.hold().await;
    let delete =
        |name: &str| it.admin.request(Method::DELETE, &format!("/api/v1/namespaces/{name}"));
    for name in [&only_target.ns, &it.ns] {
        eventually("the cache has the release", || async {
            delete(name).dry_run().await.warns("every workload and volume claim")
        })
        .await;
    }

    delete(&it.ns).await.ok();
    eventually("the claim goes", || async { it.claim().await.is_none() }).await;

    let report = it.explain().await;
    assert!(
        cause(&report, "namespace-terminating")
            .contains("destroys the release's workloads and volume claims")
    );
    assert!(!report["ways"].to_string().contains("Keeps Helm release"), "{report:#}");
    assert_ends(
        &it.run("abandon db --reason test --dry-run").await,
        0,
        &["destroys the workloads"],
    );
}

#[tokio::test]
async fn owners_shows_a_write_to_data_and_says_when_a_scale_would_leave_no_trace() {
    let it = Fixture::new().await;
    let labels = json!({"app": "web"});
    let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "web", "image": "web"}]}});
    let web = json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "web"},
        "spec": {"selector": {"matchLabels": labels}, "template": pod},
    });
    it.install(it.db().object(web)).await;
    for change in ["scale deploy/web --replicas=3", r#"patch cm/db -p '{"data":{"mode":"debug"}}'"#]
    {
        it.admin.shell(&format!("kubectl {change} -n {}", it.ns)).await.ok();
    }
    assert_ends(&it.run("owners deploy/web").await, 0, &["Not checked: spec.replicas"]);
    assert_ends(&it.run("owners cm/db").await, 0, &["data.mode", "kubectl-patch"]);
}
