//! Accidents in Git. The protected `db` keeps its HelmRelease and its claim, and its twin does not.

use helmfence_harness::{HelmRelease, condition, eventually, metric_sum};
use serde_json::{Value, json};

use super::fleet::*;
use crate::flux::fixture::*;

#[tokio::test]
async fn a_release_that_leaves_git_stays_until_git_has_it_again_or_lifts_the_label() {
    let fleet = Fleet::labelled().await;
    let (it, ns) = (&fleet.it, &fleet.it.ns);
    let (both, neither) =
        (vec![("root", fleet.pair(|it, _| it))], vec![("root", vec![fleet.settings("apps")])]);
    fleet.deploy(&both).await;
    let (db, (_, twin)) = (fleet.state(ns, "db").await, fleet.state(ns, "twin").await);

    fleet.commit(&neither).await;
    fleet.claim_goes(ns, "twin", &twin).await;
    assert!(
        text(&fleet.record(ns, "twin", "stateful-deleted", "warned").await["reason"])
            .contains("PersistentVolumeClaim")
    );
    fleet.record(ns, "db", "protected-deleted", "denied").await;
    for command in ["status", "explain db", "orphans"] {
        let run = fleet.says(command, "Git no longer has").await;
        assert_ends(
            &run,
            i32::from(command == "orphans"),
            &["put it back in Git", "--unprotect", "helmfence abandon db"],
        );
    }
    eventually("the alert's metric shows it", || async {
        metric_sum(&it.guard.metrics().await, "helmfence_refused_prunes", &[]) > 0.0
    })
    .await;

    fleet.deploy(&both).await;
    assert_eq!(fleet.state(ns, "db").await, db);
    assert_eq!(it.explain().await["detached"], Value::Null);

    let upgraded = fleet.pair(|it, name| it.claim(&format!("{name}-logs")));
    fleet.deploy(&vec![("root", upgraded)]).await;
    assert!(it.claim_in(ns, "db-logs").await.is_some() && fleet.state(ns, "db").await == db);

    fleet.deploy(&vec![("root", fleet.pair(|it, _| it.label(PROTECT, "false")))]).await;
    fleet.record(ns, "db", "protection-lifted", "warned").await;
    fleet.deploy(&neither).await;
    fleet.claim_goes(ns, "db", &db.1).await;
    fleet.record(ns, "db", "stateful-deleted", "warned").await;
}

#[tokio::test]
async fn a_rename_is_reverted_and_the_refusal_removes_what_it_created_without_harm() {
    let fleet = Fleet::labelled().await;
    let (it, ns) = (&fleet.it, &fleet.it.ns);
    let before = vec![("root", fleet.pair(|it, _| it))];
    for kept in ["nothing", "releaseName", "the claim's name"] {
        fleet.deploy(&before).await;
        let (db, (_, twin)) = (fleet.state(ns, "db").await, fleet.state(ns, "twin").await);
        let renamed = |name: &str| {
            let new = HelmRelease::new(ns, &format!("{name}-2"));
            match kept {
                "nothing" => new.claim(&format!("{name}-2")),
                "releaseName" => new.claim(name).spec("releaseName", name),
                _ => new.claim(name),
            }
        };
        let (new, new_twin) =
            (renamed("db").label(PROTECT, "true").build(), renamed("twin").build());
        fleet.commit(&vec![("root", vec![new.clone(), new_twin.clone()])]).await;
        fleet.ready(&new).await;
        fleet.claim_goes(ns, "twin", &twin).await;
        assert_eq!(fleet.state(ns, "db").await, db, "{kept}");

        fleet.commit(&vec![("root", vec![before[0].1[0].clone()])]).await;
        fleet.gone(&new_twin).await;
        let refusal = it.admin.delete(&new).dry_run().await.refused();
        let commands = Vec::from_iter(
            refusal.lines().filter_map(|line| line.strip_prefix("To ")?.split_once(": ")),
        );
        assert_eq!(commands.len(), if kept == "nothing" { 2 } else { 1 }, "{refusal}");
        it.admin.shell(&format!("{} --yes", commands[commands.len() - 1].1)).await.ok();
        fleet.gone(&new).await;
        fleet.deploy(&before).await;
        assert_eq!(fleet.state(ns, "db").await, db, "{kept}");
    }
}

#[tokio::test]
async fn a_move_that_removes_the_namespace_too_keeps_both() {
    let fleet = Fleet::labelled().await;
    let [old, new, twin_old] = ["old", "new", "twin"].map(|prefix| fleet.it.plane.unique(prefix));
    let _flux =
        futures::future::join_all([&old, &new, &twin_old].map(|ns| fleet.it.flux.run(ns))).await;
    let db = |ns: &str| HelmRelease::new(ns, "db").claim("db").label(PROTECT, "true").build();
    let twin = |ns: &str| HelmRelease::new(ns, "twin").claim("twin").build();
    let before =
        vec![("root", vec![namespace(&old), db(&old), namespace(&twin_old), twin(&twin_old)])];
    fleet.deploy(&before).await;
    let uids = fleet.state(&old, "db").await;

    fleet.commit(&vec![("root", vec![namespace(&new), db(&new), twin(&new)])]).await;
    fleet.ready(&db(&new)).await;
    fleet.record(&old, "", "protected-contents", "denied").await;
    fleet.record(&twin_old, "twin", "stateful-deleted", "warned").await;
    fleet.gone(&namespace(&twin_old)).await;
    assert_eq!(fleet.state(&old, "db").await, uids);

    fleet.commit(&before).await;
    let refusal = fleet.it.admin.delete(&db(&new)).dry_run().await.refused();
    fleet.it.paste(&refusal.replace("--unprotect", "--unprotect --yes"), "uninstall it").await.ok();
    fleet.deploy(&before).await;
    assert_eq!(fleet.state(&old, "db").await, uids);
}

#[tokio::test]
async fn a_deleted_renamed_or_bypassed_kustomization_heals_with_no_command() {
    let fleet = Fleet::labelled().await;
    let (it, ns) = (&fleet.it, &fleet.it.ns);
    let under = |name: &'static str| {
        vec![("root", vec![fleet.ks(name), fleet.settings("root")]), (name, fleet.pair(|it, _| it))]
    };
    fleet.deploy(&under("apps")).await;
    let (db, (_, twin)) = (fleet.state(ns, "db").await, fleet.state(ns, "twin").await);

    // A parent that waits is never Ready while its child is being deleted.
    it.admin
        .patch_object(&fleet.ks("root"), &json!({"spec": {"wait": true, "timeout": "30s"}}))
        .await
        .ok();
    fleet.commit(&vec![("root", vec![fleet.settings("root")])]).await;
    fleet.claim_goes(ns, "twin", &twin).await;
    assert!(
        text(&fleet.record(ns, "apps", "stateful-deleted", "warned").await["reason"])
            .contains("/twin")
    );
    let explained = it.run("explain ks/apps").await;
    assert_ends(&explained, 0, &["/db (protected", "abandon ks/apps"]);
    assert_eq!(explained.stdout.matches("waits for HelmRelease").count(), 1, "{explained}");
    assert_ends(&it.run("status").await, 0, &["pruning", "not in Git"]);
    fleet.deploy(&under("apps")).await;
    assert_eq!(fleet.state(ns, "db").await, db, "after the revert");
    let record = fleet.record(ns, "apps", "flux-finalizer-removed", "admitted").await;
    assert!(
        text(&record["reason"]).starts_with("Git has it again")
            && record["rules"].as_array().unwrap().len() == 1,
        "{record}"
    );
    it.admin.patch_object(&fleet.ks("root"), &json!({"spec": {"wait": false}})).await.ok();

    // The twin is in a race from here on, so it is left out.
    let only_db = |name: &'static str| {
        vec![("root", vec![fleet.ks(name)]), (name, vec![fleet.pair(|it, _| it).remove(0)])]
    };
    fleet.deploy(&only_db("apps")).await;
    fleet.deploy(&only_db("data")).await;
    fleet.gone(&fleet.ks("apps")).await;
    assert_eq!(fleet.state(ns, "db").await, db, "after the rename");

    // The new one comes late, so that the old one prunes first.
    let moved = |db: Vec<Value>| {
        vec![
            ("root", vec![fleet.ks("data"), fleet.ks("more")]),
            ("data", vec![fleet.settings("data")]),
            ("more", [vec![fleet.settings("more")], db].concat()),
        ]
    };
    fleet.commit(&moved(vec![])).await;
    fleet.deploy(&moved(vec![fleet.pair(|it, _| it).remove(0)])).await;
    assert_eq!(fleet.state(ns, "db").await, db, "after the move");
}

#[tokio::test]
async fn a_parents_slow_prune_is_not_taken_for_a_revert() {
    let fleet = Fleet::new().await;
    let (it, ns) = (&fleet.it, &fleet.it.ns);
    let slow = with(fleet.settings("slow"), json!({"metadata": {"labels": {"slow": ns}}}));
    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let webhook = json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": ns},
        "webhooks": [{
            "name": "slow.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "failurePolicy": "Ignore", "timeoutSeconds": 10, "objectSelector": {"matchLabels": {"slow": ns}},
            "clientConfig": {"url": format!("https://{}", silent.local_addr().unwrap())},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["DELETE"]}],
        }],
    });
    it.admin.apply(&webhook, "test").await.ok();
    let root = vec![fleet.settings("root"), fleet.ks("apps"), slow];
    let db = fleet.release("db").label(PROTECT, "true").build();
    fleet.deploy(&vec![("root", root.clone()), ("apps", vec![db])]).await;

    let is_deleted = |it: &Value| it["metadata"]["deletionTimestamp"].is_string();
    let (tree, apps) = (vec![("root", root[..1].to_vec())], fleet.ks("apps"));
    let hold_up = async {
        let call = tokio::time::timeout(helmfence_harness::TIMEOUT, silent.accept()).await.unwrap();
        assert!(is_deleted(&it.admin.get_object(&apps).await.ok()));
        call
    };
    let (_call, ()) = tokio::join!(hold_up, fleet.commit(&tree));
    assert!(is_deleted(&it.admin.get_object(&apps).await.body));
}

#[tokio::test]
async fn a_change_that_would_reinstall_stops_the_kustomization_also_behind_a_hold() {
    let fleet = Fleet::labelled().await;
    let (it, ns) = (&fleet.it, &fleet.it.ns);
    let elsewhere = it.plane.namespace("elsewhere").await;
    let tree = |db, twin| {
        vec![
            ("root", vec![fleet.ks("db"), fleet.ks("twin")]),
            ("db", vec![db]),
            ("twin", vec![twin]),
        ]
    };
    let [db, twin, _] =
        <[Value; 3]>::try_from(fleet.pair(|it, name| it.spec("releaseName", name))).unwrap();
    fleet.deploy(&tree(db.clone(), twin.clone())).await;
    let (uids, mut changed_twin) = (fleet.state(ns, "db").await, twin);

    for (is_held, change) in [
        (false, json!({"chart": {"spec": {"chart": "other"}}})),
        (true, json!({"releaseName": "renamed"})),
        (false, json!({"targetNamespace": elsewhere})),
    ] {
        let claim = it.claim_in(ns, "twin").await;
        if is_held {
            it.run("suspend db twin --hold freeze").await.ok();
        }
        changed_twin = with(changed_twin, json!({"spec": change}));
        fleet.commit(&tree(with(db.clone(), json!({"spec": change})), changed_twin.clone())).await;
        fleet
            .until(&fleet.ks("db"), "it is refused", |it| {
                text(&condition(it, "Ready")["message"]).contains("It is protected")
            })
            .await;
        if is_held {
            it.run("resume db twin --hold freeze --reinstall").await.ok();
        }
        fleet.ready(&changed_twin).await;
        if change["targetNamespace"].is_null() {
            fleet.claim_goes(ns, "twin", &claim).await;
        }
        assert_eq!(fleet.state(ns, "db").await, uids, "{change}");
    }
    assert!(it.claim_in(&elsewhere, "twin").await.is_some());
    fleet.record(ns, "twin", "target-changed", "warned").await;
    fleet.deploy(&tree(db.clone(), changed_twin.clone())).await;

    let meant = with(
        db,
        json!({"metadata": {"labels": {PROTECT: "false"}}, "spec": {"releaseName": "pg"}}),
    );
    fleet.deploy(&tree(meant, changed_twin)).await;
    fleet.claim_goes(ns, "db", &uids.1).await;
}
