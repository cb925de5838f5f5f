//! Deletes a release that another still depends on.

use std::collections::BTreeSet;

use super::advice::{self, Advice};
use super::{Case, Finding, Rule, Severity, message};
use crate::kinds::RECONCILED;

pub const RULE: Rule =
    Rule::new("deleted-before-dependents", RECONCILED, Severity::Warn, check).reading_others();

fn check(case: &Case) -> Option<Finding> {
    let dependents = &case.facts.dependents;
    let old = case.delete().filter(|old| !old.is_terminating() && !dependents.is_empty())?;
    let all = BTreeSet::from_iter(dependents.iter().take(20).chain([&old.id]));
    Some(Finding {
        stake: format!(
            "is still needed by {}. Flux ignores dependsOn on delete, so what needs {} \
             in order to finalize would hang.",
            message::some_of(dependents),
            old.contents()
        ),
        advice: vec![Advice::new("delete them in order", advice::teardown(all))],
    })
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn a_dependency_goes_after_its_dependents() {
    use super::testing::*;
    table(&RULE, [
        ("needed", Warn, delete(installed()).needed_by("api").needed_by("web")),
        ("not needed", Off, delete(installed())),
        ("already deleted", Off, delete(installed().deleted()).needed_by("web")),
        ("not installed", Off, delete(installed().uninstalled()).needed_by("web")),
    ]);
}
