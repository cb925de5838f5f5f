//! One rendered object, cut down to what the comparison and the rendering of others need.

use std::rc::Rc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::resource_set::{INPUT_PROVIDER, SET, may_generate_anything_at_stake};
use super::{mounts, stateful_sets};
use crate::kind::{KUSTOMIZE_GROUP, SOURCE_GROUP};
use crate::object::Spec;
use crate::prelude::*;

pub const GENERATOR: (&str, &str) = ("source.extensions.fluxcd.io", "ArtifactGenerator");
pub const CONFIG_MAP: (&str, &str) = ("", "ConfigMap");
pub const SECRET: (&str, &str) = ("", "Secret");
pub const DEPLOYMENT: (&str, &str) = ("apps", "Deployment");
pub const DAEMON_SET: (&str, &str) = ("apps", "DaemonSet");
pub const FLUX_INSTANCE: (&str, &str) = (SET.0, "FluxInstance");
pub const STORAGE_CLASS: (&str, &str) = ("storage.k8s.io", "StorageClass");
pub const STATEFUL_SET: (&str, &str) = ("apps", "StatefulSet");

/// What the flux CLI prints for a value that SOPS has encrypted.
const MASK: &str = "**SOPS**";

pub fn type_of(id: &ObjectId) -> (&str, &str) {
    (id.kind.group(), id.kind.name())
}

/// It has no `Debug`, because its body may hold values.
#[derive(Clone)]
pub struct Resource {
    pub key: ObjectId,
    /// Only the metadata, except for a HelmRelease, a Kustomization or a CRD.
    pub object: Object,
    /// What [`body_of`] keeps for the kind.
    pub body: Rc<Value>,
    /// Whether kustomize-controller writes it over an object that exists, going by its marks in Git.
    pub overwrites: bool,
    /// It is of a custom kind that the policy does not know, and an operator may make claims for it.
    pub asks_for_storage: bool,
    /// For a HelmRelease or a HelmChart whose chart is a folder of a source at hand.
    pub folder_chart: Option<FolderChart>,
}

#[derive(Clone)]
pub struct FolderChart {
    /// From its `Chart.yaml`.
    pub name: Option<String>,
    /// Of its files, with those of its dependencies and its `valuesFiles`.
    pub digest: String,
}

impl Resource {
    /// Reads a document that `owner` applies to `cluster`. `None` where it is of no consequence.
    pub fn read(
        document: &Value,
        owner: &ObjectId,
        cluster: &str,
        policy: &Policy,
    ) -> Result<Option<Self>, String> {
        let Some(mut it) = Self::parse(document, cluster, policy)? else { return Ok(None) };
        it.overwrites = !it.object.is_skipped() && !it.object.is_marked("ssa", "IfNotPresent");
        // Flux skips the apply that would write these marks, so the live object lacks them.
        for mark in ["reconcile", "ssa"].map(|name| format!("{KUSTOMIZE_GROUP}/{name}")) {
            it.object.labels.remove(&mark);
            it.object.annotations.remove(&mark);
        }
        it.object.mark_as_applied_by(owner);
        Ok(Some(it))
    }

    pub(super) fn parse(
        document: &Value,
        cluster: &str,
        policy: &Policy,
    ) -> Result<Option<Self>, String> {
        let metadata = &document["metadata"];
        let kind = Kind::of_manifest(text(&document["apiVersion"]), text(&document["kind"]));
        let is_namespaced = kind.is_namespaced();
        let key = ObjectId::new(kind, text(&metadata["namespace"]), text(&metadata["name"]));
        let key = key.scoped(is_namespaced).on(cluster);
        let is_labelled = !metadata["labels"][PROTECT_LABEL].is_null();
        let body = body_of(&key, document, policy);
        let asks_for_storage =
            body.is_none() && key.kind.is_custom() && mentions_storage(&document["spec"]);
        if body.is_none() && !is_labelled && !asks_for_storage {
            return Ok(None);
        }
        let is_reconciled = RECONCILED.contains(&key.kind);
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
            object.spec = spec_of(&key, &document["spec"])?;
        }
        if key.kind == Kind::VolumeClaim {
            object.spec.storage_class_name =
                document["spec"]["storageClassName"].as_str().map(Into::into);
        }
        object.id = key.clone();
        let body = body.unwrap_or_default().into();
        Ok(Some(Self { key, object, body, overwrites: true, asks_for_storage, folder_chart: None }))
    }

    /// The flux CLI masks what SOPS has encrypted, so only a digest of its files shows a change.
    pub fn mark_encrypted(&mut self, digest: impl Fn(&str) -> String) {
        let is_masked = |value: &Value| *value == MASK;
        let values = self.body.as_object().filter(|_| type_of(&self.key) == SECRET);
        if values.is_some_and(|values| values.values().any(is_masked)) {
            let mark = Value::from(format!("ENC[{}]", digest(&self.key.name)));
            let values = Rc::make_mut(&mut self.body).as_object_mut().into_iter().flatten();
            values.filter(|(_, it)| is_masked(it)).for_each(|(_, it)| *it = mark.clone());
        }
    }

    /// Whether its loss is a finding.
    pub fn is_at_stake(&self, policy: &Policy) -> bool {
        let is_labelled =
            self.object.protect_label() == Some(true) && self.key.kind != Kind::Kustomization;
        self.key.kind == Kind::HelmRelease || policy.is_stateful_kind(&self.key.kind) || is_labelled
    }

    /// A Kustomization's or a HelmChart's source.
    pub fn source(&self) -> ObjectId {
        self.referenced_source(&self.body["sourceRef"])
    }

    /// The source that a reference in this object's spec names.
    pub fn referenced_source(&self, reference: &Value) -> ObjectId {
        let namespace = reference["namespace"].as_str().filter(|it| !it.is_empty());
        let kind = Kind::of(SOURCE_GROUP, reference["kind"].as_str().unwrap_or("GitRepository"));
        self.key.beside(kind, namespace.unwrap_or(&self.key.namespace), text(&reference["name"]))
    }

    /// The ConfigMap or the Secret that an entry of `valuesFrom` or `substituteFrom` names.
    pub fn referenced_data(&self, reference: &Value) -> ObjectId {
        let kind = Kind::of("", text(&reference["kind"]));
        self.key.beside(kind, &self.key.namespace, text(&reference["name"]))
    }

    /// The source that has a HelmRelease's or a HelmChart's chart, and the spec that says which.
    /// `None` for a HelmRelease that has the URL itself.
    pub fn chart_in_source(&self) -> Option<(ObjectId, &Value)> {
        let spec = match self.key.kind {
            Kind::HelmChart => &*self.body,
            Kind::HelmRelease => &self.body["chart"]["spec"],
            _ => return None,
        };
        let reference =
            [&spec["sourceRef"], &self.body["chartRef"]].into_iter().find(|it| it.is_object());
        Some((self.referenced_source(reference?), spec))
    }

    /// The other objects that decide what it builds or installs.
    pub fn references(&self) -> impl Iterator<Item = ObjectId> {
        let data = [&self.body["valuesFrom"], &self.body["postBuild"]["substituteFrom"]];
        let data = data.into_iter().flat_map(items).map(|it| self.referenced_data(it));
        data.chain(self.chart_in_source().map(|it| it.0))
    }
}

pub(super) fn spec_of(key: &ObjectId, spec: &Value) -> Result<Spec, String> {
    let object = Object::from_manifest(&json!({"kind": key.kind, "spec": spec}));
    Ok(object.map_err(|cause| format!("{key:#} is not valid: {cause}"))?.spec)
}

fn body_of(key: &ObjectId, document: &Value, policy: &Policy) -> Option<Value> {
    let (spec, entries) =
        (&document["spec"], |field| document[field].as_object().into_iter().flatten());
    let digest = || Sha256::digest(spec.to_string()).to_vec().into();
    Some(match type_of(key) {
        _ if key.kind == Kind::Namespace => Value::Null,
        _ if key.kind == Kind::Crd => digest(),
        _ if RECONCILED.contains(&key.kind) => spec.as_object().cloned().unwrap_or_default().into(),
        (SOURCE_GROUP, _) | GENERATOR => spec.clone(),
        SET if !may_generate_anything_at_stake(spec, policy) => Value::Null,
        SET | INPUT_PROVIDER => digest(),
        CONFIG_MAP => {
            Map::from_iter(entries("data").map(|(name, it)| (name.clone(), it.clone()))).into()
        }
        SECRET => {
            let encoded = entries("data").map(|(name, it)| (name.clone(), decoded(text(it))));
            let plain = entries("stringData").map(|(name, it)| (name.clone(), it.clone()));
            Map::from_iter(encoded.chain(plain)).into()
        }
        STATEFUL_SET => stateful_sets::with_defaults(spec),
        _ if key.kind == Kind::VolumeClaim => stateful_sets::claim_with_defaults(spec),
        _ if policy.is_stateful_kind(&key.kind) => spec.clone(),
        DEPLOYMENT | DAEMON_SET => mounts::trimmed(spec),
        STORAGE_CLASS => document.clone(),
        FLUX_INSTANCE => json!({"distribution": spec["distribution"]}),
        _ => return None,
    })
}

/// What is not text counts as encrypted.
fn decoded(base64: &str) -> Value {
    let bytes = BASE64_STANDARD.decode(base64.replace(['\n', '\r'], "")).ok();
    let plain = bytes.and_then(|bytes| String::from_utf8(bytes).ok());
    plain.unwrap_or_else(|| format!("ENC[{base64}]")).into()
}

fn mentions_storage(spec: &Value) -> bool {
    let is_storage = |field: &str| {
        ["volumeclaimtemplate", "storageclass"].iter().any(|it| field.to_lowercase().contains(it))
    };
    match spec {
        Value::Object(fields) => {
            fields.iter().any(|(field, value)| is_storage(field) || mentions_storage(value))
        }
        other => items(other).iter().any(mentions_storage),
    }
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
