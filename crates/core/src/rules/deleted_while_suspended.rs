//! Deletes a suspended release.

use super::{Case, Finding, Rule, Severity, advice};
use crate::forecast::{Event, Forecast, Outcome};
use crate::policy::ManagedFence;
use crate::prelude::*;

pub const RULE: Rule = Rule::new("deleted-while-suspended", RECONCILED, Severity::Warn, check);

fn check(case: &Case) -> Option<Finding> {
    let old = case.delete().filter(|old| old.is_suspended())?;
    if !old.is_release() {
        let stake = "is suspended, so on delete it prunes nothing, and what it has applied stays with no owner.";
        return old
            .means_to_prune()
            .then(|| Finding { stake: stake.to_owned(), advice: vec![advice::find_unmanaged()] });
    }
    let Forecast { outcome, target, .. } = case.forecast(old, Event::Delete);
    let (outcome, advice) = match (outcome, case.policy.fence_holding_alone(old)) {
        (Outcome::Nothing, _) => return None,
        (Outcome::UninstallOnResume, Some(ManagedFence { manager, .. })) => (
            format!("Helm release {target} will be uninstalled when {manager} resumes it."),
            vec![advice::explain(&old.id)],
        ),
        (Outcome::Wait, _) => (
            format!("it will be held, and Helm release {target} kept, until somebody decides."),
            advice::decisions(&old.id),
        ),
        // A managed fence does not help here: its owner gives it up under another's suspension.
        _ => (
            format!("Helm release {target} will be orphaned: it stays behind with no owner."),
            vec![advice::find_orphans(&target)],
        ),
    };
    Some(Finding { stake: format!("is suspended, so on delete {outcome}"), advice })
}

#[cfg(test)]
mod tests {
    use crate::rules::Phase;
    use crate::rules::testing::labelled_only::delete;
    use crate::rules::testing::*;

    #[test]
    #[rustfmt::skip]
    fn deleting_a_suspended_release_warns() {
        let suspended = || delete(installed().suspended_by("flux"));
        let strict = || suspended().with_policy("rules: {deleted-while-suspended: deny}");
        table(&super::RULE, [
            ("suspended", Warn, suspended()),
            ("a Kustomization", Warn, delete(kustomization("apps", &[]).suspended_by("flux"))),
            ("not suspended", Off, delete(installed())),
            ("not installed", Off, delete(installed().suspended_by("flux").uninstalled())),
            ("set to deny", Deny, strict()),
            ("the namespace controller", Warn, strict().by("system:serviceaccount:kube-system:namespace-controller")),
            ("the garbage collector", Warn, strict().by("system:serviceaccount:kube-system:generic-garbage-collector")),
        ]);
    }

    #[test]
    fn the_warning_says_what_follows() {
        for (release, expected) in [
            (installed().plunged(), "uninstalled when flux-plunger resumes"),
            (installed().plunged().applied_by("b"), "orphaned"),
            (installed().held("a", "").with(OWN_FENCE), "until somebody decides"),
        ] {
            let warning = delete(release).judged(Phase::Validate).warnings.remove(0);
            assert!(warning.contains(expected), "{warning}");
        }
    }
}
