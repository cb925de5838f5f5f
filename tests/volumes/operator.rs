//! A stand-in for a database operator: the Database `db` owns the claims `db-1` and `db-2`, and the
//! Secret `db-app` with a generated password.

use std::time::Duration;

use helmfence_harness::{Actor, Method, volume_claim};
use serde_json::{Value, json};

use super::fixture::text;

/// With this engine, the claims get other names each time, and are taken up by their label.
pub const RANDOM_NAMES: &str = "random";

pub fn crd() -> Value {
    crd_of("example.com", "Database")
}

pub fn crd_of(group: &str, kind: &str) -> Value {
    let plural = kind.to_lowercase() + "s";
    let immutable = json!([{"rule": "self == oldSelf", "message": "is immutable"}]);
    let spec = json!({"type": "object", "properties": {"engine": {"type": "string", "x-kubernetes-validations": immutable}}});
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    })
}

pub fn database(namespace: &str, engine: &str) -> Value {
    let metadata = json!({"namespace": namespace, "name": "db"});
    json!({"apiVersion": "example.com/v1", "kind": "Database", "metadata": metadata, "spec": {"engine": engine}})
}

pub async fn claims(admin: &Actor, namespace: &str) -> Vec<Value> {
    let path = format!("/api/v1/namespaces/{namespace}/persistentvolumeclaims");
    admin.request(Method::GET, &path).await.body["items"].as_array().cloned().unwrap_or_default()
}

/// Creates what is missing, and adopts the claims that have no owner. Like CloudNativePG, it uses a
/// Secret that exists and does not adopt it.
pub async fn run(admin: Actor, namespace: String, class: &str) {
    let create = async |resource: &str, object: &Value| {
        admin
            .request(Method::POST, &format!("/api/v1/namespaces/{namespace}/{resource}"))
            .json(object)
            .await
    };
    loop {
        tokio::time::sleep(Duration::from_millis(500)).await;
        let database = admin.get_object(&database(&namespace, "")).await.body;
        let uid = text(&database["metadata"]["uid"]);
        if uid.is_empty() || database["metadata"]["deletionTimestamp"].is_string() {
            continue;
        }
        let present = claims(&admin, &namespace).await;
        let owners = json!([{"apiVersion": "example.com/v1", "kind": "Database", "name": "db", "uid": uid, "controller": true, "blockOwnerDeletion": true}]);
        let password = json!({"password": format!("open-sesame-{uid}")});
        create("secrets", &json!({"metadata": {"name": "db-app", "ownerReferences": owners}, "stringData": password})).await;
        for claim in present.iter().filter(|it| it["metadata"]["ownerReferences"].is_null()) {
            let mut named = volume_claim(text(&claim["metadata"]["name"]));
            named["metadata"]["namespace"] = json!(namespace);
            admin.patch_object(&named, &json!({"metadata": {"ownerReferences": owners}})).await;
        }
        let infix = if database["spec"]["engine"] == RANDOM_NAMES { &uid[..4] } else { "" };
        for index in (1..=2).filter(|_| present.len() < 2) {
            let mut claim = volume_claim(&format!("db-{infix}{index}"));
            claim["metadata"]["ownerReferences"] = owners.clone();
            claim["spec"]["storageClassName"] = class.into();
            create("persistentvolumeclaims", &claim).await;
        }
    }
}
