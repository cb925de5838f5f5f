//! Who holds a suspension, according to `managedFields`.

mod tolerant;

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::de::MapAccess;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value, json};
use tolerant::{Shape, Tolerant, skip, value};

use super::read::is_kept_annotation;
use super::{Object, PROTECT_LABEL};
use crate::kinds::Kind;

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

    pub(super) fn project(&self, kind: Kind) -> Value {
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

impl Object {
    /// The entries through which the suspension is held. An owner of `false` holds nothing.
    pub fn holding_entries(&self) -> impl Iterator<Item = &ManagerEntry> {
        self.suspend_owners().filter(|_| self.is_suspended())
    }

    /// The entries that own `spec.suspend`, whatever its value.
    pub fn suspend_owners(&self) -> impl Iterator<Item = &ManagerEntry> {
        self.managers.iter().filter(|entry| entry.owns_suspend && !entry.is_subresource)
    }

    /// The field managers that hold the suspension, counted by name.
    pub fn holders(&self) -> BTreeSet<&str> {
        self.holding_entries().map(|entry| entry.manager.as_str()).collect()
    }

    pub fn sole_holder(&self) -> Option<&str> {
        let mut holders = self.holding_entries().map(|entry| entry.manager.as_str());
        let first = holders.next()?;
        holders.all(|other| other == first).then_some(first)
    }

    /// The only way in which a fence's manager holds: anybody may send an Update under its name.
    pub fn is_held_by_apply(&self, manager: &str) -> bool {
        self.holding_entries().any(|entry| entry.is_apply && entry.manager == manager)
    }

    /// Takes `spec.suspend` out of a manager's entries, and leaves its value alone.
    pub fn drop_share(&mut self, manager: &str) {
        for entry in self.managers.iter_mut().filter(|entry| entry.manager == manager) {
            entry.owns_suspend = false;
        }
    }

    /// The main-resource entry of that manager and operation, appended if there is none.
    pub fn entry_mut(&mut self, manager: &str, is_apply: bool) -> &mut ManagerEntry {
        let found = self.managers.iter().position(|entry| {
            entry.manager == manager && entry.is_apply == is_apply && !entry.is_subresource
        });
        match found {
            Some(index) => &mut self.managers[index],
            None => self.managers.push_mut(ManagerEntry::new(manager, is_apply)),
        }
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    fn holders(suspend: bool, managed_fields: Value) -> Vec<String> {
        let object =
            json!({"metadata": {"managedFields": managed_fields}, "spec": {"suspend": suspend}});
        let release = Object::deserialize(object).unwrap();
        release.holders().into_iter().map(str::to_owned).collect()
    }

    #[test]
    fn holders_are_main_resource_owners_of_true_counted_by_name() {
        let fields = json!({"f:spec": {"f:suspend": {}}});
        let entries = json!([
            {"manager": "a", "operation": "Apply", "fieldsV1": fields},
            {"manager": "a", "operation": "Update", "fieldsV1": fields},
            {"manager": "b", "subresource": "status", "fieldsV1": fields},
            {"manager": "c", "fieldsV1": {"f:spec": {"f:interval": {}}}},
        ]);
        assert_eq!(holders(true, entries.clone()), ["a"]);
        assert!(holders(false, entries).is_empty());
    }

    #[test]
    fn malformed_entries_hold_nothing() {
        for malformed in [
            json!(null),
            json!("text"),
            json!({"manager": "a"}),
            json!([{}]),
            json!([7, null, [], true, -1.5]),
            json!([{"manager": "a", "time": "never", "fieldsV1": "f:spec"}]),
            json!([{"manager": "a", "fieldsV1": {"f:spec": ["f:suspend"]}}]),
            json!([{"manager": [], "fieldsV1": {"f:spec": null, "f:metadata": 1}}]),
        ] {
            assert!(holders(true, malformed.clone()).is_empty(), "{malformed}");
        }
    }
}
