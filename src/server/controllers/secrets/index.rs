//! What the Secret controller holds in memory: the copies' metadata, and where each volume's Secrets can
//! be. It has no Secret's data, and nothing of live Secrets.

use std::collections::{BTreeSet, HashMap};

use helmfence_core::secrets::{
    Entry, KeptSecret, LostVolume, NAMESPACE_LABEL, Reach, Secret, Store,
};
use helmfence_core::volumes::Volume;
use kube::ResourceExt as _;
use kube::api::PartialObjectMeta;
use kube::runtime::watcher::Event;

use crate::prelude::*;

/// By the volume's name.
type Volumes = HashMap<String, (Reach, Option<Box<LostVolume>>)>;

#[derive(Default)]
pub struct Index {
    pub store: Store,
    volumes: Volumes,
    /// What a listing has found so far.
    listed_copies: Store,
    listed_volumes: Volumes,
    /// The namespaces in which a copy may have become a loss since the last sweep.
    pub changed: BTreeSet<String>,
    has_copies: bool,
    has_volumes: bool,
}

impl Index {
    pub fn is_filled(&self) -> bool {
        self.has_copies && self.has_volumes
    }

    pub fn follow_copies(&mut self, event: Event<PartialObjectMeta<Secret>>) {
        let remove = |store: &mut Store, copy: &PartialObjectMeta<Secret>| {
            if let Some(namespace) = copy.labels().get(NAMESPACE_LABEL) {
                store.remove(namespace, &copy.name_any());
            }
        };
        let insert = |store: &mut Store, copy: PartialObjectMeta<Secret>| match KeptSecret::of(
            &copy.metadata,
        ) {
            Some(kept) => store.insert(&kept.saved.namespace, Entry::from(&kept)),
            // A copy that this release cannot read is left alone.
            None => remove(store, &copy),
        };
        match event {
            Event::Init => self.listed_copies = Store::default(),
            Event::InitApply(copy) => insert(&mut self.listed_copies, copy),
            Event::InitDone => {
                self.store = std::mem::take(&mut self.listed_copies);
                self.has_copies = true;
            }
            Event::Apply(copy) => {
                self.changed.extend(copy.labels().get(NAMESPACE_LABEL).cloned());
                insert(&mut self.store, copy);
            }
            Event::Delete(copy) => remove(&mut self.store, &copy),
        }
    }

    /// A reinstall that draws a new value makes the old one a loss.
    pub fn note_created(&mut self, secret: &ObjectId) {
        if self.store.has_copy_of(secret) {
            self.changed.insert(secret.namespace.clone());
        }
    }

    pub fn follow_volumes(&mut self, event: Event<Volume>) {
        let insert = |volumes: &mut Volumes, volume: Volume| {
            let row = (Reach::of(&volume), LostVolume::of(&volume).map(Box::new));
            volumes.insert(volume.name_any(), row);
        };
        match event {
            Event::Init => self.listed_volumes.clear(),
            Event::InitApply(volume) => insert(&mut self.listed_volumes, volume),
            Event::InitDone => {
                self.volumes = std::mem::take(&mut self.listed_volumes);
                self.has_volumes = true;
            }
            Event::Apply(volume) => insert(&mut self.volumes, volume),
            Event::Delete(volume) => _ = self.volumes.remove(&volume.name_any()),
        }
    }

    /// Whether a volume names the Secret or its namespace.
    pub fn is_in_reach(&self, secret: &Secret) -> bool {
        let id = secret.id();
        self.volumes.values().any(|(reach, _)| reach.covers(&id.namespace, &id.name))
    }

    pub fn lost_volumes(&self) -> Vec<&LostVolume> {
        self.volumes.values().filter_map(|(_, lost)| lost.as_deref()).collect()
    }

    /// Each with the namespace of its original.
    pub fn expired(&self, lost: &[&LostVolume], now: Timestamp) -> Vec<(String, Entry)> {
        self.in_each_namespace(|namespace| self.store.expired(namespace, lost, now))
    }

    /// The replicas do not know of each other's writes, so together they can pass a bound.
    pub fn surplus(&self) -> Vec<(String, Entry)> {
        let lost = self.lost_volumes();
        self.in_each_namespace(|namespace| self.store.surplus(namespace, Vec::new(), &lost).evicted)
    }

    fn in_each_namespace(&self, choose: impl Fn(&str) -> Vec<Entry>) -> Vec<(String, Entry)> {
        let mut chosen = Vec::new();
        for namespace in self.store.namespaces() {
            chosen.extend(choose(namespace).into_iter().map(|entry| (namespace.to_owned(), entry)));
        }
        chosen
    }
}
