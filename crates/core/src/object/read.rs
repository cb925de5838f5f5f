//! Reads an [`Object`] in one pass. Serde skips `spec.values` without building it.

use std::collections::BTreeMap;

use itertools::Itertools;
use jiff::Timestamp;
use serde::{Deserialize, Deserializer};

use super::{
    HOLD_NOTE_PREFIX, ManagerEntry, Object, ObjectId, Snapshot, Spec, Status, TypeAndName, managers,
};
use crate::kind::Kind;
use crate::text::without_values;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a HelmRelease")]
pub struct Document {
    api_version: Option<String>,
    kind: String,
    metadata: Metadata,
    spec: Option<Spec>,
    status: Option<Status>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    #[serde(deserialize_with = "null_as_default")]
    pub namespace: String,
    uid: String,
    resource_version: String,
    pub generation: i64,
    creation_timestamp: Option<Timestamp>,
    deletion_timestamp: Option<Timestamp>,
    finalizers: Option<Vec<String>>,
    owner_references: Option<Vec<TypeAndName>>,
    labels: Option<BTreeMap<String, String>>,
    pub annotations: Option<BTreeMap<String, Option<String>>>,
    #[serde(deserialize_with = "managers::read")]
    managed_fields: Vec<ManagerEntry>,
}

/// For a kind that is not Flux's, whose spec and status can have any shape.
#[derive(Deserialize)]
pub struct MetadataOnly {
    metadata: Metadata,
}

impl From<MetadataOnly> for Object {
    fn from(MetadataOnly { metadata }: MetadataOnly) -> Self {
        Document { metadata, ..Document::default() }.into()
    }
}

impl From<Document> for Object {
    fn from(Document { api_version, kind, metadata, spec, status }: Document) -> Self {
        let known = Kind::named(&kind).filter(|_| api_version.is_none());
        let kind =
            known.unwrap_or_else(|| Kind::of_manifest(&api_version.unwrap_or_default(), &kind));
        let owner = |it: TypeAndName| {
            let kind = Kind::of_manifest(&it.api_version, &it.kind);
            (ObjectId::new(kind, &metadata.namespace, it.name), it.uid)
        };
        let is_controlled =
            metadata.owner_references.iter().flatten().any(|it| it.controller == Some(true));
        let owners = metadata.owner_references.into_iter().flatten().map(owner).collect();
        let annotations = metadata.annotations.into_iter().flatten();
        let (annotations, others): (BTreeMap<_, _>, _) = annotations
            .map(|(key, value)| (key, value.unwrap_or_default()))
            .partition(|(key, _)| is_kept_annotation(key));
        let sizes = others.iter().map(|(key, value)| (key.len() + value.len(), key.as_str()));
        let mut object = Self {
            id: ObjectId::new(kind, metadata.namespace, metadata.name),
            uid: metadata.uid,
            resource_version: metadata.resource_version,
            generation: metadata.generation,
            created_at: metadata.creation_timestamp,
            deleted_at: metadata.deletion_timestamp,
            finalizers: metadata.finalizers.unwrap_or_default(),
            owners,
            is_controlled,
            labels: metadata.labels.unwrap_or_default(),
            annotations,
            other_annotations: OtherAnnotations {
                bytes: sizes.clone().map(|(bytes, _)| bytes).sum(),
                largest: sizes
                    .max()
                    .filter(|(bytes, _)| *bytes > 16 << 10)
                    .map(|(_, key)| key.into()),
            },
            managers: metadata.managed_fields,
            spec: spec.unwrap_or_default(),
            status: status.unwrap_or_default(),
        };
        // Kinds share the names of fields, so all are parsed alike. This keeps what counts for each.
        object.status.keep_conditions(&[
            "Ready",
            "Released",
            "Reconciling",
            "Remediated",
            "Stalled",
        ]);
        match object.id.kind {
            Kind::Kustomization => {
                let latest = object.status.latest.take().unwrap_or_default();
                object.status.last_prune_failed = is_failed_prune(&latest);
                object.status.last_settled_at = latest.last_reconciled;
                object.spec.target_namespace = None;
            }
            // The items of a list, and those in a review, need not name their kind.
            Kind::Other(_) if !object.id.kind.name().is_empty() => {
                (object.spec, object.status) = Default::default()
            }
            _ => {}
        }
        object
    }
}

impl Object {
    /// For an object from somebody's file. The error names the field that is at fault.
    pub fn from_manifest(object: &serde_json::Value) -> Result<Self, String> {
        serde_path_to_error::deserialize(object).map_err(|error| without_values(&error))
    }
}

pub(super) fn is_kept_annotation(key: &str) -> bool {
    let prefixes = [
        "helmfence.dev/",
        HOLD_NOTE_PREFIX,
        "config.kubernetes.io/",
        "kustomize.toolkit.fluxcd.io/",
        "helm.sh/",
        "meta.helm.sh/",
    ];
    prefixes.iter().any(|it| key.starts_with(it)) || super::TOOL_MARKS.iter().any(|it| it.0 == key)
}

/// Those that the view does not keep.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct OtherAnnotations {
    /// Of their keys and values, as the API server counts.
    pub bytes: usize,
    /// The key of the largest, where it is large enough to be in the way.
    pub largest: Option<Box<str>>,
}

pub fn null_as_default<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(
    from: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or_default())
}

fn is_failed_prune(entry: &Snapshot) -> bool {
    entry.last_reconciled_status.as_deref() == Some("PruneFailed")
}

pub(super) fn newest<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Snapshot>, D::Error> {
    let history: Vec<Snapshot> = null_as_default(from)?;
    let settled = history.iter().filter(|entry| !is_failed_prune(entry));
    let last_reconciled = settled.filter_map(|entry| entry.last_reconciled).max();
    let mut history = history.into_iter().sorted_by_key(|it| std::cmp::Reverse(it.version));
    Ok(history.next().map(|newest| {
        let failures = history.take_while(|it| [&*newest.status, &*it.status] == ["failed"; 2]);
        let attempt_began =
            failures.last().map_or(newest.attempt_began, |first| first.attempt_began);
        Snapshot { attempt_began, last_reconciled, ..newest }
    }))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::flux::SuspensionExt;

    #[test]
    fn nothing_of_the_values_is_kept() {
        let release = Object::deserialize(json!({
            "metadata": {"annotations": {
                "kubectl.kubernetes.io/last-applied-configuration": "hunter2",
                "helmfence.dev/override": "why",
            }},
            "spec": {"values": {"password": "hunter2"}},
        }))
        .unwrap();
        assert!(!format!("{release:?}").contains("hunter2"));
        assert_eq!(release.annotation("helmfence.dev/override"), Some("why"));
    }

    #[test]
    fn values_nested_as_deeply_as_the_api_server_allows_are_skipped() {
        let nested = |key: &str| {
            format!("{}{{}}{}", format!("{{\"{key}\":").repeat(10_000), "}".repeat(10_000))
        };
        let text = format!(
            r#"{{"metadata":{{"managedFields":[{{"manager":"m","fieldsV1":{{"f:spec":{{"f:values":{},"f:suspend":{{}}}}}}}}]}},
                "spec":{{"values":{},"suspend":true}}}}"#,
            nested("f:a"),
            nested("a"),
        );
        let release: Object = serde_json::from_str(&text).unwrap();
        assert_eq!(Vec::from_iter(release.holders()), ["m"]);
    }
}
