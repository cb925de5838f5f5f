//! Lets a release go without an uninstall. It is the record of a loss, and never a refusal.

use super::{Case, Finding, Question, Rule, Severity, advice, requested_override};
use crate::forecast::{Event, Lookup, Outcome, Skip};
use crate::prelude::*;

pub const RULE: Rule = Rule::new("orphaned", RECONCILED, Severity::NeverDeny, check).asking(asks);

/// How the keeper's override begins where a Kustomization goes only so that its parent creates it again.
pub const RECREATED_IN_GIT: &str = "Git has it again";

/// helm-controller reports an uninstall just before it drops its finalizer. The API server may ask
/// about that write with an older version from its cache, and then again with the right one.
fn asks(case: &Case) -> Option<Question> {
    let (old, new) = case.update().filter(|_| case.state.current.is_none())?;
    if !old.is_release() {
        let is_finishing =
            old.is_terminating() && new.finalizers.is_empty() && case.is_by_its_controller();
        return case.account_question(old).filter(|_| is_finishing);
    }
    (is_flux_finishing(case, old) && orphan(case).is_some()).then_some(Question::CurrentRelease)
}

fn check(case: &Case) -> Option<Finding> {
    if !case.write.object().is_release() {
        let stake = "goes without its prune. What it has applied stays behind with no owner.";
        return skips_prune(case)
            .then(|| Finding { stake: stake.to_owned(), advice: vec![advice::find_unmanaged()] });
    }
    let target = orphan(case)?.target();
    Some(Finding {
        stake: format!(
            "goes without an uninstall. Helm release {target} stays behind with no owner."
        ),
        advice: vec![advice::find_orphans(&target)],
    })
}

/// A Kustomization's status looks the same whether it has pruned or not, so this goes by who writes.
fn skips_prune(case: &Case) -> bool {
    let old = case.write.object();
    let is_skipped = match case.update() {
        None => case.write.is_delete() && old.finalizers.is_empty(),
        Some((old, new))
            if old.is_terminating() && !old.finalizers.is_empty() && new.finalizers.is_empty() =>
        {
            old.is_suspended()
                || case.state.missing_credential().is_some()
                || (old.has_flux_finalizer() && !case.is_by_its_controller())
        }
        Some(_) => false,
    };
    let comes_back = requested_override(&case.write, case.now)
        .is_some_and(|it| it.starts_with(RECREATED_IN_GIT));
    is_skipped && old.means_to_prune() && !comes_back
}

/// The release, if this is the last write that shows it being orphaned.
fn orphan<'a>(case: &Case<'a>) -> Option<&'a Object> {
    let outcome = |release, event| case.forecast(release, event).outcome;
    let is_orphaned = |release, event| matches!(outcome(release, event), Outcome::Orphan(_));
    let Some((old, new)) = case.update() else {
        return case
            .delete()
            .filter(|old| old.finalizers.is_empty() && is_orphaned(old, Event::Delete));
    };
    let current = case.state.current.as_ref().and_then(Lookup::found).map(Box::as_ref);
    let current = current.filter(|current| current.uid == old.uid).unwrap_or(old);
    let is_finishing = is_flux_finishing(case, old) && !new.has_flux_finalizer();
    let goes = !old.finalizers.is_empty() && new.finalizers.is_empty();
    // When Flux skips for want of a history it clears the status, so no later write would show it.
    let lacks_history = |event| outcome(current, event) == Outcome::Orphan(Skip::NoHistory);
    let is_lost = if !old.is_terminating() {
        false
    } else if goes {
        is_orphaned(current, if is_finishing { Event::Finalize } else { Event::Drop })
    } else if is_finishing {
        lacks_history(Event::Finalize)
    } else {
        case.resume().is_some() && !old.has_flux_finalizer() && lacks_history(Event::Uninstall)
    };
    is_lost.then_some(old)
}

fn is_flux_finishing(case: &Case, old: &Object) -> bool {
    old.is_terminating()
        && old.has_flux_finalizer()
        && case.policy.is_helm_controller(case.writer.user)
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn a_release_that_goes_without_an_uninstall_is_recorded() {
    use super::testing::*;
    let clear = |old: Object| update(old, |r| Object { finalizers: vec![], ..r });
    let apps = || kustomization("apps", &[]);
    let suspended = || installed().suspended_by("flux").deleted();
    let mut just_uninstalled = installed().with("other").deleted().without(FLUX_FINALIZER);
    just_uninstalled.status.conditions.push_mut(Default::default()).reason = "UninstallSucceeded".into();
    let mut remote = installed().deleted();
    remote.spec.kube_config = Some(Default::default());
    let mut outdated = clear(remote.clone()).by(HELM_CONTROLLER);
    assert_eq!(outdated.judged(super::Phase::Validate).question, Some(Question::CurrentRelease));
    outdated.state.current = Some(crate::forecast::Lookup::Found(remote.clone().reporting("Released", "False", "UninstallSucceeded").into()));
    let failed = |reason| installed().without_history().reporting("Released", "False", reason);
    let adoption = || failed("UpgradeFailed");
    let seen = |generations_ago: i64| {
        let mut release = installed().deleted();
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
        ("Flux drops a failed adoption", Warn, clear(adoption().deleted()).by(HELM_CONTROLLER)),
        ("the same, with a finalizer left", Warn, update(adoption().with("other").deleted(), |r| r.without(FLUX_FINALIZER)).by(HELM_CONTROLLER)),
        ("the same, resumed behind a fence", Warn, update(adoption().plunged().deleted().passed_over(), Object::resumed)),
        ("an install that stored nothing", Off, clear(failed("InstallFailed").suspended_by("flux").deleted())),
        ("an outdated version of one that was uninstalled", Off, outdated),
        ("Flux finishes an uninstall", Off, clear(installed().deleted()).by(HELM_CONTROLLER)),
        ("Flux drops a release that was only deleted", Off, clear(seen(1)).by(HELM_CONTROLLER)),
        ("uninstalled, status still to come", Off, clear(just_uninstalled)),
        ("a finalizer is left", Off, update(suspended().with(FENCE), |r| r.without(FLUX_FINALIZER))),
        ("a suspended Kustomization", Warn, clear(apps().suspended_by("flux").deleted()).under("gotk-kustomize-controller")),
        ("a Kustomization's finalizer taken from it", Warn, clear(apps().deleted())),
        ("a Kustomization with no finalizer", Warn, delete(apps().without(FLUX_FINALIZER))),
        ("a Kustomization that has pruned", Off, clear(apps().deleted()).under("gotk-kustomize-controller")),
        ("a Kustomization that does not prune", Off, clear(Object { spec: Default::default(), ..apps() }.suspended_by("flux").deleted())),
        ("live", Off, clear(installed())),
        ("an ordinary delete", Off, delete(installed())),
    ]);
}
