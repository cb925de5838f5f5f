//! The cluster's volumes and claims, kept current by watches, and which volumes are due for a look.
//!
//! A typed volume takes about 5 KB, so each is kept as JSON, beside the little that picks out the
//! few that have no claim.

use std::collections::{HashMap, HashSet};
use std::marker::PhantomData;

use helmfence_core::volumes::{Claim, KeptVolume, Volume, marks, without_bindings};
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::api::storage::v1::StorageClass;
use kube::api::ObjectMeta;
use kube::runtime::watcher::Event;
use kube::{Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use crate::prelude::*;

#[derive(Default)]
pub struct Index {
    /// By name.
    volumes: Table<VolumeRow>,
    /// By uid.
    claims: Table<ClaimRow>,
    namespaces: Table<Namespace>,
    classes: Table<StorageClass>,
    /// The last claim of each volume that has lost it, by the volume's name.
    former_claims: HashMap<Box<str>, Former>,
    due: HashMap<Box<str>, Instant>,
}

struct VolumeRow {
    json: Packed<Volume>,
    claim_uid: Option<Box<str>>,
    is_exposed: bool,
    is_marked: bool,
}

struct ClaimRow {
    json: Packed<Claim>,
    volume: Option<Box<str>>,
    is_announced: bool,
}

struct Former {
    claim: Packed<Claim>,
    is_final: bool,
    namespace: Option<Namespace>,
}

/// What the index knows of one volume.
pub struct Entry {
    pub volume: Volume,
    pub live_claim: Option<Claim>,
    /// As it was last seen, and whether that was in its delete event.
    pub former_claim: Option<(Claim, bool)>,
    pub namespace: Option<Namespace>,
    pub class: Option<StorageClass>,
}

impl Index {
    pub fn is_filled(&self) -> bool {
        self.volumes.is_filled
            && self.claims.is_filled
            && self.namespaces.is_filled
            && self.classes.is_filled
    }

    pub fn follow_volumes(&mut self, event: Event<Volume>) {
        let row = |mut volume: Volume| {
            volume.metadata.managed_fields = None;
            VolumeRow {
                claim_uid: volume.claim_uid().map(Into::into),
                is_exposed: volume.is_exposed(),
                is_marked: marks::is_kept(&volume) || volume.annotation(marks::RESTORE).is_some(),
                json: Packed::new(&volume),
            }
        };
        let Changes { applied, removed } = self.volumes.follow(event, ResourceExt::name_any, row);
        applied.iter().for_each(|name| self.look_at(name));
        for (name, _) in removed {
            self.former_claims.remove(&name);
            self.due.remove(&name);
        }
    }

    pub fn follow_claims(&mut self, event: Event<Claim>) {
        let is_final = matches!(event, Event::Delete(_));
        let row = |mut claim: Claim| {
            claim.metadata.managed_fields = None;
            let volume = claim.volume_name().map(Into::into);
            ClaimRow { volume, json: Packed::new(&without_bindings(claim)), is_announced: false }
        };
        let uid = |claim: &Claim| claim.own_uid().to_owned();
        let Changes { applied, removed } = self.claims.follow(event, uid, row);
        if let Some(volume) = applied.and_then(|uid| self.claims.rows.get(&uid)?.volume.clone()) {
            self.look_at(&volume);
        }
        for (_, ClaimRow { json, volume, .. }) in removed {
            let Some(volume) = volume.filter(|it| self.volumes.rows.contains_key(it)) else {
                continue;
            };
            // The namespace may be gone a moment later.
            let namespace = json.unpack().and_then(|it| self.namespace(&it.id().namespace));
            self.former_claims.insert(volume.clone(), Former { claim: json, is_final, namespace });
            self.look_at(&volume);
        }
    }

    pub fn follow_namespaces(&mut self, event: Event<Namespace>) {
        let row = |Namespace { metadata, .. }| {
            let ObjectMeta { name, uid, creation_timestamp, mut labels, .. } = metadata;
            labels.iter_mut().for_each(|it| it.retain(|key, _| key.starts_with("helmfence.dev/")));
            let labels = labels.filter(|it| !it.is_empty());
            let metadata =
                ObjectMeta { name, uid, creation_timestamp, labels, ..ObjectMeta::default() };
            Namespace { metadata, ..Namespace::default() }
        };
        self.namespaces.follow(event, ResourceExt::name_any, row);
    }

    pub fn follow_classes(&mut self, event: Event<StorageClass>) {
        self.classes.follow(event, ResourceExt::name_any, |class| class);
    }

    fn namespace(&self, name: &str) -> Option<Namespace> {
        self.namespaces.rows.get(name).cloned()
    }

    fn has_own_claim(&self, name: &str, row: &VolumeRow) -> bool {
        let claim = row.claim_uid.as_ref().and_then(|uid| self.claims.rows.get(uid));
        claim.is_some_and(|it| it.volume.as_deref() == Some(name))
    }

    fn needs_attention(&self, name: &str, row: &VolumeRow) -> bool {
        row.is_marked || row.is_exposed && !self.has_own_claim(name, row)
    }

    fn look_at(&mut self, name: &str) {
        if self.volumes.rows.get(name).is_some_and(|row| self.needs_attention(name, row)) {
            self.due.insert(name.into(), Instant::now());
        }
    }

    /// An earlier time stands.
    pub fn look_again(&mut self, name: &str, time: Instant) {
        self.due.entry(name.into()).and_modify(|it| *it = time.min(*it)).or_insert(time);
    }

    pub fn look_at_all(&mut self) {
        Vec::from_iter(self.volumes.rows.keys().cloned())
            .iter()
            .for_each(|name| self.look_at(name));
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.due.values().min().copied()
    }

    pub fn take_due(&mut self) -> Vec<Box<str>> {
        let now = Instant::now();
        self.due.extract_if(|_, time| *time <= now).map(|(name, _)| name).collect()
    }

    /// `None` for a volume that has gone, or needs nothing.
    pub fn entry(&self, name: &str) -> Option<Entry> {
        let row = self.volumes.rows.get(name).filter(|row| self.needs_attention(name, row))?;
        let volume = row.json.unpack()?;
        let live = row.claim_uid.as_ref().and_then(|uid| self.claims.rows.get(uid)?.json.unpack());
        let former = self.former_claims.get(name).and_then(|it| Some((it.claim.unpack()?, it)));
        let former = former.filter(|(claim, _)| Some(claim.own_uid()) == volume.claim_uid());
        // One that is younger than the volume may have been created anew, by somebody else.
        let current = || {
            let namespace = self.namespace(&volume.claim_id()?.namespace)?;
            (namespace.metadata.creation_timestamp <= volume.metadata.creation_timestamp)
                .then_some(namespace)
        };
        Some(Entry {
            live_claim: live,
            namespace: former.as_ref().and_then(|(_, it)| it.namespace.clone()).or_else(current),
            former_claim: former.map(|(claim, it)| (claim, it.is_final)),
            class: self.classes.rows.get(volume.class()).cloned(),
            volume,
        })
    }

    /// The volumes that are kept, reserved or waiting.
    pub fn unclaimed(&self) -> impl Iterator<Item = KeptVolume> {
        let entries =
            self.volumes.rows.keys().filter(|_| self.is_filled()).filter_map(|it| self.entry(it));
        entries.filter_map(|it| KeptVolume::of(&it.volume, |_| it.live_claim.as_ref()))
    }

    /// The claims that are short of room, each once until it changes.
    pub fn announce_pending(&mut self, now: Timestamp) -> Vec<Claim> {
        let is_new = |row: &ClaimRow| row.volume.is_none() && !row.is_announced;
        if !self.claims.rows.values().any(is_new) {
            return Vec::new();
        }
        let classes = HashSet::from_iter(self.unclaimed().map(|it| it.class));
        let pending = self.claims.rows.values_mut().filter(|row| is_new(row)).filter_map(|row| {
            let claim = row
                .json
                .unpack()
                .filter(|it| helmfence_core::volumes::may_lack_room(it, &classes, now))?;
            row.is_announced = true;
            Some(claim)
        });
        pending.collect()
    }
}

struct Packed<K>(Box<[u8]>, PhantomData<K>);

impl<K: Serialize + DeserializeOwned> Packed<K> {
    fn new(object: &K) -> Self {
        // A copy, so that the spare capacity is not kept.
        Self(serde_json::to_vec(object).unwrap_or_default().as_slice().into(), PhantomData)
    }

    fn unpack(&self) -> Option<K> {
        serde_json::from_slice(&self.0).ok()
    }
}

/// Unlike kube's store, it holds no second copy during a new listing, and tells what that has removed.
struct Table<R> {
    rows: HashMap<Box<str>, R>,
    /// During a listing, the keys that it has not come to.
    unlisted: HashSet<Box<str>>,
    is_filled: bool,
}

struct Changes<R> {
    applied: Option<Box<str>>,
    removed: Vec<(Box<str>, R)>,
}

impl<R> Default for Table<R> {
    fn default() -> Self {
        Self { rows: HashMap::new(), unlisted: HashSet::new(), is_filled: false }
    }
}

impl<R> Table<R> {
    fn follow<K: Resource>(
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
