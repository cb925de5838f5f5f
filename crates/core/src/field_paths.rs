//! Which fields of any object, apart from its metadata and status, somebody other than its GitOps
//! controller holds.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

use crate::prelude::*;

const CONTROLLERS: [&str; 4] = [
    "kustomize-controller",
    "helm-controller",
    "argocd-controller",
    "argocd-application-controller",
];

/// A path ends here, which bounds the depth of the walk and the size of its result.
const LONGEST_PATH: usize = 1024;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Ownership {
    pub controller: Option<String>,
    /// By path. Without a controller there is nothing to compare with, and so there are none.
    pub fields: Vec<Field>,
    /// It has a pod template, and nobody holds `spec.replicas`. The API server then records no
    /// manager for a write through the scale subresource.
    #[serde(skip)]
    pub may_be_scaled_unseen: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Field {
    pub path: String,
    /// The first in `managedFields` of the other managers that hold it.
    pub manager: String,
}

/// Reads `metadata.managedFields`. `controller` replaces the well-known names.
pub fn ownership(object: &Value, controller: Option<&str>) -> Ownership {
    let entries = object["metadata"]["managedFields"].as_array().into_iter().flatten();
    let entries = Vec::from_iter(entries.filter(|entry| entry["subresource"] != "status"));
    let candidates = entries.iter().filter(|entry| match controller {
        Some(controller) => manager(entry) == controller,
        // helm-controller puts its finalizer on every HelmRelease, whoever applies it.
        None => CONTROLLERS.contains(&manager(entry)) && !holds_only_finalizers(entry),
    });
    let Some(chosen) = candidates.min_by_key(|entry| paths_of(entry).is_empty()) else {
        return Ownership::default();
    };
    let mut holders = BTreeMap::new();
    for entry in entries.iter().filter(|entry| manager(entry) != manager(chosen)) {
        for path in paths_of(entry) {
            holders.entry(path).or_insert(manager(entry));
        }
    }
    let field = |(path, manager)| Field { path, manager: shorten(manager, LONGEST_PATH).into() };
    let holds = |field| entries.iter().any(|entry| !entry["fieldsV1"]["f:spec"][field].is_null());
    Ownership {
        may_be_scaled_unseen: holds("f:template") && holds("f:selector") && !holds("f:replicas"),
        controller: Some(manager(chosen).to_owned()),
        fields: holders.into_iter().map(field).collect(),
    }
}

fn manager(entry: &Value) -> &str {
    entry["manager"].as_str().unwrap_or_default()
}

fn holds_only_finalizers(entry: &Value) -> bool {
    let has_only = |fields: &Value, key| children(fields).map(|(key, _)| key).eq([key]);
    let fields = &entry["fieldsV1"];
    has_only(fields, "f:metadata") && has_only(&fields["f:metadata"], "f:finalizers")
}

/// The key `.` stands for the parent itself.
fn children(fields: &Value) -> impl Iterator<Item = (&str, &Value)> {
    let members = fields.as_object().into_iter().flatten();
    members.map(|(key, value)| (key.as_str(), value)).filter(|(key, _)| *key != ".")
}

fn paths_of(entry: &Value) -> Vec<String> {
    let mut paths = Vec::new();
    for (key, fields) in children(&entry["fieldsV1"]) {
        match key.strip_prefix("f:") {
            None | Some("metadata" | "status") => {}
            // A map such as `data` is owned through `.` or its keys, and a scalar as a leaf.
            Some(name) if name != "spec" && fields.as_object().is_some_and(|it| it.is_empty()) => {
                paths.push(shorten(name, LONGEST_PATH).into_owned());
            }
            Some(name) => walk(name, fields, &mut paths),
        }
    }
    paths
}

fn walk(parent: &str, fields: &Value, paths: &mut Vec<String>) {
    for (key, below) in children(fields) {
        let path = format!("{parent}{}", step(key));
        if path.len() > LONGEST_PATH || children(below).next().is_none() {
            paths.push(shorten(&path, LONGEST_PATH).into_owned());
        } else {
            walk(&path, below, paths);
        }
    }
}

fn step(key: &str) -> String {
    match key.split_once(':') {
        Some(("f", name)) => format!(".{name}"),
        Some(("i", index)) => format!("[{index}]"),
        Some((prefix @ ("k" | "v"), json)) => match serde_json::from_str(json) {
            Ok(Value::Object(keys)) if prefix == "k" => match keys.get("name") {
                Some(name) if keys.len() == 1 => format!("[{}]", unquoted(name)),
                _ => {
                    let pair = |(key, value)| format!("{key}={}", unquoted(value));
                    let sorted = BTreeMap::from_iter(&keys);
                    format!("[{}]", sorted.into_iter().map(pair).join(","))
                }
            },
            Ok(member) => format!("[{}]", unquoted(&member)),
            Err(_) => format!("[{json}]"),
        },
        _ => format!(".{key}"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn entry(manager: &str, spec: Value) -> Value {
        json!({"manager": manager, "fieldsV1": {"f:spec": spec}})
    }

    fn of(entries: &[Value], controller: Option<&str>) -> (Option<String>, Vec<String>) {
        let found = ownership(&json!({"metadata": {"managedFields": entries}}), controller);
        let rows = found.fields.iter().map(|field| format!("{} {}", field.path, field.manager));
        (found.controller.clone(), rows.collect())
    }

    #[test]
    #[rustfmt::skip]
    fn paths_read_as_people_write_them() {
        for (spec, expected) in [
            (json!({".": {}, "f:replicas": {}}), "spec.replicas"),
            (json!({"f:containers": {r#"k:{"name":"web"}"#: {".": {}, "f:image": {}}}}), "spec.containers[web].image"),
            (json!({"f:containers": {r#"k:{"name":"web"}"#: {".": {}}}}), "spec.containers[web]"),
            (json!({"f:ports": {r#"k:{"protocol":"TCP","port":80}"#: {"f:targetPort": {}}}}), "spec.ports[port=80,protocol=TCP].targetPort"),
            (json!({"f:refs": {r#"k:{"kind":"A","name":"b"}"#: {}}}), "spec.refs[kind=A,name=b]"),
            (json!({"f:finalizers": {r#"v:"keep""#: {}, "v:7": {}}}), "spec.finalizers[keep] spec.finalizers[7]"),
            (json!({"f:rules": {"i:0": {}}}), "spec.rules[0]"),
            (json!({"bare": {}, "x:y": {}}), "spec.bare spec.x:y"),
            (json!({"f:ports": {"k:not-json": {}}}), "spec.ports[not-json]"),
            (json!({"f:a": 1, "f:b": [{"f:c": {}}]}), "spec.a spec.b"),
            (json!({}), ""),
            (json!({".": {}}), ""),
            (json!("text"), ""),
        ] {
            assert_eq!(paths_of(&entry("m", spec)).join(" "), expected);
        }
    }

    #[test]
    fn a_field_has_one_row_which_names_the_first_other_manager() {
        let entries = [
            entry("zed", json!({"f:b": {}})),
            entry("argocd-controller", json!({"f:a": {}, "f:b": {}, "f:c": {}})),
            entry("amy", json!({"f:a": {}, "f:b": {}})),
        ];
        assert_eq!(of(&entries, None).1, ["spec.a amy", "spec.b zed"]);
        assert_eq!(of(&entries[1..], Some("amy")).1.len(), 3);
        assert_eq!(of(&entries, Some("absent")), (None, vec![]));
    }

    #[test]
    fn status_entries_count_for_nothing_and_scale_entries_do() {
        let through = |subresource: &str, manager| {
            let mut entry = entry(manager, json!({"f:replicas": {}}));
            entry["subresource"] = subresource.into();
            entry
        };
        let flux = entry("helm-controller", json!({}));
        let entries = [flux, through("status", "a"), through("scale", "hpa")];
        assert_eq!(of(&entries, None).1, ["spec.replicas hpa"]);
        assert_eq!(of(&[through("status", "helm-controller"), through("", "a")], None).0, None);
    }

    #[test]
    fn the_controller_is_the_one_that_applies_the_spec() {
        let holding = |key: &str| {
            let fields = json!({"f:metadata": {key: {}}});
            json!({"manager": "helm-controller", "fieldsV1": fields})
        };
        let applier = entry("kustomize-controller", json!({"f:interval": {}}));
        assert_eq!(of(&[holding("f:labels"), applier], None).0.unwrap(), "kustomize-controller");
        assert_eq!(of(&[holding("f:finalizers")], None).0, None);
    }

    #[test]
    fn a_very_long_path_is_cut_once() {
        let spec = json!({"x".repeat(5_000): {"f:a": {}, "f:b": {}}});
        let lengths = Vec::from_iter(paths_of(&entry("m", spec)).iter().map(String::len));
        assert_eq!(lengths, [LONGEST_PATH]);
    }
}
