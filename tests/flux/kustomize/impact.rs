//! What a delete destroys beyond the object itself.

use helmfence_harness::{HelmRelease, Process, Reply, eventually, volume_claim};
use serde_json::{Value, json};

use super::fleet::*;
use crate::flux::fixture::*;

fn stateful_set(namespace: &str) -> Value {
    let labels = json!({"app": "db"});
    let pod = json!({"containers": [{"name": "db", "image": "db"}]});
    json!({
        "apiVersion": "apps/v1",
        "kind": "StatefulSet",
        "metadata": {"namespace": namespace, "name": "db"},
        "spec": {
            "replicas": 0,
            "serviceName": "db",
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
            "persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"},
        },
    })
}

/// Repeats a dry run of the delete until the server's cache has caught up, and it says these words.
async fn delete_says(it: &Fixture<'_>, object: &Value, words: &str) -> Reply {
    eventually(&format!("the delete says {words:?}"), || async {
        let reply = it.admin.delete_object(object).dry_run().await;
        if reply.warns(words) || reply.message().contains(words) { Ok(reply) } else { Err(reply) }
    })
    .await
}

#[tokio::test]
async fn a_protected_releases_state_is_not_taken_with_a_namespace_a_crd_or_an_operator() {
    let it = Fixture::labelled().await;
    let (ns, group) = (&it.ns, format!("{}.example.com", it.ns));
    let far = it.plane.namespace("far").await;
    let names =
        json!({"metadata": {"name": format!("databases.{group}")}, "spec": {"group": group}});
    let crd = with(crate::volumes::operator::crd(), names);
    let version = json!({"apiVersion": format!("{group}/v1")});
    let database = with(crate::volumes::operator::database(ns, "postgres"), version);
    let operator = it.install(HelmRelease::new(ns, "operator").object(crd.clone())).await;
    let db = HelmRelease::new(ns, "db").label(PROTECT, "true");
    let db = it.create(db.object(database).object(stateful_set(&far))).await;
    it.settle(&db).await;

    let (state, data) = (format!("StatefulSet {far}/db"), format!("Database {ns}/db"));
    let rows = [(namespace(&far), state), (crd, data.clone()), (operator, data.clone())];
    for (object, named) in &rows {
        assert!(delete_says(&it, object, named).await.refused().contains("[protected-contents]"));
    }
    assert_ends(&it.run("uninstall operator --yes").await, 1, &[&data, "unprotect db"]);

    it.run("unprotect db").await.ok();
    for (object, _) in &rows {
        let passes = || async { it.admin.delete_object(object).dry_run().await.is_ok() };
        eventually("the delete passes", passes).await;
    }
}

#[tokio::test]
async fn a_plan_names_the_claims_that_go_with_a_stateful_set() {
    let it = Fixture::labelled().await;
    it.install(HelmRelease::new(&it.ns, "db").object(stateful_set(&it.ns))).await;
    let uid = it.admin.get_object(&stateful_set(&it.ns)).await.ok()["metadata"]["uid"].take();
    // As the StatefulSet controller marks a claim under `whenDeleted: Delete`.
    let owner = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db", "uid": uid});
    for (name, owners) in [("data-db-0", json!([owner])), ("unowned", json!([]))] {
        let metadata = json!({"metadata": {"namespace": it.ns, "ownerReferences": owners}});
        it.admin.apply(&with(volume_claim(name), metadata), "test").await.ok();
    }

    let plan = it.run("uninstall db --dry-run").await;

    assert_ends(&plan, 0, &[&format!("deletes PersistentVolumeClaim {}/data-db-0", it.ns)]);
    assert!(!plan.stdout.contains("unowned"), "{plan}");
}

#[tokio::test]
async fn a_kustomization_is_judged_by_what_its_prune_would_delete() {
    let fleet = Fleet::labelled().await;
    let (it, ns) = (&fleet.it, &fleet.it.ns);
    let claim = with(volume_claim("files"), json!({"metadata": {"namespace": ns}}));
    let keeping = with(fleet.ks("infra"), json!({"spec": {"prune": false}}));
    let needs = json!({"spec": {"dependsOn": [{"name": "infra"}, {"name": "files"}]}});
    let parent = HelmRelease::new(ns, "parent").object(with(fleet.ks("data"), needs)).build();
    let tree = vec![
        ("root", vec![keeping.clone(), fleet.ks("files"), parent.clone()]),
        ("infra", vec![fleet.settings("infra")]),
        ("files", vec![claim.clone()]),
        ("data", vec![fleet.release("db").build()]),
    ];
    fleet.deploy(&tree).await;

    let db = format!("HelmRelease {ns}/db");
    delete_says(it, &parent, &db).await.ok();
    assert_ends(&it.run("uninstall parent --dry-run").await, 0, &[&db]);
    let pruning = delete_says(it, &fleet.ks("files"), &format!("Claim {ns}/files")).await;
    assert!(pruning.warns("[deleted-before-dependents]"), "{pruning}");
    let not_pruning = it.admin.delete_object(&keeping).dry_run().await;
    assert!(not_pruning.is_ok() && !not_pruning.warns("helmfence"), "{not_pruning}");

    // The command stops by itself, so it would with no server.
    let line = "teardown ks/files --ignore-kustomizations --ignore-dependents";
    let (process, terminal) = Process::spawn_at_terminal(&it.command(line));
    eventually("it asks", || async { process.stderr().contains("[y/N]") }).await;
    it.run("protect pvc/files").await.ok();
    terminal.type_line("y");
    let run = process.finish().await;
    assert_ends(&run, 1, &["files is protected"]);
    assert!(!run.to_string().contains("admission webhook") && fleet.exists(&claim).await, "{run}");
}
