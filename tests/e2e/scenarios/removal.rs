//! Removing helmfence, and Flux, on purpose.

use helmfence_harness::eventually;

use crate::cluster::*;
use crate::notes::*;

const DELETE: &str = "kubectl -n flux-system delete helmrelease helmfence";
const UNINSTALL: &str = "helm uninstall helmfence -n helmfence-system --wait";
const GONE: &str = "kubectl get validatingwebhookconfiguration helmfence";

#[tokio::test]
async fn helmfence_goes_only_once_no_data_waits_for_it() {
    let cluster = Cluster::start().await;
    let without_notes = cluster.tree().await;
    let tree = with_notes(without_notes.clone(), "notes", "old");
    cluster.bootstrap(&tree).await;
    let file = read_notes(&cluster, "notes").await;
    let tree = with_notes(tree, "notes", "new");
    cluster.deploy(&tree).await;
    cluster.wait_for("helmfence volume list -n apps", "notes-old").await;

    cluster.push(&tree.clone().without("apps/notes.yaml")).await;
    cluster.wait_for("kubectl -n flux-system get kustomization apps", "[protected-deleted]").await;
    let refused = cluster.type_in(DELETE).await;
    assert!(refused.code == 1 && refused.stderr.contains("HelmRelease apps/notes"), "{refused}");

    // The HelmRelease stays suspended until helmfence is installed again.
    cluster.type_in("flux suspend helmrelease helmfence").await.ok();
    assert_eq!(cluster.type_in(UNINSTALL).await.code, 1);
    let log = cluster.type_in("kubectl -n helmfence-system logs job/helmfence-removal").await.ok();
    assert!(log.stdout.contains("HelmRelease apps/notes"), "{log}");
    cluster.probe().await.expect("helmfence answers");
    cluster
        .type_in("helm rollback helmfence 1 -n helmfence-system --wait --force-conflicts")
        .await
        .ok();
    cluster.type_in("helmfence doctor").await.ok();

    cluster.type_in(advice(&log.stdout, "give up that data")).await.ok();
    cluster.type_in(UNINSTALL).await.ok();
    cluster.wait_for("kubectl -n apps get helmrelease notes", "NotFound").await;

    cluster.type_in("flux resume helmrelease helmfence").await.ok();
    eventually("helmfence answers", || cluster.probe()).await;
    let list = cluster.type_in("helmfence volume list -n apps").await.ok();
    assert!(list.stderr.contains("1 volume will never expire"), "{list}");
    cluster.type_in(&format!("{} --yes", list.stderr.lines().last().unwrap())).await.ok();
    cluster.type_in("helmfence volume restore apps/notes-old --yes").await.ok();
    let tree = with_notes(tree, "notes", "old");
    cluster.deploy(&tree).await;
    assert_eq!(read_notes(&cluster, "notes").await, file);
}

#[tokio::test]
async fn git_can_name_it_a_person_can_delete_it_and_flux_can_be_uninstalled() {
    let cluster = Cluster::start().await;
    let [source, mut release] = cluster.flux_yaml(Version::NEW);
    release["metadata"]["annotations"].take();
    let tree = with_notes(cluster.tree().await, "notes", "data");
    let tree = tree.with_objects(HELMFENCE, &[source.clone(), release]);
    cluster.bootstrap(&tree).await;
    let file = read_notes(&cluster, "notes").await;

    let dropped = tree.clone().with_objects(HELMFENCE, &[source]);
    cluster.push(&dropped).await;
    cluster.wait_for("kubectl -n flux-system get kustomization infra", "[helmfence-removed]").await;
    let named = dropped
        .text("cluster/sync.yaml")
        .replace(r#""*""#, r#""HelmRelease/flux-system/helmfence""#);
    cluster.push(&dropped.clone().with_text("cluster/sync.yaml", named)).await;
    cluster.wait_for(GONE, "NotFound").await;
    cluster.wait_for("kubectl -n flux-system get helmrelease helmfence", "NotFound").await;

    cluster.deploy(&tree).await;
    eventually("helmfence answers", || cluster.probe()).await;
    cluster.type_in(DELETE).await.ok();
    cluster.wait_for(GONE, "NotFound").await;

    cluster.deploy(&tree).await;
    eventually("helmfence answers", || cluster.probe()).await;
    let refused = cluster.type_in("kubectl delete namespace flux-system").await;
    cluster.type_in(&format!("{} --silent", advice(&refused.stderr, "remove Flux"))).await.ok();
    cluster.wait_for("kubectl get namespace flux-system", "NotFound").await;
    assert_eq!(read_notes_again(&cluster, "notes").await, file);
}
