//! Ends the suspension of a live release whose target or chart name has changed meanwhile.

use super::{Case, Finding, Question, RELEASES, Rule, Severity, advice};
use crate::forecast::Event;
use crate::prelude::*;

pub const RULE: Rule =
    Rule::new("resumed-into-reinstall", RELEASES, Severity::DenyIfProtected, check).asking(asks);

fn live_resume<'a>(case: &Case<'a>) -> Option<(&'a Object, &'a Object)> {
    case.resume().filter(|old| !old.is_terminating()).and(case.update())
}

fn asks(case: &Case) -> Option<Question> {
    live_resume(case).and(case.chart_question())
}

pub(super) fn check(case: &Case) -> Option<Finding> {
    let (old, new) = live_resume(case)?;
    let forecast = case.forecast(old, Event::Update(new));
    let (pending, what) = (forecast.pending_reinstall(old)?, forecast.outcome.reinstall()?);
    let what = if what.is_certain() { "a reinstall" } else { "a possible reinstall" };
    Some(Finding {
        stake: format!("is resumed into {what}. {pending}"),
        advice: advice::change_back(old).into_iter().chain([advice::abandon(&old.id)]).collect(),
    })
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn a_resume_warns_of_the_uninstall_that_it_sets_off() {
    use super::testing::*;
    use super::testing::labelled_only::update;
    let resume = |old: Object| update(old.suspended_by("flux"), Object::resumed);
    let oci = || resume(installed().with_chart_ref("OCIRepository", "chart"));
    table(&RULE, [
        ("renamed", Warn, resume(installed().named("pg"))),
        ("protected", Deny, resume(installed().protected().named("pg"))),
        ("another chart", Warn, resume(installed().with_chart("HelmRepository", "mysql"))),
        ("its source has another chart", Warn, oci().with_source(oci_repository("mysql"))),
        ("its source has the same", Off, oci().with_source(oci_repository("postgres"))),
        ("its source cannot be read", Off, oci()),
        ("unchanged", Off, resume(installed())),
        ("taken back in the same write", Off, update(installed().named("pg").suspended_by("flux"), |_| installed())),
        ("still suspended", Off, update(installed().named("pg").applied_by("a").applied_by("b"), |r| r.given_up_by("a"))),
        ("terminating", Off, resume(installed().named("pg").deleted())),
    ]);
}
