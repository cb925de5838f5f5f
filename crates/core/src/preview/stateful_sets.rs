//! What becomes of the claims that a StatefulSet makes. No manifest has them.

use std::ops::Range;

use serde_json::{Value, json};

use super::resource::{Resource, STATEFUL_SET, is_unresolved, items, text, type_of};
use crate::prelude::*;

/// A count from a file must not fill the memory.
const MOST_NAMED: u64 = 1000;

fn templates(set: &Resource) -> impl Iterator<Item = &str> {
    let templates = items(&set.body["volumeClaimTemplates"]).iter();
    templates.filter(|_| type_of(&set.key) == STATEFUL_SET).map(|it| text(&it["metadata"]["name"]))
}

fn ordinals(set: &Resource) -> Range<u64> {
    let first = set.body["ordinals"]["start"].as_u64().unwrap_or(0);
    first..first.saturating_add(set.body["replicas"].as_u64().unwrap_or(1).min(MOST_NAMED))
}

fn named<'a>(
    set: &Resource,
    templates: impl Iterator<Item = &'a str>,
    ordinals: impl Iterator<Item = u64> + Clone,
) -> Vec<ObjectId> {
    let ObjectId { namespace, name, .. } = &set.key;
    let names = templates.cartesian_product(ordinals).map(|(it, n)| format!("{it}-{name}-{n}"));
    names.map(|it| set.key.beside(Kind::VolumeClaim, namespace, &it)).collect()
}

fn deletes_claims(set: &Resource, when: &str) -> bool {
    set.body["persistentVolumeClaimRetentionPolicy"][when] == "Delete"
}

/// None for an object of another kind.
pub fn claims(set: &Resource) -> Vec<ObjectId> {
    named(set, templates(set), ordinals(set))
}

/// The same, each with its class.
pub fn claim_objects(set: &Resource) -> Vec<Object> {
    let mut objects = Vec::new();
    for (name, template) in templates(set).zip(items(&set.body["volumeClaimTemplates"])) {
        for id in named(set, [name].into_iter(), ordinals(set)) {
            let mut claim = Object::from(id);
            claim.spec.storage_class_name =
                template["spec"]["storageClassName"].as_str().map(Into::into);
            objects.push(claim);
        }
    }
    objects
}

pub fn has_no_claims(object: &Resource) -> bool {
    type_of(&object.key) == STATEFUL_SET && templates(object).next().is_none()
}

pub fn leaves_claims(object: &Resource) -> bool {
    type_of(&object.key) == STATEFUL_SET && !deletes_claims(object, "whenDeleted")
}

/// The claims of one template. A set that is scaled to zero still has the first.
pub fn claims_of_template(set: &Resource, name: &str) -> Vec<ObjectId> {
    let Range { start, end } = ordinals(set);
    named(set, templates(set).filter(|it| *it == name), start..end.max(start.saturating_add(1)))
}

/// What an update does to a set's claims.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Update {
    ScaledDown,
    /// A variable decides how many replicas there are.
    MayScaleDown,
    Renumbered,
    TemplateDropped,
}

/// With the claims that are deleted or left.
pub fn update(old: &Resource, new: &Resource) -> Option<(Update, Vec<ObjectId>)> {
    let staying = || templates(old).filter(|it| templates(new).contains(it));
    let stopped = named(old, staying(), ordinals(old).filter(|it| !ordinals(new).contains(it)));
    let counts = [old, new].map(|set| &set.body["replicas"]);
    if deletes_claims(new, "whenScaled") {
        if counts[0] != counts[1] && counts.iter().any(|it| is_unresolved(text(it))) {
            return Some((Update::MayScaleDown, claims(old))).filter(|it| !it.1.is_empty());
        }
        if !stopped.is_empty() {
            return Some((Update::ScaledDown, stopped));
        }
    }
    let dropped = templates(old).filter(|it| !templates(new).contains(it));
    let left = Vec::from_iter(dropped.flat_map(|name| claims_of_template(old, name)));
    if !left.is_empty() {
        return Some((Update::TemplateDropped, left));
    }
    let is_renumbered = ordinals(old).start != ordinals(new).start && !stopped.is_empty();
    is_renumbered.then_some((Update::Renumbered, stopped))
}

/// Fills in what Kubernetes does where a field is left out. An autoscaler does not stop that: the
/// apply that removes `replicas` sets it to one.
pub fn with_defaults(spec: &Value) -> Value {
    let mut spec = json!(spec.as_object().cloned().unwrap_or_default());
    set_default(&mut spec, "replicas", 1.into());
    set_default(&mut spec, "podManagementPolicy", "OrderedReady".into());
    let templates = spec.get_mut("volumeClaimTemplates").and_then(Value::as_array_mut);
    for template in templates.into_iter().flatten() {
        let spec = claim_with_defaults(&template["spec"]);
        *template = json!({"metadata": template["metadata"], "spec": spec});
    }
    spec
}

pub fn claim_with_defaults(spec: &Value) -> Value {
    let mut spec = json!(spec.as_object().cloned().unwrap_or_default());
    set_default(&mut spec, "volumeMode", "Filesystem".into());
    spec
}

fn set_default(spec: &mut Value, field: &str, default: Value) {
    if spec[field].is_null() {
        spec[field] = default;
    }
}
