//! A claim that an upgrade has renamed.

use jiff::SignedDuration;

use super::{Loss, LostClaim, NamespaceState};
use crate::prelude::*;
use crate::volumes::{Claim, NoLoss};

/// Helm creates the new claim first, and the old one stays until its pod has stopped.
const UPGRADE_TIME: SignedDuration = SignedDuration::from_mins(10);

/// More than one pairing is possible.
#[derive(Clone, Debug)]
pub struct Unpaired {
    pub lost: Vec<LostClaim>,
    pub new: Vec<ObjectId>,
}

impl Loss {
    /// Each volume, with the claim that is to get it.
    pub fn pairs(&self, state: &NamespaceState) -> Result<Vec<(String, ObjectId)>, Unpaired> {
        let mut pairs = self.pairs_by_name();
        let dropped = self.claims.iter().filter(|lost| was_dropped(lost, state));
        for (application, lost) in dropped.into_group_map_by(|lost| lost.application()) {
            let mut new = state.claims_of(application);
            new.retain(|claim| {
                !pairs.iter().any(|(_, into)| *into == claim.id())
                    && state.now.member_of_live(claim).is_none()
                    && lost.iter().any(|lost| may_succeed(claim, lost, state))
            });
            match (&lost[..], &new[..]) {
                (_, []) => {}
                ([lost], [new]) => {
                    pairs.retain(|(volume, _)| *volume != lost.kept.volume);
                    pairs.push((lost.kept.volume.clone(), new.id()));
                }
                _ => {
                    let new = new.iter().map(|claim| claim.id()).collect();
                    return Err(Unpaired { lost: lost.into_iter().cloned().collect(), new });
                }
            }
        }
        Ok(pairs)
    }

    /// Each volume with its last claim, or with the one that an earlier run has reserved it for.
    pub fn pairs_by_name(&self) -> Vec<(String, ObjectId)> {
        let into = |lost: &LostClaim| lost.reservation.as_ref().map(|it| it.claim.id());
        let pair =
            |lost: &LostClaim| (lost.kept.volume.clone(), into(lost).unwrap_or(lost.saved.id()));
        self.claims.iter().map(pair).collect()
    }
}

/// Its release goes on without it.
fn was_dropped(lost: &LostClaim, state: &NamespaceState) -> bool {
    let Some(release) = state.release(lost.application()) else { return false };
    // Until an action ends, the inventory is still that of the revision before.
    let inventory = release.status.inventory.as_ref().filter(|_| release.running().is_none());
    let is_listed = inventory.is_some_and(|it| it.lists(&lost.saved.id()));
    lost.member.is_none()
        && lost.reservation.is_none()
        && !is_listed
        && !state.now.claims.contains_key(&lost.saved.name)
}

/// A claim that was there long before, or from the start, has data of its own.
fn may_succeed(claim: &Claim, lost: &LostClaim, state: &NamespaceState) -> bool {
    let created = state.now.volume_of(claim).map_or(claim.created(), |volume| volume.created());
    let lead = lost.kept.deleted_at.zip(created).map(|(end, start)| end.duration_since(start));
    created > lost.kept.created_at && lead.is_none_or(|lead| lead < UPGRADE_TIME)
}

/// After a rename and its revert, the volume of the short-lived new name is no second loss.
pub(super) fn mark_what_a_revert_left(claims: &mut [LostClaim], state: &NamespaceState) {
    let is_back = |lost: &LostClaim| state.now.claims.contains_key(&lost.saved.name);
    for index in 0..claims.len() {
        let (older, [lost, ..]) = claims.split_at_mut(index) else { continue };
        if !lost.is_loss() || lost.was_long_in_use() || !was_dropped(lost, state) {
            continue;
        }
        let took_its_place = |first: &LostClaim| {
            first.is_loss()
                && first.application() == lost.application()
                && first.kept.deleted_at < lost.kept.deleted_at
                && is_back(first)
        };
        if older.iter().any(took_its_place) {
            lost.kept.no_loss = Some(NoLoss::Superseded);
        }
    }
}
