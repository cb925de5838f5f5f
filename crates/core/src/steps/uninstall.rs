//! The step functions that delete a HelmRelease so that Flux uninstalls it.

use super::Edit;
use crate::object::FENCE_LABEL;
use crate::prelude::*;

const REASON: &str = "helmfence uninstall";

/// The next write, or `None` where it is Flux's turn or nothing is left to do. A suspended
/// release is deleted before it is resumed: the other way round would start an upgrade.
pub fn step(release: &Object, policy: &Policy) -> Option<Edit> {
    if release.flux_finished_delete() {
        // A managed fence has done its work too, and its owner may be gone.
        return unfence(release, policy);
    }
    if release.is_terminating() {
        let resumed = Edit::patch(release, |wanted| wanted.spec.suspend = None);
        return release.is_suspended().then(|| resumed.overriding(REASON));
    }
    // Something has to keep the object until Flux has seen the delete.
    let kept = Edit::patch(release, |wanted| {
        // The keeper would take the fence off a release that Flux has never seen.
        if release.is_suspended() && release.may_be_installed() {
            wanted.labels.insert(FENCE_LABEL.to_owned(), "true".to_owned());
            wanted.add_finalizer(OWN_FENCE);
        } else if release.is_installed() {
            wanted.add_finalizer(FLUX_FINALIZER);
        }
    });
    Some(if kept.wanted == *release {
        Edit::delete(release).overriding_if_refused(REASON)
    } else {
        kept
    })
}

/// For a release with nothing installed that Flux may be about to adopt an orphan for. It is deleted
/// while suspended, so that Flux uninstalls nothing even then.
pub fn step_keeping(release: &Object, policy: &Policy) -> Option<Edit> {
    match (release.is_terminating(), release.is_suspended()) {
        (false, false) => Some(Edit::patch(release, |wanted| {
            wanted.spec.suspend = Some(true);
        })),
        (false, true) => Some(Edit::delete(release).overriding_if_refused(REASON)),
        (true, false) if !release.flux_finished_delete() => None,
        (true, _) => Some(unfence(release, policy)?.overriding_if_refused(REASON)),
    }
}

fn unfence(release: &Object, policy: &Policy) -> Option<Edit> {
    let edit = Edit::patch(release, |wanted| {
        policy.fences_on(release).for_each(|fence| wanted.remove_finalizer(fence))
    });
    (edit.wanted != *release).then_some(edit)
}
