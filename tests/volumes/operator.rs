//! A stand-in for a database operator: each Database owns the claims `NAME-1` and `NAME-2`.

use std::time::Duration;

use helmfence_harness::{Actor, Method, volume_claim};
use serde_json::{Value, json};

use super::fixture::text;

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

/// Creates the claims that are missing, and adopts those that have no owner.
pub async fn run(admin: Actor, namespace: String, class: &str) {
    let claims = format!("/api/v1/namespaces/{namespace}/persistentvolumeclaims");
    loop {
        tokio::time::sleep(Duration::from_millis(500)).await;
        let metadata = admin.get_object(&database(&namespace, "")).await.body["metadata"].take();
        if metadata["uid"].is_null() || metadata["deletionTimestamp"].is_string() {
            continue;
        }
        let owner = json!({"apiVersion": "example.com/v1", "kind": "Database", "name": "db", "uid": metadata["uid"], "controller": true, "blockOwnerDeletion": true});
        for index in 1..=2 {
            let mut claim = volume_claim(&format!("{}-{index}", text(&metadata["name"])));
            claim["metadata"]["namespace"] = json!(namespace);
            claim["metadata"]["ownerReferences"] = json!([owner]);
            claim["spec"]["storageClassName"] = class.into();
            let found = admin.get_object(&claim).await;
            if found.code == 404 {
                admin.request(Method::POST, &claims).json(&claim).await;
            } else if found.body["metadata"]["ownerReferences"].is_null() {
                admin
                    .patch_object(&claim, &json!({"metadata": {"ownerReferences": [owner]}}))
                    .await;
            }
        }
    }
}
