//! The annotation `config.kubernetes.io/apply-time-mutation`, as cli-utils defines it.

use serde::Deserialize;
use serde_json::Value;
use serde_json_path::JsonPath;

use crate::prelude::*;
use crate::yaml;

pub const ANNOTATION: &str = "config.kubernetes.io/apply-time-mutation";

/// The JSONPath parser recurses and backtracks on each of `[` and `(`.
const DEEPEST_PATH: i32 = 6;
const LONGEST_PATH: usize = 1024;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Written {
    source_ref: SourceRef,
    source_path: String,
    target_path: String,
    token: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct SourceRef {
    kind: String,
    name: String,
    api_version: Option<String>,
    group: Option<String>,
    namespace: Option<String>,
}

/// One entry of the annotation.
#[derive(Clone, Debug)]
pub struct Substitution {
    pub source: ObjectId,
    /// `None` for the version that the cluster prefers.
    pub version: Option<String>,
    source_path: String,
    target_path: String,
    token: Option<String>,
}

pub fn entries(release: &Object) -> Result<Vec<Substitution>, String> {
    let Some(text) = release.annotation(ANNOTATION) else { return Ok(Vec::new()) };
    let written = yaml::parse::<Vec<Written>>(text).map_err(|error| error.to_string());
    let read = |entry| Substitution::read(entry, &release.id.namespace);
    written
        .and_then(|written| written.into_iter().flatten().map(read).collect())
        .map_err(|cause| format!("annotation {ANNOTATION}: {cause}"))
}

impl Substitution {
    fn read(written: Written, own_namespace: &str) -> Result<Self, String> {
        let given = |text: Option<String>| text.filter(|text| !text.is_empty());
        let Written { source_ref: source, source_path, target_path, token } = written;
        let (group, version) = match (given(source.group), given(source.api_version)) {
            (None, Some(api_version)) => {
                let (group, version) = api_version.split_once('/').unwrap_or(("", &api_version));
                (group.to_owned(), Some(version.to_owned()))
            }
            (group, _) => (group.unwrap_or_default(), None),
        };
        let namespace = given(source.namespace).unwrap_or_else(|| own_namespace.to_owned());
        let source = ObjectId::new(Kind::of(&group, &source.kind), namespace, source.name);
        let source = super::needs::checked(source, version.as_deref())?;
        Ok(Self { source, version, source_path, target_path, token: given(token) })
    }

    pub fn check_paths(&self) -> Result<(), String> {
        parse_path(&self.source_path).and(parse_path(&self.target_path)).map(drop)
    }

    /// Copies one value from `source` into `target`. No error repeats anything of either.
    pub fn carry_out(
        &self,
        source: &Value,
        target: &mut Value,
        substituted: &mut Substituted,
    ) -> Result<(), String> {
        let Self { source_path, target_path, .. } = self;
        let found = parse_path(source_path)?.query(source);
        let value = found.exactly_one().map_err(|_| {
            format!("sourcePath {source_path} {} in {:#}", matches(found.len()), self.source)
        })?;
        let places = parse_path(target_path)?.query_located(target);
        let count = places.len();
        let pointer = places.exactly_one().ok().map(|place| place.location().to_json_pointer());
        let place = pointer.and_then(|pointer| target.pointer_mut(&pointer));
        let place = place.ok_or_else(|| {
            format!("targetPath {target_path} {} in the manifest", matches(count))
        })?;
        substituted.add(value);
        match (&self.token, place) {
            (None, place) => *place = value.clone(),
            (Some(token), Value::String(text)) => *text = text.replace(token, &unquoted(value)),
            (Some(_), _) => {
                return Err(format!("targetPath {target_path} has a token, but is not a string"));
            }
        }
        Ok(())
    }
}

fn matches(count: usize) -> String {
    match count {
        0 => "matches nothing".to_owned(),
        _ => format!("matches {count} things, not one,"),
    }
}

fn parse_path(text: &str) -> Result<JsonPath, String> {
    let mut depths = text.chars().scan(0, |depth, c| {
        *depth += i32::from("[(".contains(c)) - i32::from(*depth > 0 && "])".contains(c));
        Some(*depth)
    });
    if text.len() > LONGEST_PATH || depths.any(|depth| depth > DEEPEST_PATH) {
        return Err(format!(
            "a path is longer than {LONGEST_PATH} bytes or nests more than {DEEPEST_PATH} brackets"
        ));
    }
    JsonPath::parse(text).map_err(|error| {
        format!("{text:?} is not a JSONPath ({error}); write a key with a dash or dot as $['a-b']")
    })
}

/// The values that went into a manifest, kept only to take them out of others' messages: the API
/// server and Helm both quote what they reject.
#[derive(Default)]
pub struct Substituted(Vec<String>);

impl Substituted {
    /// Shorter parts of a value say little, and hiding them would garble the message.
    const SHORTEST_PART: usize = 4;

    fn add(&mut self, value: &Value) {
        match value {
            Value::Array(items) => items.iter().for_each(|item| self.add(item)),
            Value::Object(fields) => fields.values().for_each(|field| self.add(field)),
            Value::Null => {}
            scalar => {
                // Quoting may escape punctuation, but leaves the words between it as they are.
                let text = unquoted(scalar);
                let parts = text.split(|c: char| !c.is_alphanumeric());
                let parts = parts.filter(|part| part.len() >= Self::SHORTEST_PART);
                self.0.extend(parts.map(str::to_owned));
                self.0.push(text);
            }
        }
    }

    pub fn hide(&self, message: &str) -> String {
        let mut is_hidden = vec![false; message.len()];
        for (start, found) in self.0.iter().flat_map(|value| message.match_indices(value)) {
            is_hidden[start..start + found.len()].fill(true);
        }
        let mut shown = String::new();
        for (index, character) in message.char_indices() {
            if !is_hidden[index] {
                shown.push(character);
            } else if index == 0 || !is_hidden[index - 1] {
                shown.push_str("***");
            }
        }
        shown
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixture::installed;

    fn entry(fields: &str) -> Result<Substitution, String> {
        Ok(entries(&installed().annotated(ANNOTATION, &format!("- {{{fields}}}")))?.remove(0))
    }

    #[test]
    #[rustfmt::skip]
    fn one_value_goes_to_one_place() {
        let source = json!({"host": "db", "ports": [{"name": "sql", "port": 5432}, {"name": "http", "port": 80}]});
        let sql = r#"$.ports[?(@.name=="sql")]"#;
        for (from, to, token, expected) in [
            ("$.host", "$.url", "${x}", Ok(json!({"url": "db/db", "a/b": 0}))),
            (&format!("{sql}.port"), "$.url", "${x}", Ok(json!({"url": "5432/5432", "a/b": 0}))),
            (&format!("{sql}.port"), r#"$["a/b"]"#, "", Ok(json!({"url": "${x}/${x}", "a/b": 5432}))),
            (sql, "$.url", "/${x}", Ok(json!({"url": r#"${x}{"name":"sql","port":5432}"#, "a/b": 0}))),
            ("$.host", "$.url", "${absent}", Ok(json!({"url": "${x}/${x}", "a/b": 0}))),
            ("$.nope", "$.url", "", Err("sourcePath $.nope matches nothing in Service apps/db")),
            ("$.ports[*].port", "$.url", "", Err("sourcePath $.ports[*].port matches 2 things, not one, in Service apps/db")),
            ("$.host", "$.nope", "", Err("targetPath $.nope matches nothing in the manifest")),
            ("$.host", "$.*", "", Err("targetPath $.* matches 2 things, not one, in the manifest")),
            ("$.host", "$", "${x}", Err("targetPath $ has a token, but is not a string")),
        ] {
            let fields = format!("sourceRef: {{kind: Service, name: db}}, sourcePath: '{from}', targetPath: '{to}', token: '{token}'");
            let mut target = json!({"url": "${x}/${x}", "a/b": 0});
            let result = entry(&fields).unwrap().carry_out(&source, &mut target, &mut Substituted::default());
            assert_eq!(result.map(|()| target), expected.map_err(str::to_owned));
        }
    }

    #[test]
    fn a_group_beats_an_api_version() {
        for (reference, group, version) in [
            ("apiVersion: v1", "", Some("v1")),
            ("apiVersion: apps/v1", "apps", Some("v1")),
            ("apiVersion: apps/v1, group: batch", "batch", None),
        ] {
            let paths = "sourcePath: $.a, targetPath: $.b";
            let fields = format!("sourceRef: {{kind: K, name: x, {reference}}}, {paths}");
            let Substitution { source, version: read, .. } = entry(&fields).unwrap();
            assert_eq!((source.kind.group(), read.as_deref()), (group, version));
            assert_eq!(source.namespace, "apps");
        }
    }

    #[test]
    fn a_path_that_nests_without_end_is_refused() {
        assert!(parse_path(&format!("$[?{}", "(".repeat(500))).unwrap_err().contains("nests"));
    }

    #[test]
    fn values_are_hidden_even_where_they_are_quoted() {
        let mut substituted = Substituted::default();
        substituted.add(&json!({"password": "hunter2\"swordfish", "port": 80, "empty": ""}));
        let message = r#"Invalid value: "é:hunter2\"swordfish@db:80""#;
        assert_eq!(substituted.hide(message), r#"Invalid value: "é:***\"***@db:***""#);
    }
}
