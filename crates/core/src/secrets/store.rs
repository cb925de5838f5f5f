//! Bounds the copies, and says which have expired.
//!
//! A copy only ever gives way to one from its own namespace, so no tenant can push out another's. Once
//! the store is half full, each namespace may add only a little, so that a few cannot take the rest.

use std::cmp::Reverse;
use std::collections::HashMap;

use jiff::SignedDuration;

use super::{Cause, KeptSecret, LostVolume};
use crate::prelude::*;
use crate::volumes::marks::KeepUntil;

const IN_ALL: Size = Size { count: 10_000, bytes: 64 << 20 };
const FOR_A_NAMESPACE: Size = Size { count: 250, bytes: 4 << 20 };
const WHEN_HALF_FULL: Size = Size { count: 50, bytes: 512 << 10 };
/// Kubernetes limits a Secret's values to 1 MiB, and not its keys. etcd would refuse a larger copy.
const LARGEST_COPY: usize = 1280 << 10;
/// A command that has not deleted a Secret by then was abandoned.
const COMMAND_TIME: SignedDuration = SignedDuration::from_hours(1);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Size {
    pub count: usize,
    pub bytes: usize,
}

/// The little of a [`KeptSecret`] that the server holds in memory.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// Of the copy.
    pub name: String,
    pub resource_version: Option<String>,
    /// The name of the Secret that it is a copy of.
    pub original: String,
    created_at: Option<Timestamp>,
    deleted_at: Timestamp,
    keep_until: KeepUntil,
    is_from_command: bool,
    bytes: usize,
}

/// All copies, by the namespace of their originals.
#[derive(Default)]
pub struct Store(HashMap<String, Vec<Entry>>);

/// What does not fit.
#[derive(Debug, Default)]
pub struct Surplus {
    pub refused: Vec<Entry>,
    pub evicted: Vec<Entry>,
}

impl From<&KeptSecret> for Entry {
    fn from(kept: &KeptSecret) -> Self {
        Self {
            name: kept.name.clone(),
            resource_version: kept.resource_version.clone(),
            original: kept.saved.name.clone(),
            created_at: kept.saved.created_at,
            deleted_at: kept.saved.deleted_at,
            keep_until: kept.keep_until,
            is_from_command: kept.saved.cause == Cause::Command,
            bytes: kept.bytes(),
        }
    }
}

impl Entry {
    /// Only somebody who may write to helmfence's namespace can make one of these.
    fn is_never_evicted(&self) -> bool {
        self.is_from_command || self.keep_until == KeepUntil::Never
    }

    fn is_needed(&self, namespace: &str, volumes: &[&LostVolume]) -> bool {
        let Self { original, created_at, deleted_at, .. } = self;
        volumes.iter().any(|it| it.may_need(namespace, original, *created_at, *deleted_at))
    }

    /// In whole minutes, so that Secrets that were made together do not keep replacing each other.
    fn life(&self) -> i64 {
        self.created_at.map_or(i64::MAX, |start| self.deleted_at.duration_since(start).as_mins())
    }
}

impl Size {
    fn of<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> Self {
        entries.into_iter().fold(Self::default(), Self::with)
    }

    fn with(self, entry: &Entry) -> Self {
        Self { count: self.count + 1, bytes: self.bytes.saturating_add(entry.bytes) }
    }

    fn is_within(self, limit: Self) -> bool {
        self.count <= limit.count && self.bytes <= limit.bytes
    }
}

impl Store {
    pub fn insert(&mut self, namespace: &str, entry: Entry) {
        self.remove(namespace, &entry.name);
        self.0.entry(namespace.to_owned()).or_default().push(entry);
    }

    pub fn remove(&mut self, namespace: &str, name: &str) {
        let Some(entries) = self.0.get_mut(namespace) else { return };
        entries.retain(|entry| entry.name != name);
        if entries.is_empty() {
            self.0.remove(namespace);
        }
    }

    pub fn has_copy_of(&self, secret: &ObjectId) -> bool {
        self.0.get(&secret.namespace).into_iter().flatten().any(|it| it.original == secret.name)
    }

    pub fn has(&self, kept: &KeptSecret) -> bool {
        self.entries(&kept.saved.namespace).iter().any(|entry| entry.name == kept.name)
    }

    /// The name of the copy that a command has just made of the same Secret. If that has the same data,
    /// the delete was the command's doing, and is no new loss.
    pub fn copy_by_command(&self, kept: &KeptSecret) -> Option<&str> {
        let prefix = format!("{}-", kept.name);
        let entries = self.entries(&kept.saved.namespace).iter();
        let newest =
            entries.filter(|it| it.name.starts_with(&prefix)).max_by_key(|it| it.deleted_at)?;
        let is_recent = kept.saved.deleted_at.duration_since(newest.deleted_at) < COMMAND_TIME;
        is_recent.then_some(&newest.name)
    }

    pub fn namespaces(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub fn size(&self) -> Size {
        Size::of(self.0.values().flatten())
    }

    fn entries(&self, namespace: &str) -> &[Entry] {
        self.0.get(namespace).map_or(&[], Vec::as_slice)
    }

    /// Those whose time is over, and that no volume needs.
    pub fn expired(&self, namespace: &str, volumes: &[&LostVolume], now: Timestamp) -> Vec<Entry> {
        let is_over =
            |entry: &&Entry| matches!(entry.keep_until, KeepUntil::Time(end) if end <= now);
        let over = self.entries(namespace).iter().filter(is_over);
        over.filter(|entry| !entry.is_needed(namespace, volumes)).cloned().collect()
    }

    /// What has to go if a namespace gets these new copies. Those that a volume needs go last, and
    /// otherwise those whose originals lived the shortest go first. Of equals, the new one is refused.
    pub fn surplus(&self, namespace: &str, new: Vec<Entry>, volumes: &[&LostVolume]) -> Surplus {
        let stored = self.entries(namespace);
        let room = match new.is_empty() {
            true => FOR_A_NAMESPACE,
            false => self.room(Size::of(stored)),
        };
        let stored = stored.iter().map(|entry| (entry, false));
        let all = stored.chain(new.iter().map(|entry| (entry, true)));
        let by_worth = all.sorted_by_cached_key(|(entry, _)| {
            Reverse((entry.is_never_evicted(), entry.is_needed(namespace, volumes), entry.life()))
        });

        let (mut used, mut surplus) = (Size::default(), Surplus::default());
        for (entry, is_new) in by_worth {
            let fits = used.with(entry).is_within(room);
            if is_new && (!fits || entry.bytes > LARGEST_COPY) {
                surplus.refused.push(entry.clone());
            } else if !fits && !entry.is_never_evicted() {
                surplus.evicted.push(entry.clone());
            } else {
                used = used.with(entry);
            }
        }
        surplus
    }

    /// How much a namespace may have. What it has already is never taken for the sake of another.
    fn room(&self, used: Size) -> Size {
        let total = self.size();
        let room = |measure: fn(Size) -> usize| {
            let is_half_full = measure(total) >= measure(IN_ALL) / 2;
            let share = measure(if is_half_full { WHEN_HALF_FULL } else { FOR_A_NAMESPACE });
            let free = measure(IN_ALL).saturating_sub(measure(total));
            let grown = share.min(measure(used).saturating_add(free));
            grown.max(measure(used)).min(measure(FOR_A_NAMESPACE))
        };
        Size { count: room(|size| size.count), bytes: room(|size| size.bytes) }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::secrets::fixture::*;

    /// It went an hour from now, and is kept for a day from now.
    fn entry(name: &str, minutes_of_life: i64, bytes: usize) -> Entry {
        Entry {
            name: name.into(),
            resource_version: None,
            original: name.into(),
            created_at: Some(hours(1) - SignedDuration::from_mins(minutes_of_life)),
            deleted_at: hours(1),
            keep_until: KeepUntil::Time(hours(24)),
            is_from_command: false,
            bytes,
        }
    }

    fn many(count: usize, minutes_of_life: i64, bytes: usize) -> Vec<Entry> {
        (0..count)
            .map(|it| entry(&format!("{minutes_of_life}-{it}"), minutes_of_life, bytes))
            .collect()
    }

    fn names(entries: &[Entry]) -> Vec<&str> {
        entries.iter().map(|entry| entry.name.as_str()).collect()
    }

    /// As the server does. It gives the number of new copies that were kept.
    fn offer(store: &mut Store, namespace: &str, new: Vec<Entry>) -> usize {
        let Surplus { refused, evicted } = store.surplus(namespace, new.clone(), &[]);
        let kept = Vec::from_iter(new.into_iter().filter(|entry| !refused.contains(entry)));
        evicted.iter().for_each(|entry| store.remove(namespace, &entry.name));
        store.0.entry(namespace.into()).or_default().extend(kept.iter().cloned());
        kept.len()
    }

    #[test]
    #[rustfmt::skip]
    fn in_a_full_namespace_the_copy_of_least_worth_goes() {
        let volume = LostVolume::of(&released("apps")).unwrap();
        let plain = || entry("old", 1, 1);
        for (case, old, life, expected) in [
            ("the new one lived longer", plain(), 2, "old"),
            ("both lived as long", plain(), 1, "new"),
            ("the new one lived shorter", plain(), 0, "new"),
            ("a volume needs the old one", Entry { created_at: Some(NOW), deleted_at: NOW, ..plain() }, 2, "new"),
            ("a command made the old one", Entry { is_from_command: true, ..plain() }, 2, "new"),
            ("the old one never expires", Entry { keep_until: KeepUntil::Never, ..plain() }, 2, "new"),
        ] {
            let store = Store([("apps".into(), [many(249, 30, 1), vec![old]].concat())].into());
            let Surplus { refused, evicted } = store.surplus("apps", vec![entry("new", life, 1)], &[&volume]);
            assert_eq!([names(&refused), names(&evicted)].concat(), [expected], "{case}");
        }
    }

    #[test]
    fn a_namespace_is_bounded_by_bytes_and_a_refused_copy_evicts_nothing() {
        let mut store = Store::default();
        assert_eq!(offer(&mut store, "apps", many(9, 30, 1_000_000)), 4);
        assert_eq!(offer(&mut store, "apps", vec![entry("small", 0, 100)]), 1);
        assert_eq!(offer(&mut store, "apps", many(1, 20, 1_000_000)), 0);
        assert_eq!(offer(&mut store, "apps", many(1, 40, 2 << 20)), 0);
        assert_eq!(store.size(), Size { count: 5, bytes: 4_000_100 });
    }

    #[test]
    fn tenants_can_neither_pass_the_total_nor_push_out_anothers_copy() {
        for (count, bytes) in [(260, 1), (40, 128 << 10)] {
            let mut store = Store::default();
            offer(&mut store, "victim", many(3, 0, 100));
            for tenant in 0..130 {
                offer(&mut store, &format!("tenant-{tenant}"), many(count, 9000, bytes));
                if tenant == 50 {
                    assert_eq!(offer(&mut store, "late", many(20, 0, 2000)), 20);
                }
            }
            assert_eq!(offer(&mut store, "too-late", many(1, 9000, 128 << 10)), 0);
            assert_eq!(offer(&mut store, "late", many(1, 9000, 2000)), 1);
            assert!(store.size().is_within(IN_ALL), "{:?}", store.size());
            assert_eq!(store.entries("victim"), many(3, 0, 100));
        }
    }

    #[test]
    fn what_two_replicas_have_let_in_together_is_cut_back() {
        let store = Store([("apps".into(), [many(2, 1, 1), many(250, 2, 1)].concat())].into());
        assert_eq!(names(&store.surplus("apps", Vec::new(), &[]).evicted), ["1-0", "1-1"]);
    }

    #[test]
    fn a_copy_expires_at_its_time_unless_a_volume_needs_it() {
        let volume = LostVolume::of(&released("apps")).unwrap();
        let never = Entry { keep_until: KeepUntil::Never, ..entry("never", 1, 1) };
        let entries = vec![entry("younger", 1, 1), entry("lost-with-it", 600, 1), never];
        let store = Store([("apps".into(), entries)].into());
        assert_eq!(store.expired("apps", &[], hours(23)), []);
        assert_eq!(names(&store.expired("apps", &[&volume], hours(9000))), ["younger"]);
        assert_eq!(names(&store.expired("apps", &[], hours(24))), ["younger", "lost-with-it"]);
    }

    #[test]
    fn a_commands_newest_copy_explains_a_delete_for_an_hour() {
        let kept = |version: &str, cause, time| {
            let secret = with_metadata(json!({"resourceVersion": version}));
            KeptSecret::new(&secret, None, cause, &policy(), time)
        };
        let mut store = Store::default();
        store.insert("apps", Entry::from(&kept("7", Cause::Command, NOW)));
        store.insert("apps", Entry::from(&kept("5", Cause::Command, hours(-3))));
        assert_eq!(store.copy_by_command(&kept("8", Cause::Owner, NOW)), Some("kept-u1-7"));
        assert_eq!(store.copy_by_command(&kept("8", Cause::Owner, hours(1))), None);
    }
}
