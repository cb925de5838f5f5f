//! Protection against kubectl, and the commands that set it and lift it.

use helmfence_harness::{HelmRelease, eventually, volume_claim};
use serde_json::json;

use super::fleet::*;
use crate::flux::fixture::*;

#[tokio::test]
async fn kubectl_deletes_no_protected_release_by_any_road() {
    let it = Fixture::labelled().await;
    let (ns, _flux) = (&it.ns, it.flux.run(&it.ns).await);
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": ns, "name": "owner"}});
    let uid = it.admin.apply(&owner, "test").await.ok()["metadata"]["uid"].take();
    let db = it.install(it.db().label(PROTECT, "true")).await;
    let twin = it.install(HelmRelease::new(ns, "twin").claim("twin")).await;
    let claim = it.claim().await;
    let owned = json!({"metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": uid}]}});
    it.admin.merge_patch(&db, owned).await.ok();
    it.force(&db, json!({})).await;

    let now = jiff::Timestamp::now();
    for (line, rule) in [
        (
            format!(
                "annotate hr db --overwrite 'helmfence.dev/override=why {now}' -n {ns} && kubectl delete hr db"
            ),
            "[protected-deleted]",
        ),
        ("delete hr --all".to_owned(), "[protected-deleted]"),
        (format!("delete namespace {ns}"), "[protected-contents]"),
        (
            "delete crd helmreleases.helm.toolkit.fluxcd.io --dry-run=server".to_owned(),
            "[protected-contents]",
        ),
    ] {
        assert_ends(&it.admin.shell(&format!("kubectl {line} -n {ns}")).await, 1, &[rule]);
    }
    it.admin.wait_until_gone(&twin).await;
    it.admin.delete_object(&owner).await.ok();
    it.guard
        .wait_for_record(ns, "db", |record| {
            text(&record["user"]).contains("garbage-collector") && record["verdict"] == "denied"
        })
        .await;
    assert_eq!((it.claim().await, it.claim_in(ns, "twin").await), (claim, None));

    let refusal = it.admin.delete_object(&namespace(ns)).await.refused();
    // The garbage collector is still trying, so the command asks.
    assert_ends(&it.paste(&refusal, "lift the protection").await, 2, &["is pending", "--yes"]);
    it.run("unprotect db --yes").await.ok();
    eventually("the namespace may go", || async {
        it.admin.delete_object(&namespace(ns)).await.is_ok()
    })
    .await;
}

#[tokio::test]
async fn a_kustomizations_ordinary_reconcile_causes_no_call() {
    let guard = guard(json!({"policy": {"protect": "stateful"}})).await;
    let fleet = Fleet::on(Fixture::on(&guard).await).await;
    let tree = |replicas: u8| {
        let releases = fleet.pair(|release, _| release.values(json!({"replicas": replicas})));
        vec![("root", vec![fleet.ks("apps")]), ("apps", releases)]
    };
    let before = guard.calls().await;
    fleet.deploy(&tree(1)).await;
    for name in ["root", "apps"] {
        fleet.reconcile(name).await;
    }
    fleet.deploy(&tree(2)).await;
    assert_eq!(guard.calls().await.since(before).total(), 0);
}

#[tokio::test]
async fn a_labelled_claim_or_namespace_is_kept_and_only_those_reach_the_server() {
    let guard = guard(json!({})).await;
    let it = Fixture::on(&guard).await;
    let (ns, db) = (&it.ns, it.install(it.db()).await);
    let claim = |name| with(volume_claim(name), json!({"metadata": {"namespace": ns}}));
    let before = guard.calls().await;
    it.admin.apply(&claim("scratch"), "test").await.ok();
    it.admin.delete_object(&claim("scratch")).await.ok();
    assert_eq!(guard.calls().await.since(before).total(), 0);

    assert_ends(&it.run(&format!("protect pvc/data ns/{ns}")).await, 0, &["2 protected"]);
    assert_ends(&it.run("status").await, 0, &["Namespace/", "PersistentVolumeClaim/"]);
    let refusal = it.admin.delete_object(&claim("data")).await.refused();
    eventually("its release is refused", || async {
        it.admin.delete(&db).dry_run().await.message().contains("[protected-contents]")
    })
    .await;
    assert_ends(&it.run("uninstall db --unprotect --yes").await, 1, &["unprotect pvc/data"]);
    assert_ends(
        &it.run("teardown --delete-namespace --unprotect --dry-run").await,
        1,
        &["is protected"],
    );
    assert!(it.admin.delete_object(&namespace(ns)).await.refused().contains("[protected-deleted]"));
    assert!(it.claim().await.is_some());
    it.paste(&refusal, "delete it").await.ok();
    assert_eq!(it.claim().await, None);

    let mistyped = it.admin.create(&HelmRelease::new(ns, "web").label(PROTECT, "no").build()).await;
    assert!(mistyped.warns(r#"is "no", which counts as "true""#), "{mistyped}");
}

#[tokio::test]
async fn protect_survives_a_reconcile_and_only_an_explicit_command_gets_past_it() {
    let fleet = Fleet::labelled().await;
    let (it, ns) = (&fleet.it, &fleet.it.ns);
    let risky = fleet.release("db").remediation("upgrade", json!({"strategy": "uninstall"}));
    let others = ["queue", "cache", "search"].map(|name| fleet.release(name).build());
    let in_git = fleet.release("labelled").label(PROTECT, "true").build();
    fleet.deploy(&vec![("root", [&[risky.build(), in_git], &others[..]].concat())]).await;
    assert_ends(
        &it.run("status --all").await,
        0,
        &["1 PersistentVolumeClaim", "4 stateful releases are not protected"],
    );

    assert_ends(
        &it.run("protect --all").await,
        0,
        &["5 protected", "remediation.strategy is uninstall", "resource-policy"],
    );
    assert_ends(&it.run("unprotect labelled").await, 0, &["Change it in Git too"]);
    fleet.reconcile("root").await;
    let status = it.run("status --all -o json").await.ok().json();
    assert!(
        status["releases"]
            .as_array()
            .unwrap()
            .iter()
            .all(|it| it["protected"] == "labelled" && it["deleteRefused"] == true),
        "{status:#}"
    );
    assert_eq!(status["unprotectedStateful"], 0);

    it.run("suspend ks/root --hold work").await.ok();
    let claims = async || {
        [
            it.claim_in(ns, "db").await,
            it.claim_in(ns, "queue").await,
            it.claim_in(ns, "cache").await,
            it.claim_in(ns, "search").await,
        ]
        .map(|uid| uid.is_some())
    };
    for line in ["uninstall db --yes", "teardown queue --yes"] {
        assert_ends(&it.run(line).await, 1, &["is protected", "--unprotect"]);
    }
    assert_eq!(claims().await, [true; 4]);
    for line in [
        "uninstall db --unprotect",
        "teardown queue --unprotect",
        "abandon cache search --reason why",
    ] {
        it.run(&format!("{line} --yes")).await.ok();
    }
    assert_eq!(claims().await, [false, false, true, true]);
    assert!(!fleet.exists(&others[1]).await && !fleet.exists(&others[2]).await);
}

#[tokio::test]
async fn protection_that_is_set_during_the_prompt_stops_an_uninstall() {
    let it = Fixture::new().await;
    let (_db, _flux) = (it.install(it.db()).await, it.flux.run(&it.ns).await);
    let (process, terminal) =
        helmfence_harness::Process::spawn_at_terminal(&it.command("uninstall db --unprotect"));
    eventually("it asks", || async { process.stderr().contains("[y/N]") }).await;
    it.run("protect db").await.ok();
    terminal.type_line("y");
    assert_ends(&process.finish().await, 1, &["was protected after the plan was made"]);
    assert!(it.claim().await.is_some());
}

#[tokio::test]
async fn a_change_that_was_pending_before_protection_is_not_resumed_into() {
    let it = Fixture::labelled().await;
    let db = it.install(it.db()).await;
    it.admin.flux(&["suspend", "hr", "db", "-n", &it.ns]).await.ok();
    it.set(&db, json!({"releaseName": "pg"})).await;
    it.run("protect db").await.ok();

    let refusal = it.admin.merge_patch(&db, json!({"spec": {"suspend": null}})).await.refused();
    assert_ends(
        &it.run("resume db --holder flux --reinstall").await,
        1,
        &["left held", "helmfence unprotect db"],
    );
    let claim = it.claim().await;
    it.paste(&refusal, "change it back").await.ok();
    it.set(&db, json!({"suspend": null})).await;
    it.settle(&db).await;
    assert_eq!(it.claim().await, claim);
}

#[tokio::test]
async fn a_waiting_kustomization_goes_by_abandon_or_with_its_namespace() {
    let fleet = Fleet::new().await;
    let (it, data) = (&fleet.it, fleet.it.plane.namespace("data").await);
    let _flux = it.flux.run(&data).await;
    let release =
        |name| vec![HelmRelease::new(&data, name).claim(name).label(PROTECT, "true").build()];
    fleet
        .deploy(&vec![
            ("root", vec![fleet.ks("one"), fleet.ks("two")]),
            ("one", release("one")),
            ("two", release("two")),
        ])
        .await;
    let uids = [fleet.state(&data, "one").await, fleet.state(&data, "two").await];

    fleet.commit(&vec![("root", vec![fleet.ks("two")]), ("two", release("two"))]).await;
    let report = it.run("explain ks/one -o json").await.ok().json();
    let way = report["ways"]
        .as_array()
        .unwrap()
        .iter()
        .map(|way| text(&way["command"]))
        .find(|it| it.contains("abandon"));
    it.admin.shell(&format!("{} --yes", way.unwrap())).await.ok();
    fleet.gone(&fleet.ks("one")).await;

    it.admin.delete_object(&namespace(&it.ns)).await.ok();
    fleet.gone(&namespace(&it.ns)).await;
    assert_eq!([fleet.state(&data, "one").await, fleet.state(&data, "two").await], uids);
}
