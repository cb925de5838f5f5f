//! What becomes of the claims that a StatefulSet makes. No manifest has them.

use std::ops::Range;

use super::Effect;
use super::resource::{Resource, STATEFUL_SET, items, text, type_of};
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

pub fn has_no_claims(object: &Resource) -> bool {
    type_of(&object.key) == STATEFUL_SET && templates(object).next().is_none()
}

pub fn leaves_claims(object: &Resource) -> bool {
    type_of(&object.key) == STATEFUL_SET && !deletes_claims(object, "whenDeleted")
}

/// The effect of an update, its words, and the claims that are deleted or left.
pub fn update(old: &Resource, new: &Resource) -> Option<(Effect, &'static str, Vec<ObjectId>)> {
    // Without a count, an autoscaler decides.
    let is_counted = new.body["replicas"].is_u64() && deletes_claims(new, "whenScaled");
    let stopped = ordinals(old).filter(|it| is_counted && !ordinals(new).contains(it));
    let deleted = named(old, templates(old).filter(|it| templates(new).contains(it)), stopped);
    let left = named(old, templates(old).filter(|it| !templates(new).contains(it)), ordinals(old));
    let outcomes = [
        (
            Effect::Delete,
            "scales it down under whenScaled: Delete, so Kubernetes deletes claims",
            deleted,
        ),
        (
            Effect::Detach,
            "drops or renames a claim template. Kubernetes accepts that only if it is created anew, and its pods then start without the old claims",
            left,
        ),
    ];
    outcomes.into_iter().find(|(.., claims)| !claims.is_empty())
}
