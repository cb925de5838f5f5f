//! Ends a suspension that has a named hold, under another manager.

use super::{Case, Finding, Rule, Severity, advice};
use crate::prelude::*;

pub const RULE: Rule = Rule::new("hold-lifted", RECONCILED, Severity::Deny, check)
    .reading_holders()
    .refusing_kustomizations()
    .failing_closed(include_str!("hold_lifted.cel"));

fn check(case: &Case) -> Option<Finding> {
    let old = case.resume()?;
    let hold = foreign_hold(case, old)?;
    Some(Finding {
        stake: format!(
            "has the hold {hold}, which somebody set to keep Flux away from {}. \
             Resuming would end it for them.",
            old.contents()
        ),
        advice: advice::end_suspension(old),
    })
}

/// A hold that is not the request's field manager.
pub(super) fn foreign_hold<'a>(case: &Case, release: &'a Object) -> Option<&'a str> {
    let mut others =
        release.holders().into_iter().filter(|holder| Some(*holder) != case.writer.field_manager);
    others.find_map(Hold::name_of)
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn a_hold_ends_only_under_its_own_manager() {
    use super::testing::*;
    let frozen = || installed().held("freeze", "incident 42");
    table(&RULE, [
        ("flux resume", Deny, update(frozen(), Object::resumed)),
        ("by whoever set it", Deny, update(frozen().stamped("alice", "helmfence-hold/freeze"), Object::resumed)),
        ("under another hold", Deny, update(frozen().held("b", ""), Object::resumed).under("helmfence-hold/b")),
        ("a Kustomization", Deny, update(kustomization("apps", &[]).held("freeze", ""), Object::resumed)),
        ("under its own manager", Off, update(frozen(), Object::resumed).under("helmfence-hold/freeze")),
        ("no named hold", Off, update(installed().suspended_by("flux"), Object::resumed)),
    ]);
}
