//! The cluster's volumes and claims, kept current by watches, and which volumes are due for a look.
//!
//! A typed volume takes about 5 KB, so each is kept as JSON, beside the little that picks out the
//! few that have no claim.

mod neighbours;

use std::collections::{HashMap, HashSet};

use helmfence_core::loss::{Losses, Told};
use helmfence_core::restore::finalizer;
use helmfence_core::volumes::{
    Claim, KeptVolume, NoLoss, PendingClaim, SavedClaim, StatefulSetView, Surroundings, TOGETHER,
    Volume, marks, without_bindings,
};
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::api::storage::v1::StorageClass;
use kube::ResourceExt;
use kube::api::ObjectMeta;
use kube::runtime::watcher::Event;
use tokio::time::Instant;

use super::table::{Changes, Packed, Table};
use crate::prelude::*;

/// Protection that was lifted longer before a delete was not lifted for it.
const LIFTED_TO_DELETE: std::time::Duration = std::time::Duration::from_hours(24);

#[derive(Default)]
pub struct Index {
    /// By name.
    volumes: Table<VolumeRow>,
    /// By uid.
    claims: Table<ClaimRow>,
    namespaces: Table<Namespace>,
    /// By uid, each as it was once it was being deleted, with the time when that was seen.
    ended_namespaces: HashMap<String, (Namespace, Instant)>,
    classes: Table<StorageClass>,
    /// By uid. `None` for one with no claim templates.
    stateful_sets: Table<Option<StatefulSetView>>,
    /// A StatefulSet goes before its claims, or long before. Each has the time when it went.
    former_sets: HashMap<ObjectId, (StatefulSetView, Instant)>,
    /// The last claim of each volume that has lost it, by the volume's name.
    former_claims: HashMap<Box<str>, Former>,
    due: HashMap<Box<str>, Instant>,
}

struct VolumeRow {
    json: Packed<Volume>,
    claim_uid: Option<Box<str>>,
    is_exposed: bool,
    is_marked: bool,
    /// Its claim, or the one that it had.
    claim: ClaimName,
    /// What becomes of its namespace's claims decides whether it is a loss.
    is_unsettled: bool,
    /// For one that may be a loss: what people were told, when its claim went, and when it expires.
    notice: Option<(Option<Told>, Option<Timestamp>, Option<Timestamp>)>,
    erase_overdue_at: Option<Timestamp>,
}

/// A namespace and a name.
type ClaimName = (Box<str>, Box<str>);

struct ClaimRow {
    json: Packed<Claim>,
    volume: Option<Box<str>>,
    name: ClaimName,
    is_announced: bool,
    is_bound: bool,
    is_terminating: bool,
    is_protected: bool,
    /// When it lost the label that protects it.
    unprotected_at: Option<Instant>,
    has_restore_finalizer: bool,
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
    pub surroundings: Surroundings,
    pub is_restore_under_way: bool,
}

impl Index {
    pub fn is_filled(&self) -> bool {
        self.volumes.is_filled
            && self.claims.is_filled
            && self.namespaces.is_filled
            && self.classes.is_filled
            && self.stateful_sets.is_filled
    }

    pub fn follow_volumes(&mut self, event: Event<Volume>) {
        let row = |mut volume: Volume| {
            volume.metadata.managed_fields = None;
            let saved = SavedClaim::last_of(&volume);
            let has_peers = saved.peers.as_ref().is_some_and(|peers| !peers.is_empty());
            let may_be_loss =
                marks::is_kept(&volume) && saved.no_loss.is_none() && saved.replaced_by.is_none();
            let expires_at = marks::keep_until(&volume).time();
            VolumeRow {
                notice: may_be_loss.then_some((saved.told, saved.deleted_at, expires_at)),
                erase_overdue_at: marks::erase_overdue_at(&volume),
                is_unsettled: saved.no_loss.map_or(has_peers, |reason| reason == NoLoss::Accepted),
                claim: (saved.namespace.into(), saved.name.into()),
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
        let before = match &event {
            Event::Apply(claim) | Event::InitApply(claim) | Event::Delete(claim) => {
                self.claims.rows.get(claim.own_uid())
            }
            Event::Init | Event::InitDone => None,
        };
        let unprotected_at =
            before.and_then(|it| it.is_protected.then(Instant::now).or(it.unprotected_at));
        let row = |mut claim: Claim| {
            claim.metadata.managed_fields = None;
            let id = claim.id();
            ClaimRow {
                volume: claim.volume_name().map(Into::into),
                name: (id.namespace.into(), id.name.into()),
                is_announced: false,
                is_bound: claim.is_bound(),
                is_terminating: claim.is_terminating(),
                is_protected: claim.is_protected(),
                unprotected_at: unprotected_at.filter(|_| !claim.is_protected()),
                has_restore_finalizer: finalizer::is_on(&claim),
                json: Packed::new(&without_bindings(claim)),
            }
        };
        let uid = |claim: &Claim| claim.own_uid().to_owned();
        let Changes { applied, removed } = self.claims.follow(event, uid, row);
        let applied = applied.and_then(|uid| self.claims.rows.get(&uid));
        if let Some((volume, namespace)) =
            applied.and_then(|it| Some((it.volume.clone()?, it.name.0.clone())))
        {
            self.look_at(&volume);
            self.look_at_unsettled(&namespace);
        }
        for (_, ClaimRow { mut json, volume, unprotected_at, .. }) in removed {
            // It comes back as it was before the accident.
            if unprotected_at.is_some_and(|time| time.elapsed() < LIFTED_TO_DELETE)
                && let Some(mut claim) = json.unpack()
            {
                ResourceExt::labels_mut(&mut claim).insert(PROTECT_LABEL.into(), "true".into());
                json = Packed::new(&claim);
            }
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
        let is_read =
            |key: &str| key.starts_with("helmfence.dev/") || key.starts_with("kustomize.toolkit.");
        let row = |Namespace { metadata, .. }| {
            let ObjectMeta { name, uid, creation_timestamp, mut labels, .. } = metadata;
            labels.iter_mut().for_each(|it| it.retain(|key, _| is_read(key)));
            let labels = labels.filter(|it| !it.is_empty());
            let metadata =
                ObjectMeta { name, uid, creation_timestamp, labels, ..ObjectMeta::default() };
            Namespace { metadata, ..Namespace::default() }
        };
        if let Event::Apply(it) | Event::InitApply(it) | Event::Delete(it) = &event
            && it.is_terminating()
        {
            self.ended_namespaces
                .insert(it.own_uid().to_owned(), (row(it.clone()), Instant::now()));
        }
        self.namespaces.follow(event, ResourceExt::name_any, row);
    }

    /// The namespace that `cached` stands for, with labels that can be trusted. A watch that lags may
    /// still show an opt-out that was removed before the delete. `current` has just been read.
    pub fn confirmed_namespace(
        &self,
        mut cached: Namespace,
        current: Option<Namespace>,
    ) -> Namespace {
        let current = current.filter(|it| it.own_uid() == cached.own_uid());
        let at_its_end = || Some(self.ended_namespaces.get(cached.own_uid())?.0.clone());
        if let Some(confirmed) = current.or_else(at_its_end) {
            return confirmed;
        }
        cached
            .metadata
            .labels
            .iter_mut()
            .for_each(|it| it.retain(|key, _| !key.starts_with("helmfence.dev/")));
        cached
    }

    pub fn follow_classes(&mut self, event: Event<StorageClass>) {
        self.classes.follow(event, ResourceExt::name_any, |class| class);
    }

    pub fn follow_stateful_sets(&mut self, event: Event<StatefulSet>) {
        let uid = |set: &StatefulSet| set.own_uid().to_owned();
        let Changes { removed, .. } =
            self.stateful_sets.follow(event, uid, |it| StatefulSetView::of(&it));
        let gone = removed.into_iter().filter_map(|(_, set)| set);
        self.former_sets.extend(gone.map(|set| (set.id.clone(), (set, Instant::now()))));
    }

    /// Forgets the deleted namespaces, and the deleted StatefulSets that have no claim left.
    pub fn forget_what_has_gone(&mut self) {
        self.ended_namespaces.retain(|_, (_, since)| since.elapsed() < TOGETHER.unsigned_abs());
        let claims = &self.claims.rows;
        self.former_sets.retain(|id, (set, since)| {
            if since.elapsed() < TOGETHER.unsigned_abs() {
                return true;
            }
            *since = Instant::now();
            claims
                .values()
                .any(|it| *it.name.0 == id.namespace && set.template_of(&it.name.1).is_some())
        });
    }

    fn look_at_unsettled(&mut self, namespace: &str) {
        let rows = self.volumes.rows.iter().filter(|_| self.claims.is_filled);
        let unsettled = rows.filter(|(_, row)| row.is_unsettled && *row.claim.0 == *namespace);
        self.due.extend(unsettled.map(|(name, _)| (name.clone(), Instant::now())));
    }

    /// The claims on which a restore has left its finalizer for an hour.
    pub fn abandoned_claims(&self, now: Timestamp) -> Vec<Claim> {
        let held = self.claims.rows.values().filter(|row| row.has_restore_finalizer);
        held.filter_map(|row| row.json.unpack())
            .filter(|it| finalizer::ends_at(it) <= now)
            .collect()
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
        let is_intact =
            |uid: &String| self.claims.rows.get(&**uid).is_some_and(|it| !it.is_terminating);
        Some(Entry {
            is_restore_under_way: marks::reservation(&volume)
                .is_some_and(|it| !it.deletes.iter().all(is_intact)),
            surroundings: self.surroundings(&volume, former.as_ref().map(|(claim, _)| claim)),
            live_claim: live,
            namespace: former.as_ref().and_then(|(_, it)| it.namespace.clone()).or_else(current),
            former_claim: former.map(|(claim, it)| (claim, it.is_final)),
            class: self.classes.rows.get(volume.class()).cloned(),
            volume,
        })
    }

    /// The volumes that are kept, reserved or waiting, as the model of a loss judges them.
    pub fn unclaimed(&self) -> impl Iterator<Item = KeptVolume> {
        let rows = self
            .volumes
            .rows
            .iter()
            .filter(|(name, row)| self.is_filled() && self.needs_attention(name, row));
        let namespaces = HashSet::<&str>::from_iter(rows.map(|(_, row)| &*row.claim.0));
        let lost = namespaces.into_iter().flat_map(|name| Losses::of(&self.state(name)).claims);
        lost.map(|lost| lost.kept)
            .filter(|kept| kept.state != helmfence_core::volumes::State::Retained)
    }

    /// The namespaces of which people may have to be told something.
    pub fn namespaces_to_tell_of(&self, now: Timestamp) -> Vec<String> {
        let is_due = |row: &&VolumeRow| {
            row.notice
                .is_some_and(|(told, deleted_at, end)| told < Some(Told::due(deleted_at, end, now)))
        };
        let rows = self.volumes.rows.values().filter(is_due);
        rows.map(|row| &*row.claim.0).unique().map(str::to_owned).collect()
    }

    pub fn count_unerased(&self, now: Timestamp) -> usize {
        self.volumes
            .rows
            .values()
            .filter(|row| row.erase_overdue_at.is_some_and(|it| it <= now))
            .count()
    }

    /// The claims that are Pending because of kept volumes, each once until it changes.
    pub fn announce_pending(&mut self, now: Timestamp) -> Vec<(Claim, PendingClaim)> {
        let is_new = |row: &ClaimRow| !row.is_bound && !row.is_announced;
        if !self.claims.rows.values().any(is_new) {
            return Vec::new();
        }
        // One volume of each class is enough to tell, apart from those that claims ask for.
        let asked_for = HashSet::<_>::from_iter(
            self.claims
                .rows
                .values()
                .filter(|row| is_new(row))
                .filter_map(|row| row.volume.clone()),
        );
        let mut classes = HashSet::new();
        let marked = self.volumes.rows.values().filter(|row| row.is_marked);
        let kept = Vec::from_iter(marked.filter_map(|row| row.json.unpack()).filter(|volume| {
            classes.insert(volume.class().to_owned()) || asked_for.contains(volume.name())
        }));
        let pending = self.claims.rows.values_mut().filter(|row| is_new(row)).filter_map(|row| {
            let claim = row.json.unpack()?;
            let why = PendingClaim::of(&claim, &kept, now)?;
            row.is_announced = true;
            Some((claim, why))
        });
        pending.collect()
    }
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn an_opt_out_of_a_namespace_counts_only_from_a_fresh_read_or_from_its_delete() {
    use serde_json::json;

    let namespace = |uid: &str, opts_out: bool, is_deleted: bool| -> Namespace {
        let labels = opts_out.then(|| json!({"helmfence.dev/keep": "false"}));
        let deleted = is_deleted.then_some("2027-01-15T08:00:00Z");
        serde_json::from_value(json!({"metadata": {"name": "apps", "uid": uid, "labels": labels, "deletionTimestamp": deleted}})).unwrap()
    };
    for (name, current, at_its_end, expected) in [
        ("still there", Some(namespace("1", true, false)), None, true),
        ("the label was removed", Some(namespace("1", false, false)), None, false),
        ("gone, and the watch lags", None, None, false),
        ("created anew, and the watch lags", Some(namespace("2", true, false)), None, false),
        ("deleted with the label", None, Some(namespace("1", true, true)), true),
        ("deleted without it", None, Some(namespace("1", false, true)), false),
    ] {
        let mut index = Index::default();
        at_its_end.into_iter().for_each(|it| index.follow_namespaces(Event::Delete(it)));
        let confirmed = index.confirmed_namespace(namespace("1", true, false), current);
        assert_eq!(confirmed.label("helmfence.dev/keep").is_some(), expected, "{name}");
    }
}
