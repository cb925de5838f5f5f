//! A Kustomization's `spec.ignore`: the fields that Flux leaves as they are in an object that exists.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde_json::{Value, json};

use super::resource::{CONFIG_MAP, Resource, STATEFUL_SET, items, spec_of, text, type_of};
use crate::kind::SOURCE_GROUP;
use crate::prelude::*;

/// Gives the new objects the values that the `old` ones have in those fields.
pub fn carry_over(
    kustomization: &Resource,
    new: &mut Rc<BTreeMap<ObjectId, Resource>>,
    old: &BTreeMap<ObjectId, Resource>,
) {
    for rule in items(&kustomization.body["ignore"]) {
        for new in Rc::make_mut(new).values_mut().filter(|it| selects(&rule["target"], it)) {
            let Some(old) = old.get(&new.key) else { continue };
            items(&rule["paths"]).iter().for_each(|path| _ = carry(text(path), old, new));
        }
    }
}

fn carry(path: &str, old: &Resource, new: &mut Resource) -> Option<()> {
    let is_reconciled = RECONCILED.contains(&new.key.kind);
    // A stateful object stays as it is, because the dry run that `force` goes by has every field.
    let pointer = match type_of(&new.key) {
        CONFIG_MAP => path.strip_prefix("/data")?,
        STATEFUL_SET => path.strip_prefix("/spec").filter(|it| *it == "/replicas")?,
        (group, _) => {
            path.strip_prefix("/spec").filter(|_| is_reconciled || group == SOURCE_GROUP)?
        }
    };
    let operation = match old.body.pointer(pointer) {
        Some(value) if new.body.pointer(pointer).is_some() => {
            json!({"op": "replace", "path": pointer, "value": value})
        }
        Some(value) => json!({"op": "add", "path": pointer, "value": value}),
        None => json!({"op": "remove", "path": pointer}),
    };
    json_patch::patch(Rc::make_mut(&mut new.body), &[serde_json::from_value(operation).ok()?])
        .ok()?;
    if is_reconciled {
        new.object.spec = spec_of(&new.key, &new.body).ok()?;
    }
    Some(())
}

/// Of regular expressions it knows `|` and `.*`, and of selectors only labels that equal a value. Any
/// other selects nothing, which can only add findings.
fn selects(target: &Value, resource: &Resource) -> bool {
    let Resource { key, object, .. } = resource;
    let matches = |(field, value): (&str, &str)| {
        let mut choices = text(&target[field]).trim_matches(['^', '$', '(', ')']).split('|');
        choices.any(|it| {
            it.is_empty() || wildmatch::WildMatch::new(&it.replace(".*", "*")).matches(value)
        })
    };
    let has_label = |term: &str| {
        term.split_once('=')
            .is_some_and(|(key, value)| object.labels.get(key).is_some_and(|it| it == value))
    };
    let (group, kind) = type_of(key);
    [("group", group), ("kind", kind), ("namespace", &key.namespace), ("name", &key.name)]
        .into_iter()
        .all(matches)
        && text(&target["labelSelector"]).split_terminator(',').all(has_label)
        && text(&target["annotationSelector"]).is_empty()
}
