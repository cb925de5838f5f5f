//! An application that writes one file into an empty volume, and prints that file whenever it starts.

use anyhow::ensure;
use helmfence_harness::eventually;
use serde_json::json;

use crate::cluster::{Cluster, release, with_chart};
use crate::tree::Tree;

/// Adds the HelmRelease `apps/NAME`, whose claim is `NAME-CLAIM`.
pub fn with_notes(tree: Tree, name: &str, claim: &str) -> Tree {
    let release = release(name, "notes", json!({"claim": claim}));
    with_chart(tree, "notes").with_objects(&format!("apps/{name}.yaml"), &[release])
}

/// What its one pod has found in the volume.
pub async fn read_notes(cluster: &Cluster, name: &str) -> String {
    eventually(&format!("one pod of {name} has read its file"), || async {
        let pods =
            cluster.admin.shell(&format!("kubectl -n apps get pods -l app={name} -o name")).await;
        ensure!(pods.stdout.lines().count() == 1, "{pods}");
        let log = cluster.admin.kubectl(&["-n", "apps", "logs", pods.stdout.trim()]).await;
        ensure!(log.code == 0 && !log.stdout.is_empty(), "{log}");
        Ok(log.stdout)
    })
    .await
}

/// The same from a new pod, so that the answer comes from the disk.
pub async fn read_notes_again(cluster: &Cluster, name: &str) -> String {
    cluster.admin.shell(&format!("kubectl -n apps delete pods -l app={name}")).await.ok();
    read_notes(cluster, name).await
}
