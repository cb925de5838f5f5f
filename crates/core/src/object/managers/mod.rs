//! Reads `managedFields`, for who owns the suspension, a finalizer or an annotation.

mod tolerant;

use jiff::Timestamp;
use serde::de::MapAccess;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value, json};
use tolerant::{Shape, Tolerant, skip, value};

use super::PROTECT_LABEL;
use super::read::is_kept_annotation;
use crate::kind::Kind;

/// One `managedFields` entry, cut down to the fields that helmfence reads or restores.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ManagerEntry {
    pub manager: String,
    /// Written by server-side apply, not by an Update.
    pub is_apply: bool,
    pub is_subresource: bool,
    /// The manager's latest write, which need not be the one that suspended.
    pub time: Option<Timestamp>,
    pub owns_suspend: bool,
    pub owns_protect_label: bool,
    pub finalizers: Vec<String>,
    pub annotations: Vec<String>,
    others: Others,
}

/// Where an entry owns more than the view shows, so that a patch leaves those parents in place.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
struct Others {
    spec: bool,
    metadata: bool,
    finalizers: bool,
    annotations: bool,
}

impl ManagerEntry {
    /// An entry that owns nothing yet.
    pub fn new(manager: &str, is_apply: bool) -> Self {
        Self { manager: manager.to_owned(), is_apply, ..Self::default() }
    }

    pub(super) fn project(&self, kind: &Kind) -> Value {
        let finalizers = self.finalizers.iter().map(|name| (format!("v:{}", json!(name)), leaf()));
        let annotations = self.annotations.iter().map(|key| (format!("f:{key}"), leaf()));
        let metadata = [
            branch("f:finalizers", finalizers, self.others.finalizers),
            branch("f:annotations", annotations, self.others.annotations),
        ];
        let suspend = self.owns_suspend.then(|| ("f:suspend".to_owned(), leaf()));
        let fields = [
            branch("f:metadata", metadata.into_iter().flatten(), self.others.metadata),
            branch("f:spec", suspend, self.others.spec),
        ];
        json!({
            "manager": self.manager,
            "operation": if self.is_apply { "Apply" } else { "Update" },
            "apiVersion": kind.api_version(),
            "time": self.time,
            "fieldsType": "FieldsV1",
            "fieldsV1": Map::from_iter(fields.into_iter().flatten()),
        })
    }
}

fn leaf() -> Value {
    json!({})
}

fn branch(
    key: &str,
    children: impl IntoIterator<Item = (String, Value)>,
    has_others: bool,
) -> Option<(String, Value)> {
    let children = Map::from_iter(children);
    (has_others || !children.is_empty()).then(|| (key.to_owned(), children.into()))
}

/// Reads `managedFields`. Whatever is malformed owns nothing.
pub(super) fn read<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<ManagerEntry>, D::Error> {
    Ok(Tolerant::deserialize(from)?.0)
}

impl Shape for ManagerEntry {
    fn field<'de, A: MapAccess<'de>>(&mut self, key: &str, map: &mut A) -> Result<(), A::Error> {
        match key {
            "manager" => self.manager = value(map)?,
            "operation" => self.is_apply = value::<String, _>(map)? == "Apply",
            "subresource" => self.is_subresource = !value::<String, _>(map)?.is_empty(),
            "time" => self.time = value(map)?,
            "fieldsV1" => {
                let Fields { spec, metadata } = value(map)?;
                self.owns_suspend = spec.kept.iter().any(|field| field == "suspend");
                self.owns_protect_label = metadata.labels.kept.iter().any(|it| it == PROTECT_LABEL);
                self.finalizers = metadata.finalizers.kept;
                self.annotations = metadata.annotations.kept;
                self.others = Others {
                    spec: spec.others,
                    metadata: metadata.others,
                    finalizers: metadata.finalizers.others,
                    annotations: metadata.annotations.others,
                };
            }
            _ => skip(map)?,
        }
        Ok(())
    }
}

#[derive(Default)]
struct Fields {
    spec: Members<true>,
    metadata: MetadataFields,
}

impl Shape for Fields {
    fn field<'de, A: MapAccess<'de>>(&mut self, key: &str, map: &mut A) -> Result<(), A::Error> {
        match key {
            "f:spec" => self.spec = value(map)?,
            "f:metadata" => self.metadata = value(map)?,
            _ => skip(map)?,
        }
        Ok(())
    }
}

#[derive(Default)]
struct MetadataFields {
    finalizers: Members,
    annotations: Members,
    labels: Members,
    others: bool,
}

impl Shape for MetadataFields {
    fn field<'de, A: MapAccess<'de>>(&mut self, key: &str, map: &mut A) -> Result<(), A::Error> {
        match key {
            "f:finalizers" => self.finalizers = value(map)?,
            "f:annotations" => self.annotations = value(map)?,
            "f:labels" => (self.labels, self.others) = (value(map)?, true),
            _ => {
                self.others = true;
                skip(map)?;
            }
        }
        Ok(())
    }
}

/// The members of a set (`v:"name"`), or the keys (`f:key`) that the view keeps.
#[derive(Default)]
struct Members<const IS_SPEC: bool = false> {
    kept: Vec<String>,
    others: bool,
}

impl<const IS_SPEC: bool> Shape for Members<IS_SPEC> {
    fn field<'de, A: MapAccess<'de>>(&mut self, key: &str, map: &mut A) -> Result<(), A::Error> {
        let member = match key.split_once(':') {
            Some(("v", quoted)) => serde_json::from_str(quoted).ok(),
            Some(("f", key @ "suspend")) if IS_SPEC => Some(key.to_owned()),
            Some(("f", key)) if is_kept_annotation(key) => Some(key.to_owned()),
            _ => None,
        };
        self.others |= member.is_none();
        self.kept.extend(member);
        skip(map)
    }
}
