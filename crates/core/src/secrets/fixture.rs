//! Secrets and volumes for the tables.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::ByteString;
use serde_json::{Value, json};

use super::Secret;
use crate::volumes::Volume;
pub use crate::volumes::fixture::{NOW, policy, typed};

pub fn hours(from_now: i64) -> Timestamp {
    NOW + SignedDuration::from_hours(from_now)
}

/// `apps/db`, a day old, with the password `hunter2`.
pub fn with_metadata(mut metadata: Value) -> Secret {
    let own =
        json!({"namespace": "apps", "name": "db", "uid": "u1", "creationTimestamp": hours(-24)});
    json_patch::merge(&mut metadata, &own);
    typed(json!({"metadata": metadata, "data": {"password": "aHVudGVyMg=="}}))
}

pub fn with_data(data: &[(&str, &str)]) -> Secret {
    let mut secret = with_metadata(json!({}));
    let entry = |(key, value): &(&str, &str)| (key.to_string(), ByteString((*value).into()));
    secret.0.data = Some(data.iter().map(entry).collect());
    secret
}

pub fn owned_by(api_version: &str, kind: &str) -> Value {
    json!({"ownerReferences": [{"apiVersion": api_version, "kind": kind, "name": "db", "uid": "2"}]})
}

/// In use from two days ago until now, and encrypted with the Secret `storage/key`.
pub fn released(namespace: &str) -> Volume {
    let key = json!({"namespace": "storage", "name": "key"});
    typed(json!({
        "metadata": {"name": "pv", "creationTimestamp": hours(-48)},
        "spec": {
            "persistentVolumeReclaimPolicy": "Retain",
            "claimRef": {"namespace": namespace, "name": "data", "uid": "1"},
            "csi": {"driver": "example.com", "volumeHandle": "1", "nodeStageSecretRef": key},
        },
        "status": {"phase": "Released", "lastPhaseTransitionTime": NOW},
    }))
}
