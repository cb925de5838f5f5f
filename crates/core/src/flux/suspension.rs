//! What a release says about its suspension: its holders, the named holds among them, and the stamp of who began it.

use std::collections::BTreeSet;

use itertools::Itertools;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::object::{HOLD_NOTE_PREFIX, ManagerEntry, Object};
use crate::text::{clean, shorten};

const MANAGER_PREFIX: &str = "helmfence-hold/";

/// Keeps a message readable, however many managers a release has.
const MOST_HOLDERS_NAMED: usize = 10;

/// A holder called `helmfence-hold/NAME`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Hold<'a> {
    pub name: &'a str,
    #[serde(flatten)]
    pub note: HoldNote,
}

/// The JSON in the annotation `hold.helmfence.dev/NAME`, which the hold's manager applies with
/// its share of the suspension, so that both go together.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct HoldNote {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// As the client reported it, unlike the stamp.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
    /// The notes of others who have taken a hold of the same name since. Any of them can end it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub joined: Vec<HoldNote>,
}

impl HoldNote {
    /// This note, once somebody has taken the hold again with `new`. Each person keeps their `since`, and
    /// their reason unless they give another.
    pub fn renewed(mut self, new: &Self) -> Self {
        const MOST_JOINED: usize = 5;
        let own = if self.by.is_none() || new.by.is_none() || self.by == new.by {
            &mut self
        } else if let Some(index) = self.joined.iter().position(|other| other.by == new.by) {
            &mut self.joined[index]
        } else {
            self.joined.truncate(MOST_JOINED - 1);
            self.joined.push_mut(Self::default())
        };
        own.since = own.since.or(new.since);
        own.reason = new.reason.clone().or(own.reason.take());
        own.by = new.by.clone().or(own.by.take());
        own.until = new.until;
        self
    }

    fn describe(&self) -> String {
        let details = [
            self.reason.as_ref().map(|reason| format!("\"{}\"", shorten(reason, 200))),
            self.by.as_ref().map(|user| format!("by {}", shorten(user, 200))),
            self.since.map(|since| format!("since {since:.0}")),
            self.until.map(|until| format!("until {until:.0}")),
        ];
        let own = details.into_iter().flatten().join(", ");
        [own].into_iter().chain(self.joined.iter().map(Self::describe)).join("; also ")
    }
}

impl Hold<'_> {
    pub fn manager_of(name: &str) -> String {
        format!("{MANAGER_PREFIX}{name}")
    }

    pub fn annotation_of(name: &str) -> String {
        format!("{HOLD_NOTE_PREFIX}{name}")
    }

    /// The hold that a field manager stands for, if it is one.
    pub fn name_of(manager: &str) -> Option<&str> {
        manager.strip_prefix(MANAGER_PREFIX)
    }

    pub fn is_overdue(&self, now: Timestamp) -> bool {
        let mut notes = [&self.note].into_iter().chain(&self.note.joined);
        notes.any(|note| note.until.is_some_and(|until| until < now))
    }
}

/// Who began the suspension, as which holder, and when.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp<'a> {
    pub user: &'a str,
    pub holder: &'a str,
    pub at: Option<Timestamp>,
}

impl Stamp<'_> {
    pub const BY: &'static str = "helmfence.dev/suspended-by";
    pub const AS: &'static str = "helmfence.dev/suspended-as";
    pub const AT: &'static str = "helmfence.dev/suspended-at";
    pub const KEYS: [&'static str; 3] = [Self::BY, Self::AS, Self::AT];
}

#[easy_ext::ext(SuspensionExt)]
impl Object {
    pub fn is_suspended(&self) -> bool {
        self.spec.suspend == Some(true)
    }

    /// The entries through which the suspension is held. An owner of `false` holds nothing.
    pub fn holding_entries(&self) -> impl Iterator<Item = &ManagerEntry> {
        self.suspend_owners().filter(|_| self.is_suspended())
    }

    /// The entries that own `spec.suspend`, whatever its value.
    pub fn suspend_owners(&self) -> impl Iterator<Item = &ManagerEntry> {
        self.managers.iter().filter(|entry| entry.owns_suspend && !entry.is_subresource)
    }

    /// The field managers that hold the suspension, counted by name.
    pub fn holders(&self) -> BTreeSet<&str> {
        self.holding_entries().map(|entry| entry.manager.as_str()).collect()
    }

    pub fn sole_holder(&self) -> Option<&str> {
        self.holding_entries().map(|entry| entry.manager.as_str()).all_equal_value().ok()
    }

    /// The only way in which a fence's manager holds: anybody may send an Update under its name.
    pub fn is_held_by_apply(&self, manager: &str) -> bool {
        self.holding_entries().any(|entry| entry.is_apply && entry.manager == manager)
    }

    /// Takes `spec.suspend` out of a manager's entries, and leaves its value alone.
    pub fn drop_share(&mut self, manager: &str) {
        for entry in self.managers.iter_mut().filter(|entry| entry.manager == manager) {
            entry.owns_suspend = false;
        }
    }

    /// The main-resource entry of that manager and operation, appended if there is none.
    pub fn entry_mut(&mut self, manager: &str, is_apply: bool) -> &mut ManagerEntry {
        let found = self.managers.iter().position(|entry| {
            entry.manager == manager && entry.is_apply == is_apply && !entry.is_subresource
        });
        match found {
            Some(index) => &mut self.managers[index],
            None => self.managers.push_mut(ManagerEntry::new(manager, is_apply)),
        }
    }

    /// The named holds, by name.
    pub fn holds(&self) -> impl Iterator<Item = Hold<'_>> {
        self.holders().into_iter().filter_map(|manager| hold_of(self, manager))
    }

    pub fn has_hold(&self) -> bool {
        self.holding_entries().any(|entry| Hold::name_of(&entry.manager).is_some())
    }

    /// The stamp, for as long as its holder still holds: one that outlived its suspension while
    /// the webhook was away must not speak for the next.
    pub fn stamp(&self) -> Option<Stamp<'_>> {
        let stamp = Stamp {
            user: self.annotation(Stamp::BY)?,
            holder: self.annotation(Stamp::AS)?,
            at: self.annotation(Stamp::AT).and_then(|at| at.parse().ok()),
        };
        self.holding_entries().any(|entry| entry.manager == stamp.holder).then_some(stamp)
    }

    /// Who holds the suspension and why, as one clean line.
    pub fn describe_holders(&self) -> String {
        let holders = self.holders();
        if holders.is_empty() {
            return "no recorded holder".to_owned();
        }
        let named = holders.iter().take(MOST_HOLDERS_NAMED);
        let mut phrases: Vec<_> = named.map(|holder| describe_holder(self, holder)).collect();
        if holders.len() > MOST_HOLDERS_NAMED {
            phrases.push(format!("{} more", holders.len() - MOST_HOLDERS_NAMED));
        }
        clean(&phrases.join(" and ")).into_owned()
    }
}

fn hold_of<'a>(object: &Object, manager: &'a str) -> Option<Hold<'a>> {
    let name = Hold::name_of(manager)?;
    let note = object.annotation(&Hold::annotation_of(name));
    let note = note.and_then(|note| serde_json::from_str(note).ok()).unwrap_or_default();
    Some(Hold { name, note })
}

fn describe_holder(object: &Object, manager: &str) -> String {
    let (title, mut note) = match hold_of(object, manager) {
        Some(hold) => (format!("hold {}", hold.name), hold.note),
        None => (manager.to_owned(), HoldNote::default()),
    };
    if let Some(stamp) = object.stamp().filter(|stamp| stamp.holder == manager) {
        note.by = Some(stamp.user.to_owned());
        note.since = note.since.or(stamp.at);
    }
    match note.describe() {
        details if details.is_empty() => title,
        details => format!("{title} ({details})"),
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::{Value, json};

    use super::*;

    fn holders(suspend: bool, managed_fields: Value) -> Vec<String> {
        let object =
            json!({"metadata": {"managedFields": managed_fields}, "spec": {"suspend": suspend}});
        let release = Object::deserialize(object).unwrap();
        release.holders().into_iter().map(str::to_owned).collect()
    }

    #[test]
    fn holders_are_main_resource_owners_of_true_counted_by_name() {
        let fields = json!({"f:spec": {"f:suspend": {}}});
        let entries = json!([
            {"manager": "a", "operation": "Apply", "fieldsV1": fields},
            {"manager": "a", "operation": "Update", "fieldsV1": fields},
            {"manager": "b", "subresource": "status", "fieldsV1": fields},
            {"manager": "c", "fieldsV1": {"f:spec": {"f:interval": {}}}},
        ]);
        assert_eq!(holders(true, entries.clone()), ["a"]);
        assert!(holders(false, entries).is_empty());
    }

    #[test]
    fn malformed_entries_hold_nothing() {
        for malformed in [
            json!(null),
            json!("text"),
            json!({"manager": "a"}),
            json!([{}]),
            json!([7, null, [], true, -1.5]),
            json!([{"manager": "a", "time": "never", "fieldsV1": "f:spec"}]),
            json!([{"manager": "a", "fieldsV1": {"f:spec": ["f:suspend"]}}]),
            json!([{"manager": [], "fieldsV1": {"f:spec": null, "f:metadata": 1}}]),
        ] {
            assert!(holders(true, malformed.clone()).is_empty(), "{malformed}");
        }
    }
}
