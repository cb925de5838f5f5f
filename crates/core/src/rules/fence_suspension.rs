//! Keeps the own fence on the suspensions that the policy or the label chooses, and off the rest.

use super::{Case, RELEASES, Repair, RepairNote};
use crate::prelude::*;

pub const REPAIR: Repair = Repair { id: "fence-suspension", kinds: RELEASES, apply };

fn apply(case: &Case, old: &Object, new: &mut Object) -> Option<RepairNote> {
    let state = |release: &Object| {
        (case.policy.fences_suspension(release), release.has_finalizer(OWN_FENCE))
    };
    let (is_wanted, _) = state(new);
    // A deleted release keeps the fence that it has, and can get no other.
    if old.is_terminating() {
        return None;
    }
    // A mismatch that the write did not cause is the keeper's, so other writes need no call.
    if state(old) == state(new) && old.is_suspended() == new.is_suspended() {
        return None;
    }
    if !is_wanted {
        new.remove_finalizer(OWN_FENCE);
    } else if old.may_be_installed() {
        new.add_finalizer(OWN_FENCE);
    }
    None
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn the_own_fence_follows_the_suspension() {
    use super::testing::*;
    use crate::object::FENCE_LABEL;
    let hold = |release: Object| release.held("freeze", "");
    let suspend = |release: Object| release.suspended_by("flux");
    let fenced = || hold(installed()).with(OWN_FENCE);
    for (name, expected, attempt) in [
        ("a hold", true, update(installed(), hold)),
        ("a hold that joins", true, update(suspend(installed()), hold)),
        ("a plain suspension", false, update(installed(), suspend)),
        ("all", true, update(installed(), suspend).with_policy("fenceSuspensions: all")),
        ("none", false, update(installed(), hold).with_policy("fenceSuspensions: none")),
        ("labelled true", true, update(suspend(installed()), |r| r.labelled(FENCE_LABEL, "true"))),
        ("labelled true, not suspended", false, update(installed(), |r| r.labelled(FENCE_LABEL, "true"))),
        ("labelled false", false, update(fenced(), |r| r.labelled(FENCE_LABEL, "false"))),
        ("stripped", true, update(fenced(), |r| r.without(OWN_FENCE))),
        ("resumed", false, update(fenced(), Object::resumed)),
        ("resumed before the keeper caught up", false, update(suspend(installed()).with(OWN_FENCE), Object::resumed)),
        ("never seen by Flux", false, update(installed().uninstalled().without(FLUX_FINALIZER), hold)),
    ] {
        assert_eq!(attempt.repaired().has_finalizer(OWN_FENCE), expected, "{name}");
    }
}
