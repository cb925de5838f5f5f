//! Protection where the server is down or has just started, and where Flux or its CRD is not there.

use helmfence_harness::{HelmRelease, condition, eventually, kustomization, volume_claim};
use serde_json::json;

use super::fleet::*;
use crate::flux::fixture::*;

#[tokio::test]
async fn with_every_replica_down_a_protected_object_stays_and_its_label_can_be_lifted() {
    let guard = guard(json!({"policy": {"protect": "stateful"}})).await;
    let fleet = Fleet::on(Fixture::on(&guard).await).await;
    let (it, ns) = (&fleet.it, &fleet.it.ns);
    let (db, web) = (fleet.release("db").build(), HelmRelease::new(ns, "web").build());
    let parent = HelmRelease::new(ns, "parent").object(fleet.release("child").build()).build();
    fleet.deploy(&vec![("root", vec![db.clone(), web.clone(), parent.clone()])]).await;
    fleet.ready(&fleet.release("child").build()).await;
    eventually("the parent is refused", || async {
        it.admin.delete(&parent).dry_run().await.message().contains("/child")
    })
    .await;
    assert!(
        cause(&it.run("explain parent -o json").await.json(), "protected-contents")
            .contains("/child")
    );
    it.run(&format!("protect ks/root pvc/db ns/{ns}")).await.ok();
    let uids = fleet.state(ns, "db").await;

    guard.kill().await;
    fleet.push(&vec![("root", vec![parent])]).await;
    fleet.gone(&web).await;
    let claim = with(volume_claim("db"), json!({"metadata": {"namespace": ns}}));
    for object in [&db, &claim, &fleet.ks("root"), &namespace(ns)] {
        assert!(
            it.admin.delete_object(object).await.message().contains("strict.helmfence.dev"),
            "{object}"
        );
    }
    let renamed = json!({"metadata": {"annotations": {"helmfence.dev/override": "why"}}, "spec": {"releaseName": "pg"}});
    assert!(it.admin.merge_patch(&db, renamed).await.message().contains("strict.helmfence.dev"));
    it.set(&db, json!({"maxHistory": 3})).await;
    assert_eq!(fleet.state(ns, "db").await, uids);

    it.run("unprotect db pvc/db --yes").await.ok();
    it.admin.delete(&db).await;
    fleet.claim_goes(ns, "db", &uids.1).await;
}

#[tokio::test]
async fn flux_uninstall_finishes_and_leaves_a_protected_releases_claim() {
    let guard = guard(json!({"policy": {"protect": "all"}})).await;
    let it = Fixture::on(&guard).await;
    it.install(it.db()).await;
    it.install(
        HelmRelease::new("flux-system", "far").spec("targetNamespace", &*it.ns).claim("far"),
    )
    .await;
    it.admin.apply(&kustomization("flux-system", "root"), "test").await.ok();
    let labels = json!({"kustomize.toolkit.fluxcd.io/name": "root", "kustomize.toolkit.fluxcd.io/namespace": "flux-system"});
    let crd = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "helmreleases.helm.toolkit.fluxcd.io"}});
    it.admin
        .patch_object(&crd, &json!({"metadata": {"labels": labels}}))
        .manager("kustomize-controller")
        .await
        .ok();
    it.admin.shell("helmfence protect ks/flux-system/root ns/flux-system").await.ok();
    let claims = [it.claim().await, it.claim_in(&it.ns, "far").await];

    it.admin.flux(&["uninstall", "--silent"]).await.ok();
    eventually("Flux's CRDs and namespace are gone", || async {
        let left = it.admin.shell("kubectl get crd,namespace -o name").await.stdout;
        if left.contains("flux") { Err(left) } else { Ok(()) }
    })
    .await;
    assert_eq!([it.claim().await, it.claim_in(&it.ns, "far").await], claims);
}

#[tokio::test]
async fn the_server_works_without_kustomizations_and_guards_them_once_they_come() {
    const CRD: &str = "kustomizations.kustomize.toolkit.fluxcd.io";
    let guard = guard(json!({})).await;
    let it = Fixture::on(&guard).await;
    let mut crd = it.admin.kubectl(&["get", "crd", CRD, "-o", "json"]).await.json();
    it.install(it.db()).await;
    it.run("protect pvc/data").await.ok();
    assert_ends(&it.admin.kubectl(&["delete", "crd", CRD]).await, 0, &["[crd-deleted]"]);

    guard.restart().await;
    let delete = async || it.admin.delete_object(&namespace(&it.ns)).dry_run().await;
    assert!(delete().await.refused().contains("[protected-contents]"));

    for line in [
        "status --all",
        "explain db",
        "suspend --all --kind all --hold freeze",
        "teardown --suspended abandon --dry-run",
        "orphans",
    ] {
        assert!(!it.run(line).await.ok().stderr.contains("Not checked"), "{line}");
    }
    assert!(!guard.logs().contains("cannot watch Kustomizations"), "{}", guard.logs());

    crd["metadata"] = json!({"name": CRD});
    it.admin.apply(&crd, "test").await.ok();
    eventually("the CRD is served", || async {
        condition(&it.admin.get_object(&crd).await.body, "Established")["status"] == "True"
    })
    .await;
    let other = it.plane.namespace("other").await;
    let apps =
        with(kustomization(&other, "apps"), json!({"metadata": {"labels": {PROTECT: "true"}}}));
    eventually("a Kustomization is accepted", || async {
        it.admin.apply(&apps, "test").await.is_ok()
    })
    .await;
    it.admin.delete_object(&apps).await.refused();
    eventually("the cache has it", || async {
        it.admin.delete_object(&namespace(&other)).dry_run().await.code == 403
    })
    .await;
}
