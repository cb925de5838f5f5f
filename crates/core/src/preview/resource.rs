//! One rendered object, cut down to what the comparison and the rendering of others need.

use serde::Deserialize;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::resource_set::{INPUT_PROVIDER, SET, may_generate_anything_at_stake};
use crate::kind::SOURCE_GROUP;
use crate::prelude::*;

pub const GENERATOR: (&str, &str) = ("source.extensions.fluxcd.io", "ArtifactGenerator");

pub fn type_of(id: &ObjectId) -> (&str, &str) {
    (id.kind.group(), id.kind.name())
}

/// What the API server lets nobody change in a volume claim.
const IMMUTABLE: [&str; 7] = [
    "accessModes",
    "dataSource",
    "dataSourceRef",
    "selector",
    "storageClassName",
    "volumeMode",
    "volumeName",
];

/// It has no `Debug`, because a Kustomization's patches may hold values.
#[derive(Clone)]
pub struct Resource {
    pub key: ObjectId,
    /// Only the metadata, except for a HelmRelease or a Kustomization.
    pub object: Object,
    /// What [`body_of`] keeps for the kind.
    pub body: Value,
    /// For a HelmRelease whose chart is a folder, the name in its `Chart.yaml`.
    pub folder_chart: Option<String>,
}

impl Resource {
    /// Reads a document that `owner` applies to `cluster`. `None` where it is of no consequence.
    pub fn read(
        document: &Value,
        owner: &ObjectId,
        cluster: &str,
        policy: &Policy,
    ) -> Result<Option<Self>, String> {
        let metadata = &document["metadata"];
        let kind = Kind::of_manifest(text(&document["apiVersion"]), text(&document["kind"]));
        let is_namespaced = kind.is_namespaced();
        let key = ObjectId::new(kind, text(&metadata["namespace"]), text(&metadata["name"]));
        let key = key.scoped(is_namespaced).on(cluster);
        let body = body_of(&key, document, policy);
        let Some(body) = body.or(policy.holds_state(&key.kind).then_some(Value::Null)) else {
            return Ok(None);
        };
        let is_reconciled = key.kind == Kind::HelmRelease || key.kind == Kind::Kustomization;
        if is_reconciled && key.namespace.is_empty() {
            return Err(format!("{key:#} has no namespace, so Flux applies nothing"));
        }
        let bare = json!({"kind": key.kind, "metadata": {
            "labels": metadata["labels"],
            "annotations": metadata["annotations"],
        }});
        let mut object = Object::from_manifest(&bare).map_err(|_| {
            format!(
                "{key:#} has a label or an annotation that is not text, so Flux applies nothing"
            )
        })?;
        if is_reconciled || key.kind == Kind::Crd {
            let spec = json!({"kind": key.kind, "spec": document["spec"]});
            object.spec = Object::from_manifest(&spec)
                .map_err(|cause| format!("{key:#} is not valid: {cause}"))?
                .spec;
        }
        object.mark_as_applied_by(owner);
        object.id = key.clone();
        Ok(Some(Self { key, object, body, folder_chart: None }))
    }

    /// Whether its loss is a finding.
    pub fn is_at_stake(&self, policy: &Policy) -> bool {
        self.key.kind == Kind::HelmRelease || policy.holds_state(&self.key.kind)
    }

    /// Whether kustomize-controller writes `new` over this one.
    pub fn is_updated_to(&self, new: &Self) -> bool {
        !self.object.is_skipped()
            && !new.object.is_skipped()
            && !new.object.is_marked("ssa", "IfNotPresent")
    }

    /// A Kustomization's source.
    pub fn source(&self) -> ObjectId {
        self.referenced_source(&self.body["sourceRef"])
    }

    /// The source that a reference in this object's spec names.
    pub fn referenced_source(&self, reference: &Value) -> ObjectId {
        let namespace = reference["namespace"].as_str().filter(|it| !it.is_empty());
        let kind = Kind::of(SOURCE_GROUP, reference["kind"].as_str().unwrap_or("GitRepository"));
        self.key.beside(kind, namespace.unwrap_or(&self.key.namespace), text(&reference["name"]))
    }
}

/// Nothing of a Secret's data or a release's values is kept.
fn body_of(key: &ObjectId, document: &Value, policy: &Policy) -> Option<Value> {
    let spec = &document["spec"];
    let variables = |field: &str| {
        let entries = document[field].as_object().into_iter().flatten();
        entries.filter(|(name, _)| is_variable(name))
    };
    Some(match type_of(key) {
        _ if [Kind::HelmRelease, Kind::Namespace, Kind::Crd].contains(&key.kind) => Value::Null,
        _ if key.kind == Kind::Kustomization => {
            spec.as_object().cloned().unwrap_or_default().into()
        }

        _ if key.kind == Kind::VolumeClaim => IMMUTABLE.map(|field| spec[field].clone()).into(),
        (SOURCE_GROUP, _) | GENERATOR => spec.clone(),
        SET if !may_generate_anything_at_stake(spec, policy) => Value::Null,
        SET | INPUT_PROVIDER => Sha256::digest(spec.to_string()).to_vec().into(),
        ("", "ConfigMap") => {
            Map::from_iter(variables("data").map(|(name, value)| (name.clone(), value.clone())))
                .into()
        }
        ("", "Secret") => {
            let names = variables("data").chain(variables("stringData"));
            Map::from_iter(names.map(|(name, _)| (name.clone(), Value::Null))).into()
        }
        _ => return None,
    })
}

/// Whether Flux accepts it as the name of a variable.
pub fn is_variable(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Whether it has a variable whose value is not known, or is encrypted.
pub fn is_unresolved(text: &str) -> bool {
    text.contains("${") || text.contains("ENC[")
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// `None` where the value does not have that shape.
pub fn parsed<'a, T: Deserialize<'a>>(value: &'a Value) -> Option<T> {
    T::deserialize(value).ok()
}
