//! Ends the suspension of a terminating release, which starts the uninstall.

use super::{Case, Finding, Rule, Severity, advice, requested_override};
use crate::prelude::*;

pub const RULE: Rule = Rule::new("resumed-into-uninstall", RECONCILED, Severity::Deny, check)
    .reading_holders()
    .failing_closed(include_str!("resumed_into_uninstall.cel"));

fn check(case: &Case) -> Option<Finding> {
    let old = case.resume().filter(|old| old.is_terminating() && old.has_contents_to_remove())?;
    // An override is a decision to uninstall, which is recorded even where none was needed.
    let is_decision = requested_override(&case.write, case.now).is_some()
        && case.state.may_override != Some(false);
    if !is_decision && may_resume(case, old) {
        return None;
    }
    Some(Finding {
        stake: format!(
            "was deleted while suspended. Resuming it would uninstall {} at once, \
             and that cannot be undone.",
            old.contents()
        ),
        advice: advice::decisions(&old.id),
    })
}

/// The suspension is the writer's own, or a fence's manager's, which means the uninstall to follow.
pub(super) fn may_resume(case: &Case, old: &Object) -> bool {
    let is_own = old.stamp().is_some_and(|stamp| {
        stamp.user == case.writer.user && old.sole_holder() == Some(stamp.holder)
    });
    is_own || case.policy.fence_holding_alone(old).is_some()
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn only_a_sole_holder_turns_its_suspension_into_an_uninstall() {
    use super::testing::*;
    let resume = |old: Object| update(old.deleted(), |r| r.resumed());
    let alices = || installed().suspended_by("flux").stamped("alice", "flux");
    table(&RULE, [
        ("somebody else", Deny, resume(alices()).by("bob").under("flux")),
        ("the stamped writer", Off, resume(alices())),
        ("the stamped writer, not alone", Deny, resume(alices().applied_by("backup"))),
        ("the stamped writer, another holder", Deny, resume(alices().given_up_by("flux").applied_by("backup"))),
        ("a Kustomization", Warn, resume(kustomization("apps", &[]).suspended_by("flux"))),
        ("no stamp", Deny, resume(installed().suspended_by("flux"))),
        ("no holder", Deny, resume(alices().given_up_by("flux"))),
        ("a fence's manager", Off, resume(installed().plunged())),
        ("a fence's manager, without its fence", Deny, resume(installed().applied_by(PLUNGER))),
        ("a fence's manager, by Update", Deny, resume(installed().with(FENCE).suspended_by(PLUNGER))),
        ("live", Off, update(alices(), |r| r.resumed()).by("bob")),
    ]);
}
