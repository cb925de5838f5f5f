//! Starts the uninstall of a deleted release while its target namespace is not the installed one.

use super::{Case, Finding, RELEASES, Rule, Severity, advice};
use crate::forecast::Event;

pub const RULE: Rule = Rule::new("uninstall-misdirected", RELEASES, Severity::Warn, check);

fn check(case: &Case) -> Option<Finding> {
    let (old, event) = match case.update() {
        Some((_, new)) => (case.resume().filter(|old| old.is_terminating())?, Event::Update(new)),
        None => (case.delete().filter(|old| !old.is_terminating())?, Event::Delete),
    };
    let misdirection = case.forecast(old, event).misdirection()?;
    Some(Finding {
        stake: format!("has another targetNamespace than it was installed with. {misdirection}"),
        advice: advice::change_back(old).into_iter().chain([advice::abandon(&old.id)]).collect(),
    })
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn an_uninstall_in_the_wrong_namespace_warns() {
    use super::testing::*;
    use super::testing::labelled_only::{delete, update};
    let moved = || installed().aimed_at("data");
    let held_delete = || moved().suspended_by("flux").deleted();
    table(&RULE, [
        ("deleted", Warn, delete(moved())),
        ("resumed after its delete", Warn, update(held_delete(), |r| r.resumed())),
        ("changed back in that write", Off, update(held_delete(), |r| r.aimed_at("apps").resumed())),
        ("deleted while suspended", Off, delete(moved().suspended_by("flux"))),
        ("only renamed", Off, delete(installed().named("pg"))),
    ]);
}
