//! One volume, and the claim that is to get it.

use super::{Obstacle, Snapshot};
use crate::prelude::*;
use crate::volumes::{Claim, SavedClaim, Surroundings, Volume, marks, quantity};

#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Binding {
    pub volume: String,
    /// The claim that has or had the volume.
    pub from: SavedClaim,
    /// The claim to create.
    pub into: SavedClaim,
}

impl Binding {
    /// `source` is the namespace of the volume's claim, and `present` the claim that has the wanted name.
    pub fn new(
        volume: &Volume,
        into: &ObjectId,
        source: &Surroundings,
        present: Option<&Claim>,
        now: Timestamp,
    ) -> Self {
        let reservation = marks::reservation(volume);
        let live = volume.claim_id().and_then(|id| source.claims.get(&id.name));
        let live = live.filter(|claim| Some(claim.own_uid()) == volume.claim_uid());
        let from = match (marks::saved_claim(volume), live) {
            (Some(saved), _) if reservation.is_some() => saved,
            (_, Some(claim)) => {
                let mut saved = SavedClaim::of_volume(volume, Some(claim), now);
                saved.member = source.member_of_live(claim);
                saved.release = source.release_of_live(claim).map(|id| id.to_string());
                saved.peers = Some(Vec::new());
                saved
            }
            (_, None) => {
                let mut saved = SavedClaim::last_of(volume);
                saved.deleted_at.get_or_insert(now);
                saved.member = source.member_of(&saved);
                saved
            }
        };
        // What a revert has made is what Git asks for now. An operator's new claim says that it is empty.
        let from_git = present.filter(|claim| claim.operator().is_none()).map(SavedClaim::of);
        let reserved = reservation.map(|it| it.claim).filter(|claim| claim.id() == *into);
        let mut template = reserved.or(from_git).unwrap_or_else(|| from.clone().renamed(into));
        if from.id() == *into {
            template.member.clone_from(&from.member);
        }
        Self { volume: volume.name().to_owned(), into: template.as_it_was(&from), from }
    }

    pub fn claim(&self, volume: &Volume) -> Claim {
        self.into.to_claim(volume, &self.from.id())
    }

    /// The live claim that the volume is to be taken from.
    pub fn holder<'a>(&self, seen: &'a Snapshot) -> Option<&'a Claim> {
        seen.claims.get(&self.from.id()).filter(|claim| claim.own_uid() == self.from.uid)
    }

    /// The claim of the wanted name, where that has got the volume or names it.
    pub fn new_claim<'a>(&self, seen: &'a Snapshot) -> Option<&'a Claim> {
        let volume = seen.volumes.get(&self.volume)?;
        seen.claims.get(&self.into.id()).filter(|claim| {
            let is_for_it = match claim.volume_name() {
                Some(name) => name == self.volume,
                None => volume.claim_uid() == Some(claim.own_uid()),
            };
            is_for_it && claim.own_uid() != self.from.uid && !claim.is_terminating()
        })
    }

    pub fn is_bound(&self, seen: &Snapshot) -> bool {
        let uid = seen.volumes.get(&self.volume).and_then(|volume| volume.claim_uid());
        self.new_claim(seen).is_some_and(|claim| Some(claim.own_uid()) == uid)
    }

    /// Whether the next claim of the wanted name gets the volume.
    pub fn is_reserved(&self, volume: &Volume) -> bool {
        volume.claim_id() == Some(self.into.id()) && volume.claim_uid().is_none()
    }

    pub(super) fn check<'a>(&self, seen: &'a Snapshot) -> Result<&'a Volume, Obstacle> {
        let erased = || Obstacle::Erased(self.volume.clone());
        let volume = seen.volumes.get(&self.volume).ok_or_else(erased)?;
        let is_released = ["Released", "Failed"].contains(&volume.phase());
        if volume.is_terminating() || is_released && volume.is_erased_on_release() {
            return Err(erased());
        }
        if self.is_bound(seen) {
            return Ok(volume);
        }
        if volume.claim_uid() != Some(&self.from.uid) && !self.may_take_over(volume, seen) {
            return Err(Obstacle::Taken(self.volume.clone()));
        }
        self.fits(&self.claim(volume), volume).map(|()| volume)
    }

    /// A reservation that no claim has taken for good, or one that was made by hand for this claim.
    fn may_take_over(&self, volume: &Volume, seen: &Snapshot) -> bool {
        let reserved_for = marks::reservation(volume).map(|it| it.claim.id());
        match (volume.claim_id(), volume.claim_uid()) {
            (None, _) => true,
            (Some(id), None) => id == self.into.id() || Some(id) == reserved_for,
            (Some(id), Some(uid)) => {
                let taker = seen.claims.get(&id).filter(|claim| claim.own_uid() == uid);
                let is_leaving = id == self.into.id() && taker.is_none_or(Claim::is_terminating);
                Some(id) == reserved_for && (is_leaving || volume.phase() == "Released")
            }
        }
    }

    /// Kubernetes checks none of this for a claim that names its volume, and the pod would not start.
    fn fits(&self, claim: &Claim, volume: &Volume) -> Result<(), Obstacle> {
        let wanted = claim.spec.clone().unwrap_or_default();
        let offered = volume.spec.clone().unwrap_or_default();
        let [wanted_access, offered_access] =
            [wanted.access_modes, offered.access_modes].map(Option::unwrap_or_default);
        let [wanted_mode, offered_mode] =
            [wanted.volume_mode, offered.volume_mode].map(|it| it.unwrap_or("Filesystem".into()));
        let (wanted, offered) = if !wanted_access.iter().all(|mode| offered_access.contains(mode)) {
            (wanted_access.join(" and "), offered_access.join(" and "))
        } else if wanted_mode != offered_mode {
            (format!("volume mode {wanted_mode}"), offered_mode)
        } else {
            return Ok(());
        };
        Err(Obstacle::Mismatch {
            claim: self.into.id().to_string(),
            volume: self.volume.clone(),
            wanted,
            offered,
        })
    }

    /// Whether Kubernetes would give the reserved volume to a claim that is made from this template,
    /// and so does not name it. Otherwise that claim gets an empty one.
    pub fn is_found_by(&self, template: &Claim, volume: &Volume) -> bool {
        let wanted = template.spec.as_ref().and_then(|it| it.volume_attributes_class_name.as_ref());
        let offered = volume.spec.as_ref().and_then(|it| it.volume_attributes_class_name.as_ref());
        quantity::bytes(template.requested_size()) <= quantity::bytes(volume.size())
            && wanted == offered
            && self.fits(template, volume).is_ok()
    }
}
