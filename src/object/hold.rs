//! What a release says about its suspension: named holds, and the stamp of who began it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Object;
use crate::text::{clean, shorten};

const MANAGER_PREFIX: &str = "helmfence-hold/";
pub(super) const NOTE_PREFIX: &str = "hold.helmfence.dev/";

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
        let own = Vec::from_iter(details.into_iter().flatten()).join(", ");
        Vec::from_iter([own].into_iter().chain(self.joined.iter().map(Self::describe)))
            .join("; also ")
    }
}

impl Hold<'_> {
    pub fn manager_of(name: &str) -> String {
        format!("{MANAGER_PREFIX}{name}")
    }

    pub fn annotation_of(name: &str) -> String {
        format!("{NOTE_PREFIX}{name}")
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

impl Object {
    /// The named holds, by name.
    pub fn holds(&self) -> impl Iterator<Item = Hold<'_>> {
        self.holders().into_iter().filter_map(|manager| self.hold_of(manager))
    }

    pub fn has_hold(&self) -> bool {
        self.holding_entries().any(|entry| Hold::name_of(&entry.manager).is_some())
    }

    fn hold_of<'a>(&self, manager: &'a str) -> Option<Hold<'a>> {
        let name = Hold::name_of(manager)?;
        let note = self.annotation(&Hold::annotation_of(name));
        let note = note.and_then(|note| serde_json::from_str(note).ok()).unwrap_or_default();
        Some(Hold { name, note })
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
        let mut phrases: Vec<_> = named.map(|holder| self.describe_holder(holder)).collect();
        if holders.len() > MOST_HOLDERS_NAMED {
            phrases.push(format!("{} more", holders.len() - MOST_HOLDERS_NAMED));
        }
        clean(&phrases.join(" and ")).into_owned()
    }

    fn describe_holder(&self, manager: &str) -> String {
        let (title, mut note) = match self.hold_of(manager) {
            Some(hold) => (format!("hold {}", hold.name), hold.note),
            None => (manager.to_owned(), HoldNote::default()),
        };
        if let Some(stamp) = self.stamp().filter(|stamp| stamp.holder == manager) {
            note.by = Some(stamp.user.to_owned());
            note.since = note.since.or(stamp.at);
        }
        match note.describe() {
            details if details.is_empty() => title,
            details => format!("{title} ({details})"),
        }
    }
}
