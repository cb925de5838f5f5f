//! Removes a fence that is still needed.

use super::{Case, Finding, RELEASES, Rule, Severity, advice};
use crate::prelude::*;

pub const RULE: Rule = Rule::new("fence-removed", RELEASES, Severity::Deny, check)
    .reading_holders()
    .failing_closed(include_str!("fence_removed.cel"));

fn check(case: &Case) -> Option<Finding> {
    let (old, new) = case.update()?;
    let mut removed = case.policy.fences_on(old).filter(|fence| !new.has_finalizer(fence));
    let fence = removed.find(|fence| is_needed(case, fence, old, new))?;
    let target = old.target();
    let (stake, advice) = if old.is_terminating() {
        let stake = format!(
            "is being deleted, and the fence {fence} keeps it until its uninstall has run. \
             Without it, Helm release {target} would stay behind with no owner."
        );
        (stake, advice::decisions(&old.id))
    } else {
        let stake = format!(
            "needs the fence {fence} for as long as that fence's controller keeps it suspended. \
             Without it, a delete would leave Helm release {target} behind with no owner."
        );
        (stake, vec![advice::explain(&old.id)])
    };
    Some(Finding { stake, advice })
}

fn is_needed(case: &Case, fence: &str, old: &Object, new: &Object) -> bool {
    let managed = case.policy.managed_fence(fence);
    let manager_holds = managed.is_some_and(|fence| new.is_held_by_apply(&fence.manager));
    if !old.is_terminating() {
        return manager_holds;
    }
    let flux_takes_over = !new.is_suspended() && new.has_flux_finalizer();
    let is_owner =
        managed.is_some_and(|fence| fence.owners.iter().any(|owner| owner == case.writer.user));
    let owner_leaves_it_to_others = is_owner && new.is_suspended() && !manager_holds;
    !(old.flux_finished_delete() || flux_takes_over || owner_leaves_it_to_others)
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn a_fence_stays_until_nothing_depends_on_it() {
    use super::testing::*;
    let waiting = || installed().plunged().deleted().passed_over();
    let unfence = |release: Object| release.without(FENCE);
    let under_another = || installed().with(FENCE).suspended_by("flux").deleted().passed_over();
    table(&RULE, [
        ("terminating and suspended", Deny, update(waiting(), unfence)),
        ("by its owner, who still holds", Deny, update(waiting(), unfence).by(PLUNGER_ACCOUNT)),
        ("resumed in the same write", Deny, update(waiting(), |r| unfence(r.resumed()))),
        ("resumed, not handled", Deny, update(installed().with(FENCE).deleted().without(FLUX_FINALIZER), unfence)),
        ("own fence", Deny, update(installed().held("a", "").with(OWN_FENCE).deleted(), |r| r.without(OWN_FENCE))),
        ("handled", Off, update(installed().with(FENCE).deleted().passed_over(), unfence)),
        ("Flux takes over", Off, update(installed().plunged().deleted(), |r| unfence(r.resumed()))),
        ("one copy of two", Off, update(waiting().with(FENCE), |r| unfence(r).with(FENCE))),
        ("not installed", Off, update(waiting().uninstalled(), unfence)),
        ("owner, under another's suspension", Off, update(under_another(), unfence).by(PLUNGER_ACCOUNT)),
        ("stranger, under another's suspension", Deny, update(under_another(), unfence)),
        ("live while its manager holds", Deny, update(installed().plunged(), unfence)),
        ("live, both given up", Off, update(installed().plunged(), |r| unfence(r.resumed()))),
        ("live, held only by Update", Off, update(installed().with(FENCE).suspended_by(PLUNGER), unfence)),
        ("own fence, live", Off, update(installed().held("a", "").with(OWN_FENCE), |r| r.without(OWN_FENCE))),
    ]);
}
