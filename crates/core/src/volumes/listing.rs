//! A volume without a claim, as `volume list`, `status` and `explain` show it.

use serde::Serialize;

use super::marks::{self, KeepUntil};
use super::{Claim, NoLoss, Volume, quantity};
use crate::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, derive_more::Display)]
#[serde(rename_all = "lowercase")]
#[display(rename_all = "lowercase")]
pub enum State {
    /// Its claim is gone, and the controller has not got to it.
    Waiting,
    Kept,
    /// A `restore` or a `move` has begun and not finished, or somebody has edited its `claimRef`.
    Reserved,
    /// Released with a `Retain` that is not helmfence's. It can be restored, and is not listed.
    Retained,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct KeptVolume {
    /// Of its last claim.
    pub namespace: String,
    pub claim: String,
    pub volume: String,
    pub state: State,
    pub size: String,
    pub bytes: u64,
    pub class: String,
    pub created_at: Option<Timestamp>,
    pub deleted_at: Option<Timestamp>,
    pub expires_at: Option<Timestamp>,
    pub reserved_for: Option<ObjectId>,
    /// The other volume that a claim of the same name has now.
    pub current_volume: Option<String>,
    /// The volume that a command put in its place.
    pub replaced_by: Option<String>,
    /// These two come from [`crate::loss::Losses`].
    #[serde(serialize_with = "ObjectId::serialize_parts")]
    pub application: ObjectId,
    pub no_loss: Option<NoLoss>,
    #[serde(skip)]
    claim_uid: Option<String>,
}

impl KeptVolume {
    /// `None` for a volume that is in use or being erased. `find` gives the live claim of a name.
    pub fn of<'a>(volume: &Volume, find: impl Fn(&ObjectId) -> Option<&'a Claim>) -> Option<Self> {
        let holder = volume.claim_id().and_then(|id| find(&id));
        let is_in_use = holder.is_some_and(|claim| Some(claim.own_uid()) == volume.claim_uid());
        let reservation = marks::reservation(volume);
        let state = match volume.is_erased_on_release() {
            _ if volume.is_terminating() => return None,
            false if reservation.is_some() => State::Reserved,
            false if marks::is_kept(volume) && volume.claim_uid().is_none() => State::Reserved,
            _ if is_in_use => return None,
            true if volume.is_exposed() => State::Waiting,
            false if marks::is_kept(volume) => State::Kept,
            false if volume.phase() == "Released" => State::Retained,
            _ => return None,
        };
        let is_current = |uid: &str| state == State::Reserved || volume.claim_uid() == Some(uid);
        let saved = marks::saved_claim(volume).filter(|saved| is_current(&saved.uid));
        let id = saved.as_ref().map(|saved| saved.id()).or(volume.claim_id())?;
        let expires_at = match marks::keep_until(volume) {
            KeepUntil::Time(end) if state == State::Kept && saved.is_some() => Some(end),
            _ => None,
        };
        let current = find(&id).and_then(ClaimExt::volume_name).filter(|it| *it != volume.name());
        Some(Self {
            volume: volume.name().to_owned(),
            state,
            size: volume.size().to_owned(),
            bytes: quantity::bytes(volume.size()),
            class: volume.class().to_owned(),
            created_at: volume.created(),
            deleted_at: saved.as_ref().and_then(|saved| saved.deleted_at),
            expires_at,
            reserved_for: reservation
                .map(|it| it.claim.id())
                .or(volume.claim_id())
                .filter(|_| state == State::Reserved),
            current_volume: current.map(str::to_owned),
            replaced_by: saved.and_then(|saved| Some(saved.replaced_by?.volume)),
            application: id.clone(),
            no_loss: None,
            claim_uid: volume.claim_uid().map(str::to_owned),
            namespace: id.namespace,
            claim: id.name,
        })
    }

    pub fn total_bytes(volumes: &[Self]) -> u64 {
        volumes.iter().map(|it| it.bytes).fold(0, u64::saturating_add)
    }

    pub fn claim_id(&self) -> ObjectId {
        ObjectId::new(Kind::VolumeClaim, &self.namespace, &self.claim)
    }

    /// Whether the volume is still waiting or kept for the same claim.
    pub fn is_still(&self, volume: &Volume) -> bool {
        volume.claim_uid() == self.claim_uid.as_deref()
            && marks::reservation(volume).is_none()
            && (volume.is_exposed() || marks::is_kept(volume) && !volume.is_erased_on_release())
    }

    /// Whether it is a loss that had existed for an hour, and somebody should look at it before it expires.
    pub fn is_worth_an_alert(&self) -> bool {
        let life = self.created_at.zip(self.deleted_at).map(|(from, to)| to.duration_since(from));
        life.is_some_and(|it| it.as_hours() >= 1)
            && self.expires_at.is_some()
            && self.no_loss.is_none()
    }

    /// helmfence was removed while it was kept.
    pub fn never_expires(&self) -> bool {
        self.state == State::Kept && self.expires_at.is_none()
    }

    /// Such as "kept until 2027-01-15T08:00:00Z".
    pub fn describe_state(&self) -> String {
        match (self.state, self.expires_at, &self.reserved_for) {
            (State::Waiting, ..) => "waiting for helmfence to keep it".to_owned(),
            (_, _, Some(claim)) => format!("reserved for claim {claim}"),
            (State::Reserved, ..) => "open to any claim".to_owned(),
            (_, Some(end), _) => format!("kept until {end:.0}"),
            (State::Kept, ..) => "kept with no expiry".to_owned(),
            _ => "kept".to_owned(),
        }
    }
}
