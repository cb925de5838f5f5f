//! One commit forgets or renames everything, helmfence and Flux included.

use std::time::Duration;

use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::cluster::*;
use crate::notes::*;
use crate::tree::Tree;

/// Long enough for Flux to uninstall helmfence and to retry its prunes several times.
const AFTERMATH: Duration = Duration::from_secs(120);

#[tokio::test]
async fn helmfence_from_flux_yaml_outlives_them() {
    let cluster = Cluster::start().await;
    outlives_both_accidents(&cluster, cluster.tree().await).await;
}

#[tokio::test]
async fn helmfence_from_install_yaml_outlives_them() {
    let cluster = Cluster::start().await;
    let tree = cluster.tree().await.with_text(HELMFENCE, Version::NEW.install_yaml());
    outlives_both_accidents(&cluster, tree).await;
}

/// Nothing marks it against a prune, it has the label `protect: "false"`, and `infra` allows `*`.
#[tokio::test]
async fn helmfence_from_the_users_own_release_outlives_them() {
    let cluster = Cluster::start().await;
    let [mut source, shipped] = cluster.flux_yaml(Version::NEW);
    source["metadata"] = json!({"namespace": "security", "name": "helmfence"});
    let mut release = shipped.clone();
    let labels = json!({"helmfence.dev/protect": "false"});
    release["metadata"] = json!({"namespace": "security", "name": "guard", "labels": labels});
    release["spec"] = json!({"interval": "10m", "chart": shipped["spec"]["chart"], "values": shipped["spec"]["values"]});
    let tree =
        cluster.tree().await.with_objects(HELMFENCE, &[namespace("security"), source, release]);
    outlives_both_accidents(&cluster, tree).await;
}

async fn outlives_both_accidents(cluster: &Cluster, tree: Tree) {
    let tree = with_notes(tree, "notes", "data");
    cluster.bootstrap(&tree).await;
    let file = read_notes(cluster, "notes").await;
    cluster.type_in("helmfence doctor").await.ok();

    let emptied = tree.clone().with_text(ENTRY, "resources: []\n");
    let renamed = cluster.with_kustomizations(tree.clone(), ["cluster", "platform", "products"]);
    for (accident, heals_by_itself) in [(emptied, false), (renamed, true)] {
        cluster.push(&accident).await;
        let end = Instant::now() + AFTERMATH;
        while Instant::now() < end {
            cluster.probe().await.expect("helmfence answers");
            sleep(Duration::from_secs(2)).await;
        }
        cluster.type_in("kubectl get kustomizations,helmreleases -A | cut -c1-200").await;
        assert_eq!(read_notes_again(cluster, "notes").await, file);
        if heals_by_itself {
            cluster.deploy(&accident).await;
        } else {
            cluster
                .wait_for("kubectl -n flux-system get kustomization flux-system", "[flux-removed]")
                .await;
        }

        cluster.deploy(&tree).await;

        assert_eq!(read_notes_again(cluster, "notes").await, file);
        cluster.type_in("helmfence doctor").await.ok();
    }
}
