//! Deletes a release that another still depends on.

use std::collections::BTreeSet;

use super::advice::{self, Advice};
use super::{Case, Finding, Rule, Severity};
use crate::graph::removes_contents;
use crate::prelude::*;

pub const RULE: Rule =
    Rule::new("deleted-before-dependents", RECONCILED, Severity::Warn, check).reading_others();

fn check(case: &Case) -> Option<Finding> {
    let old = case.delete().filter(|old| removes_contents(old, case.policy))?;
    let dependents =
        &Vec::from_iter(case.graph?.dependents(&[&old.id].into()).iter().map(|it| &it.id));
    let all = BTreeSet::from_iter(dependents.iter().copied().take(20).chain([&old.id]));
    (!dependents.is_empty()).then(|| Finding {
        stake: format!(
            "is still needed by {}. Flux ignores dependsOn on delete, so what needs {} \
             in order to finalize would hang.",
            some_of(dependents),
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
    use super::testing::labelled_only::delete;
    table(&RULE, [
        ("needed", Warn, delete(installed()).needed_by("api").needed_by("web")),
        ("not needed", Off, delete(installed())),
        ("a Kustomization", Warn, delete(kustomization("infra", &[])).among([kustomization("apps", &[]).needing(&["infra"])])),
        ("one that prunes nothing", Off, delete(Object { spec: Default::default(), ..kustomization("infra", &[]) }).among([kustomization("apps", &[]).needing(&["infra"])])),
        ("suspended, so that nothing is uninstalled", Off, delete(installed().suspended_by("flux")).needed_by("web")),
        ("already deleted", Off, delete(installed().deleted()).needed_by("web")),
        ("not installed", Off, delete(installed().uninstalled()).needed_by("web")),
    ]);
}
