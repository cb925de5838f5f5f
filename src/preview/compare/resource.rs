//! One rendered object, cut down to what the comparison and the rendering of others need.

use std::fmt;

use serde::Deserialize;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::resource_set::{INPUT_PROVIDER, SET, may_generate_anything_at_stake};
use crate::kinds::helmrelease::chart::SOURCE_GROUP;
use crate::kinds::{Kind, kustomization};
use crate::object::inventory::Entry;
use crate::object::{Object, ObjectId};
use crate::policy::Policy;

pub const GENERATOR: (&str, &str) = ("source.extensions.fluxcd.io", "ArtifactGenerator");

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

/// Names an object of any kind. It prints as `KIND NAMESPACE/NAME`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    /// The kubeconfigs that lead to its cluster. Empty for the one that Flux runs in.
    pub cluster: String,
    pub namespace: String,
    pub name: String,
    pub group: String,
    pub kind: String,
}

impl Key {
    pub fn new((group, kind): (&str, &str), namespace: &str, name: &str) -> Self {
        let (namespace, name) = (namespace.into(), name.into());
        Self { cluster: String::new(), namespace, name, group: group.into(), kind: kind.into() }
    }

    /// The object that `id` names on this one's cluster.
    pub fn beside(&self, id: &ObjectId) -> Self {
        let row = id.kind.row();
        let key = Self::new((row.group, row.name), &id.namespace, &id.name);
        Self { cluster: self.cluster.clone(), ..key }
    }

    /// `None` for a kind that helmfence does not know.
    pub fn id(&self) -> Option<ObjectId> {
        self.entry().id()
    }

    pub fn entry(&self) -> Entry<'_> {
        Entry { namespace: &self.namespace, name: &self.name, group: &self.group, kind: &self.kind }
    }

    pub fn is(&self, kind: Kind) -> bool {
        self.has_type((kind.row().group, kind.row().name))
    }

    pub fn has_type(&self, (group, kind): (&str, &str)) -> bool {
        self.group == group && self.kind == kind
    }

    /// `NAMESPACE/NAME`, or the name alone where there is no namespace.
    pub fn path(&self) -> String {
        match self.namespace.as_str() {
            "" => self.name.clone(),
            namespace => format!("{namespace}/{}", self.name),
        }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.path())
    }
}

/// It has no `Debug`, because a Kustomization's patches may hold values.
#[derive(Clone)]
pub struct Resource {
    pub key: Key,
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
        owner: &Key,
        cluster: &str,
        policy: &Policy,
    ) -> Result<Option<Self>, String> {
        let metadata = &document["metadata"];
        let group = text(&document["apiVersion"]).split_once('/').map_or("", |(group, _)| group);
        let kind = (group, text(&document["kind"]));
        let mut key = Key::new(kind, text(&metadata["namespace"]), text(&metadata["name"]));
        cluster.clone_into(&mut key.cluster);
        if key.is(Kind::Namespace) || key.is(Kind::Crd) || kind == ("", "PersistentVolume") {
            key.namespace.clear();
        }
        let body = body_of(&key, document, policy);
        let Some(body) = body.or(policy.holds_state(key.entry()).then_some(Value::Null)) else {
            return Ok(None);
        };
        let is_reconciled = key.is(Kind::HelmRelease) || key.is(Kind::Kustomization);
        if is_reconciled && key.namespace.is_empty() {
            return Err(format!("{key} has no namespace, so Flux applies nothing"));
        }
        let bare = json!({"kind": key.kind, "metadata": {
            "name": key.name,
            "namespace": key.namespace,
            "labels": metadata["labels"],
            "annotations": metadata["annotations"],
        }});
        let mut object = Object::from_manifest(&bare).map_err(|_| {
            format!("{key} has a label or an annotation that is not text, so Flux applies nothing")
        })?;
        if is_reconciled {
            let spec = json!({"kind": key.kind, "spec": document["spec"]});
            object.spec = Object::from_manifest(&spec)
                .map_err(|cause| format!("{key} is not valid: {cause}"))?
                .spec;
        }
        for (label, value) in [("namespace", &owner.namespace), ("name", &owner.name)] {
            object.labels.insert(format!("{}/{label}", kustomization::ROW.group), value.clone());
        }
        Ok(Some(Self { key, object, body, folder_chart: None }))
    }

    /// Whether its loss is a finding.
    pub fn is_at_stake(&self, policy: &Policy) -> bool {
        self.key.is(Kind::HelmRelease) || policy.holds_state(self.key.entry())
    }

    /// Whether a label or an annotation `kustomize.toolkit.fluxcd.io/NAME` has this value.
    pub fn is_marked(&self, name: &str, value: &str) -> bool {
        let key = format!("{}/{name}", kustomization::ROW.group);
        let found = [&self.object.labels, &self.object.annotations].map(|map| map.get(&key));
        found.into_iter().flatten().any(|found| found.eq_ignore_ascii_case(value))
    }

    /// Whether kustomize-controller writes `new` over this one.
    pub fn is_updated_to(&self, new: &Self) -> bool {
        let is_skipped =
            |it: &Self| it.is_marked("reconcile", "disabled") || it.is_marked("ssa", "ignore");
        !is_skipped(self) && !is_skipped(new) && !new.is_marked("ssa", "IfNotPresent")
    }

    /// A Kustomization's source.
    pub fn source(&self) -> Key {
        self.referenced_source(&self.body["sourceRef"])
    }

    /// The source that a reference in this object's spec names.
    pub fn referenced_source(&self, reference: &Value) -> Key {
        let namespace = reference["namespace"].as_str().filter(|it| !it.is_empty());
        let kind = (SOURCE_GROUP, reference["kind"].as_str().unwrap_or("GitRepository"));
        let key =
            Key::new(kind, namespace.unwrap_or(&self.key.namespace), text(&reference["name"]));
        Key { cluster: self.key.cluster.clone(), ..key }
    }

    /// The cluster that a Kustomization applies to.
    pub fn target_cluster(&self) -> String {
        let Some(remote) = &self.object.spec.kube_config else { return self.key.cluster.clone() };
        let reference = remote.secret_ref.as_ref().or(remote.config_map_ref.as_ref());
        let name = reference.map_or("", |it| &it.name);
        format!("{}/{}/{name}", self.key.cluster, self.key.namespace)
    }
}

/// Nothing of a Secret's data or a release's values is kept.
fn body_of(key: &Key, document: &Value, policy: &Policy) -> Option<Value> {
    let spec = &document["spec"];
    let variables = |field: &str| {
        let entries = document[field].as_object().into_iter().flatten();
        entries.filter(|(name, _)| is_variable(name))
    };
    Some(match (key.group.as_str(), key.kind.as_str()) {
        _ if key.is(Kind::HelmRelease) || key.is(Kind::Namespace) => Value::Null,
        _ if key.is(Kind::Kustomization) => spec.as_object().cloned().unwrap_or_default().into(),
        _ if key.is(Kind::Crd) => json!([spec["group"], spec["names"]["kind"]]),
        _ if key.is(Kind::VolumeClaim) => IMMUTABLE.map(|field| spec[field].clone()).into(),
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
