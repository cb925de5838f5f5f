//! A HelmRelease's values, merged as helm-controller merges them.

use serde_json::{Map, Value};

use super::resource::{Resource, SECRET, items, text, type_of};
use crate::prelude::*;
use crate::yaml;

/// What a value from a Secret is taken to be, on both sides.
const UNKNOWN: &str = "unknown";
/// Helm's own limit.
const LARGEST_INDEX: usize = 65_536;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Values {
    pub merged: Value,
    pub unread: Vec<Unread>,
}

/// An entry of `valuesFrom` whose values Git does not have in plain text.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Unread {
    pub id: ObjectId,
    /// Empty where it may set any value.
    target_path: String,
    /// What Git has in its place, to tell whether it changes.
    encrypted: Option<String>,
}

impl Unread {
    /// Whether the other one sets the same values, though perhaps differently.
    pub fn is_continued_by(&self, other: &Self) -> bool {
        let is_same_object = stem(&self.id.name) == stem(&other.id.name);
        let has_left_git = self.encrypted.is_some() && other.encrypted.is_none();
        !has_left_git
            && self.target_path == other.target_path
            && (is_same_object || !self.target_path.is_empty())
    }
}

/// A name without the digest that kustomize's generators add.
fn stem(name: &str) -> &str {
    let is_digest = |it: &str| it.len() == 10 && it.chars().all(|c| "2456789bcdfghkmt".contains(c));
    name.rsplit_once('-').filter(|(_, end)| is_digest(end)).map_or(name, |(stem, _)| stem)
}

impl Values {
    /// An error names the object, and nothing in it.
    pub fn of<'a>(
        release: &Resource,
        find: impl Fn(&ObjectId) -> Option<&'a Resource>,
    ) -> Result<Self, String> {
        let (mut merged, mut unread) = (Value::from(Map::new()), Vec::new());
        let mut inline =
            Value::from(release.body["values"].as_object().cloned().unwrap_or_default());
        for reference in items(&release.body["valuesFrom"]) {
            let id = release.referenced_data(reference);
            let key = reference["valuesKey"].as_str().filter(|it| !it.is_empty());
            let target_path = text(&reference["targetPath"]);
            let found = find(&id).map(|it| (it, it.body[key.unwrap_or("values.yaml")].as_str()));
            let in_git = match found {
                // Git often has only the shell of a Secret, which something else fills.
                Some((holder, _)) if type_of(&id) == SECRET && !holder.overwrites => None,
                Some((_, None)) if type_of(&id) == SECRET => None,
                Some((_, None)) if reference["optional"] == true => continue,
                Some((_, None)) => {
                    return Err(format!("{id:#} lacks the key that valuesFrom names"));
                }
                Some((_, data)) => data,
                None => None,
            };
            let data = in_git.filter(|it| !it.contains("ENC["));
            if data.is_none() {
                let encrypted = in_git.map(str::to_owned);
                unread.push(Unread { id: id.clone(), target_path: target_path.into(), encrypted });
            }
            match (steps(target_path).split_last(), data) {
                (None, None) => {}
                (None, Some(data)) => {
                    let values = yaml::parse_as_helm_does::<Map<_, _>>(data);
                    let values = values.map_err(|_| format!("{id:#} has no valid values"))?;
                    merge(&mut merged, &values.unwrap_or_default().into());
                }
                (Some((last, parents)), data) => {
                    let value = typed(data.unwrap_or(UNKNOWN), reference["literal"] == true);
                    // Flux's merge shares each map that only `values` has, so this then overwrites that too.
                    let parent = parents.iter().try_fold(&merged, |it, step| match step {
                        Step::Key(key) => it.get(key),
                        Step::Index(_) => None,
                    });
                    if !parent.is_some_and(Value::is_object) {
                        *place(&mut inline, parents.iter().chain([last])) = value.clone();
                    }
                    merge(&mut merged, &inline);
                    *place(&mut merged, parents.iter().chain([last])) = value;
                }
            }
        }
        merge(&mut merged, &inline);
        Ok(Self { merged, unread })
    }

    /// A source that was not read, and that may set any value.
    pub fn gap(&self) -> Option<&ObjectId> {
        self.unread.iter().find(|it| it.target_path.is_empty()).map(|it| &it.id)
    }

    /// Each value that is text, with the keys that lead to it.
    pub fn texts(&self) -> Vec<(Vec<&str>, &str)> {
        let (mut texts, mut open) = (Vec::new(), vec![(Vec::new(), &self.merged)]);
        while let Some((path, value)) = open.pop() {
            match value {
                Value::String(text) => texts.push((path, &**text)),
                Value::Array(list) => open.extend(list.iter().map(|it| (path.clone(), it))),
                Value::Object(fields) => {
                    open.extend(
                        fields.iter().map(|(key, it)| ([&path[..], &[key.as_str()]].concat(), it)),
                    );
                }
                _ => {}
            }
        }
        texts
    }
}

/// Unlike a merge patch, this keeps a null, with which Helm then removes a chart's default.
pub fn merge(into: &mut Value, from: &Value) {
    match (into, from) {
        (Value::Object(into), Value::Object(from)) => {
            from.iter().for_each(|(key, it)| merge(into.entry(key).or_insert(Value::Null), it));
        }
        (into, from) => *into = from.clone(),
    }
}

enum Step {
    Key(String),
    Index(usize),
}

/// Reads a path of `helm --set`, such as `a.b\.c[0]`.
fn steps(path: &str) -> Vec<Step> {
    let step = |part: &str| match part.strip_suffix(']').and_then(|it| it.parse().ok()) {
        Some(index @ ..=LARGEST_INDEX) => Step::Index(index),
        _ => Step::Key(part.replace('\0', ".")),
    };
    // The CRD allows no path that is longer.
    let path = shorten(path, 250).replace("\\.", "\0");
    path.split(['.', '[']).filter(|it| !it.is_empty()).map(step).collect()
}

fn place<'a, 'b>(values: &'a mut Value, path: impl Iterator<Item = &'b Step>) -> &'a mut Value {
    path.fold(values, |value, step| match step {
        Step::Key(key) => {
            *value = value.as_object_mut().map(std::mem::take).unwrap_or_default().into();
            &mut value[key]
        }
        Step::Index(index) => {
            let mut list = value.as_array_mut().map(std::mem::take).unwrap_or_default();
            list.resize(list.len().max(index + 1), Value::Null);
            *value = list.into();
            &mut value[index]
        }
    })
}

/// As `helm --set` reads a value, unless it is in quotes.
fn typed(value: &str, is_literal: bool) -> Value {
    let is_in = |quote| value.starts_with(quote) && value.ends_with(quote);
    let list = value.strip_prefix('{').and_then(|it| it.strip_suffix('}'));
    match (&*value.to_lowercase(), value.parse::<i64>(), list) {
        _ if is_literal => value.into(),
        _ if is_in('"') || is_in('\'') => value.trim_matches(['"', '\'']).into(),
        (_, _, Some(list)) => list.split(',').map(|it| typed(it, it.starts_with('{'))).collect(),
        ("true", ..) => true.into(),
        ("false", ..) => false.into(),
        ("null", ..) => Value::Null,
        (_, Ok(number), _) if value == "0" || !value.starts_with('0') => number.into(),
        _ => value.into(),
    }
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn later_sources_win_and_a_target_path_beats_a_nested_inline_value() {
    use serde_json::json;

    let policy = Policy::of(Default::default());
    let read = |mut document: Value| {
        document["metadata"] = json!({"namespace": "n", "name": "it"});
        Resource::parse(&document, "", &policy).unwrap().unwrap()
    };
    let data = json!({"values.yaml": "a: {b: 1, c: 1}\non: off", "more": "a: {c: null}", "word": "false"});
    let map = read(json!({"apiVersion": "v1", "kind": "ConfigMap", "data": data}));
    let from = |key: &str, path: &str| json!({"kind": "ConfigMap", "name": "it", "valuesKey": key, "targetPath": path});
    for (sources, inline, expected) in [
        (json!([from("", ""), from("more", "")]), json!({"a": {"b": 2}}), json!({"a": {"b": 2, "c": null}, "true": false})),
        (json!([from("word", "a.b")]), json!({"a": {"b": true}}), json!({"a": {"b": false}})),
        (json!([from("word", "a")]), json!({"a": true}), json!({"a": true})),
        (json!([from("more", ""), from("word", "a.b")]), json!({"a": {"b": true}}), json!({"a": {"b": true, "c": null}})),
        (json!([from("word", r"a\.b[1].c")]), json!(null), json!({"a.b": [null, {"c": false}]})),
        (json!([{"kind": "Secret", "name": "far", "targetPath": "a"}, {"kind": "Secret", "name": "far"}]), json!({}), json!({"a": "unknown"})),
        (json!([{"kind": "ConfigMap", "name": "it", "valuesKey": "none", "optional": true}]), json!({}), json!({})),
    ] {
        let spec = json!({"valuesFrom": sources, "values": inline});
        let release = read(json!({"apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease", "spec": spec}));
        assert_eq!(Values::of(&release, |id| (id.name == "it").then_some(&map)).unwrap().merged, expected, "{spec}");
    }
}
