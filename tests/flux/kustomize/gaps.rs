//! Data that the default policy protects although no inventory shows it, and entries of `allow-delete` that
//! allow less than they seem to.

use helmfence_harness::{HelmRelease, eventually};
use serde_json::{Value, json};

use super::fleet::*;
use crate::flux::fixture::*;
use crate::volumes::operator::crd_of;

/// Applies an object whose CRD may only just have been created.
async fn apply_once_served(it: &Fixture<'_>, object: &Value) {
    eventually("its kind is served", || async {
        it.admin.apply(object, "person").await.into_result()
    })
    .await;
}

fn custom(api_version: &str, kind: &str, namespace: &str, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"namespace": namespace, "name": name}})
}

#[tokio::test]
async fn an_entry_for_a_namespace_or_in_a_comment_allows_nothing_else_and_mistakes_are_reported() {
    let fleet = Fleet::new().await;
    let (it, ns, pg) = (&fleet.it, &fleet.it.ns, fleet.database("pg"));
    fleet.deploy(&vec![("root", vec![pg.clone()])]).await;

    for (entries, is_allowed) in [
        ("cluster/*".to_owned(), false),
        (format!("# was: x, {ns}/pg"), false),
        (format!("- other/db\n- {ns}/pg"), true),
        (format!("other/db; {ns}/pg"), true),
        (format!("other/db {ns}/pg"), true),
    ] {
        assert!(fleet.allow(&entries).await.warnings.is_empty());
        assert_eq!(fleet.delete_as_flux(&pg).await.is_ok(), is_allowed, "{entries}");
    }

    assert!(fleet.allow(&format!("Cluster {ns}/pg")).await.warns("which allows nothing"));
    fleet.delete_as_flux(&pg).await.refused();
    assert_ends(&it.run("status").await, 0, &["which allows nothing"]);

    fleet.allow("*").await.ok();
    it.guard
        .wait_for_record(ns, "root", |record| {
            text(&record["reason"]).contains(r#"allow-delete to "*""#)
        })
        .await;
    assert_ends(&it.run("status").await, 0, &[r#"has "*", so Flux may delete"#]);
}

#[tokio::test]
async fn flux_deletes_no_namespace_with_a_stray_claim_or_a_labelled_secret_until_one_entry_covers_it()
 {
    let fleet = Fleet::new().await;
    let (it, root) = (&fleet.it, fleet.ks("root"));
    let [with_claim, with_secret] = ["claim", "secret"].map(|prefix| it.plane.unique(prefix));
    let namespaces = [namespace(&with_claim), namespace(&with_secret)];
    fleet.deploy(&vec![("root", namespaces.to_vec())]).await;
    let claim = with(fleet.claim("data-db-0"), json!({"metadata": {"namespace": with_claim}}));
    let secret = with(
        custom("v1", "Secret", &with_secret, "key"),
        json!({"metadata": {"labels": {PROTECT: "true"}}}),
    );
    it.plane.apply_all(&[claim.clone(), secret.clone()]).await;
    it.admin.delete_object(&namespaces[0]).dry_run().await.ok();
    assert!(it.admin.delete_object(&namespaces[1]).dry_run().await.refused().contains("/key"));
    let explained = it.admin.shell(&format!("helmfence explain ns/{with_secret}")).await;
    assert_ends(&explained, 0, &["holds protected data: Secret", "would be refused."]);

    let emptied = vec![("root", vec![fleet.settings("root")])];
    fleet.commit(&emptied).await;
    let message = fleet.refused(&root, &namespaces[0]).await;
    assert!(message.contains(&format!("allow-delete: \"{with_claim}/*\"")), "{message}");
    fleet.uids(&[claim, secret.clone()]).await;

    fleet.allow(&format!("{with_claim}/*, {with_secret}/*")).await.ok();
    fleet.delete_as_flux(&namespaces[1]).await.refused();
    if retries_prunes() {
        fleet.gone(&namespaces[0]).await;
    }
    fleet.uids(&[secret]).await;
}

#[tokio::test]
async fn an_upgrade_drops_no_crd_whose_objects_a_person_has_made() {
    let fleet = Fleet::new().await;
    let (it, ns) = (&fleet.it, &fleet.it.ns);
    let group = format!("{ns}.example.com");
    let (used, unused) = (crd_of(&group, "Widget"), crd_of(&group, "Gadget"));
    let operator = HelmRelease::new(ns, "operator");
    fleet
        .deploy(&vec![(
            "root",
            vec![operator.clone().object(used.clone()).object(unused.clone()).build()],
        )])
        .await;
    let widget = custom(&format!("{group}/v1"), "Widget", ns, "mine");
    apply_once_served(it, &widget).await;
    fleet.says(&format!("explain crd/widgets.{group}"), "be refused for Flux").await;

    let upgraded = operator.build();
    fleet.commit(&vec![("root", vec![upgraded.clone()])]).await;

    fleet.refused(&upgraded, &used).await;
    fleet.gone(&unused).await;
    fleet.uids(&[used, widget]).await;
}

#[tokio::test]
async fn a_server_and_its_database_are_both_refused_and_its_operator_can_delete_a_child_with_the_label()
 {
    let fleet = Fleet::new().await;
    let (it, ns) = (&fleet.it, &fleet.it.ns);
    let kinds = ["MariaDB", "Database"];
    it.plane.apply_all(&kinds.map(|kind| crd_of("k8s.mariadb.com", kind))).await;
    let objects = kinds.map(|kind| custom("k8s.mariadb.com/v1", kind, ns, "shop"));
    fleet.deploy(&vec![("root", objects.to_vec())]).await;
    let uids = fleet.uids(&objects).await;

    fleet.commit(&vec![("root", vec![fleet.settings("root")])]).await;
    for object in &objects {
        fleet.refused(&fleet.ks("root"), object).await;
    }
    assert_eq!(fleet.uids(&objects).await, uids);

    let labelled =
        with(fleet.settings("child"), json!({"metadata": {"labels": {PROTECT: "true"}}}));
    it.admin.apply(&labelled, "operator").await.ok();
    it.admin.delete_object(&labelled).dry_run().await.refused();
    let owner = json!({"apiVersion": "k8s.mariadb.com/v1", "kind": "MariaDB", "name": "shop", "uid": uids[0], "controller": false});
    it.admin
        .apply(
            &with(labelled.clone(), json!({"metadata": {"ownerReferences": [owner]}})),
            "operator",
        )
        .await
        .ok();
    it.admin.delete_object(&labelled).await.ok();
}

#[tokio::test]
async fn a_failed_upgrade_goes_on_once_allow_delete_names_its_release() {
    let fleet = Fleet::new().await;
    let (pg, upgraded) = (fleet.database("pg"), fleet.release("db").build());
    fleet.deploy(&vec![("root", vec![fleet.release("db").object(pg.clone()).build()])]).await;
    fleet.commit(&vec![("root", vec![upgraded.clone()])]).await;
    fleet.refused(&upgraded, &pg).await;

    fleet.allow(&format!("HelmRelease/{}/db", fleet.it.ns)).await.ok();

    fleet.gone(&pg).await;
    fleet.ready(&upgraded).await;
}

#[tokio::test]
async fn status_says_what_it_could_not_tell_of_kustomizations_whose_passes_never_end() {
    let it = Fixture::new().await;
    let time = "2027-01-01T00:00:00Z";
    for name in ["a", "b", "c"] {
        let kustomization =
            it.admin.apply(&helmfence_harness::kustomization(&it.ns, name), "git").await.ok();
        let status = json!({
            "conditions": [{"type": "Reconciling", "status": "True", "reason": "Progressing", "message": "Detecting drift", "lastTransitionTime": time}],
            "history": [{"digest": "sha256:0", "firstReconciled": time, "lastReconciled": time, "lastReconciledDuration": "1s", "lastReconciledStatus": "PruneFailed", "totalReconciliations": 1}],
        });
        it.admin.patch_object_status(&kustomization, &status).await.ok();
        let labels = json!({"kustomize.toolkit.fluxcd.io/name": name, "kustomize.toolkit.fluxcd.io/namespace": it.ns});
        let claim = with(
            helmfence_harness::volume_claim(name),
            json!({"metadata": {"namespace": it.ns, "labels": labels}}),
        );
        it.admin.apply(&claim, "kustomize-controller").await.ok();
    }

    let status = it.run("status").await;

    assert_ends(&status, 0, &["/a fails to prune (its pass has not ended)", "/c fails to prune"]);
    // Otherwise every `status -A` on this cluster would wait too.
    it.admin.kubectl(&["delete", "kustomizations", "--all", "-n", &it.ns]).await.ok();
}

#[tokio::test]
async fn status_agrees_with_the_server_on_a_crd_whose_databases_cannot_be_listed() {
    let guard =
        guard(json!({"readAll": false, "policy": {"statefulKinds": ["Database.example.com"]}}))
            .await;
    let fleet = Fleet::on(Fixture::on(&guard).await).await;
    let (it, crd) = (&fleet.it, crd_of("example.com", "Database"));
    fleet.deploy(&vec![("root", vec![crd.clone()])]).await;
    let refused_for = async |actor: &helmfence_harness::Actor| {
        let line = "helmfence status crd/databases.example.com -o json";
        actor.shell(line).await.ok().json()["objects"][0]["deleteRefusedFor"].take()
    };
    assert!(fleet.delete_as_flux(&crd).await.is_ok());
    assert_eq!(refused_for(&it.admin).await, "nobody");

    // Its objects are stored as v1, and the conversion to the preferred version is down.
    apply_once_served(it, &custom("example.com/v1", "Database", &it.ns, "db")).await;
    let (mut versions, url) = (
        vec![crd["spec"]["versions"][0].clone(); 2],
        format!("https://{}/", helmfence_harness::Port::reserve().address()),
    );
    versions[1] = with(versions[1].take(), json!({"name": "v2", "storage": false}));
    let conversion = json!({"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": {"url": url}}});
    it.admin
        .patch_object(&crd, &json!({"spec": {"versions": versions, "conversion": conversion}}))
        .await
        .ok();
    eventually("its kind cannot be listed", || async {
        it.admin
            .kubectl(&["get", "databases.v2.example.com", "-A"])
            .await
            .stderr
            .contains("conversion webhook")
    })
    .await;

    assert!(!fleet.delete_as_flux(&crd).await.is_ok());
    assert_eq!(refused_for(&it.admin).await, "flux");
}
