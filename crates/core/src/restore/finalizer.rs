//! The finalizer that keeps a deleted claim's name taken. No pod starts on such a claim, so no member
//! of a set starts before all have stopped.

use crate::prelude::*;
use crate::volumes::{Claim, RESERVATION_TIME};

pub const FINALIZER: &str = "helmfence.dev/restore";
pub const SINCE: &str = "helmfence.dev/restore-since";

pub fn is_on(claim: &Claim) -> bool {
    claim.metadata.finalizers.iter().flatten().any(|finalizer| finalizer == FINALIZER)
}

pub fn since(claim: &Claim) -> Option<Timestamp> {
    claim.annotation(SINCE)?.parse().ok()
}

/// When the keeper takes it off.
pub fn ends_at(claim: &Claim) -> Timestamp {
    let end = since(claim).and_then(|since| since.checked_add(RESERVATION_TIME).ok());
    end.unwrap_or(Timestamp::MIN)
}

pub fn added(claim: &Claim, now: Timestamp) -> Claim {
    let mut new = claim.clone();
    if !is_on(claim) {
        new.metadata.finalizers.get_or_insert_default().push(FINALIZER.into());
    }
    new.annotations_mut().insert(SINCE.into(), format!("{now:.0}"));
    new
}

pub fn removed(claim: &Claim) -> Claim {
    let mut new = claim.clone();
    new.metadata.finalizers.iter_mut().for_each(|all| all.retain(|it| it != FINALIZER));
    new.metadata.annotations.iter_mut().for_each(|all| _ = all.remove(SINCE));
    new
}
