//! The AdmissionReview that goes back to the API server.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde_json::{Value, json};

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Answer {
    uid: String,
    allowed: bool,
    /// The fields of a refusal or of a patch.
    #[serde(flatten)]
    more: Option<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub audit_annotations: BTreeMap<String, String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Envelope {
    api_version: &'static str,
    kind: &'static str,
    response: Answer,
}

impl Answer {
    pub fn admit(uid: &str) -> Self {
        Self { uid: uid.to_owned(), allowed: true, ..Self::default() }
    }

    /// Always a 403: kustomize-controller answers a 409 or a 422 by deleting the object.
    pub fn refuse(&mut self, message: String) {
        let status = json!({"code": 403, "reason": "Forbidden", "message": message});
        (self.allowed, self.more) = (false, Some(json!({"status": status})));
    }

    pub fn repair(&mut self, patch: &json_patch::Patch) {
        let patch = BASE64_STANDARD.encode(patch.to_string());
        self.more = Some(json!({"patchType": "JSONPatch", "patch": patch}));
    }

    pub fn enveloped(self) -> Envelope {
        Envelope { api_version: "admission.k8s.io/v1", kind: "AdmissionReview", response: self }
    }
}
