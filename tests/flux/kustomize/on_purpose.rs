//! What the default policy must let through.

use helmfence_harness::{HelmRelease, condition};
use serde_json::{Value, json};

use super::fleet::{Fleet, PROTECT, allowing, namespace, retries_prunes, with};
use crate::flux::fixture::assert_ends;
use crate::volumes::operator::crd_of;

#[tokio::test]
async fn what_holds_no_data_comes_and_goes_with_no_refusal() {
    let fleet = Fleet::new().await;
    let (it, ns) = (&fleet.it, &fleet.it.ns);
    let [empty, preview] = ["empty", "preview"].map(|prefix| it.plane.unique(prefix));
    let _flux = it.flux.run(&preview).await;
    let in_preview = |object| with(object, json!({"metadata": {"namespace": preview}}));
    let invalid = with(fleet.settings("x"), json!({"metadata": {"name": "not valid"}}));
    let remediated =
        HelmRelease::new(ns, "remediated").object(fleet.database("new")).object(invalid);
    let failing = [
        remediated.remediation("install", json!({"remediateLastFailure": true})).build(),
        HelmRelease::new(ns, "unrendered").values(json!({"fail": "no"})).build(),
        HelmRelease::new(ns, "unfetched").chart("missing", "1.0.0").build(),
    ];
    let working = [
        HelmRelease::new(ns, "web").build(),
        namespace(&empty),
        crd_of(&format!("{ns}.example.com"), "Widget"),
        crd_of("minio.min.io", "Tenant"),
        with(namespace(&preview), json!({"metadata": {"labels": {PROTECT: "false"}}})),
        in_preview(fleet.release("db").object(in_preview(fleet.database("pg"))).build()),
        in_preview(fleet.claim("files")),
    ];
    let rest = vec![fleet.claim("files"), fleet.settings("root")];
    fleet.commit(&vec![("root", [&rest, &working[..], &failing[..]].concat())]).await;
    for release in [&working[0], &working[5]] {
        fleet
            .until(release, "it has an inventory", |it| it["status"]["inventory"].is_object())
            .await;
    }
    fleet
        .until(&failing[0], "it is remediated", |it| {
            condition(it, "Remediated")["reason"] == "UninstallSucceeded"
        })
        .await;
    fleet
        .until(&failing[1], "it has failed", |it| {
            condition(it, "Released")["reason"] == "InstallFailed"
        })
        .await;
    fleet
        .until(&failing[2], "it has no chart", |it| condition(it, "Ready")["status"] == "False")
        .await;
    assert!(!fleet.exists(&fleet.database("new")).await);

    it.admin.delete_object(&rest[0]).await.ok();
    fleet.gone(&rest[0]).await;
    fleet.deploy(&vec![("root", rest)]).await;
    for object in working.iter().chain(&failing) {
        fleet.gone(object).await;
    }
    assert_eq!(
        [ns, &empty, &preview].map(|it| fleet.refusals(it)),
        [0; 3],
        "{:#?}",
        ["remediated", "unrendered", "unfetched", "web"].map(|name| it.guard.records_for(ns, name))
    );
}

#[tokio::test]
async fn allow_delete_lets_a_prune_or_an_upgrade_through_whether_it_comes_first_or_last() {
    let fleet = Fleet::new().await;
    let (it, ns) = (&fleet.it, &fleet.it.ns);
    // Flux would try again only in an hour.
    let apps = with(
        fleet.ks("apps"),
        json!({"spec": {"retryInterval": "1h", "dependsOn": [{"name": "root"}]}}),
    );
    let labelled =
        with(fleet.database("labelled"), json!({"metadata": {"labels": {PROTECT: "true"}}}));
    let chart = |objects: &[Value]| {
        objects.iter().cloned().fold(fleet.release("db"), HelmRelease::object).build()
    };
    let tree = |entries: &str, objects: &[Value]| {
        let entries = entries.replace("NS", ns);
        vec![
            ("root", vec![allowing(apps.clone(), &entries)]),
            ("apps", [objects, &[fleet.settings("apps")]].concat()),
        ]
    };
    let [first, last, in_chart] = ["first", "last", "in-chart"].map(|name| fleet.database(name));
    let with_database = chart(std::slice::from_ref(&in_chart));
    fleet
        .deploy(&tree("", &[first.clone(), last.clone(), labelled.clone(), with_database.clone()]))
        .await;

    fleet.deploy(&tree("Cluster/NS/first", &[last.clone(), labelled.clone(), with_database])).await;
    assert!(!fleet.exists(&first).await && fleet.refusals(ns) == 0);
    fleet.record(ns, "first", "stateful-deleted", "warned").await;

    let rest = [labelled.clone(), chart(&[])];
    fleet.commit(&tree("", &rest)).await;
    let message = fleet.refused(&fleet.ks("apps"), &last).await;
    assert!(
        message.contains(&format!("helmfence.dev/allow-delete: \"Cluster/{ns}/last\"")),
        "{message}"
    );
    fleet.refused(&rest[1], &in_chart).await;
    // With no commit, so that only the keeper can have Flux try again.
    it.admin
        .patch_object(&apps, &allowing(json!({}), &format!("{ns}/last,\n{ns}/in-*, hr/{ns}/db")))
        .manager("test")
        .await
        .ok();
    fleet.gone(&in_chart).await;
    if retries_prunes() {
        fleet.gone(&last).await;
    } else {
        fleet.says("status cluster/last", "not in Git").await;
    }
    fleet.ready(&rest[1]).await;
    fleet.says("status", "which Git still has").await;
    assert_ends(&it.run("uninstall db --dry-run").await, 0, &["will be deleted"]);

    fleet.commit(&tree("*", &[])).await;
    fleet.gone(&rest[1]).await;
    fleet.record(ns, "labelled", "protected-deleted", "denied").await;
    fleet.uids(&[labelled]).await;
}

#[tokio::test]
async fn teardown_takes_what_a_kustomization_applies_only_with_unprotect() {
    let fleet = Fleet::new().await;
    let (it, far) = (&fleet.it, fleet.it.plane.unique("far"));
    let state =
        vec![namespace(&far), with(fleet.database("pg"), json!({"metadata": {"namespace": far}}))];
    fleet.deploy(&vec![("root", state.clone())]).await;
    assert_ends(&it.run("teardown ks/root --yes").await, 1, &["pg is protected", "--unprotect"]);
    fleet.uids(&state).await;
    it.run("teardown ks/root --yes --unprotect").await.ok();
    assert!(!fleet.exists(&state[0]).await);
}
