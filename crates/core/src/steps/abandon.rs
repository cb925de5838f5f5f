//! The step function that removes a HelmRelease or a Kustomization, and keeps its workloads.

use super::{Edit, holds, protect};
use crate::flux::HoldNote;
use crate::prelude::*;

const HOLD: &str = "abandon";

/// Holds the release, deletes it, and takes away Flux's finalizer and the fences. Foreign
/// finalizers stay, and so does the suspension: without it, Flux would uninstall.
pub fn step(release: &Object, policy: &Policy, reason: &str) -> Option<Edit> {
    let edit = if !is_held(release) {
        let note = HoldNote { reason: Some(reason.to_owned()), ..HoldNote::default() };
        holds::take(release, HOLD, &note)?
    } else if policy.would_protect(release) {
        // Only now: without the hold, a pending prune would uninstall it.
        protect::step(release, false)?
    } else if !release.is_terminating() {
        Edit::delete(release)
    } else {
        let ours = policy.fences_on(release).chain([FLUX_FINALIZER]);
        let edit = Edit::patch(release, |wanted| ours.for_each(|it| wanted.remove_finalizer(it)));
        Some(edit).filter(|edit| edit.wanted != *release)?
    };
    Some(edit.overriding(format!("abandon: {reason}")))
}

pub(super) fn manager() -> String {
    Hold::manager_of(HOLD)
}

pub fn is_held(release: &Object) -> bool {
    release.holders().contains(manager().as_str())
}
