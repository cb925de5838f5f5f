//! Changes that break no rule, and still leave a record of who made them.

use std::collections::BTreeMap;

use crate::object::ALLOW_DELETE;
use crate::prelude::*;

/// They stand in a record's `rules`.
pub const IDS: [&str; 3] = [HOLD_TAKEN, HOLD_RELEASED, PROTECTION_CHANGED];
const HOLD_TAKEN: &str = "hold-taken";
const HOLD_RELEASED: &str = "hold-released";
const PROTECTION_CHANGED: &str = "protection-changed";

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Changes {
    pub ids: Vec<&'static str>,
    pub reason: String,
}

/// `None` where the write leaves holds and protection as they are.
pub fn between(old: &Object, new: &Object) -> Option<Changes> {
    let mut changes = Changes::default();
    let [before, after] =
        [old, new].map(|it| BTreeMap::from_iter(it.holds().map(|it| (it.name, it))));
    // A hold's note changes when it is renewed, and when somebody else joins it.
    let taken = after.values().filter(|hold| before.get(hold.name) != Some(hold));
    changes.add(HOLD_TAKEN, "took", taken.map(with_reasons));
    let released = before.values().filter(|hold| !after.contains_key(hold.name));
    changes.add(HOLD_RELEASED, "gave up", released.map(with_reasons));
    if old.protect_label() != new.protect_label() {
        let (verb, value) = match new.protect_label() {
            Some(value) => ("set", format!(" to \"{value}\"")),
            None => ("removed", String::new()),
        };
        changes.add(PROTECTION_CHANGED, verb, [format!("the label {PROTECT_LABEL}{value}")]);
    }
    let [was_allowed, is_allowed] = [old, new].map(|it| it.annotation(ALLOW_DELETE));
    if was_allowed != is_allowed {
        let (verb, value) = match is_allowed {
            Some(text) => ("set", format!(" to \"{}\"", shorten(text, 400))),
            None => ("removed", String::new()),
        };
        changes.add(PROTECTION_CHANGED, verb, [format!("the annotation {ALLOW_DELETE}{value}")]);
    }
    Some(changes).filter(|changes| !changes.ids.is_empty())
}

fn with_reasons(hold: &Hold) -> String {
    let notes = [&hold.note].into_iter().chain(&hold.note.joined);
    let reasons =
        notes.filter_map(|note| Some(format!("\"{}\"", shorten(note.reason.as_ref()?, 200))));
    match Vec::from_iter(reasons).join(", ") {
        reasons if reasons.is_empty() => format!("the hold {}", hold.name),
        reasons => format!("the hold {} ({reasons})", hold.name),
    }
}

impl Changes {
    fn add(&mut self, id: &'static str, verb: &str, what: impl IntoIterator<Item = String>) {
        let what = Vec::from_iter(what);
        if !what.is_empty() {
            let space = if self.ids.is_empty() { "" } else { " " };
            self.reason += &clean(&format!("{space}The write {verb} {}.", some_of(&what)));
            if !self.ids.contains(&id) {
                self.ids.push(id);
            }
        }
    }
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn only_holds_the_label_and_allow_delete_count() {
    use crate::fixture::installed;

    let frozen = || installed().held("freeze", "incident 42");
    for (old, new, ids, reason) in [
        (installed(), frozen(), &[HOLD_TAKEN][..], r#"The write took the hold freeze ("incident 42")."#),
        (frozen(), frozen().held("backup", "a\nb"), &[HOLD_TAKEN], r#"The write took the hold backup ("a\nb")."#),
        (frozen(), installed().held("freeze", "incident 43"), &[HOLD_TAKEN], r#"The write took the hold freeze ("incident 43")."#),
        (frozen(), installed(), &[HOLD_RELEASED], r#"The write gave up the hold freeze ("incident 42")."#),
        (installed(), installed().protected(), &[PROTECTION_CHANGED], r#"The write set the label helmfence.dev/protect to "true"."#),
        (frozen().unprotected(), installed(), &[HOLD_RELEASED, PROTECTION_CHANGED], r#"The write gave up the hold freeze ("incident 42"). The write removed the label helmfence.dev/protect."#),
        (installed(), installed().allowing("*"), &[PROTECTION_CHANGED], r#"The write set the annotation helmfence.dev/allow-delete to "*"."#),
        (installed(), installed().suspended_by("flux"), &[], ""),
        (frozen(), frozen().suspended_by("flux"), &[], ""),
    ] {
        assert_eq!(between(&old, &new).unwrap_or_default(), Changes { ids: ids.into(), reason: reason.into() });
    }
}
