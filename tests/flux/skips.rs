//! Deletes for which Flux runs no uninstall, and those that are wrongly taken for one.

use futures::{StreamExt, stream};
use helmfence_harness::{HelmRelease, eventually};
use serde_json::{Value, json};

use crate::flux::fixture::*;

async fn failing_to_render(it: &Fixture<'_>) -> Value {
    let db = it.create(it.db().values(json!({"fail": "no password"}))).await;
    it.flux.reconcile(&db).await.unwrap_err();
    db
}

#[tokio::test]
async fn a_first_install_that_stored_nothing_is_explained_and_goes_without_a_record() {
    let it = Fixture::new().await;
    failing_to_render(&it).await;
    let report = it.explain().await;
    assert!(cause(&report, "failing").contains("no password") && report["onDelete"] == "nothing");

    it.hold().await;
    let _flux = it.flux.run(&it.ns).await;
    assert_eq!(
        it.run("uninstall db --yes -o json").await.ok().json()["outcome"],
        "nothing-installed"
    );
    assert!(!it.is_recorded_as_orphan("db").await);
}

#[tokio::test]
async fn a_failed_adoption_is_an_orphan_with_a_record_whatever_keeps_it() {
    for keeper in ["Flux's finalizer", "a foreign finalizer", "a hold"] {
        let it = Fixture::labelled().await;
        it.install(HelmRelease::new(&it.ns, "old").spec("releaseName", "db").claim("data")).await;
        it.run("abandon old --reason test --yes").await.ok();
        let (db, claim) = (failing_to_render(&it).await, it.claim().await);
        assert!(it.admin.delete(&db).dry_run().await.warns("[uninstall-skipped]"));
        if keeper == "a hold" {
            it.hold().await;
            it.admin.delete(&db).await.ok();
            it.settle(&db).await;
        } else if keeper == "a foreign finalizer" {
            let add = json!([{"op": "add", "path": "/metadata/finalizers/-", "value": "example.com/other"}]);
            it.admin.json_patch(&db, add).await.ok();
        }
        // While Flux retries the adoption, the plan cannot know that it will fail again.
        let flux_once_deleted = async {
            eventually("it is Flux's turn", || async {
                let now = it.get(&db).await;
                now["metadata"]["deletionTimestamp"].is_string() && now["spec"]["suspend"] != true
            })
            .await;
            it.flux.run(&it.ns).await
        };

        let (run, _flux) = tokio::join!(it.run("uninstall db --yes"), flux_once_deleted);

        assert_ends(&run, 1, &["will NOT uninstall", "NOT uninstalled", "no history"]);
        it.record("orphaned").await;
        assert_eq!(it.claim().await, claim, "{keeper}");
    }
}

#[tokio::test]
async fn a_first_install_that_a_restart_cut_off_is_an_orphan_with_a_record() {
    let it = Fixture::labelled().await.with_private_flux().await;
    let db = it.create(it.db().hook("post-install")).await;
    let flux = it.flux.run(&it.ns).await;
    it.hook("post-install").await;
    flux.kill().await;
    it.admin.delete(&db).await.ok();
    it.settle(&db).await;

    it.record("orphaned").await;
    assert!(it.claim().await.is_some() && !it.admin.exists(&db).await);
}

#[tokio::test]
async fn no_guard_lapses_while_an_upgrade_has_emptied_the_history() {
    let it = Fixture::strict().await;
    let db = it.install(it.db().hook("pre-upgrade")).await;
    it.admin.helm(&["rollback", "db", "1", "-n", &it.ns]).await.ok();
    let _flux = it.flux.run(&it.ns).await;
    it.hook("pre-upgrade").await;
    assert!(it.get(&db).await["status"]["history"].is_null());

    for spec in [json!({"releaseName": "pg"}), json!({"chart": {"spec": {"chart": "mysql"}}})] {
        assert!(
            it.admin
                .merge_patch(&db, json!({"spec": spec}))
                .await
                .refused()
                .contains("with its volumes")
        );
    }
    it.hold().await;
    assert!(
        it.admin
            .merge_patch(&db, json!({"spec": {"suspend": false}}))
            .await
            .refused()
            .contains("[hold-lifted]")
    );
    assert_eq!(it.explain().await["onDelete"], "wait");
}

#[tokio::test]
async fn a_delete_whose_service_account_is_gone_gets_a_warning() {
    let it = Fixture::labelled().await;
    let db = it.install(it.db().spec("serviceAccountName", "tenant")).await;
    let deleted = it.admin.delete(&db).dry_run().await;
    assert!(
        deleted.warns("[uninstall-skipped]") && deleted.warns("ServiceAccount tenant is missing"),
        "{deleted}"
    );
    it.plane.service_account(&it.ns, "tenant").await;
    assert!(!it.admin.delete(&db).dry_run().await.warns("[uninstall-skipped]"));
}

/// The API server's watch cache can lag behind the condition that Flux writes just before.
#[tokio::test]
async fn a_review_of_an_outdated_version_records_no_orphan_where_flux_has_uninstalled() {
    // A hold that is taken during the uninstall does not stop it.
    for is_held in [false, true] {
        let it = Fixture::labelled().await;
        it.plane.service_account(&it.ns, "tenant").await;
        let db = it.install(it.db().spec("serviceAccountName", "tenant")).await;
        let mut outdated = it.admin.delete(&db).await.ok();
        outdated["spec"]["suspend"] = is_held.into();
        let mut dropped = outdated.clone();
        dropped["metadata"]["finalizers"].take();
        let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
            "uid": "outdated",
            "kind": {"group": "helm.toolkit.fluxcd.io", "kind": "HelmRelease"},
            "operation": "UPDATE",
            "userInfo": {"username": it.flux.actor().name()},
            "oldObject": outdated,
            "object": dropped,
        }});
        let warnings = async || it.guard.review(&review).await["response"]["warnings"].to_string();

        assert!(warnings().await.contains("[orphaned]"));
        let _pass = it.flux.pause_before(helmfence_harness::Write::Finalizers, &db).await;
        assert_eq!(warnings().await, "null", "held: {is_held}");
    }
}

/// `HELMFENCE_TEST_SEQUENCES` sets their number.
#[tokio::test]
async fn proper_uninstalls_under_a_service_account_are_never_recorded_as_orphans() {
    let count =
        std::env::var("HELMFENCE_TEST_SEQUENCES").map_or(10, |count| count.parse().unwrap());
    let it = Fixture::new().await;
    it.plane.service_account(&it.ns, "tenant").await;
    let manifest = |index| {
        HelmRelease::new(&it.ns, &format!("app-{index}")).spec("serviceAccountName", "tenant")
    };
    let releases: Vec<_> =
        stream::iter(0..count).map(|index| it.install(manifest(index))).buffered(4).collect().await;
    let flux = it.flux.run(&it.ns).await;

    // One request for all of them would outlast its deadline on a busy machine.
    for release in &releases {
        it.admin.delete_object(release).await.ok();
    }
    for release in &releases {
        it.admin.wait_until_gone(release).await;
        assert!(!it.flux.workloads_exist(release).await);
    }
    drop(flux);

    assert!(!it.is_recorded_as_orphan("app-0").await);
    let mut records = it.guard.records();
    records.retain(|record| record["namespace"] == *it.ns && record["rules"][0] == "orphaned");
    assert_eq!(records, [] as [Value; 0]);
}
