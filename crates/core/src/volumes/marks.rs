//! What helmfence stores on a PersistentVolume. Later releases must read all of it.

use k8s_openapi::api::core::v1::ObjectReference;
use serde::{Deserialize, Serialize};

use std::collections::BTreeSet;

use super::{NoLoss, SavedClaim, Volume};
use crate::prelude::*;

/// Says that helmfence has set `Retain`, and owes the volume its `Delete`.
pub const KEPT_LABEL: &str = "helmfence.dev/kept";
pub const KEEP_UNTIL: &str = "helmfence.dev/keep-until";
pub const CLAIM: &str = "helmfence.dev/claim";
pub const RESTORE: &str = "helmfence.dev/restore";
/// On a volume that has got `Delete` back. Unlike the label, it lets the provisioner delete the object.
const ERASING_SINCE: &str = "helmfence.dev/erasing-since";
/// The one mark that stays on a volume in use.
const RESTORED: &str = "helmfence.dev/restored";
/// The uid of a claim whose volume the admission policy lets Kubernetes release.
pub const LET_GO: &str = "helmfence.dev/let-go";
/// Restored from a backup, a kept volume would be reserved for its claim's name and win over the snapshot.
pub const EXCLUDE_FROM_BACKUP: &str = "velero.io/exclude-from-backup";
/// Says that helmfence has set that label, and so takes it off again.
const EXCLUDED: &str = "helmfence.dev/excluded-from-backup";
/// With this, the binder would offer the volume to any claim if the reserved one bound elsewhere.
const BOUND_BY_CONTROLLER: &str = "pv.kubernetes.io/bound-by-controller";

#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display)]
pub enum KeepUntil {
    #[display("{_0:.0}")]
    Time(Timestamp),
    /// A command is about to delete the claim. The time begins when that has gone.
    #[display("pending")]
    Pending,
    /// Also whatever does not parse.
    #[display("never")]
    Never,
}

impl KeepUntil {
    pub fn time(self) -> Option<Timestamp> {
        match self {
            Self::Time(end) => Some(end),
            Self::Pending | Self::Never => None,
        }
    }
}

/// The claim that a `restore` or a `move` has begun to bind the volume to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reservation {
    pub since: Timestamp,
    /// What to create, which a rerun could not tell once the replaced claim has gone.
    pub claim: SavedClaim,
    /// What finishes the work.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub command: String,
    /// For a set: the uids of the claims that the command deletes. Once one is going, the
    /// reservation is not undone, so that the members come back together.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub deletes: BTreeSet<String>,
}

/// The last restore or move of a volume. A claim could not record that: a StatefulSet usually creates
/// it first, and a manifest can carry any annotation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Restored {
    /// These two are claims, as `NAMESPACE/NAME`.
    pub from: String,
    pub into: String,
    pub at: Timestamp,
    pub command: String,
}

pub fn is_kept(volume: &Volume) -> bool {
    volume.label(KEPT_LABEL).is_some_and(|it| it == "true")
}

pub fn keep_until(volume: &Volume) -> KeepUntil {
    match volume.annotation(KEEP_UNTIL).map(|it| it.trim()) {
        Some("pending") => KeepUntil::Pending,
        text => text.and_then(|it| it.parse().ok()).map_or(KeepUntil::Never, KeepUntil::Time),
    }
}

/// `None` also for a later format.
pub fn saved_claim(volume: &Volume) -> Option<SavedClaim> {
    serde_json::from_str(volume.annotation(CLAIM)?).ok().filter(SavedClaim::is_known_format)
}

pub fn reservation(volume: &Volume) -> Option<Reservation> {
    serde_json::from_str(volume.annotation(RESTORE)?).ok()
}

/// `None` unless it is bound to the claim that it was meant for.
pub fn restored(volume: &Volume) -> Option<Restored> {
    let record: Restored = serde_json::from_str(volume.annotation(RESTORED)?).ok()?;
    let is_there = volume.phase() == "Bound" && volume.claim_id()?.to_string() == record.into;
    is_there.then_some(record)
}

pub fn with_saved_claim(volume: &Volume, claim: &SavedClaim) -> Volume {
    let mut volume = volume.clone();
    volume.annotations_mut().insert(CLAIM.into(), json(claim));
    volume
}

/// For a volume whose claim is gone. One that still waits is retained.
pub fn with_no_loss(volume: &Volume, reason: NoLoss, now: Timestamp) -> Volume {
    let mut saved = SavedClaim::last_of(volume);
    saved.no_loss = Some(reason);
    saved.deleted_at.get_or_insert(now);
    match volume.is_erased_on_release() {
        true => retained(volume, &saved, KeepUntil::Pending),
        false => with_saved_claim(volume, &saved),
    }
}

/// Sets `Retain`. Only a volume that had `Delete` gets the label, and so a time.
pub fn retained(volume: &Volume, claim: &SavedClaim, until: KeepUntil) -> Volume {
    let mut volume = without(volume, &[LET_GO, RESTORE]);
    if volume.is_erased_on_release() {
        volume.labels_mut().insert(KEPT_LABEL.into(), "true".into());
        set_policy(&mut volume, "Retain");
    }
    with_keep_until(&with_saved_claim(&volume, claim), until)
}

/// For a volume whose claim is gone, whether it waits or is kept already.
pub fn kept_until(volume: &Volume, until: KeepUntil, now: Timestamp) -> Volume {
    let has_other_claim =
        saved_claim(volume).is_some_and(|it| Some(&*it.uid) != volume.claim_uid());
    match volume.is_erased_on_release() || has_other_claim {
        true => retained(volume, &SavedClaim::of_volume(volume, None, now), until),
        false => with_keep_until(volume, until),
    }
}

pub fn with_keep_until(volume: &Volume, until: KeepUntil) -> Volume {
    let mut volume = volume.clone();
    if is_kept(&volume) {
        volume.annotations_mut().insert(KEEP_UNTIL.into(), until.to_string());
    }
    // Only while the server is sure to see it bound again: a volume in use must be backed up.
    match until {
        KeepUntil::Time(_) if is_kept(&volume) && reservation(&volume).is_none() => {
            excluded_from_backups(volume)
        }
        _ => included_in_backups(volume),
    }
}

fn excluded_from_backups(mut volume: Volume) -> Volume {
    if volume.label(EXCLUDE_FROM_BACKUP).is_none() {
        volume.labels_mut().insert(EXCLUDE_FROM_BACKUP.into(), "true".into());
        volume.annotations_mut().insert(EXCLUDED.into(), "true".into());
    }
    volume
}

fn included_in_backups(mut volume: Volume) -> Volume {
    if volume.annotation(EXCLUDED).is_some() {
        volume.annotations_mut().remove(EXCLUDED);
        volume.labels_mut().remove(EXCLUDE_FROM_BACKUP);
    }
    volume
}

pub fn is_let_go(volume: &Volume) -> bool {
    volume.annotation(LET_GO).is_some_and(|uid| Some(uid) == volume.claim_uid())
}

pub fn let_go(volume: &Volume) -> Volume {
    let mut marked = volume.clone();
    marked.annotations_mut().insert(LET_GO.into(), volume.claim_uid().unwrap_or_default().into());
    marked
}

/// Leaves the reclaim policy as it is.
pub fn unmarked(volume: &Volume) -> Volume {
    let mut volume = without(volume, &[KEEP_UNTIL, CLAIM, RESTORE, LET_GO, ERASING_SINCE]);
    volume.labels_mut().remove(KEPT_LABEL);
    included_in_backups(volume)
}

/// As it was before helmfence kept it. On a `Released` volume, that erases the disk.
pub fn handed_back(volume: &Volume) -> Volume {
    let mut plain = unmarked(volume);
    if is_kept(volume) {
        set_policy(&mut plain, "Delete");
    }
    plain
}

/// For a kept volume that is `Released`. The provisioner then erases the disk.
pub fn erasing(volume: &Volume, now: Timestamp) -> Volume {
    let mut volume = handed_back(volume);
    volume.annotations_mut().insert(ERASING_SINCE.into(), format!("{now:.0}"));
    volume
}

/// From when on the provisioner has failed, if the volume is still there.
pub fn erase_overdue_at(volume: &Volume) -> Option<Timestamp> {
    const PATIENCE: jiff::SignedDuration = jiff::SignedDuration::from_mins(10);
    if !volume.is_erased_on_release() || volume.phase() == "Bound" {
        return None;
    }
    volume.annotation(ERASING_SINCE)?.parse::<Timestamp>().ok()?.checked_add(PATIENCE).ok()
}

pub fn is_unerased(volume: &Volume, now: Timestamp) -> bool {
    erase_overdue_at(volume).is_some_and(|time| time <= now)
}

/// `from` is the claim that has or had the volume.
pub fn with_reservation(volume: &Volume, reservation: &Reservation, from: &ObjectId) -> Volume {
    let record = Restored {
        from: from.to_string(),
        into: reservation.claim.id().to_string(),
        at: reservation.since,
        command: reservation.command.clone(),
    };
    let mut volume = included_in_backups(volume.clone());
    volume.annotations_mut().insert(RESTORE.into(), json(reservation));
    volume.annotations_mut().insert(RESTORED.into(), json(&record));
    volume
}

/// Whoever next creates a claim of that name gets the volume.
pub fn reserved(volume: &Volume, claim: ObjectId) -> Volume {
    with_claim_ref(without(volume, &[BOUND_BY_CONTROLLER]), claim, None)
}

/// Back with the claim that it had, which is gone, so that no other can take it.
pub fn unreserved(volume: &Volume, claim: &SavedClaim) -> Volume {
    with_claim_ref(without(volume, &[RESTORE]), claim.id(), Some(claim.uid.clone()))
}

fn with_claim_ref(mut volume: Volume, claim: ObjectId, uid: Option<String>) -> Volume {
    volume.spec.get_or_insert_default().claim_ref = Some(ObjectReference {
        api_version: Some(Kind::VolumeClaim.api_version()),
        kind: Some(Kind::VolumeClaim.name().into()),
        namespace: Some(claim.namespace),
        name: Some(claim.name),
        uid,
        ..ObjectReference::default()
    });
    volume
}

fn without(volume: &Volume, annotations: &[&str]) -> Volume {
    let mut volume = volume.clone();
    volume.annotations_mut().retain(|key, _| !annotations.contains(&&**key));
    volume
}

fn set_policy(volume: &mut Volume, policy: &str) {
    volume.spec.get_or_insert_default().persistent_volume_reclaim_policy = Some(policy.into());
}

/// An ordinary retained volume, which helmfence no longer lists or erases.
pub fn retained_for_ever(volume: &Volume) -> Volume {
    unmarked(&kept_until(volume, KeepUntil::Never, Timestamp::MIN))
}

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}
