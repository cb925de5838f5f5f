//! The order that releases get from their Kustomizations and parent charts.

use helmfence_harness::{HelmRelease, Process, Run, eventually};
use serde_json::{Value, json};

use super::fleet::*;
use crate::flux::fixture::*;

fn events(run: &Run) -> Vec<Value> {
    run.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn waves(run: &Run) -> String {
    let names = |wave: &Value| {
        Vec::from_iter(
            wave.as_array().unwrap().iter().map(|id| text(id).rsplit('/').next().unwrap()),
        )
        .join(" ")
    };
    Vec::from_iter(events(run)[0]["waves"].as_array().unwrap().iter().map(names)).join(", ")
}

#[tokio::test]
async fn releases_inherit_their_order_and_their_dependents() {
    let fleet = Fleet::labelled().await.with_stack().await;
    let (it, ns) = (&fleet.it, &fleet.it.ns);
    let deleted = it.admin.delete((ns, "operator")).dry_run().await;
    assert!(
        ["[deleted-before-dependents]", "/db", "/child", "/parent"]
            .iter()
            .all(|words| deleted.warns(words)),
        "{deleted}"
    );
    assert_eq!(
        waves(&it.run("teardown --ignore-kustomizations --dry-run -o json").await.ok()),
        "child, db parent, operator"
    );
    assert_eq!(
        it.run("teardown --ignore-kustomizations --graph")
            .await
            .ok()
            .stdout
            .matches("-->|needs|")
            .count(),
        4
    );
    assert_ends(
        &it.run("teardown child --dry-run").await,
        1,
        &["would be created again by HelmRelease"],
    );
    assert_ends(
        &it.run("uninstall parent --dry-run").await,
        0,
        &["stateful releases below it", "/child"],
    );

    assert_ends(
        &it.run("suspend operator --hold freeze").await,
        0,
        &["goes on upgrading", "/db", "--with-dependents"],
    );
    let held = it.run("suspend operator --hold freeze --with-dependents").await.ok();
    assert!(
        held.stdout.contains("4 suspended") && !held.stderr.contains("goes on upgrading"),
        "{held}"
    );
    assert_eq!(
        waves(&it.run("rollout --hold freeze -o json").await.ok()),
        "operator, child db, parent"
    );
}

#[tokio::test]
async fn a_kustomization_is_torn_down_in_order_with_what_flux_would_have_pruned() {
    let fleet = Fleet::new().await;
    let (it, ns, extra) = (&fleet.it, &fleet.it.ns, fleet.it.plane.unique("extra"));
    let kept = with(
        fleet.settings("kept"),
        json!({"metadata": {"annotations": {"kustomize.toolkit.fluxcd.io/prune": "disabled"}}}),
    );
    let mut tree = fleet.stack();
    tree[3].1.extend([kept.clone(), namespace(&extra)]);
    fleet.deploy(&tree).await;
    fleet.ready(&fleet.release("child").build()).await;
    assert_ends(
        &it.run("teardown ks/apps --yes").await,
        1,
        &["would be created again by Kustomization"],
    );
    it.run("protect ks/data db").await.ok();
    assert_ends(
        &it.run("teardown ks/root --dry-run").await,
        1,
        &["/data is protected", "/db is protected", "data-settings", "leaves ConfigMap"],
    );

    // What a Kustomization applies during the prompt was not confirmed.
    let (process, terminal) =
        Process::spawn_at_terminal(&it.command("teardown ks/root --unprotect"));
    eventually("it asks", || async {
        process.stderr().contains("4 HelmReleases, 4 Kustomizations and 4 other objects")
    })
    .await;
    tree[3].1.push(fleet.settings("late"));
    fleet.deploy(&tree).await;
    terminal.type_line("y");
    assert_ends(&process.finish().await, 1, &["has applied ConfigMap", "--hold=teardown"]);
    assert!(it.claim_in(ns, "db").await.is_some());

    let run = it.run("teardown ks/root --unprotect --yes -o json").await.ok();
    assert_eq!(waves(&run), "child, db parent, operator");
    let deleted = events(&run)
        .into_iter()
        .filter(|event| event["type"] == "deleted" && event["kustomization"].is_string());
    assert_eq!(
        Vec::from_iter(deleted.map(|it| text(&it["kustomization"]).replace(&format!("{ns}/"), ""))),
        ["data", "infra", "apps", "root"]
    );
    assert_eq!([it.claim_in(ns, "db").await, it.claim_in(ns, "child").await], [None, None]);
    for (object, stays) in [
        (kept, true),
        (fleet.settings("late"), false),
        (fleet.settings("root"), false),
        (namespace(&extra), false),
    ] {
        assert_eq!(fleet.exists(&object).await, stays, "{object}");
    }
    assert!(!it.is_recorded_as_orphan("data").await);
    assert_ends(&it.run("teardown ks/root --yes").await, 0, &["is already gone"]);
}

#[tokio::test]
async fn a_parent_chart_goes_after_its_child_and_an_abandoned_one_leaves_it() {
    for is_abandoned in [false, true] {
        let it = Fixture::labelled().await;
        let (ns, _flux) = (&it.ns, it.flux.run(&it.ns).await);
        let child = it.db().build();
        it.install(HelmRelease::new(ns, "parent").object(child.clone())).await;
        eventually("the child is installed", || async { is_ready(&it.get(&child).await) }).await;
        let web = it.install(HelmRelease::new(ns, "web").depends_on(&child)).await;
        if is_abandoned {
            it.run("suspend parent --hold leaving").await.ok();
        }
        let run = it.run("teardown --suspended=abandon --yes -o json").await.ok();
        assert_eq!(waves(&run), if is_abandoned { "parent web" } else { "web, db, parent" });
        assert_eq!(
            (
                it.claim().await.is_some(),
                it.admin.exists(&child).await,
                it.admin.exists(&web).await
            ),
            (is_abandoned, is_abandoned, false)
        );
    }
}

#[tokio::test]
async fn a_thaw_shows_what_was_failing_and_can_go_on_around_it() {
    let it = Fixture::new().await;
    let (ns, _flux) = (&it.ns, it.flux.run(&it.ns).await);
    let release = |name| HelmRelease::new(ns, name);
    let (broken, sound) = (it.install(release("broken")).await, it.install(release("sound")).await);
    let (blocked, free) = (
        it.install(release("blocked").depends_on(&broken)).await,
        it.install(release("free").depends_on(&sound)).await,
    );
    let invalid =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "Not valid"}});
    it.set(&broken, json!({"values": {"objects": [invalid]}})).await;
    eventually("it has failed", || async {
        helmfence_harness::condition(&it.get(&broken).await, "Ready")["reason"] == "UpgradeFailed"
    })
    .await;
    it.run("suspend --all --hold freeze").await.ok();

    assert_ends(
        &it.run("rollout --hold freeze --dry-run").await,
        0,
        &["/broken is already failing"],
    );
    assert_ends(
        &it.run("rollout --hold freeze --keep-going").await,
        1,
        &["2 done, 1 failed, 1 not started"],
    );
    assert_eq!(
        [&it.get(&blocked).await["spec"]["suspend"], &it.get(&free).await["spec"]["suspend"]],
        [&json!(true), &Value::Null]
    );
}
