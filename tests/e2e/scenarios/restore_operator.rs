//! A database under the real CloudNativePG operator.

use helmfence_harness::{eventually, repository, yaml_documents};
use serde_json::json;

use crate::cluster::*;
use crate::postgres::Client;
use crate::tree::Tree;

const PRIMARY: &str = "service/pg-rw";
const REPLICA: &str = "service/pg-ro";

async fn install_operator(cluster: &Cluster) {
    let path = repository().join(".tools/cloudnative-pg/operator.yaml");
    let mut objects = yaml_documents(&std::fs::read_to_string(path).unwrap());
    let deployment = objects.iter_mut().find(|object| object["kind"] == "Deployment").unwrap();
    let container = &mut deployment["spec"]["template"]["spec"]["containers"][0];
    let image = "localhost/cloudnative-pg:latest";
    (container["image"], container["imagePullPolicy"]) = (image.into(), "Never".into());
    container["resources"] = json!({});
    let mut variables = container["env"].as_array_mut().unwrap().iter_mut();
    variables.find(|it| it["name"] == "OPERATOR_IMAGE_NAME").unwrap()["value"] = image.into();
    let manifests = Tree::default().with_objects("operator", &objects);
    eventually("the operator is applied", || cluster.apply(manifests.text("operator"))).await;
    cluster.wait_for("kubectl -n cnpg-system get deployments", "1/1").await;
}

fn with_database(tree: &Tree, connections: &str) -> Tree {
    let database = json!({
        "apiVersion": "postgresql.cnpg.io/v1",
        "kind": "Cluster",
        "metadata": {"namespace": "apps", "name": "pg"},
        "spec": {
            "instances": 2,
            "imageName": "localhost/postgres:15",
            "imagePullPolicy": "Never",
            "smartShutdownTimeout": 5,
            "postgresql": {"parameters": {"max_connections": connections}},
            "storage": {"size": "1Gi"},
        },
    });
    tree.clone().with_objects("apps/pg.yaml", &[database])
}

async fn wait_until_healthy(cluster: &Cluster) {
    let fields = "jsonpath='{.status.readyInstances} {.status.phase}'";
    let line = format!("kubectl -n apps get cluster.postgresql.cnpg.io pg -o {fields}");
    cluster.wait_for(&line, "2 Cluster in healthy state").await;
}

#[tokio::test]
async fn a_rebuilt_replica_is_no_loss_and_a_deleted_cluster_comes_back() {
    let cluster = Cluster::start().await;
    install_operator(&cluster).await;
    let tree = cluster.tree().await;
    cluster.bootstrap(&with_database(&tree, "50")).await;
    wait_until_healthy(&cluster).await;
    let client = Client::with_password_in(&cluster, "pg-app", "app").await;
    client.write_rows(PRIMARY, 1000).await;

    cluster.type_in("kubectl -n apps delete pvc/pg-2 pod/pg-2").await.ok();
    cluster.wait_for("helmfence volume list -n apps", "its replica was rebuilt").await;
    client.write_rows(PRIMARY, 1500).await;
    wait_until_healthy(&cluster).await;
    assert_eq!(cluster.advised().await, [""; 0]);

    cluster
        .type_in("kubectl -n apps delete cluster.postgresql.cnpg.io pg --cascade=foreground")
        .await
        .ok();
    cluster.type_in("flux reconcile kustomization apps").await.ok();
    client.wait_until_locked_out(PRIMARY).await;
    wait_until_healthy(&cluster).await;

    cluster.follow_status().await;

    for server in [PRIMARY, REPLICA] {
        client.assert_rows(server, 1500).await;
    }
    cluster.deploy(&with_database(&tree, "60")).await;
    let setting = "kubectl -n apps exec pg-1 -c postgres -- psql -Atc 'show max_connections'";
    cluster.wait_for(setting, "60").await;
    wait_until_healthy(&cluster).await;
    client.assert_rows(PRIMARY, 1500).await;
    assert_eq!(cluster.advised().await, [""; 0]);
}
