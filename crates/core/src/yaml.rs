//! The one reader of YAML and JSON files, so that every file gets the same limits and messages.

use std::collections::HashMap;

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};
use serde_saphyr::{DuplicateKeyPolicy, Options, UserMessageFormatter};

const DEEPEST: usize = 100;
/// With aliases, a few lines can multiply into gigabytes.
const MOST_REPEATED: usize = 100_000;

/// Names the place and the cause. It never quotes the lines around it, which may hold secrets.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl From<serde_saphyr::Error> for Error {
    fn from(error: serde_saphyr::Error) -> Self {
        Self(error.render_with_formatter(&UserMessageFormatter))
    }
}

/// Reads a file of one document, or of none.
pub fn parse<T: DeserializeOwned>(text: &str) -> Result<Option<T>, Error> {
    let mut documents = parse_all(text)?;
    match documents.len() {
        0 | 1 => Ok(documents.pop()),
        count => Err(Error(format!("expected one document, but `---` divides it into {count}"))),
    }
}

/// Reads every document that is not empty.
pub fn parse_all<T: DeserializeOwned>(text: &str) -> Result<Vec<T>, Error> {
    Ok(serde_saphyr::from_multiple_with_options(text, options())?)
}

/// The items of a `List`, and any other document itself.
pub fn unlisted(mut document: Value) -> Vec<Value> {
    let is_list = document["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
    match document.get_mut("items") {
        Some(Value::Array(items)) if is_list => std::mem::take(items),
        _ => vec![document],
    }
}

/// Reads what Helm or the flux CLI has printed, or would accept: of two equal keys, the last counts.
pub fn parse_as_helm_does<T: DeserializeOwned>(text: &str) -> Result<Option<T>, Error> {
    let mut options = options();
    options.duplicate_keys = DuplicateKeyPolicy::LastWins;
    let documents = serde_saphyr::from_multiple_with_options(&as_kubectl_reads(text), options)?;
    Ok(documents.into_iter().next())
}

/// Respells the plain scalars that Go's reader takes differently.
pub fn as_kubectl_reads(text: &str) -> String {
    let (mut respelt, mut copied) = (String::new(), 0);
    // For each open mapping, whether a key comes next.
    let mut open = Vec::<Option<bool>>::new();
    for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
        let mut take_turn = || {
            let next = open.last_mut().and_then(Option::as_mut);
            next.is_some_and(|is_key| std::mem::replace(is_key, !*is_key))
        };
        match event {
            Event::Scalar(word, style, _, tag) => {
                let is_key = take_turn();
                let new =
                    respell(&word, is_key).filter(|_| style == ScalarStyle::Plain && tag.is_none());
                if let Some((new, range)) = new.zip(span.byte_range()) {
                    respelt.extend([text.get(copied..range.start).unwrap_or_default(), &new]);
                    copied = range.end;
                }
            }
            Event::Alias(_) => _ = take_turn(),
            Event::MappingStart(..) | Event::SequenceStart(..) => {
                take_turn();
                open.push(matches!(event, Event::MappingStart(..)).then_some(true));
            }
            Event::MappingEnd | Event::SequenceEnd => _ = open.pop(),
            _ => {}
        }
    }
    respelt + text.get(copied..).unwrap_or_default()
}

/// `tRuE` and `8e41234` are text, and `1_000.5` is a number. A key is read like a value and then
/// printed, so `on` is `true`, and `0644` is `420`.
fn respell(word: &str, is_key: bool) -> Option<String> {
    let (lower, digits) = (word.to_lowercase(), word.replace('_', ""));
    let truth = match &*lower {
        "true" | "yes" | "y" | "on" => Some(true),
        "false" | "no" | "n" | "off" => Some(false),
        _ => None,
    };
    if truth.is_some() || lower == "null" {
        let is_text = word != word.to_uppercase() && word.get(1..) != lower.get(1..);
        let as_key = || truth.filter(|_| is_key).map(|it| it.to_string());
        return is_text.then(|| format!("'{word}'")).or_else(as_key);
    }
    if !word.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) {
        return None;
    }
    match digits.parse::<f64>() {
        Ok(number) if !number.is_finite() => Some(format!("'{word}'")),
        _ if is_key => {
            let number = serde_saphyr::from_str_with_options::<i64>(word, options()).ok();
            number.map(|it| it.to_string())
        }
        Ok(_) if word.contains('.') => Some(digits),
        _ => None,
    }
}

/// Every key and value, or `None` for what is not YAML.
pub fn scalars(text: &str) -> Option<Vec<String>> {
    let scalar = |(event, _)| match event {
        Event::Scalar(word, ..) => Some(word.into_owned()),
        _ => None,
    };
    Parser::new_from_str(text)
        .filter_map(|it| it.map(scalar).transpose())
        .collect::<Result<_, _>>()
        .ok()
}

/// For a file that goes to a program with no limits of its own. Other faults are left to that.
pub fn check_limits(text: &str) -> Result<(), Error> {
    // A Kustomization's patch can add a patch, and each is YAML inside a string.
    check_nested(text, 3)
}

fn check_nested(text: &str, levels: usize) -> Result<(), Error> {
    let too_deep = || Err(Error(format!("it nests deeper than the limit of {DEEPEST} levels")));
    let (mut open, mut sizes, mut nodes, mut repeated) = (Vec::new(), HashMap::new(), 0, 0);
    for event in Parser::new_from_str(text) {
        nodes += 1;
        match event.map(|it| it.0) {
            Ok(Event::MappingStart(_, anchor, _) | Event::SequenceStart(_, anchor, _)) => {
                open.push((anchor, nodes));
            }
            Ok(Event::MappingEnd | Event::SequenceEnd) => {
                sizes.extend(open.pop().map(|(anchor, first)| (anchor, nodes - first)));
            }
            Ok(Event::Alias(anchor)) => {
                let size = sizes.get(&anchor).copied().unwrap_or(1);
                (nodes, repeated) = (nodes + size, repeated + size);
            }
            Ok(Event::Scalar(word, ..)) if levels > 1 && word.len() > DEEPEST && word != text => {
                check_nested(&word, levels - 1)?;
            }
            Ok(_) => {}
            Err(error) if error.to_string().contains("recursion limit") => return too_deep(),
            Err(_) => break,
        }
        if open.len() > DEEPEST {
            return too_deep();
        }
        if repeated > MOST_REPEATED {
            return Err(Error(format!(
                "its aliases repeat more than the limit of {MOST_REPEATED} values"
            )));
        }
    }
    Ok(())
}

/// Except for aliases, the counts are wide enough that people meet the limit on a file's size first.
fn options() -> Options {
    serde_saphyr::options! {
        with_snippet: false,
        legacy_octal_numbers: true,
        budget: serde_saphyr::budget! {
            max_depth: DEEPEST,
            max_documents: 100_000,
            max_nodes: 5_000_000,
            max_events: 10_000_000,
            max_recorded_anchor_events: MOST_REPEATED,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MOST_REPEATED },
    }
}

#[cfg(test)]
#[rustfmt::skip]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn scalars_and_keys_are_read_as_in_go() {
        for (text, expected) in [
            ("[8e41234, -1e999, 8e4, Inf, nan, =, tRue]", json!(["8e41234", "-1e999", 80000.0, "Inf", "nan", "=", "tRue"])),
            ("{8e41234: a, on: on, 0644: 0644, 'no': [{N: n}], 0x1F: oN}", json!({"8e41234": "a", "true": true, "420": 420, "no": [{"false": false}], "31": "oN"})),
            ("a: 1\na: 2", json!({"a": 2})),
        ] {
            assert_eq!(parse_as_helm_does::<Value>(text).unwrap(), Some(expected), "{text}");
        }
    }

    #[test]
    fn limits_count_aliases_and_depth_also_inside_a_patch() {
        let line = |it: usize| format!("a{}: &a{0} [{}]\n", it + 1, format!("*a{it}, ").repeat(9));
        let bomb = "a0: &a0 [x]\n".to_owned() + &String::from_iter((0..9).map(line));
        for (text, expected) in [
            (bomb.clone(), "aliases"),
            (json!({"patch": bomb}).to_string(), "aliases"),
            ("[".repeat(5000) + &"]".repeat(5000), "deeper"),
            ("- ".repeat(5000), "deeper"),
        ] {
            assert!(check_limits(&text).unwrap_err().to_string().contains(expected), "{text:.50}");
        }
        assert!(check_limits("a: &a {b: c}\nd: [*a, *a]\ne: [").is_ok());
    }
}
