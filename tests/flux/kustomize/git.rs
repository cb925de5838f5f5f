//! What Git says during a hold, and after `abandon`.

use helmfence_harness::{Scratch, eventually};
use serde_json::{Value, json};

use super::fleet::*;
use crate::flux::fixture::*;

#[tokio::test]
async fn git_joins_and_leaves_a_suspension_during_a_hold() {
    let fleet = Fleet::new().await;
    let (it, ns) = (&fleet.it, &fleet.it.ns);
    let (v1, v2) = (fleet.release("db"), fleet.release("db").claim("v2"));
    fleet.deploy(&vec![("root", vec![v1.build()])]).await;
    it.hold().await;
    fleet.commit(&vec![("root", vec![v2.clone().build()])]).await;
    fleet.commit(&vec![("root", vec![v2.clone().suspend(true).build()])]).await;

    // The repair must not make every reconcile apply.
    let version = async || it.admin.get((ns, "db")).await.body["metadata"]["annotations"].take();
    let before = version().await;
    fleet.reconcile("root").await;
    assert_eq!(version().await, before);

    assert_ends(&it.run("rollout --hold freeze --dry-run").await, 0, &["kustomize-controller"]);
    assert_ends(
        &it.run("resume db --hold freeze").await,
        0,
        &["still held by kustomize-controller"],
    );
    assert_eq!(it.claim_in(ns, "v2").await, None);

    it.hold().await;
    fleet.commit(&vec![("root", vec![v2.build()])]).await;
    it.run("rollout --hold freeze --timeout 60s").await.ok();
    assert!(it.claim_in(ns, "v2").await.is_some());
}

#[tokio::test]
async fn abandon_gives_the_order_that_keeps_the_volume_and_undoes_a_held_delete() {
    let fleet = Fleet::labelled().await;
    let (it, ns) = (&fleet.it, &fleet.it.ns);
    let db = fleet.release("db").build();
    let (with_db, without) = (
        vec![("root", vec![db.clone(), fleet.settings("root")])],
        vec![("root", vec![fleet.settings("root")])],
    );
    fleet.deploy(&with_db).await;
    let claim = it.claim_in(ns, "db").await;

    let advice = it.run("abandon db --reason why --dry-run").await;
    assert_ends(
        &advice,
        0,
        &["removing it from Git afterwards will uninstall it", "hold it, commit the removal"],
    );
    it.admin
        .shell(advice.stdout.lines().find(|line| line.contains("helmfence suspend")).unwrap())
        .await
        .ok();
    fleet.commit(&without).await;

    fleet.commit(&with_db).await;
    let report = it.explain().await;
    assert!(
        cause(&report, "back-in-git").contains("abandon is the undo")
            && report["ways"][0]["purpose"] == "undo the delete"
    );
    it.admin.shell(&format!("{} --yes", text(&report["ways"][0]["command"]))).await.ok();
    fleet.reconcile("root").await;
    fleet.ready(&db).await;
    assert_eq!(it.claim_in(ns, "db").await, claim);

    it.hold().await;
    fleet.commit(&without).await;
    it.run("abandon db --reason why --yes").await.ok();
    fleet.reconcile("root").await;
    assert!(!fleet.exists(&db).await && it.claim_in(ns, "db").await == claim);
}

#[tokio::test]
async fn what_adopt_prints_takes_an_orphan_over_and_keeps_every_uid() {
    let it = Fixture::new().await;
    let (ns, files) = (&it.ns, Scratch::create());
    let secret = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "login"}, "data": {"password": "hunter2"}});
    let db = it.install(it.db().spec("releaseName", "pg").object(secret)).await;
    let uids = async || {
        it.admin
            .kubectl(&["get", "pvc/data", "cm/login", "cm/pg", "-n", ns, "-o", "jsonpath={..uid}"])
            .await
            .ok()
            .stdout
    };
    let (before, line) = (uids().await, "adopt pg --source HelmRepository/flux-system/charts");
    assert_ends(&it.run(line).await, 1, &["is no orphan"]);
    let _flux = it.flux.run(ns).await;
    it.run("abandon db --reason why --yes").await.ok();
    assert_ends(&it.run("orphans").await, 1, &["helmfence adopt pg"]);

    let file = files.path().join("values.yaml");
    let with_file = format!("{line} --values-file {}", file.display());
    let (bare, adopted) = (it.run(line).await.ok(), it.run(&with_file).await.ok());
    assert!(bare.stdout == adopted.stdout && !adopted.to_string().contains("hunter2"), "{adopted}");
    assert_ends(&it.run(&with_file).await, 2, &["exists"]);

    it.paste(&adopted.stderr, "create that Secret").await.ok();
    let manifest: Value = serde_saphyr::from_str(&adopted.stdout).unwrap();
    assert_eq!(manifest["spec"]["chart"]["spec"]["version"], "1.0.0");
    it.admin.create(&manifest).await.ok();
    eventually("it is adopted", || async { is_ready(&it.get(&db).await) }).await;
    assert_eq!(uids().await, before);
    it.run("orphans").await.ok();
}
