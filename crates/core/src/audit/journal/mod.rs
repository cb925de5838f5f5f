//! The journal: records with their repeats counted, in a fixed number of bounded shards.
//!
//! A record's shard follows from what it says, so every replica counts a repeat in the same place.

mod stored;
use crate::prelude::*;
#[cfg(test)]
mod tests;

use std::collections::hash_map::Entry;
use std::collections::{BinaryHeap, HashMap};

use serde_json::json;
use sha2::{Digest, Sha256};
pub use stored::{Stored, Unreadable};

use super::Record;
use crate::rules::Verdict;

/// The chart makes a ConfigMap for each.
const SHARDS_PER_SECTION: u8 = 8;
/// 5,000 entries give a shard 625 on average, and this many less than once in a billion times.
const MOST_ENTRIES: usize = 800;
/// Up to this many, a writer's entries push out older ones of others. Beyond it they are a flood.
const FAIR_SHARE: usize = MOST_ENTRIES / 10;
const LONGEST_NAME: usize = 256;
const LONGEST_REASON: usize = 768;
const MOST_HOLDERS: usize = 5;

/// Each has room of its own, so that a freeze of the whole cluster costs no refusal its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, derive_more::Display)]
pub enum Section {
    #[display("verdicts")]
    Verdicts,
    /// Of holds and protection.
    #[display("changes")]
    Changes,
}

/// Shows as the name of its ConfigMap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, derive_more::Display)]
#[display("helmfence-journal-{section}-{index}")]
pub struct ShardId {
    pub section: Section,
    index: u8,
}

impl ShardId {
    pub fn all() -> impl Iterator<Item = Self> {
        let shards = |section| (0..SHARDS_PER_SECTION).map(move |index| Self { section, index });
        shards(Section::Verdicts).chain(shards(Section::Changes))
    }
}

/// The same for a record and its repeats.
type Key = [u8; 32];

/// A record, cut to the journal's limits.
pub struct Item {
    key: Key,
    record: Record,
}

impl Item {
    /// `None` for a dry run that passed: the real write has its own record. A refused one is kept,
    /// because kustomize-controller then never makes the real write.
    pub fn of(record: Record) -> Option<Self> {
        (!record.dry_run || record.verdict == Verdict::Denied).then(|| Self::new(record))
    }

    fn new(mut record: Record) -> Self {
        record.shorten(MOST_HOLDERS, LONGEST_NAME, LONGEST_REASON);
        record.repeats = Some(record.repeats());
        let Record { verdict, rules, namespace, name, operation, user, .. } = &record;
        // These have somebody's own words. Other reasons vary with what was at stake just then.
        let reason =
            matches!(verdict, Verdict::Overridden | Verdict::Admitted).then_some(&record.reason);
        let what = json!([verdict, rules, record.kind(), namespace, name, operation, reason]);
        let key = json!([what, user, record.field_manager, record.dry_run]).to_string();
        Self { key: Sha256::digest(key).into(), record }
    }

    pub fn shard(&self) -> ShardId {
        let is_change = self.record.verdict == Verdict::Admitted;
        let section = if is_change { Section::Changes } else { Section::Verdicts };
        ShardId { section, index: self.key[0] % SHARDS_PER_SECTION }
    }
}

/// What a ConfigMap holds, or what waits to be added to it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Shard {
    entries: HashMap<Key, Record>,
    /// No later record is missing. `None` in a batch that has dropped nothing.
    pub complete_since: Option<Timestamp>,
}

impl Shard {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Oldest first.
    pub fn entries(&self) -> Vec<&Record> {
        let mut entries = Vec::from_iter(self.entries.values());
        entries.sort_by_key(|record| (record.time, &record.uid));
        entries
    }

    pub fn add(&mut self, Item { key, record }: Item) {
        self.insert(key, record);
        // With some slack, so that a flood does not sort for every record.
        if self.entries.len() > MOST_ENTRIES + MOST_ENTRIES / 4 {
            self.trim(MOST_ENTRIES);
        }
    }

    pub fn merge(&mut self, batch: &Self) {
        batch.entries.iter().for_each(|(key, record)| self.insert(*key, record.clone()));
        self.complete_since = self.complete_since.max(batch.complete_since);
        self.trim(MOST_ENTRIES);
    }

    fn insert(&mut self, key: Key, record: Record) {
        match self.entries.entry(key) {
            Entry::Vacant(vacant) => drop(vacant.insert(record)),
            Entry::Occupied(occupied) => {
                let entry = occupied.into_mut();
                let repeats = entry.repeats().and(record.repeats());
                if record.time >= entry.time {
                    *entry = record;
                }
                entry.repeats = Some(repeats);
            }
        }
    }

    /// Drops entries until `most` are left: first those of whichever writer, verdict and rules are furthest
    /// beyond their fair share, and then the oldest.
    fn trim(&mut self, most: usize) {
        let surplus = self.entries.len().saturating_sub(most);
        let mut groups = HashMap::<_, Vec<_>>::new();
        for (key, record) in &self.entries {
            let group = (&record.user, &record.field_manager, record.verdict, &record.rules);
            groups.entry(group).or_default().push((std::cmp::Reverse(record.time), *key));
        }
        // An entry's rank is how many of its group are newer, beyond the share.
        let mut ranked = BinaryHeap::new();
        for mut group in groups.into_values() {
            group.sort_unstable();
            ranked.extend(
                group
                    .into_iter()
                    .enumerate()
                    .map(|(newer, it)| (newer.saturating_sub(FAIR_SHARE), it)),
            );
        }
        for (_, (time, key)) in std::iter::from_fn(|| ranked.pop()).take(surplus) {
            self.entries.remove(&key);
            self.complete_since = self.complete_since.max(Some(time.0));
        }
    }
}
