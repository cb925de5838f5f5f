//! What only helm-controller 1.7 and later can do. `make conformance` leaves this out for an older one.

use serde_json::json;

use crate::flux::fixture::*;

#[tokio::test]
async fn a_protected_release_may_move_to_a_url_of_its_chart_and_not_to_one_of_another() {
    let it = Fixture::new().await;
    let protected = || it.db().label("helmfence.dev/protect", "true");
    let apply = |release: helmfence_harness::HelmRelease| it.admin.apply(&release.build(), "git");
    apply(protected()).await.ok();
    let (db, data) = (it.install(protected()).await, it.claim().await);

    let moved = apply(protected().oci_chart("charts/app")).await;
    assert!(moved.is_ok() && moved.warnings.is_empty(), "{moved}");
    it.settle(&db).await;
    assert!(text(&it.get(&db).await["status"]["helmChart"]).starts_with("OCIRepository/"));
    it.hold().await;
    it.run("resume db --hold freeze").await.ok();

    let refusal = apply(protected().oci_chart("charts/mysql")).await.refused();
    assert!(
        refusal.contains("[target-changed]") && refusal.contains("from app to mysql"),
        "{refusal}"
    );
    it.settle(&db).await;
    assert_eq!(it.claim().await, data);
    it.run("orphans").await.ok();
}

#[tokio::test]
async fn the_suggested_override_replaces_a_chart_template_of_one_kind_by_one_of_the_other() {
    let it = Fixture::strict().await;
    let apply = |release: helmfence_harness::HelmRelease| it.admin.apply(&release.build(), "git");
    apply(it.db()).await.ok();
    let (db, data) = (it.install(it.db()).await, it.claim().await);

    it.paste(&apply(it.db().oci_chart("charts/mysql")).await.refused(), "do it anyway").await.ok();
    it.settle(&db).await;

    assert_eq!(it.get(&db).await["status"]["history"][0]["chartName"], "mysql");
    assert_ne!(it.claim().await, data);
}

#[tokio::test]
async fn a_chart_of_another_name_is_upgraded_in_place_where_the_spec_says_so() {
    let it = Fixture::strict().await;
    let (db, data) = (it.install(it.db()).await, it.claim().await);
    let upgrade = json!({"chartNameChangeStrategy": "InPlaceUpdate"});

    it.set(&db, json!({"chart": {"spec": {"chart": "mysql"}}, "upgrade": upgrade})).await;
    it.settle(&db).await;

    assert_eq!(it.get(&db).await["status"]["history"][0]["chartName"], "mysql");
    assert_eq!(it.claim().await, data);
}
