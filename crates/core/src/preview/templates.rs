//! Edits a chart's templates, so that `helm template` renders them as an upgrade in a cluster would.
//!
//! Without a cluster, `lookup` finds nothing and the revision is always the first. Many charts then
//! demand a password, or draw a new one, where a real upgrade takes it from the release's own Secret.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::charts::Install;
use super::resource::text;
use super::values::merge;

/// The file of the chart that is to have [`lookup_answers`].
pub const ANSWERS_FILE: &str = "templates/_helmfence.tpl";
const ANSWERS: &str = "helmfence.lookup";
/// The kinds whose manifests are much as the cluster has them.
const ANSWERED_KINDS: [&str; 3] = ["Secret", "ConfigMap", "PersistentVolumeClaim"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Edit {
    /// For `--is-upgrade`: `lookup` finds what the release has installed.
    Upgrade,
    /// For a chart that also wants a Secret from elsewhere: it is neither an install nor an upgrade.
    NotAnInstall,
}

pub fn edited(template: &str, edit: Edit) -> String {
    let (mut edited, mut rest) = (String::new(), template);
    while let Some(start) = rest.find("{{") {
        let (before, action) = rest.split_at(start + 2);
        edited += before;
        let (tokens, after) = tokens_of(action);
        edited += &edited_action(&tokens, edit);
        rest = after;
    }
    edited + rest
}

/// Whether a template calls `lookup` at all.
pub fn calls_lookup(template: &str) -> bool {
    template.contains("lookup") && edited(template, Edit::Upgrade).contains(ANSWERS)
}

fn edited_action(tokens: &[&str], edit: Edit) -> String {
    let mut action = String::new();
    // The depth of parentheses, and the depth at which each open `lookup` was called.
    let (mut depth, mut calls) = (0usize, Vec::new());
    for (place, token) in tokens.iter().enumerate() {
        let is_end = place + 1 == tokens.len() || (*token == "-" && place + 2 == tokens.len());
        if (is_end || ["|", ")"].contains(token)) && calls.last() == Some(&depth) {
            calls.pop();
            action += ") | fromJson) ";
        }
        match *token {
            "(" => depth += 1,
            ")" => depth = depth.saturating_sub(1),
            _ => {}
        }
        let is_piped = || tokens[..place].iter().rfind(|it| !it.trim().is_empty()) == Some(&"|");
        match *token {
            "lookup" if edit == Edit::Upgrade && !is_piped() => {
                calls.push(depth);
                action += &format!("(include \"{ANSWERS}\" (list");
            }
            field if is_field(field, ".Release.Revision") => action += "2",
            field if is_field(field, ".Release.IsInstall") && edit == Edit::NotAnInstall => {
                action += "false";
            }
            other => action += other,
        }
    }
    action
}

fn is_field(token: &str, ending: &str) -> bool {
    token.ends_with(ending) && token.starts_with(['.', '$'])
}

/// The tokens of an action, up to and with its `}}`, and the text after it.
fn tokens_of(action: &str) -> (Vec<&str>, &str) {
    let (mut tokens, mut rest) = (Vec::new(), action);
    while !rest.is_empty() && tokens.last() != Some(&"}}") {
        let (token, after) = rest.split_at(token_length(rest));
        tokens.push(token);
        rest = after;
    }
    (tokens, rest)
}

fn token_length(text: &str) -> usize {
    let is_word = |c: char| c.is_alphanumeric() || "$._".contains(c);
    let through = |end: &str, from: usize| text[from..].find(end).map(|it| from + it + end.len());
    let length = match text.chars().next() {
        _ if text.starts_with("}}") => Some(2),
        _ if text.starts_with("/*") => through("*/", 2),
        Some('`') => through("`", 1),
        Some(quote @ ('"' | '\'')) => {
            let mut is_escaped = false;
            let mut closes = |c: char| {
                let is_end = c == quote && !is_escaped;
                is_escaped = c == '\\' && !is_escaped;
                is_end
            };
            text[1..].find(&mut closes).map(|it| it + 2)
        }
        Some(first) if is_word(first) => text.find(|c| !is_word(c)),
        first => first.map(char::len_utf8),
    };
    length.unwrap_or(text.len())
}

pub fn is_answered(document: &Value) -> bool {
    document["apiVersion"] == "v1" && ANSWERED_KINDS.contains(&text(&document["kind"]))
}

/// A template that answers `lookup` with the documents that `install` has rendered.
pub fn lookup_answers(install: &Install, documents: &[Value]) -> String {
    let mut answers = json!({});
    for document in documents {
        let object = as_stored(install, document);
        let metadata = &object["metadata"];
        let place = format!("v1/{}/{}", text(&object["kind"]), text(&metadata["namespace"]));
        answers[format!("{place}/{}", text(&metadata["name"]))] = object.clone();
        // An empty name lists them all.
        let list = &mut answers[format!("{place}/")]["items"];
        *list = list.as_array().into_iter().flatten().chain([&object]).cloned().collect();
    }
    let encoded = BASE64_STANDARD.encode(answers.to_string());
    format!(
        "{{{{- define \"{ANSWERS}\" }}}}\
         {{{{- get (b64dec \"{encoded}\" | fromJson) (join \"/\" .) | default dict | toJson }}}}\
         {{{{- end }}}}"
    )
}

/// With what Helm and the API server add.
fn as_stored(install: &Install, document: &Value) -> Value {
    let owner = json!({
        "meta.helm.sh/release-name": install.name,
        "meta.helm.sh/release-namespace": install.namespace,
    });
    let labels = json!({"app.kubernetes.io/managed-by": "Helm"});
    let mut object = document.clone();
    merge(&mut object, &json!({"metadata": {"annotations": owner, "labels": labels}}));
    if text(&object["metadata"]["namespace"]).is_empty() {
        object["metadata"]["namespace"] = install.namespace.as_str().into();
    }
    if object["kind"] == "PersistentVolumeClaim" {
        object["status"] = json!({"phase": "Bound"});
    }
    for (key, value) in document["stringData"].as_object().into_iter().flatten() {
        merge(&mut object, &json!({"data": {key: BASE64_STANDARD.encode(text(value))}}));
    }
    object
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn only_calls_and_fields_inside_actions_are_edited() {
    let call = |arguments: &str| format!("(include \"helmfence.lookup\" (list {arguments}) | fromJson) ");
    for (template, edit, expected) in [
        (r#"{{ (lookup "v1" "Secret" (include "ns" .) $n).data }}"#, Edit::Upgrade, format!("{{{{ ({}).data }}}}", call(r#""v1" "Secret" (include "ns" .) $n"#))),
        (r#"{{- $s := lookup "a)|}}\"" $b -}}x"#, Edit::Upgrade, format!("{{{{- $s := {}-}}}}x", call(r#""a)|}}\"" $b "#))),
        ("{{ lookup $a | toYaml }}", Edit::Upgrade, format!("{{{{ {}| toYaml }}}}", call("$a "))),
        ("{{ eq $.ctx.Release.Revision 1 }}", Edit::Upgrade, "{{ eq 2 1 }}".into()),
        ("{{ if .Release.IsInstall }}{{ lookup $a }}", Edit::NotAnInstall, "{{ if false }}{{ lookup $a }}".into()),
    ] {
        assert_eq!(edited(template, edit), expected);
    }
    for same in ["a lookup {{/* lookup }} */}} {{ `lookup` $lookup .lookup }}", "{{ $n | lookup $a }}", "{{ \"é", "{{ /*"] {
        assert_eq!(edited(same, Edit::Upgrade), same);
    }
}
