//! A chart's own PostgreSQL, with a generated password and key, comes back after each accident.

use helmfence_harness::Chat;
use serde_json::{Value, json};

use crate::cluster::*;
use crate::postgres::Client;
use crate::tree::Tree;

const DB: &str = "apps/db.yaml";

fn with_db(tree: &Tree, name: &str, values: Value) -> Tree {
    let mut release = release(name, "postgres", values);
    release["spec"]["upgrade"]["remediation"] = json!({"retries": 1, "strategy": "uninstall"});
    tree.clone().with_objects(DB, &[release])
}

fn allowing(tree: &Tree, entries: &str) -> Tree {
    let mut objects = helmfence_harness::yaml_documents(tree.text("cluster/sync.yaml"));
    objects[1]["metadata"]["annotations"]["helmfence.dev/allow-delete"] = entries.into();
    tree.clone().with_objects("cluster/sync.yaml", &objects)
}

/// Gives the tree without `db`, and a client that has written 1,000 rows to its first pod.
async fn start_with_db(cluster: &Cluster, values: Value) -> (Tree, Client<'_>) {
    let tree = with_chart(cluster.tree().await, "postgres");
    cluster.bootstrap(&with_db(&tree, "db", values)).await;
    let client = Client::with_password_in(cluster, "db-auth", "postgres").await;
    client.write_rows("pod/db-0", 1000).await;
    (tree, client)
}

async fn retire(cluster: &Cluster, tree: &Tree) {
    cluster.deploy(&allowing(tree, "HelmRelease/apps/db")).await;
    cluster.wait_for("kubectl -n apps get pods", "No resources found").await;
}

/// The rows are back, and stay through an upgrade that restarts the pod.
async fn assert_back(
    cluster: &Cluster,
    tree: &Tree,
    client: &Client<'_>,
    name: &str,
    mut values: Value,
) {
    let pod = format!("pod/{name}-0");
    client.assert_rows(&pod, 1000).await;
    values["revision"] = 2.into();
    cluster.deploy(&with_db(tree, name, values)).await;
    cluster.wait_for(&format!("kubectl -n apps get {pod} --show-labels"), "revision=2").await;
    client.assert_rows(&pod, 1000).await;
    assert_eq!(cluster.advised().await, [""; 0]);
}

#[tokio::test]
async fn a_retirement_that_is_reverted() {
    let cluster = Cluster::start().await;
    let (tree, client) = start_with_db(&cluster, json!({})).await;
    retire(&cluster, &tree).await;
    cluster.deploy(&with_db(&tree, "db", json!({}))).await;
    client.wait_until_locked_out("pod/db-0").await;

    cluster.follow_status().await;

    assert_back(&cluster, &tree, &client, "db", json!({})).await;
}

/// The server finds notification-controller by its Service, with no setting.
#[tokio::test]
async fn an_uninstall_remediation_that_the_chat_hears_of() {
    let cluster = Cluster::start().await;
    let (tree, client) = start_with_db(&cluster, json!({})).await;
    let chat = Chat::start();
    let tree = tree.with_objects("apps/chat.yaml", &chat.manifests(NODE, "apps", &["HelmRelease"]));
    cluster.deploy(&with_db(&tree, "db", json!({}))).await;

    cluster.push(&with_db(&tree, "db", json!({"broken": true}))).await;

    let event = chat.wait_for("VolumeLost").await;
    println!("{}", event["message"]);
    cluster.deploy(&with_db(&tree, "db", json!({}))).await;
    cluster.type_in(&format!("{} --yes", Chat::command_in(&event))).await.ok();
    assert_back(&cluster, &tree, &client, "db", json!({})).await;
}

#[tokio::test]
async fn a_rename_with_move() {
    let cluster = Cluster::start().await;
    let (tree, client) = start_with_db(&cluster, json!({})).await;
    let renamed = with_db(&tree, "postgres", json!({}));
    cluster.push(&renamed).await;
    client.wait_until_locked_out("pod/postgres-0").await;
    cluster.wait_for("kubectl -n apps get helmrelease postgres", "install succeeded").await;

    cluster.type_in("helmfence move db --into postgres -n apps --yes").await.ok();

    assert_back(&cluster, &tree, &client, "postgres", json!({})).await;
    cluster.wait_for("kubectl -n apps get pod db-0", "NotFound").await;
}

#[tokio::test]
async fn a_stateful_set_of_three() {
    let cluster = Cluster::start().await;
    let three = json!({"replicas": 3});
    let (tree, client) = start_with_db(&cluster, three.clone()).await;
    let others = [("pod/db-1", 1001), ("pod/db-2", 1002)];
    for (pod, rows) in others {
        client.write_rows(pod, rows).await;
    }
    cluster.type_in("kubectl -n apps delete pvc,pod -l app=db").await.ok();
    cluster.wait_for("helmfence volume list -n apps | grep -c data-db-", "3").await;
    cluster.wait_for("kubectl -n apps get statefulset db", "3/3").await;

    cluster.type_in("helmfence volume restore --all -n apps --yes").await.ok();

    for (pod, rows) in others {
        client.assert_rows(pod, rows).await;
    }
    assert_back(&cluster, &tree, &client, "db", three).await;
}

#[tokio::test]
async fn a_deleted_namespace_before_and_after_the_revert() {
    let cluster = Cluster::start().await;
    let (tree, client) = start_with_db(&cluster, json!({})).await;
    let other =
        with_db(&tree, "db", json!({})).with_objects("apps/other.yaml", &[namespace("other")]);
    let without = allowing(&other.clone().without(DB).without("apps/namespace.yaml"), "apps/*");
    for restores_first in [true, false] {
        cluster.deploy(&without).await;
        cluster.wait_for("kubectl get namespace apps", "NotFound").await;
        cluster.wait_for("helmfence volume list -n apps", "data-db-0").await;

        if restores_first {
            cluster.type_in("helmfence restore db -n apps --yes").await.ok();
            cluster.deploy(&other).await;
        } else {
            cluster.deploy(&other).await;
            client.wait_until_locked_out("pod/db-0").await;
            cluster.follow_status().await;
        }

        client.assert_rows("pod/db-0", 1000).await;
    }
    assert_back(&cluster, &tree, &client, "db", json!({})).await;
}

#[tokio::test]
async fn an_upgrade_that_drops_only_the_secret() {
    let cluster = Cluster::start().await;
    let (tree, client) = start_with_db(&cluster, json!({})).await;
    let values = json!({"existingSecret": true});
    cluster.deploy(&with_db(&tree, "db", values.clone())).await;
    cluster.wait_for("kubectl -n apps get secret db-auth", "NotFound").await;

    cluster.follow_status().await;

    assert_back(&cluster, &tree, &client, "db", values).await;
}
