//! The AdmissionReview that goes back to the API server.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Answer {
    uid: String,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Refusal>,
    #[serde(flatten)]
    patch: Option<Patch>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub audit_annotations: BTreeMap<String, String>,
}

#[derive(Debug, Serialize)]
struct Refusal {
    code: u16,
    reason: &'static str,
    message: String,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Patch {
    patch_type: &'static str,
    patch: String,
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
        Self {
            uid: uid.to_owned(),
            allowed: true,
            status: None,
            patch: None,
            warnings: Vec::new(),
            audit_annotations: BTreeMap::new(),
        }
    }

    /// Always a 403: kustomize-controller answers a 409 or a 422 by deleting the object.
    pub fn refuse(&mut self, message: String) {
        self.allowed = false;
        self.status = Some(Refusal { code: 403, reason: "Forbidden", message });
    }

    pub fn repair(&mut self, patch: &json_patch::Patch) {
        self.patch = Some(Patch {
            patch_type: "JSONPatch",
            patch: BASE64_STANDARD.encode(patch.to_string()),
        });
    }

    pub fn enveloped(self) -> Envelope {
        Envelope { api_version: "admission.k8s.io/v1", kind: "AdmissionReview", response: self }
    }
}
