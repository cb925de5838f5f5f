//! Flux upgrades helmfence from the release that first kept volumes.

use helmfence_harness::eventually;

use crate::cluster::*;
use crate::notes::*;

const FORMAT_3: Version = Version("3a74525");

#[tokio::test]
async fn volumes_that_the_old_version_kept_or_left_waiting_are_restored_by_the_new() {
    let cluster = Cluster::start().await;
    cluster.offer_chart(FORMAT_3).await;
    let tree = cluster.tree().await.with_objects(HELMFENCE, &cluster.flux_yaml(FORMAT_3));
    let with_claims =
        |kept, waiting| with_notes(with_notes(tree.clone(), "kept", kept), "waiting", waiting);
    cluster.bootstrap(&with_claims("old", "old")).await;
    let files = [read_notes(&cluster, "kept").await, read_notes(&cluster, "waiting").await];

    cluster.deploy(&with_claims("new", "old")).await;
    let old_list = format!("{} volume list -n apps -o json", FORMAT_3.program().display());
    cluster.wait_for(&old_list, r#""state": "kept""#).await;
    let before = cluster.type_in(&old_list).await.json()["volumes"][0].take();
    cluster.type_in("flux suspend helmrelease helmfence && kubectl -n helmfence-system scale deployment helmfence --replicas=0").await.ok();
    cluster.wait_for("kubectl -n helmfence-system get pods", "No resources").await;
    cluster.deploy(&with_claims("new", "new")).await;
    cluster.wait_for(&old_list, r#""state": "waiting""#).await;

    cluster.offer_chart(Version::NEW).await;
    let upgraded =
        |tree: crate::tree::Tree| tree.with_objects(HELMFENCE, &cluster.flux_yaml(Version::NEW));
    cluster.push(&upgraded(with_claims("new", "new"))).await;
    cluster
        .wait_for(
            "kubectl -n flux-system get helmrelease helmfence -o jsonpath={.spec.values.image.tag}",
            "new",
        )
        .await;
    cluster
        .type_in("flux reconcile source git helmfence && flux resume helmrelease helmfence")
        .await
        .ok();
    eventually("the new doctor passes", || async {
        let run = cluster.admin.shell("helmfence doctor").await;
        if run.code == 0 { Ok(()) } else { Err(run) }
    })
    .await;

    let after =
        cluster.type_in("helmfence volume list -n apps -o json").await.json()["volumes"][0].take();
    for field in ["claim", "volume", "state", "deletedAt", "expiresAt"] {
        assert_eq!(after[field], before[field], "{field}");
    }
    cluster.deploy(&upgraded(with_claims("old", "old"))).await;
    for (name, file) in ["kept", "waiting"].into_iter().zip(files) {
        cluster.type_in(&format!("helmfence volume restore apps/{name}-old --yes")).await.ok();
        assert_eq!(read_notes(&cluster, name).await, file);
    }
}
