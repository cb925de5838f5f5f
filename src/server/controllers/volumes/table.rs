//! Rows that a watch keeps current, in little memory.

use std::collections::{HashMap, HashSet};
use std::marker::PhantomData;

use kube::Resource;
use kube::runtime::watcher::Event;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub struct Packed<K>(Box<[u8]>, PhantomData<K>);

impl<K: Serialize + DeserializeOwned> Packed<K> {
    pub fn new(object: &K) -> Self {
        // A copy, so that the spare capacity is not kept.
        Self(serde_json::to_vec(object).unwrap_or_default().as_slice().into(), PhantomData)
    }

    pub fn unpack(&self) -> Option<K> {
        serde_json::from_slice(&self.0).ok()
    }
}

/// Unlike kube's store, it holds no second copy during a new listing, and tells what that has removed.
pub struct Table<R> {
    pub rows: HashMap<Box<str>, R>,
    /// During a listing, the keys that it has not come to.
    unlisted: HashSet<Box<str>>,
    pub is_filled: bool,
}

pub struct Changes<R> {
    pub applied: Option<Box<str>>,
    pub removed: Vec<(Box<str>, R)>,
}

impl<R> Default for Table<R> {
    fn default() -> Self {
        Self { rows: HashMap::new(), unlisted: HashSet::new(), is_filled: false }
    }
}

impl<R> Table<R> {
    pub fn follow<K: Resource>(
        &mut self,
        event: Event<K>,
        key: impl Fn(&K) -> String,
        row: impl Fn(K) -> R,
    ) -> Changes<R> {
        let mut changes = Changes { applied: None, removed: Vec::new() };
        match event {
            Event::Init => self.unlisted = self.rows.keys().cloned().collect(),
            Event::Apply(object) | Event::InitApply(object) => {
                let key: Box<str> = key(&object).into();
                self.unlisted.remove(&key);
                self.rows.insert(key.clone(), row(object));
                changes.applied = Some(key);
            }
            Event::Delete(object) => {
                let key: Box<str> = key(&object).into();
                self.rows.remove(&key);
                changes.removed.push((key, row(object)));
            }
            Event::InitDone => {
                self.is_filled = true;
                let unlisted = std::mem::take(&mut self.unlisted);
                changes
                    .removed
                    .extend(unlisted.iter().filter_map(|key| self.rows.remove_entry(key)));
            }
        }
        changes
    }
}
