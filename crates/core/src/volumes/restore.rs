//! Binds a volume to a claim of a given name, one write at a time. `restore` and `move` both run this.
//!
//! ```text
//! [retain, delete the claim that has it] ─► reserve ─► [retain, delete the claim in the way] ─► create ─► hand back
//! ```
//!
//! Each step follows from what the cluster shows, so a rerun after a crash finishes the work.

use super::marks::{self, KeepUntil, Reservation};
use super::saved_claim::RESTORED_FROM;
use super::{Claim, Replacement, SavedClaim, Volume, quantity};
use crate::prelude::*;

/// What the person confirmed.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    pub volume: String,
    /// The claim that has or had the volume.
    pub from: SavedClaim,
    /// The claim to create.
    pub into: SavedClaim,
    /// The uids of the claims that may be deleted.
    pub deletes: Vec<String>,
}

/// Read in this order, so that a claim which the volume names and which is not here has surely gone.
#[derive(Clone, Debug)]
pub struct Snapshot {
    pub volume: Volume,
    /// The claim that has the name of `from`, where that is not the name of `into`.
    pub source: Option<Claim>,
    /// The claim that has the name of `into`.
    pub target: Option<Claim>,
    /// That claim's volume, where it is another.
    pub target_volume: Option<Volume>,
}

#[derive(Debug, PartialEq)]
pub enum Step {
    /// The volume as it was read, and as it should be.
    Write(Box<[Volume; 2]>),
    /// Unless it has changed since it was read.
    DeleteClaim(Box<Claim>),
    /// The claim is being deleted, and waits for the pods that use it.
    DeletePods(Box<Claim>),
    CreateClaim(Box<Claim>),
    WaitForBinding,
    Done,
}

/// Why the plan cannot go on.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Obstacle {
    #[error("the volume has expired or is being deleted, and can no longer be bound")]
    Erased,
    #[error("somebody has given the volume to another claim")]
    Taken,
    #[error("claim {0} has been created since the plan was made")]
    NewClaim(ObjectId),
    #[error("the claim asks for {wanted}, and the volume has {offered}")]
    Mismatch { wanted: String, offered: String },
}

impl Snapshot {
    /// The live claim that the volume is to be taken from.
    pub fn holder(&self, from: &SavedClaim) -> Option<&Claim> {
        self.source.as_ref().filter(|claim| claim.own_uid() == from.uid)
    }

    /// The claim that has the wanted name, and is not about to get this volume.
    pub fn in_the_way(&self) -> Option<&Claim> {
        self.target.as_ref().filter(|claim| match claim.volume_name() {
            Some(name) => name != self.volume.name(),
            None => self.volume.claim_uid() != Some(claim.own_uid()),
        })
    }
}

impl Plan {
    pub fn new(seen: &Snapshot, into: &ObjectId, now: Timestamp) -> Self {
        let volume = &seen.volume;
        let reservation = marks::reservation(volume);
        let live = seen.source.as_ref().filter(|it| Some(it.own_uid()) == volume.claim_uid());
        let saved = marks::saved_claim(volume)
            .filter(|saved| {
                reservation.is_some() || volume.claim_uid().is_none_or(|it| it == saved.uid)
            })
            .filter(|saved| live.is_none_or(|claim| claim.own_uid() == saved.uid));
        let from = saved.unwrap_or_else(|| SavedClaim::of_volume(volume, live, now));
        // What a revert has made is what Git asks for now. An operator's new claim says that it is empty.
        let replaced = seen.in_the_way().filter(|claim| claim.operator().is_none());
        let reserved = reservation.map(|it| it.claim).filter(|claim| claim.id() == *into);
        let template = replaced.map(SavedClaim::of).or(reserved);
        let deletes = seen.holder(&from).into_iter().chain(seen.in_the_way());
        Self {
            volume: volume.name().to_owned(),
            into: template.unwrap_or_else(|| from.clone().renamed(into)),
            deletes: deletes.map(|claim| claim.own_uid().to_owned()).collect(),
            from,
        }
    }

    pub fn claim(&self, volume: &Volume) -> Claim {
        self.into.to_claim(volume, &self.from.id())
    }

    pub fn next_step(&self, seen: &Snapshot, now: Timestamp) -> Result<Step, Obstacle> {
        let volume = &seen.volume;
        let write = |new| Ok(Step::Write([volume.clone(), new].into()));
        let is_released = ["Released", "Failed"].contains(&volume.phase());
        if volume.is_terminating() || is_released && volume.is_erased_on_release() {
            return Err(Obstacle::Erased);
        }
        let (holder, in_the_way) = (seen.holder(&self.from), seen.in_the_way());
        let ours = seen.target.as_ref().filter(|_| in_the_way.is_none());
        if let Some(claim) = ours.filter(|it| Some(it.own_uid()) == volume.claim_uid()) {
            // Only now may `Delete` return: until the phase is `Bound`, it would erase the disk.
            return match marks::saved_claim(volume) {
                _ if !claim.is_bound() || volume.phase() != "Bound" => Ok(Step::WaitForBinding),
                Some(saved) if saved.uid != claim.own_uid() => write(marks::handed_back(volume)),
                _ => Ok(Step::Done),
            };
        }
        let is_confirmed = |claim: &Claim| self.deletes.iter().any(|it| it == claim.own_uid());
        if let Some(new) = in_the_way.filter(|it| !is_confirmed(it) && it.volume_name().is_some()) {
            return Err(Obstacle::NewClaim(new.id()));
        }
        fits(&self.claim(volume), volume)?;

        let reservation = Reservation { since: now, claim: self.into.clone() };
        let is_noted = marks::reservation(volume).is_some_and(|it| it.claim == self.into);
        let names_target = volume.claim_id() == Some(self.into.id());
        let is_from_source = volume.claim_uid() == Some(&self.from.uid);
        let is_ours = is_noted && names_target;
        if !is_from_source && !is_ours && !self.may_take_over(volume) {
            return Err(Obstacle::Taken);
        }
        if let Some(holder) = holder.filter(|_| is_from_source) {
            return match is_noted && is_safe(volume, holder) {
                true => Ok(delete(holder)),
                false => write(marks::with_reservation(&self.retained(volume), &reservation)),
            };
        }
        if !is_ours || volume.claim_uid().is_some() {
            return write(marks::reserved(&self.retained(volume), &reservation));
        }
        match (in_the_way, &seen.target_volume) {
            (None, _) if ours.is_none() => Ok(Step::CreateClaim(self.claim(volume).into())),
            (Some(claim), Some(other)) if !is_safe(other, claim) => {
                let mut saved = SavedClaim::of_volume(other, Some(claim), now);
                let (volume, from) = (self.volume.clone(), self.from.id().to_string());
                saved.replaced_by = Some(Replacement { volume, from });
                let retained = marks::retained(other, &saved, KeepUntil::Pending);
                Ok(Step::Write([other.clone(), retained].into()))
            }
            (Some(claim), _) if is_confirmed(claim) => Ok(delete(claim)),
            // Somebody else has created the claim, and the binder gives it the reserved volume.
            (Some(claim), _) => fits(claim, volume).map(|()| Step::WaitForBinding),
            (None, _) => Ok(Step::WaitForBinding),
        }
    }

    /// An earlier run's reservation that no claim has taken, or one that was made by hand for this claim.
    fn may_take_over(&self, volume: &Volume) -> bool {
        let reserved_for = marks::reservation(volume).map(|it| it.claim.id());
        match reserved_for {
            Some(id) if Some(&id) == volume.claim_id().as_ref() => {
                volume.claim_uid().is_none() || volume.phase() == "Released"
            }
            _ => {
                volume.claim_uid().is_none()
                    && volume.claim_id().is_none_or(|id| id == self.into.id())
            }
        }
    }

    /// It keeps the time that it has. One that was in use gets its time if the restore is given up.
    fn retained(&self, volume: &Volume) -> Volume {
        let is_saved = marks::saved_claim(volume).is_some_and(|it| it.uid == self.from.uid);
        match is_saved && !volume.is_erased_on_release() {
            true => volume.clone(),
            false => marks::retained(volume, &self.from, KeepUntil::Pending),
        }
    }
}

/// Whether the volume outlasts a delete of this claim, whatever the controller does meanwhile.
fn is_safe(volume: &Volume, claim: &Claim) -> bool {
    let uid = claim.own_uid();
    let is_saved = marks::saved_claim(volume).is_some_and(|saved| saved.uid == uid);
    volume.claim_uid() != Some(uid)
        || !volume.is_erased_on_release() && (is_saved || !marks::is_kept(volume))
}

fn delete(claim: &Claim) -> Step {
    match claim.is_terminating() {
        true => Step::DeletePods(claim.clone().into()),
        false => Step::DeleteClaim(claim.clone().into()),
    }
}

/// Kubernetes checks none of this for a claim that names its volume, and gives an empty volume to one
/// that does not.
fn fits(claim: &Claim, volume: &Volume) -> Result<(), Obstacle> {
    let (wanted, offered) =
        (claim.spec.clone().unwrap_or_default(), volume.spec.clone().unwrap_or_default());
    let requests = wanted.resources.and_then(|it| it.requests).unwrap_or_default();
    let size = requests.get("storage").map_or("", |it| &it.0);
    let [wanted_access, offered_access] =
        [wanted.access_modes, offered.access_modes].map(Option::unwrap_or_default);
    let [wanted_mode, offered_mode] =
        [wanted.volume_mode, offered.volume_mode].map(|it| it.unwrap_or("Filesystem".into()));
    let (wanted, offered) = if quantity::bytes(size) > quantity::bytes(volume.size()) {
        (size.to_owned(), volume.size().to_owned())
    } else if !wanted_access.iter().all(|mode| offered_access.contains(mode)) {
        (wanted_access.join(" and "), offered_access.join(" and "))
    } else if wanted_mode != offered_mode {
        (format!("volume mode {wanted_mode}"), offered_mode)
    } else {
        return Ok(());
    };
    Err(Obstacle::Mismatch { wanted, offered })
}

/// Whether an earlier run has given `target` the volume that `from` had. `volumes` are all of them.
pub fn is_done(from: &ObjectId, target: &Claim, volumes: &[Volume]) -> bool {
    let Some(current) = target.volume_name().filter(|_| target.is_bound()) else { return false };
    let replacement = Replacement { volume: current.to_owned(), from: from.to_string() };
    let mut replaced = volumes.iter().filter_map(|volume| marks::saved_claim(volume)?.replaced_by);
    target.annotation(RESTORED_FROM) == Some(&*replacement.from)
        || replaced.any(|it| it == replacement)
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn a_restore_stops_before_its_first_write_at_what_does_not_fit_or_was_not_confirmed() {
    use serde_json::json;

    use super::fixture::*;

    let seen = |volume, target| Snapshot { volume, source: None, target, target_volume: None };
    let first_step = |planned: Snapshot, then: Option<Snapshot>| {
        let plan = Plan::new(&planned, &claim("data", "").id(), NOW);
        plan.next_step(&then.unwrap_or(planned), NOW).map_or_else(|it| it.to_string(), |_| "goes on".into())
    };
    let asking = |spec| seen(released(), Some(Claim { spec: typed(spec), ..claim("data", "2") }));
    let plain = || seen(released(), None);
    let taken = edited(released(), |it| { set_claim_uid(it, Some("3")); set_phase(it, "Bound") });
    for (planned, then, expected) in [
        (plain(), None, "goes on"),
        (asking(json!({"resources": {"requests": {"storage": "512Mi"}}})), None, "goes on"),
        (asking(json!({"resources": {"requests": {"storage": "2Gi"}}})), None, "asks for 2Gi, and the volume has 1Gi"),
        (asking(json!({"accessModes": ["ReadWriteMany"]})), None, "asks for ReadWriteMany"),
        (asking(json!({"volumeMode": "Block"})), None, "asks for volume mode Block"),
        (plain(), Some(seen(released(), Some(bound_claim("2", "empty")))), "has been created since"),
        (plain(), Some(seen(marks::handed_back(&released()), None)), "has expired"),
        (plain(), Some(seen(taken, None)), "another claim"),
    ] {
        let step = first_step(planned, then);
        assert!(step.contains(expected), "{step}, not {expected}");
    }
}
