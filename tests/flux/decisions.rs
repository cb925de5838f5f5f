//! What `uninstall` and `teardown` refuse and report.

use helmfence_harness::{HelmRelease, Process};
use serde_json::json;

use crate::flux::fixture::*;

#[tokio::test]
async fn a_release_is_not_uninstalled_where_helm_may_delete_a_claim_that_another_lists() {
    let it = Fixture::labelled().await;
    it.install(it.db()).await;
    it.install(HelmRelease::new(&it.ns, "second").claim("data")).await;
    let claim = it.claim().await;
    let _flux = it.flux.run(&it.ns).await;

    // `second` has taken the claim over. From Helm 4.3, only its own uninstall deletes that.
    for (name, other) in
        [("second", "db"), ("db", "second")].into_iter().take(if is_flux_2_10() { 1 } else { 2 })
    {
        let shared = format!("PersistentVolumeClaim {0}/data (of HelmRelease {0}/{other})", it.ns);
        for command in ["uninstall", "teardown"] {
            let refused = it.run(&format!("{command} {name} --yes")).await;
            assert_ends(&refused, 1, &[&shared, &format!("helmfence abandon {name}")]);
        }
    }
    // Somebody who may read only HelmReleases sees it in the inventories.
    let line = format!("helmfence uninstall db -n {} --yes", it.ns);
    assert_ends(&it.plane.user("alice").shell(&line).await, 1, &["(of HelmRelease"]);
    if is_flux_2_10() {
        assert_ends(&it.run("uninstall db --yes").await, 0, &["It leaves PersistentVolumeClaim"]);
    }
    assert_eq!(it.claim().await, claim);
}

#[tokio::test]
async fn a_protected_claim_outlives_an_uninstall_only_where_its_template_says_so() {
    let it = Fixture::labelled().await;
    let release = |annotations| {
        let mut claim = helmfence_harness::volume_claim("data");
        claim["metadata"]["labels"] = json!({"helmfence.dev/protect": "true"});
        claim["metadata"]["annotations"] = annotations;
        HelmRelease::new(&it.ns, "db").object(claim).build()
    };
    let db = it.flux.install(&release(json!({}))).await;
    let data = it.claim().await;
    let annotate = ["annotate", "pvc/data", "helm.sh/resource-policy=keep", "-n", &it.ns];
    it.admin.kubectl(&annotate).await.ok();

    let advice = ["protected", "only if the chart's template has the annotation"];
    let refusal = helmfence_harness::eventually("the cache has the claim", || async {
        Some(it.admin.delete(&db).dry_run().await).filter(|reply| reply.code == 403)
    });
    let refusal = refusal.await.refused();
    assert!(advice.iter().all(|words| refusal.contains(words)), "{refusal}");
    assert_ends(&it.run("uninstall db --yes").await, 1, &advice);
    assert_eq!(
        it.run("status --all -o json").await.ok().json()["releases"][0]["deleteRefused"],
        true
    );

    it.set(&db, release(json!({"helm.sh/resource-policy": "keep"}))["spec"].take()).await;
    it.settle(&db).await;
    helmfence_harness::eventually("the delete passes", || async {
        it.admin.delete(&db).await.is_ok()
    })
    .await;
    it.settle(&db).await;
    assert!(!it.admin.exists(&db).await && it.claim().await == data);
}

#[tokio::test]
async fn a_failure_that_flux_reports_after_it_has_uninstalled_is_waited_out() {
    for (cause, command) in
        [("rollback", "uninstall db"), ("rollback", "teardown"), ("hook", "uninstall db")]
    {
        let it = Fixture::labelled().await;
        let db = if cause == "rollback" {
            let db = it.install(it.db()).await;
            it.admin.helm(&["rollback", "db", "1", "-n", &it.ns]).await.ok();
            db
        } else {
            it.install(it.db().hook("post-delete").spec("timeout", "2s")).await
        };
        let process = Process::spawn(it.command(command).arg("--yes"));
        helmfence_harness::eventually("the delete", || async {
            it.get(&db).await["metadata"]["deletionTimestamp"].is_string()
        })
        .await;

        it.flux.reconcile(&db).await.unwrap_err();
        assert_eq!(it.claim().await, None);
        it.flux.reconcile(&db).await.unwrap();

        assert_ends(&process.finish().await, 0, &["ninstalled"]);
        assert!(!it.is_recorded_as_orphan("db").await, "{cause}");
    }
}

#[tokio::test]
async fn an_uninstall_that_keeps_failing_says_what_is_still_there() {
    let it = Fixture::labelled().await;
    it.flux.set_helm_error(&it.install(it.db()).await, Some("etcd is slow"));
    let _flux = it.flux.run(&it.ns).await;
    let run = it.run("uninstall db --yes").await;
    assert_ends(&run, 1, &["etcd is slow", "Still there: PersistentVolumeClaim"]);
}

#[tokio::test]
async fn a_success_that_left_objects_is_not_called_one() {
    let it = Fixture::labelled().await;
    let db = it.install(it.db()).await;
    let process = Process::spawn(it.admin.command(HELMFENCE).args([
        "uninstall",
        "db",
        "--yes",
        "-ojson",
        "-n",
        &it.ns,
    ]));
    helmfence_harness::eventually("the delete", || async {
        it.get(&db).await["metadata"]["deletionTimestamp"].is_string()
    })
    .await;
    it.admin.kubectl(&["delete", "secret", "-l", "owner=helm", "-n", &it.ns]).await.ok();
    it.settle(&db).await;

    let run = process.finish().await;
    assert_eq!((run.code, &run.json()["outcome"]), (1, &json!("incomplete")), "{run}");
    assert!(it.claim().await.is_some());
}
