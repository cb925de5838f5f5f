//! Why a Secret went, with the real helm-controller and garbage collector.

use helmfence_core::secrets::Cause;
use helmfence_harness::HelmRelease;
use serde_json::{Value, json};

use super::fixture::*;
use crate::volumes::operator::database;

fn with_secrets(it: &Fixture<'_>, names: &[&str]) -> HelmRelease {
    names.iter().fold(it.db(), |release, name| release.object(secret(it, name)))
}

async fn live(it: &Fixture<'_>, name: &str) -> Value {
    it.admin.get_object(&secret(it, name)).await.ok()
}

async fn installed(names: &[&str]) -> (Fixture<'static>, Value) {
    let it = crate::volumes::fixture::shared().await;
    let release = it.install(with_secrets(&it, names)).await;
    until_metric(it.guard, "secret_watch_up", 1.0).await;
    (it, release)
}

#[tokio::test]
async fn an_upgrade_that_drops_a_secret_is_told_from_a_person_who_deletes_one() {
    let (it, release) = installed(&["dropped", "rotated"]).await;
    let (dropped, rotated) = (live(&it, "dropped").await, live(&it, "rotated").await);

    it.set(&release, with_secrets(&it, &["rotated"]).build()["spec"].take()).await;
    it.settle(&release).await;
    it.admin.delete_object(&rotated).await.ok();

    assert_eq!(kept(&it, &dropped).await.saved.cause, Cause::Upgrade);
    assert_eq!(kept(&it, &rotated).await.saved.cause, Cause::Alone);
}

#[tokio::test]
async fn a_secret_that_goes_with_its_release_names_that_release() {
    let (it, release) = installed(&["db"]).await;
    let original = live(&it, "db").await;

    it.run("unprotect db").await.ok();
    it.admin.delete(&release).await.ok();
    it.settle(&release).await;

    let saved = kept(&it, &original).await.saved;
    assert_eq!(saved.cause, Cause::Uninstall);
    assert_eq!(saved.release().unwrap().to_string(), format!("{}/db", it.ns));
}

#[tokio::test]
async fn a_secret_goes_with_its_owner_only_if_that_is_going() {
    let (it, _) = with_claim().await;
    let database = it.admin.apply(&database(&it.ns, "postgres"), "test").await.ok();
    let uid = &database["metadata"]["uid"];
    let owner =
        json!({"apiVersion": "example.com/v1", "kind": "Database", "name": "db", "uid": uid});
    let owned = |name| with_metadata(secret(&it, name), json!({"ownerReferences": [owner]}));

    let rotated = lose(&it, &owned("rotated")).await;
    assert_eq!(kept(&it, &rotated).await.saved.cause, Cause::Alone);

    let collected = create(&it, &owned("collected")).await;
    it.admin.delete_object(&database).await.ok();
    assert_eq!(kept(&it, &collected).await.saved.cause, Cause::Owner);
}

#[tokio::test]
async fn a_reinstall_loses_both_the_charts_secret_and_the_key_of_its_install_hook() {
    let it = crate::volumes::fixture::shared().await;
    let hook = json!({"labels": {"release": "db"}, "annotations": {"helm.sh/hook": "pre-install"}});
    let release = with_secrets(&it, &["db"]).object(with_metadata(secret(&it, "key"), hook));
    let release = it.install(release).await;
    until_metric(it.guard, "secret_watch_up", 1.0).await;
    let originals = [live(&it, "db").await, live(&it, "key").await];

    // As a remediation does, which leaves the HelmRelease.
    it.admin.helm(&["uninstall", "db", "-n", &it.ns]).await.ok();
    it.settle(&release).await;

    for original in &originals {
        assert_eq!(kept(&it, original).await.saved.cause, Cause::Uninstall);
    }
}
