//! Suspends a terminating release that is not handled.

use super::{Case, Finding, Rule, Severity, advice};
use crate::prelude::*;

pub const RULE: Rule = Rule::new("suspended-during-uninstall", RECONCILED, Severity::Deny, check)
    .failing_closed(include_str!("suspended_during_uninstall.cel"));

fn check(case: &Case) -> Option<Finding> {
    let (old, new) = case.update()?;
    let suspends = !old.is_suspended() && new.is_suspended();
    (suspends
        && old.is_terminating()
        && !old.flux_finished_delete()
        && old.has_contents_to_remove())
    .then(|| Finding {
        stake: format!(
            "is being uninstalled. Suspended now, Flux would drop it and leave what remains of \
             {} behind with no owner.",
            old.contents()
        ),
        advice: vec![advice::explain(&old.id), advice::abandon(&old.id)],
    })
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn an_uninstall_under_way_is_not_suspended() {
    use super::testing::*;
    let suspend = |release: crate::object::Object| release.applied_by("flux");
    table(&RULE, [
        ("terminating", Deny, update(installed().deleted(), suspend)),
        ("a Kustomization", Warn, update(kustomization("apps", &[]).deleted(), suspend)),
        ("live", Off, update(installed(), suspend)),
        ("handled", Off, update(installed().with("other").deleted().passed_over(), suspend)),
        ("joining a suspension", Off, update(installed().plunged().deleted(), suspend)),
    ]);
}
