//! Kustomizations as guarded objects, and releases as their parents deliver them.

use helmfence_harness::HelmRelease;
use serde_json::{Value, json};

use super::fleet::*;
use crate::flux::fixture::*;

/// The last word of each row's name, up to the summary.
fn names(stdout: &str) -> Vec<&str> {
    stdout.lines().filter_map(|line| line.split_once('/')?.1.split(' ').next()).collect()
}

#[tokio::test]
async fn a_freeze_goes_down_the_tree_lasts_and_thaws_upward() {
    let fleet = Fleet::new().await.with_stack().await;
    let (it, ns) = (&fleet.it, &fleet.it.ns);

    it.run("suspend ks/data --hold backup --reason restoring").await.ok();
    fleet.reconcile("apps").await;
    let resumed = it.admin.flux(&["resume", "ks", "data", "-n", ns, "--timeout=5s"]).await;
    assert!(resumed.to_string().contains("[hold-lifted] Kustomization"), "{resumed}");
    let status = it.run("status --hold backup -o json").await.ok().json();
    let data = &status["kustomizations"][0];
    assert_eq!(
        (&status["releases"], &data["name"], &data["fences"]),
        (&json!([]), &json!("data"), &json!([]))
    );
    assert_eq!(data["holders"][0]["by"], it.admin.name());
    it.paste(&resumed.to_string(), "give up only hold backup").await.ok();

    let frozen = it.run("suspend --all --kind all --hold freeze").await.ok();
    assert_eq!(
        names(&frozen.stdout),
        ["root", "apps", "infra", "data", "operator", "parent", "child", "db"]
    );
    let mut more = fleet.stack();
    more[3].1.push(fleet.release("late").build());
    fleet.push(&more).await;
    assert_ends(&it.run("status").await, 0, &["KUSTOMIZATION", "hold freeze"]);
    assert_ends(
        &it.run("rollout --hold freeze --dry-run").await,
        0,
        &["leaves the hold on Kustomizations"],
    );

    let thawed = it.run("resume --all --kind all --hold freeze").await.ok();
    assert_eq!(
        names(&thawed.stdout),
        ["child", "db", "operator", "parent", "data", "apps", "infra", "root"]
    );
    fleet.deploy(&more).await;
}

#[tokio::test]
async fn explain_follows_the_chain_up_to_what_keeps_git_away() {
    let fleet = Fleet::new().await.with_stack().await;
    let (it, ns) = (&fleet.it, &fleet.it.ns);

    it.run("suspend ks/apps --hold migration --reason moving").await.ok();
    for name in ["db", "child"] {
        let report = it.run(&format!("explain {name} -o json")).await.ok().json();
        let words = cause(&report, "parent-suspended");
        assert!(
            ["/apps, 2 levels up", "moving", it.admin.name(), "since 20"]
                .iter()
                .all(|it| words.contains(it)),
            "{words}"
        );
    }
    it.follow(&it.explain().await, "give up only hold migration").await;

    it.admin.flux(&["suspend", "source", "git", "git", "-n", ns]).await.ok();
    let report = it.explain().await;
    assert!(
        cause(&report, "source-suspended").contains("suspended by flux, at least since"),
        "{report:#}"
    );
    let resume = format!("flux resume source git git -n {ns}");
    assert!(report["ways"].to_string().contains(&resume), "{report:#}");
    it.admin.shell(&resume).await.ok();

    let mut broken = fleet.stack();
    broken[0].1.push(json!({"apiVersion": "example.com/v1", "kind": "Unknown", "metadata": {"namespace": ns, "name": "x"}}));
    fleet.push(&broken).await;
    fleet.says("explain db", "/root, 3 levels up. It has been failing since").await;
}

#[tokio::test]
async fn a_delete_that_skips_a_prune_is_recorded_and_orphans_finds_what_it_left() {
    let fleet = Fleet::labelled().await;
    let (it, ns) = (&fleet.it, &fleet.it.ns);
    let cases = [
        ("suspended", json!({}), true),
        ("tenant", json!({"serviceAccountName": "tenant"}), true),
        ("unpruned", json!({"prune": false}), false),
        ("orphaning", json!({"deletionPolicy": "Orphan"}), false),
        ("ordinary", json!({}), false),
    ];
    let tenant = it.plane.service_account(ns, "tenant").await;
    it.plane.grant_cluster_role(&tenant, "cluster-admin").await;
    let mut tree = vec![(
        "root",
        Vec::from_iter(
            cases.iter().map(|(name, spec, _)| with(fleet.ks(name), json!({"spec": spec}))),
        ),
    )];
    tree.extend(cases.iter().map(|(name, ..)| (*name, vec![fleet.release(name).build()])));
    fleet.deploy(&tree).await;
    it.run("suspend ks/suspended --hold work").await.ok();
    it.admin.kubectl(&["delete", "sa", "tenant", "-n", ns]).await.ok();
    it.run("orphans").await.ok();

    let warned = it.admin.delete_object(&fleet.ks("root")).await;
    assert!(
        warned.warns("[stateful-deleted]")
            && warned.warns("/ordinary")
            && !warned.warns("/suspended")
            && !warned.warns("/unpruned"),
        "{warned}"
    );
    for (name, ..) in &cases {
        fleet.gone(&fleet.ks(name)).await;
    }
    fleet.gone(&fleet.release("ordinary").build()).await;
    for (name, _, is_lost) in cases {
        assert_eq!(it.is_recorded_as_orphan(name).await, is_lost, "{name}");
        assert_eq!(it.claim_in(ns, name).await.is_some(), name != "ordinary", "{name}");
    }
    let found = it.run("orphans -o json").await.json();
    let left = Vec::from_iter(
        found["unmanaged"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| text(&it["object"]).rsplit('/').next().unwrap()),
    );
    assert_eq!(left, ["orphaning", "suspended", "tenant", "unpruned"]);

    let log = Vec::from_iter(it.guard.records().iter().map(Value::to_string)).join("\n");
    let audit = async |args: &[&str]| {
        it.admin
            .run_with_stdin(HELMFENCE, &[&["audit", "-", "-n", ns], args].concat(), &log)
            .await
            .ok()
            .stdout
    };
    assert!(
        audit(&["ks/tenant"]).await.lines().skip(1).all(|row| row.contains("/tenant"))
            && audit(&["ks/tenant"]).await.contains("orphaned")
    );
    assert!(!audit(&["--kind", "helmrelease"]).await.contains("ks/"));
}

#[tokio::test]
async fn a_deleted_parent_chart_names_the_child_that_it_waits_for() {
    let it = Fixture::new().await;
    let child = HelmRelease::new(&it.ns, "child").finalizer("example.com/slow");
    let parent = HelmRelease::new(&it.ns, "db").object(child.clone().build());
    let parent = it.install(parent).await;
    it.admin.delete(&child.build()).await.ok();
    it.admin.delete(&parent).await.ok();
    let report = it.explain().await;
    assert!(text(&report["waitsFor"]).contains("/child (still being deleted)"), "{report:#}");
    let explained = it.run("explain db").await;
    assert_eq!(explained.stdout.matches("waits for HelmRelease").count(), 1, "{explained}");
    assert_ends(&it.follow(&report, "see what HelmRelease").await, 0, &["example.com/slow"]);
}

#[tokio::test]
async fn ks_is_a_kind_also_where_a_namespace_has_that_name() {
    let it = Fixture::new().await;
    it.plane.ensure_namespace("ks").await;
    let release = it.install(HelmRelease::new("ks", "ambiguous")).await;
    assert_ends(&it.run("suspend ks/ambiguous --hold a").await, 1, &["there is no Kustomization"]);
    it.admin.shell("helmfence suspend ambiguous -n ks --hold a").await.ok();
    assert_eq!(it.get(&release).await["spec"]["suspend"], true);

    it.admin.apply(&helmfence_harness::kustomization(&it.ns, "ambiguous"), "test").await.ok();
    for line in [
        "explain ks/ambiguous",
        "explain kustomization/ambiguous",
        "explain ambiguous --kind kustomization",
    ] {
        assert_ends(&it.run(line).await, 0, &["Kustomization"]);
    }
    assert_ends(&it.run("explain ambiguous").await, 1, &["there is no HelmRelease"]);
}
