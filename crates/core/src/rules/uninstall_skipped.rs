//! Deletes an unsuspended release that Flux will let go without an uninstall.

use super::{Case, Finding, Question, Rule, Severity, advice};
use crate::forecast::{Event, Outcome, Skip};
use crate::prelude::*;

pub const RULE: Rule =
    Rule::new("uninstall-skipped", RECONCILED, Severity::Warn, check).asking(asks);

fn deleted<'a>(case: &Case<'a>) -> Option<&'a Object> {
    case.delete()
        .filter(|old| !old.is_terminating() && !old.is_suspended() && old.has_contents_to_remove())
}

fn asks(case: &Case) -> Option<Question> {
    case.account_question(deleted(case)?)
}

fn check(case: &Case) -> Option<Finding> {
    let old = deleted(case)?;
    if !old.is_release() {
        let missing = case.state.missing_credential()?;
        let stake = format!(
            "will prune nothing, because its {missing} is missing. What it has applied will stay with no owner."
        );
        return Some(Finding { stake, advice: vec![advice::find_unmanaged()] });
    }
    let forecast = case.forecast(old, Event::Delete);
    // With no finalizer it goes at once, which is `orphaned`.
    let why = forecast
        .skip(case.state)
        .filter(|_| forecast.outcome != Outcome::Orphan(Skip::NotHandled))?;
    let target = forecast.target;
    Some(Finding {
        stake: format!(
            "will not be uninstalled, because {why}. Helm release {target} will stay behind with no owner."
        ),
        advice: vec![advice::find_orphans(&target)],
    })
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn a_delete_that_flux_will_skip_warns() {
    use super::testing::*;
    use super::testing::labelled_only::delete;
    use crate::forecast::Credential;
    let without_account = |release| {
        let mut attempt = delete(release);
        attempt.state.credential = Some((Credential::ServiceAccount("tenant".into()), crate::forecast::Lookup::Missing));
        attempt
    };
    let failed = |reason| delete(installed().without_history().reporting("Released", "False", reason));
    table(&RULE, [
        ("its account is gone", Warn, without_account(installed())),
        ("a failed adoption", Warn, failed("UpgradeFailed")),
        ("an install that stored nothing", Off, failed("InstallFailed")),
        ("an upgrade that has emptied the history", Off, delete(installed().without_history().running_action("upgrade"))),
        ("suspended", Off, without_account(installed().suspended_by("flux"))),
        ("deleted before", Off, without_account(installed().deleted())),
        ("a Kustomization's account is gone", Warn, without_account(kustomization("apps", &[]))),
        ("an ordinary Kustomization", Off, delete(kustomization("apps", &[]))),
        ("ordinary", Off, delete(installed())),
    ]);
}
