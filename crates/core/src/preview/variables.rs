//! The variables of `postBuild`. A dry run skips `substituteFrom`, so they are all given inline.
//!
//! Flux turns an undefined variable into nothing, and then drops an object that has no name. So one
//! whose value only the cluster knows gets a stand-in, which reads as `${NAME}` again afterwards.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::resource::{Resource, SECRET, is_unresolved, is_variable, items, type_of};
use crate::prelude::*;

const PREFIX: &str = "hfvar";
/// A multiple of four, so that a stand-in passes for base64 in a Secret.
const LENGTH: usize = 16;

/// A Kustomization's variables. Null is one whose value is not known.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, serde::Serialize)]
pub struct Variables {
    values: Map<String, Value>,
    /// It reads an object that is not in Git, which may define any variable.
    is_open: bool,
    /// A digest of each Secret that it reads, so that a change to one reaches the Kustomization.
    secrets: Vec<String>,
}

impl Variables {
    /// Later sources win, and inline values last. `given` stands for whatever Git does not show.
    pub fn of(
        kustomization: &Resource,
        known: &BTreeMap<ObjectId, Resource>,
        given: &BTreeMap<String, String>,
    ) -> Self {
        let (post_build, mut all) = (&kustomization.body["postBuild"], Self::default());
        let given_for =
            |name: &String| given.get(name).map_or(Value::Null, |it| it.as_str().into());
        let everything_given = || given.keys().map(|name| (name.clone(), given_for(name)));
        let sources = items(&post_build["substituteFrom"]);
        all.values.extend(everything_given().filter(|_| !sources.is_empty()));
        for source in sources {
            let key = kustomization.referenced_data(source);
            let Some(data) = known.get(&key).and_then(|it| it.body.as_object()) else {
                all.values.extend(everything_given());
                all.is_open = true;
                continue;
            };
            // A variable may end up in a name, and names are printed.
            let is_secret = type_of(&key) == SECRET;
            if is_secret {
                all.secrets.push(hex(&Sha256::digest(json!(data).to_string())));
            }
            all.values.extend(data.iter().filter(|(name, _)| is_variable(name)).map(
                |(name, value)| {
                    let is_readable =
                        !is_secret && value.as_str().is_some_and(|it| !is_unresolved(it));
                    (name.clone(), if is_readable { value.clone() } else { given_for(name) })
                },
            ));
        }
        all.values.extend(post_build["substitute"].as_object().cloned().unwrap_or_default());
        // With no variable at all, Flux would not even fill in defaults.
        if all.is_open || post_build["substituteStrategy"] == "Always" {
            all.values.entry("_").or_insert("".into());
        }
        all
    }

    /// Those of `used` that are known to have no value, where Flux substitutes at all.
    pub fn undefined(&self, used: &BTreeSet<String>) -> BTreeSet<String> {
        let is_closed = !self.is_open && !self.values.is_empty();
        used.iter().filter(|it| is_closed && !self.values.contains_key(*it)).cloned().collect()
    }

    /// Those whose values only the cluster knows. `used` are the variables that the files have no
    /// default for.
    pub fn unknown(&self, used: &BTreeSet<String>) -> BTreeSet<String> {
        let hidden = self.values.iter().filter(|(_, value)| value.is_null()).map(|(name, _)| name);
        let outside = used.iter().filter(|it| self.is_open && !self.values.contains_key(*it));
        hidden.chain(outside).cloned().collect()
    }

    /// The value of `postBuild.substitute`.
    pub fn inline(&self, used: &BTreeSet<String>, stand_ins: &mut StandIns) -> Map<String, Value> {
        let mut values = self.values.clone();
        for name in self.unknown(used) {
            let stand_in = stand_ins.of(&name);
            values.insert(name, stand_in.into());
        }
        values
    }
}

/// The name of the variable behind each stand-in.
#[derive(Default)]
pub struct StandIns(BTreeMap<String, String>);

impl StandIns {
    fn of(&mut self, name: &str) -> String {
        let mut stand_in = PREFIX.to_owned() + &crate::text::hex(&Sha256::digest(name));
        stand_in.truncate(LENGTH);
        self.0.insert(stand_in.clone(), name.to_owned());
        stand_in
    }

    pub fn restore(&self, text: &str) -> String {
        let (mut restored, mut copied) = (String::new(), 0);
        for (start, _) in text.match_indices(PREFIX) {
            if let Some(name) = text.get(start..start + LENGTH).and_then(|it| self.0.get(it)) {
                restored.extend([text.get(copied..start).unwrap_or_default(), "${", name, "}"]);
                copied = start + LENGTH;
            }
        }
        restored + text.get(copied..).unwrap_or_default()
    }
}

/// The variables that a file uses without giving a default.
pub fn used_in(text: &str) -> impl Iterator<Item = &str> {
    text.match_indices("${").filter_map(|(start, _)| {
        // `$${NAME}` is an escape.
        let rest = text.get(start + 2..).filter(|_| !text[..start].ends_with('$'))?;
        let end = rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_')?;
        let (name, after) = rest.split_at(end);
        let has_default = after.trim_start_matches(':').starts_with(['=', '-']);
        (is_variable(name) && !has_default).then_some(name)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_with_a_default_needs_no_stand_in() {
        let text = "${A} ${B:=b} ${C:-${D}} ${E/./-} ${F:0:3} ${1} $G $${I} ${H=h} ${é} ${";
        assert_eq!(Vec::from_iter(used_in(text)), ["A", "D", "E", "F"]);
    }

    #[test]
    fn a_stand_in_reads_as_its_variable_again() {
        let mut stand_ins = StandIns::default();
        let text = format!("{}{}-hfvaré hfvar", stand_ins.of("A"), stand_ins.of("B_2"));
        assert_eq!(stand_ins.restore(&text), "${A}${B_2}-hfvaré hfvar");
    }
}
