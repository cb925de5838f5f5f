//! Why a claim may be Pending because of a kept volume.

use super::{Claim, Volume, marks};
use crate::prelude::*;

/// Every claim is Pending for a moment.
const PATIENCE_SECONDS: i64 = 10;

pub struct PendingClaim {
    /// The Event's.
    pub reason: &'static str,
    pub text: String,
}

impl PendingClaim {
    /// `kept` are all the cluster's kept volumes.
    pub fn of(claim: &Claim, kept: &[Volume], now: Timestamp) -> Option<Self> {
        let age = now.duration_since(claim.created()?).as_secs();
        if claim.is_bound() || claim.is_terminating() || age < PATIENCE_SECONDS {
            return None;
        }
        let Some(name) = claim.volume_name() else {
            let shares_class = kept.iter().any(|volume| volume.class() == claim.class());
            return shares_class.then(|| Self::short_of_room(claim));
        };
        let volume = kept.iter().find(|volume| volume.name() == name)?;
        if marks::reservation(volume).is_some() || volume.claim_uid()? == claim.own_uid() {
            return None;
        }
        Some(Self::waiting_for(volume, &volume.claim_id()?, claim))
    }

    fn short_of_room(claim: &Claim) -> Self {
        let text = format!(
            "Claim {} is Pending, and kept volumes of its class {} may take the room that it needs. \
             See them with `helmfence volume list -A`, and free one with `helmfence volume purge CLAIM`.",
            claim.id(),
            claim.class()
        );
        Self { reason: "KeptVolumesTakeRoom", text }
    }

    /// Velero leaves such a claim when it restores from a cloud's snapshot.
    fn waiting_for(volume: &Volume, former: &ObjectId, claim: &Claim) -> Self {
        let (id, name) = (claim.id(), volume.name());
        let into = if id == *former { String::new() } else { format!(" --into {id}") };
        let text = format!(
            "Claim {id} is Pending, because it asks for the kept volume {name}. For the latest data: \
             `helmfence volume restore {former} --volume {name}{into}`. To go back to a backup instead, \
             erase that data with `helmfence volume purge {former} --volume {name}`, and restore the \
             backup again."
        );
        Self { reason: "WaitingForKeptVolume", text }
    }
}
