//! Ends a suspension that has two or more holders.

use super::{Case, Finding, Rule, Severity, advice};
use crate::prelude::*;

pub const RULE: Rule = Rule::new("suspension-shared", RECONCILED, Severity::DenyInUninstall, check)
    .reading_holders()
    .failing_closed(include_str!("suspension_shared.cel"));

fn check(case: &Case) -> Option<Finding> {
    let old = case.resume()?;
    let holders = old.holders().len();
    (holders >= 2).then(|| Finding {
        stake: format!(
            "is suspended by {holders} holders. Resuming ends the suspension for all of them, and \
             lets Flux {} {}.",
            if old.is_terminating() { "uninstall" } else { "change" },
            old.contents()
        ),
        advice: advice::end_suspension(old),
    })
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn one_holder_does_not_end_everybodys_suspension() {
    use super::testing::*;
    let shared = || installed().applied_by("a").applied_by("b");
    let set_false = |mut release: Object| { release.spec.suspend = Some(false); release };
    table(&RULE, [
        ("with a managed fence", Deny, update(installed().plunged().applied_by("b"), Object::resumed)),
        ("terminating, set to false", Deny, update(shared().deleted(), set_false)),
        ("live", Warn, update(shared(), Object::resumed)),
        ("giving up one share", Off, update(shared().deleted(), |r| r.given_up_by("a")).under("a")),
        ("two entries of one name", Off, update(installed().applied_by("a").suspended_by("a"), Object::resumed)),
    ]);
}
