//! Accidents under the default policy, with no label. Each object keeps its uid, and a revert heals Flux.

use helmfence_harness::{HelmRelease, chart_files, condition, eventually};
use serde_json::{Value, json};

use super::fleet::{Fleet, Tree, is_ready, namespace, retries_prunes, with};
use crate::flux::fixture::{assert_ends, cause, text};
use crate::volumes::operator::crd_of;

#[tokio::test]
async fn what_a_kustomization_applies_outlasts_a_removal_a_rename_and_a_move_of_the_entry_folder() {
    let fleet = Fleet::new().await;
    let (it, ns) = (&fleet.it, &fleet.it.ns);
    let state = vec![fleet.release("db").build(), fleet.database("pg"), fleet.claim("files")];
    let tree = |name: &'static str, objects: &[Value]| -> Tree {
        vec![
            ("root", vec![fleet.ks("middle"), fleet.settings("root")]),
            ("middle", vec![fleet.ks(name)]),
            (name, objects.into()),
        ]
    };
    fleet.deploy(&tree("apps", &state)).await;
    let (uids, data) = (fleet.uids(&state).await, it.claim_in(ns, "files").await);
    let status = it.run("status --all").await;
    assert_ends(
        &status,
        0,
        &[&format!("Cluster/{ns}/pg"), "refused for Flux", "No stateful release is unprotected"],
    );

    fleet.commit(&tree("apps", &[])).await;
    for object in &state {
        fleet.refused(&fleet.ks("apps"), object).await;
    }
    // Flux retries all the time here, and shows no failure while it does.
    it.admin
        .patch_object(&fleet.ks("apps"), &json!({"spec": {"retryInterval": "300ms"}}))
        .await
        .ok();
    for line in
        ["status", "explain db", "explain cluster/pg", "explain pvc/files", "status cluster/pg"]
    {
        assert_ends(&it.run(line).await, 0, &["Git no longer has", "put it back in Git"]);
    }
    if retries_prunes() {
        assert_ends(&it.run("unprotect cluster/pg").await, 2, &["is pending", "pass --yes"]);
    }
    fleet.deploy(&tree("apps", &state)).await;
    assert_eq!(fleet.uids(&state).await, uids, "after an empty folder");

    for name in ["data", "apps"] {
        fleet.deploy(&tree(name, &state)).await;
        fleet.gone(&fleet.ks(if name == "data" { "apps" } else { "data" })).await;
    }
    assert_eq!(fleet.uids(&state).await, uids, "after a rename");

    // With no release below it, only the claim and the database hold the Kustomization up.
    let data_only = tree("apps", &state[1..]);
    let mut both = data_only.clone();
    both[0].1.push(state[0].clone());
    fleet.deploy(&both).await;
    let before = fleet.refusals(ns);
    fleet.commit(&vec![("root", vec![state[0].clone()])]).await;
    fleet.gone(&fleet.ks("middle")).await;
    eventually("the prune is refused", || async { fleet.refusals(ns) >= before + 2 }).await;
    assert_ends(&it.run("explain ks/apps").await, 0, &["/pg (protected", "/files (protected"]);
    fleet.deploy(&both).await;
    assert_eq!(fleet.uids(&state).await, uids, "after the entry folder has moved");
    assert!(data.unwrap().survives());
}

#[tokio::test]
async fn force_replaces_neither_a_claim_nor_a_database_and_the_refusal_has_both_ways_on() {
    let fleet = Fleet::new().await;
    let (it, ns) = (&fleet.it, &fleet.it.ns);
    it.admin.patch_object(&fleet.ks("root"), &json!({"spec": {"force": true}})).await.ok();
    let sized = |size: &str| {
        with(fleet.claim("files"), json!({"spec": {"resources": {"requests": {"storage": size}}}}))
    };
    let state = vec![sized("10Gi"), fleet.database("pg")];
    fleet.deploy(&vec![("root", state.clone())]).await;
    let (uids, data) = (fleet.uids(&state).await, it.claim_in(ns, "files").await.unwrap());

    for (index, changed) in [
        sized("5Gi"),
        with(fleet.database("pg"), json!({"spec": {"engine": 5}})),
        with(fleet.database("pg"), json!({"spec": {"engine": "mysql"}})),
    ]
    .into_iter()
    .enumerate()
    {
        let mut objects = state.clone();
        objects[index.min(1)] = changed.clone();
        fleet.commit(&vec![("root", objects)]).await;
        // A value of the wrong type fails before the API server validates it.
        if index != 1 {
            fleet.refused(&fleet.ks("root"), &changed).await;
        }
        fleet.deploy(&vec![("root", state.clone())]).await;
        assert_eq!(fleet.uids(&state).await, uids, "{changed}");
    }

    let empty = vec![("root", vec![fleet.settings("root")])];
    fleet.commit(&empty).await;
    let message = fleet.refused(&fleet.ks("root"), &state[1]).await;
    let about = |object: &str| {
        message
            .split("[protected-deleted] ")
            .find(|it| it.starts_with(object))
            .unwrap()
            .replace(";\n", "\n")
            .replace(";", "\n")
    };
    it.paste(&about("PersistentVolumeClaim"), "keep it outside Git").await.ok();
    it.paste(&about("Cluster"), "delete it").await.ok();
    fleet.deploy(&empty).await;
    assert!(!fleet.exists(&state[1]).await && it.claim_in(ns, "files").await == Some(data));
}

#[tokio::test]
async fn an_upgrade_drops_no_database_namespace_or_crd_and_a_rollback_takes_only_the_new_object() {
    let fleet = Fleet::new().await;
    let (it, ns) = (&fleet.it, &fleet.it.ns);
    let (far, group) = (it.plane.unique("far"), format!("{ns}.example.com"));
    let crd = crd_of(&group, "Widget");
    let widget = json!({"apiVersion": format!("{group}/v1"), "kind": "Widget", "metadata": {"namespace": ns, "name": "w"}});
    let claim = with(fleet.claim("data"), json!({"metadata": {"namespace": far}}));
    let guarded = [fleet.database("pg"), namespace(&far), crd.clone()];
    let source = json!({"kind": "GitRepository", "name": "git"});
    let chart =
        json!({"spec": {"chart": "./chart", "sourceRef": source, "reconcileStrategy": "Revision"}});
    let release = |objects: &[Value]| {
        let release = HelmRelease::new(ns, "db").spec("chart", chart.clone()).object(claim.clone());
        objects.iter().cloned().fold(release, HelmRelease::object)
    };
    let push = async |release: &HelmRelease, crds: &[Value]| {
        let mut files = chart_files("chart", "app");
        files.extend(crds.iter().map(|it| ("chart/crds/crd.yaml".into(), it.to_string())));
        let objects = [release.clone().build(), widget.clone()];
        let listed = if fleet.exists(&crd).await { &objects[..] } else { &objects[..1] };
        files.push((
            "root/objects.yaml".into(),
            listed.iter().map(|it| format!("---\n{it}\n")).collect(),
        ));
        fleet.git.commit_files(&files).await
    };
    let heals = async |release: &HelmRelease| {
        let revision = push(release, &[]).await;
        fleet
            .until(&fleet.ks("root"), "it has the commit", |it| {
                it["status"]["lastAppliedRevision"] == *revision
            })
            .await;
        let is_current = |it: &Value| {
            text(&it["status"]["history"][0]["chartVersion"]).contains(&revision[10..22])
        };
        fleet
            .until(&release.clone().build(), "it is upgraded", |it| is_ready(it) && is_current(it))
            .await;
    };
    let (good, db) = (release(&guarded), release(&[]).build());
    heals(&good).await;
    heals(&good).await;
    let all = [&guarded[..], &[widget.clone(), claim.clone()]].concat();
    let uids = fleet.uids(&all).await;

    // The CRD moves to `crds/`, which Helm takes for its removal.
    push(&release(&[]), std::slice::from_ref(&crd)).await;
    for object in &guarded {
        fleet.refused(&db, object).await;
    }
    // The inventory has lost them, and a second try is refused all the same.
    let before = fleet.refusals(ns);
    let again =
        json!({"reconcile.fluxcd.io/requestedAt": "again", "reconcile.fluxcd.io/resetAt": "again"});
    it.admin.merge_patch(&db, json!({"metadata": {"annotations": again}})).await.ok();
    eventually("it tries again", || async { fleet.refusals(ns) > before }).await;
    for object in &guarded {
        fleet.refused(&db, object).await;
    }
    assert!(cause(&it.explain().await, "delete-refused").contains("/pg"));
    heals(&good).await;
    assert_eq!(fleet.uids(&all).await, uids);

    let mut renamed = guarded.clone();
    renamed[0] = fleet.database("pg-2");
    push(&release(&renamed).remediation("upgrade", json!({"remediateLastFailure": true})), &[])
        .await;
    fleet
        .until(&db, "it is rolled back", |it| {
            condition(it, "Remediated")["reason"] == "RollbackSucceeded"
        })
        .await;
    assert!(!fleet.exists(&renamed[0]).await);
    heals(&good).await;
    assert_eq!(fleet.uids(&all).await, uids);

    push(&release(&guarded[1..]), &[]).await;
    fleet.refused(&db, &guarded[0]).await;
    let explained = it.run("explain cluster/pg -o json").await.ok().json();
    assert!(text(&explained["ways"][0]["purpose"]).starts_with("keep it"), "{explained:#}");
    it.follow(&explained, "keep it").await;
    fleet.ready(&db).await;
    assert_eq!(fleet.uids(&all).await, uids);
}

#[tokio::test]
async fn the_label_works_on_any_kind_and_spares_what_inherits_it() {
    let fleet = Fleet::new().await;
    let (it, ns) = (&fleet.it, &fleet.it.ns);
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"namespace": ns, "name": "key"}, "stringData": {"key": "hunter2"}});
    let (objects, owner) = ([secret, fleet.database("pg")], fleet.settings("owner"));
    it.plane.apply_all(&objects).await;
    assert_ends(&it.run("protect secret/key cluster/pg").await, 0, &["2 protected"]);
    assert!(it.admin.delete_object(&namespace(ns)).dry_run().await.refused().contains("/pg"));
    for (object, name) in objects.iter().zip(["secret/key", "cluster/pg"]) {
        assert_ends(
            &it.run(&format!("explain {name}")).await,
            0,
            &["has the label", "would be refused."],
        );
        let line = format!(
            "kubectl get {name} -n {ns} -o yaml | helmfence check --old - --delete --object {name}"
        );
        assert_ends(&it.admin.shell(&line).await, 1, &["protected-deleted"]);
        let refusal = it.admin.delete_object(object).await.refused();
        let command =
            refusal.split_once("helmfence unprotect").unwrap().1.split(" && ").next().unwrap();
        it.admin.shell(&format!("helmfence unprotect{command}")).await.ok();
        it.admin.delete_object(object).await.ok();
    }
    assert!(it.guard.records_for(ns, "key").is_empty(), "no Secret reaches the server");

    let uid = it.admin.apply(&owner, "test").await.ok()["metadata"]["uid"].take();
    let owners = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "owner-settings", "uid": uid, "controller": true}]);
    let owned = json!({"metadata": {"labels": {"helmfence.dev/protect": "true"}, "ownerReferences": owners}});
    let [child, claim] =
        [fleet.settings("child"), fleet.claim("data")].map(|it| with(it, owned.clone()));
    it.plane.apply_all(&[child.clone(), claim.clone()]).await;
    it.admin.delete_object(&owner).await.ok();
    fleet.gone(&child).await;
    fleet.record(ns, "data", "protected-deleted", "denied").await;
    assert_ends(&it.run("unprotect pvc/data").await, 2, &["is pending", "garbage collector"]);
    it.admin.delete_object(&claim).await.refused();
    it.run("unprotect pvc/data --yes").await.ok();
}

#[tokio::test]
async fn a_tenants_commands_go_by_the_installed_policy_or_say_that_they_cannot() {
    let it = crate::flux::fixture::Fixture::new().await;
    it.install(it.db()).await;
    let tenant = it.plane.service_account(&it.ns, "tenant").await;
    it.plane.grant_cluster_role_in(&tenant, "edit", &it.ns).await;
    assert_ends(&tenant.shell("helmfence status --all").await, 0, &["stateful", "refused"]);
    assert_ends(&tenant.shell("helmfence uninstall db --dry-run").await, 1, &["is protected"]);
    for line in ["status --all", "uninstall db --dry-run"] {
        let run = tenant.shell(&format!("helmfence {line} --helmfence-namespace elsewhere")).await;
        assert_ends(&run, 1, &["may not read helmfence's policy", "--profile"]);
        assert_eq!(run.stdout, "");
    }
    assert_ends(
        &tenant.shell("echo '# none' | helmfence status --policy -").await,
        2,
        &["is empty"],
    );
}
