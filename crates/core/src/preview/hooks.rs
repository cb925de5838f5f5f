//! Helm's hooks. No manifest has them, so an upgrade deletes one only to create it again.

use serde_json::Value;

use super::resource::{Resource, text};
use crate::prelude::*;

const EVENTS: &str = "helm.sh/hook";
const DELETE_POLICY: &str = "helm.sh/hook-delete-policy";

pub struct Hook {
    pub resource: Resource,
    events: Vec<String>,
    delete_policies: Vec<String>,
}

pub fn is_hook(document: &Value) -> bool {
    document["metadata"]["annotations"][EVENTS].is_string()
}

impl Hook {
    pub fn new(resource: Resource, document: &Value) -> Self {
        let list = |annotation: &str| {
            let words = text(&document["metadata"]["annotations"][annotation]).split(',');
            words.map(|it| it.trim().to_lowercase()).filter(|it| !it.is_empty()).collect()
        };
        Self { resource, events: list(EVENTS), delete_policies: list(DELETE_POLICY) }
    }

    /// Whether its object is in the cluster between one upgrade and the next.
    pub fn lasts(&self) -> bool {
        (self.runs_at("install") || self.runs_at("upgrade")) && !self.is_deleted("hook-succeeded")
    }

    /// Whether an upgrade deletes the object of its name, whatever `helm.sh/resource-policy` says.
    pub fn is_deleted_by_upgrade(&self) -> bool {
        let is_replaced =
            self.delete_policies.is_empty() || self.is_deleted("before-hook-creation");
        self.runs_at("upgrade")
            && self.resource.key.kind != Kind::Crd
            && (is_replaced || self.is_deleted("hook-succeeded"))
    }

    fn runs_at(&self, action: &str) -> bool {
        self.events.iter().any(|event| event.ends_with(action))
    }

    fn is_deleted(&self, policy: &str) -> bool {
        self.delete_policies.iter().any(|it| it == policy)
    }
}
