//! Volumes and claims for the tables and the model.

use std::sync::LazyLock;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::{Value, json};

use super::marks::{self, KeepUntil, Reservation};
use super::{Claim, SavedClaim, StatefulSetView, Volume, stateful_set_kind};
use crate::object::ObjectId;
use crate::policy::{KeepVolumes, Policy, Profile};

/// 2027-01-15T08:00:00Z
pub const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

pub fn typed<T: serde::de::DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

pub fn edited<T>(mut value: T, edit: impl FnOnce(&mut T)) -> T {
    edit(&mut value);
    value
}

pub fn policy() -> KeepVolumes {
    static SHIPPED: LazyLock<Policy> = LazyLock::new(|| Policy::of(Profile::Flux));
    SHIPPED.keep_volumes.clone()
}

/// A day old, with `Delete`, and bound to the claim `apps/data` of this uid.
pub fn bound(name: &str, claim_uid: &str) -> Volume {
    let volume = typed(json!({
        "metadata": {"name": name},
        "spec": {
            "capacity": {"storage": "1Gi"},
            "accessModes": ["ReadWriteOnce"],
            "storageClassName": "standard",
            "persistentVolumeReclaimPolicy": "Delete",
            "claimRef": {"namespace": "apps", "name": "data", "uid": claim_uid},
        },
        "status": {"phase": "Bound"},
    }));
    edited(volume, |it| set_age(it, 24))
}

/// `pv`, kept for a day since its claim `1` went.
pub fn released() -> Volume {
    let (volume, until) = (bound("pv", "1"), NOW + SignedDuration::from_hours(24));
    let saved = SavedClaim::of_volume(&volume, None, NOW);
    edited(marks::retained(&volume, &saved, KeepUntil::Time(until)), |it| set_phase(it, "Released"))
}

pub fn reservation() -> Reservation {
    let claim = SavedClaim::of(&claim("data", ""));
    Reservation { since: NOW, claim, command: String::new(), deletes: Default::default() }
}

pub fn stateful_set(name: &str, templates: &[&str]) -> StatefulSetView {
    StatefulSetView {
        id: ObjectId::new(stateful_set_kind(), "apps", name),
        release: None,
        operator: None,
        templates: templates.iter().map(|name| claim(name, "")).collect(),
    }
}

pub fn claim(name: &str, uid: &str) -> Claim {
    typed(json!({
        "metadata": {"namespace": "apps", "name": name, "uid": uid},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    }))
}

pub fn bound_claim(uid: &str, volume: &str) -> Claim {
    edited(claim("data", uid), |it| {
        it.spec.as_mut().unwrap().volume_name = Some(volume.into());
        it.status.get_or_insert_default().phase = Some("Bound".into());
    })
}

pub fn policy_of(volume: &Volume) -> &str {
    volume.spec.as_ref().unwrap().persistent_volume_reclaim_policy.as_ref().unwrap()
}

pub fn set_age(volume: &mut Volume, hours: i64) {
    volume.metadata.creation_timestamp = Some(Time(NOW - SignedDuration::from_hours(hours)));
}

pub fn set_phase(volume: &mut Volume, phase: &str) {
    volume.status.as_mut().unwrap().phase = Some(phase.into());
}

pub fn set_claim_uid(volume: &mut Volume, uid: Option<&str>) {
    volume.spec.as_mut().unwrap().claim_ref.as_mut().unwrap().uid = uid.map(String::from);
}

pub fn set_policy(volume: &mut Volume, policy: &str) {
    volume.spec.as_mut().unwrap().persistent_volume_reclaim_policy = Some(policy.into());
}
