//! Reads an [`Object`] in one pass. Serde skips `spec.values` without building it.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use serde::de::{DeserializeSeed, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::{Condition, ManagerEntry, Object, ObjectId, Spec, Status, managers};
use crate::kinds::helmrelease::Snapshot;
use crate::text::without_values;

#[derive(Default, Deserialize)]
#[serde(default, expecting = "a HelmRelease")]
pub struct Document {
    metadata: Metadata,
    spec: Option<Spec>,
    status: Option<Status>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    namespace: String,
    uid: String,
    resource_version: String,
    generation: i64,
    deletion_timestamp: Option<Timestamp>,
    finalizers: Option<Vec<String>>,
    labels: Option<BTreeMap<String, String>>,
    annotations: Option<Annotations>,
    #[serde(deserialize_with = "managers::read")]
    managed_fields: Vec<ManagerEntry>,
}

impl From<Document> for Object {
    fn from(Document { metadata, spec, status }: Document) -> Self {
        let annotations = metadata.annotations.unwrap_or_default();
        Self {
            id: ObjectId::release(metadata.namespace, metadata.name),
            uid: metadata.uid,
            resource_version: metadata.resource_version,
            generation: metadata.generation,
            deleted_at: metadata.deletion_timestamp,
            finalizers: metadata.finalizers.unwrap_or_default(),
            labels: metadata.labels.unwrap_or_default(),
            annotations: annotations.kept,
            other_annotations: annotations.others,
            managers: metadata.managed_fields,
            spec: spec.unwrap_or_default(),
            status: status.unwrap_or_default(),
        }
    }
}

impl Object {
    /// For an object from somebody's file. The error names the field that is at fault.
    pub fn from_manifest(object: &serde_json::Value) -> Result<Self, String> {
        serde_path_to_error::deserialize(object).map_err(|error| without_values(&error))
    }
}

pub(super) fn is_kept_annotation(key: &str) -> bool {
    ["helmfence.dev/", super::hold::NOTE_PREFIX, "config.kubernetes.io/"]
        .iter()
        .any(|prefix| key.starts_with(prefix))
}

#[derive(Default)]
struct Annotations {
    kept: BTreeMap<String, String>,
    others: OtherAnnotations,
    largest_bytes: usize,
}

/// Those that the view does not keep.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct OtherAnnotations {
    /// Of their keys and values, as the API server counts.
    pub bytes: usize,
    /// The key of the largest, where it is large enough to be in the way.
    pub largest: Option<Box<str>>,
}

/// The length of a string that is not kept.
struct Length;

impl<'de> DeserializeSeed<'de> for Length {
    type Value = usize;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<usize, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl Visitor<'_> for Length {
    type Value = usize;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_str<E>(self, text: &str) -> Result<usize, E> {
        Ok(text.len())
    }

    fn visit_unit<E>(self) -> Result<usize, E> {
        Ok(0)
    }
}

impl<'de> Deserialize<'de> for Annotations {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Annotations {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map of annotations")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            if is_kept_annotation(&key) {
                self.kept.insert(key, map.next_value()?);
            } else {
                let bytes = key.len() + map.next_value_seed(Length)?;
                self.others.bytes += bytes;
                if bytes > self.largest_bytes.max(16 << 10) {
                    (self.largest_bytes, self.others.largest) = (bytes, Some(key.into()));
                }
            }
        }
        Ok(self)
    }
}

pub fn null_as_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Default + Deserialize<'de>,
{
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

pub(super) fn release_conditions<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<Condition>, D::Error> {
    let mut conditions: Vec<Condition> = null_as_default(deserializer)?;
    conditions.retain_mut(|condition| {
        let is_outcome = ["Ready", "Released"].contains(&&*condition.r#type);
        // Nothing quotes a success, and a cache keeps thousands of them.
        if is_outcome && condition.status == "True" {
            condition.message = String::new();
        }
        is_outcome || ["Reconciling", "Remediated", "Stalled"].contains(&&*condition.r#type)
    });
    conditions.shrink_to_fit();
    Ok(conditions)
}

pub(super) fn newest<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Snapshot>, D::Error> {
    let history: Vec<Snapshot> = null_as_default(deserializer)?;
    Ok(history.into_iter().max_by_key(|snapshot| snapshot.version))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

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
