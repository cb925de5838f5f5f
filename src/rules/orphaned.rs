//! Lets a release go without an uninstall. It is the record of a loss, and never a refusal.

use super::{Case, Finding, Rule, Severity, advice};
use crate::helmrelease::Release;

pub const RULE: Rule =
    Rule { id: "orphaned", severity: Severity::NeverDeny, reads_holders: false, check };

fn check(case: &Case) -> Option<Finding> {
    let deleted_at_once = case.delete().filter(|old| old.finalizers.is_empty());
    let target = deleted_at_once.or_else(|| loses_last_finalizer(case))?.target();
    Some(Finding {
        stake: format!(
            "goes without an uninstall. Helm release {target} stays behind with no owner."
        ),
        advice: vec![advice::find_orphans(&target)],
    })
}

fn loses_last_finalizer<'a>(case: &Case<'a>) -> Option<&'a Release> {
    let (old, new) = case.update()?;
    let goes = old.is_terminating() && !old.finalizers.is_empty() && new.finalizers.is_empty();
    (goes && !old.reports_uninstalled() && !flux_finishes(case, old)).then_some(old)
}

/// helm-controller is taken at its word, except where it could have skipped the uninstall: for
/// want of a kubeconfig or an account, or by acting on a version from before a resume. There only
/// its `UninstallSucceeded` counts.
fn flux_finishes(case: &Case, old: &Release) -> bool {
    // The delete itself is one new generation.
    let is_behind =
        old.status.observed_generation.is_some_and(|seen| old.generation.saturating_sub(seen) > 1);
    let needs_credential =
        old.spec.kube_config.is_some() || old.spec.service_account_name.is_some();
    let could_skip = old.status.latest.is_some() && (needs_credential || is_behind);
    !old.is_suspended()
        && old.has_flux_finalizer()
        && case.policy.is_helm_controller(case.writer.user)
        && !could_skip
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn a_release_that_goes_without_an_uninstall_is_recorded() {
    use super::testing::*;
    let clear = |old: Release| update(old, |r| Release { finalizers: vec![], ..r });
    let suspended = || installed().suspended_by("flux").deleted();
    let mut just_uninstalled = installed().with("other").deleted().without(FLUX_FINALIZER);
    just_uninstalled.status.conditions.push_mut(Default::default()).reason = "UninstallSucceeded".into();
    let mut remote = installed().deleted();
    (remote.spec.kube_config, remote.status.latest) = (Some(Default::default()), Some(Default::default()));
    let seen = |generations_ago: i64| {
        let mut release = installed().deleted();
        release.status.latest = Some(Default::default());
        release.status.observed_generation = Some(release.generation - generations_ago);
        release
    };
    table(&RULE, [
        ("Flux drops a suspended release", Warn, clear(suspended()).by(HELM_CONTROLLER)),
        ("even where set to deny", Warn, clear(suspended()).with_policy("rules: {orphaned: deny}")),
        ("a skipped uninstall", Warn, clear(installed().with("other").deleted().passed_over())),
        ("Flux drops a remote release without a word", Warn, clear(remote).by(HELM_CONTROLLER)),
        ("Flux drops a release that was resumed meanwhile", Warn, clear(seen(2)).by(HELM_CONTROLLER)),
        ("Flux's finalizer taken from it", Warn, clear(installed().deleted())),
        ("deleted with no finalizer", Warn, delete(installed().without(FLUX_FINALIZER))),
        ("Flux finishes an uninstall", Off, clear(installed().deleted()).by(HELM_CONTROLLER)),
        ("Flux drops a release that was only deleted", Off, clear(seen(1)).by(HELM_CONTROLLER)),
        ("uninstalled, status still to come", Off, clear(just_uninstalled)),
        ("a finalizer is left", Off, update(suspended().with(FENCE), |r| r.without(FLUX_FINALIZER))),
        ("live", Off, clear(installed())),
        ("an ordinary delete", Off, delete(installed())),
    ]);
}
