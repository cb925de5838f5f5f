//! Which kept Secrets are a loss, and whose.

use jiff::SignedDuration;

use super::{LostClaim, NamespaceState};
use crate::prelude::*;
use crate::secrets::{Cause, KeptSecret, SavedSecret};
use crate::volumes::{NoLoss, operator_among, owner_id};

/// An operator that deletes its Secrets itself does so this close to its claims.
const AT_ONCE: SignedDuration = SignedDuration::from_mins(2);

/// How the live Secret of a copy's name compares with the copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LiveSecret {
    Missing,
    Same,
    Differs,
    /// It was not read, because the copy is no loss anyway.
    NotCompared,
}

#[derive(Clone, Debug)]
pub struct LostSecret {
    pub kept: KeptSecret,
    pub live: LiveSecret,
    /// The namespace, for one that has no owner.
    pub application: ObjectId,
    pub no_loss: Option<NoLoss>,
    /// A Secret that is only missing may have been retired with its application.
    pub is_advised: bool,
    /// The supplier to which a restore leaves it.
    pub left_to: Option<&'static str>,
}

impl LostSecret {
    pub fn is_owned_by(&self, id: &ObjectId) -> bool {
        let SavedSecret { namespace, owner_references, .. } = &self.kept.saved;
        owner_references.iter().any(|owner| owner_id(namespace, owner) == *id)
    }

    /// Whether that claim is a loss of the same application.
    pub(super) fn is_lost_with(&self, claim: &LostClaim) -> bool {
        claim.is_loss()
            && (*claim.application() == self.application
                || self.application.kind == Kind::Namespace)
    }

    pub fn needs_putting_back(&self) -> bool {
        self.live != LiveSecret::Same && self.left_to.is_none()
    }
}

pub(super) fn judge(state: &NamespaceState, claims: &[LostClaim]) -> Vec<LostSecret> {
    let mut secrets = Vec::from_iter(state.copies.iter().map(|(kept, live)| {
        let application = application_of(&kept.saved, state, claims);
        let no_loss = no_loss(kept, &application, state, claims);
        let (kept, left_to) = (kept.clone(), kept.saved.supplier());
        LostSecret { kept, live: *live, application, no_loss, is_advised: false, left_to }
    }));
    secrets.sort_by_key(|lost| (lost.kept.saved.created_at, lost.kept.saved.deleted_at));

    // Only the oldest of each name can be the data. If that one is back, the others are not missed.
    let candidates = secrets.iter_mut().filter(|lost| lost.no_loss.is_none());
    for lost in candidates.unique_by(|lost| lost.kept.saved.name.clone()) {
        let has_lost_claims = claims.iter().any(|claim| lost.is_lost_with(claim));
        let was_dropped =
            lost.kept.saved.cause == Cause::Upgrade && state.release(&lost.application).is_some();
        lost.is_advised = lost.needs_putting_back()
            && (lost.live == LiveSecret::Differs || has_lost_claims || was_dropped);
    }
    secrets
}

fn application_of(saved: &SavedSecret, state: &NamespaceState, claims: &[LostClaim]) -> ObjectId {
    let operator = operator_among(&saved.owner_references).map(|it| owner_id(&state.name, it));
    let beside = claims.iter().find(|claim| match &operator {
        Some(operator) => claim.set().as_ref() == Some(operator),
        None => went_with_set(saved, claim),
    });
    // Helm does not mark a hook, and charts label theirs like this.
    let instance = saved.labels.get("app.kubernetes.io/instance").or(saved.labels.get("release"));
    let of_hook = state.releases.iter().find(|release| {
        saved.cause == Cause::Uninstall && Some(&release.target().release_name) == instance
    });
    (saved.release())
        .or_else(|| Some(beside?.application().clone()))
        .or_else(|| Some(state.top_owner(None, None, operator?)))
        .or_else(|| Some(of_hook?.id.clone()))
        .unwrap_or_else(|| ObjectId::of_namespace(&state.name))
}

/// Some operators set no owner on their Secrets, name them after their object, and delete them with it.
fn went_with_set(saved: &SavedSecret, claim: &LostClaim) -> bool {
    let Some(set) = claim.set().filter(|set| set.kind.is_custom()) else { return false };
    let gap = claim.kept.deleted_at.map(|time| time.duration_since(saved.deleted_at).abs());
    claim.is_loss()
        && saved.owner_references.is_empty()
        && saved.name.contains(&set.name)
        && gap.is_some_and(|gap| gap < AT_ONCE)
}

fn no_loss(
    kept: &KeptSecret,
    application: &ObjectId,
    state: &NamespaceState,
    claims: &[LostClaim],
) -> Option<NoLoss> {
    let saved = &kept.saved;
    if let Some(word) = &kept.no_loss {
        return Some(word.parse().unwrap_or(NoLoss::Dismissed));
    }
    // A command marks what it replaces, so its other copies are on their way back.
    let went_with_application = saved.cause.is_with_application()
        || saved.cause == Cause::Command
        || claims.iter().any(|claim| went_with_set(saved, claim));
    if !went_with_application {
        return Some(NoLoss::Rotated);
    }
    if state.now.has_new_owner(saved.namespace_uid.as_ref(), saved.namespace_applied_by.as_ref()) {
        return Some(NoLoss::NewOwner);
    }
    if opens_nothing(saved, application, state, claims) {
        return Some(NoLoss::Superseded);
    }
    None
}

/// The application has begun anew, and no volume from this Secret's time is there to come back. The
/// old password would lock it out of its new data.
fn opens_nothing(
    saved: &SavedSecret,
    application: &ObjectId,
    state: &NamespaceState,
    claims: &[LostClaim],
) -> bool {
    let is_its = |id: &ObjectId| id == application || application.kind == Kind::Namespace;
    // Creation times are in whole seconds.
    let is_later = |created: Option<Timestamp>| {
        created > saved.created_at
            && created.is_some_and(|time| time.as_second() >= saved.deleted_at.as_second())
    };
    let can_come_back = claims.iter().any(|claim| {
        is_its(claim.application()) && claim.is_loss() && !is_later(claim.kept.created_at)
    });
    let live = state.now.claims.values().filter(|claim| is_its(&state.application_of_live(claim)));
    let ages = Vec::from_iter(live.map(|claim| match state.now.volume_of(claim) {
        Some(volume) => volume.created(),
        None => claim.created(),
    }));
    !can_come_back && !ages.is_empty() && ages.into_iter().all(is_later)
}
