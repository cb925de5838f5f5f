//! Deletes a protected object.

use super::advice::{self, Advice};
use super::{Case, Finding, Rule, Severity, Write};
use crate::policy::Protection;
use crate::prelude::*;

pub const RULE: Rule = Rule::new("protected-deleted", super::ANY_KIND, Severity::Protection, check)
    .refusing_kustomizations()
    .failing_closed(include_str!("protected_deleted.cel"));

fn check(case: &Case) -> Option<Finding> {
    let Write::Delete(old) = case.write else { return None };
    let why = case.protection()?;
    let id = &old.id;
    let loss = match id.kind {
        Kind::HelmRelease if old.is_suspended() => {
            format!("leave {} with no owner", old.contents())
        }
        Kind::HelmRelease => format!("uninstall {}{}", old.contents(), case.with_its_state(old)),
        Kind::Kustomization if old.means_to_prune() => "prune what it has applied".to_owned(),
        Kind::Kustomization => "leave what it has applied with no owner".to_owned(),
        Kind::Namespace => "destroy everything in it".to_owned(),
        Kind::Crd => "destroy every object of its kind".to_owned(),
        _ => "destroy its data".to_owned(),
    };
    let delete = format!("{} && {}", advice::unprotect(id).command, advice::kubectl("delete", id));
    let is_in_chart = old.parent().is_some_and(|it| it.kind == Kind::HelmRelease);
    let is_reconciled = RECONCILED.contains(&id.kind);
    // Those that keep the data come first.
    let advice = [
        advice::keep(old).filter(|_| case.is_by_flux() && (is_in_chart || !is_reconciled)),
        is_reconciled.then(|| advice::abandon(id)),
        match id.kind {
            // An uninstall would destroy what the other one has.
            Kind::HelmRelease => case.shared().is_none().then(|| advice::uninstall_protected(id)),
            _ if why.is_only_from_flux() => Some(advice::delete(old)),
            _ => Some(Advice::new("delete it", delete)),
        },
    ];
    let may_be_allowed = why != Protection::Labelled && case.shared().is_none();
    let in_git = case.in_git(may_be_allowed.then(|| id.as_pattern()).as_slice());
    Some(Finding {
        stake: format!("is protected, because {why}. Deleting it would {loss}.{in_git}"),
        advice: advice.into_iter().flatten().collect(),
    })
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn only_an_exempt_writer_or_the_namespace_controller_deletes_what_is_protected() {
    use super::testing::*;

    let db = || installed().stateful().protected().applied_from("apps");
    let overridden = || delete(db().annotated("helmfence.dev/override", &super::override_value("why", NOW))).may_override();
    table(&RULE, [
        ("a release", Deny, delete(db())),
        ("by policy", Deny, delete(installed().stateful()).with_policy("protect: stateful")),
        ("held", Deny, delete(db().held("freeze", ""))),
        ("with no history", Deny, delete(db().without_history())),
        ("only just seen by Flux", Deny, delete(db().uninstalled())),
        ("never seen by Flux", Off, delete(db().uninstalled().without(FLUX_FINALIZER))),
        ("deleted before", Off, delete(db().deleted())),
        ("labelled false", Off, delete(db().unprotected()).with_policy("protect: all")),
        ("a Kustomization", Deny, delete(kustomization("apps", &[]).protected())),
        ("a claim", Deny, delete(bare(Kind::VolumeClaim, "apps", "data").protected())),
        ("a namespace", Deny, delete(bare(Kind::Namespace, "", "apps").protected())),
        ("with an override", Deny, overridden()),
        ("the garbage collector", Deny, delete(db()).by("system:serviceaccount:kube-system:generic-garbage-collector")),
        ("helm-controller", Deny, delete(db()).by(HELM_CONTROLLER)),
        ("flux-operator", Deny, delete(db()).by("system:serviceaccount:flux-system:flux-operator")),
        ("the namespace controller", Warn, delete(db()).by("system:serviceaccount:kube-system:namespace-controller")),
        ("the same, with no account", Warn, delete(db()).by("system:kube-controller-manager")),
        ("an exempt writer", Warn, delete(db()).with_policy("exempt: [alice]")),
        ("observe mode", Warn, delete(db()).with_policy("mode: observe")),
        ("with Flux gone", Deny, delete(db()).without_flux()),
        ("Flux's namespace, with Flux gone", Warn, delete(bare(Kind::Namespace, "", "flux-system").protected()).without_flux()),
    ]);
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn flux_deletes_no_data_but_what_a_failed_attempt_has_just_created() {
    use super::testing::*;

    let hours_ago = |hours| Some(NOW - jiff::SignedDuration::from_hours(hours));
    let applied = || delete(claim().applied_from("apps")).with_policy("protect: stateful");
    let dropped = |status: &str, began, created| {
        let mut release = installed().applied_from("apps");
        let latest = release.status.latest.as_mut().unwrap();
        (latest.status, latest.attempt_began) = (status.into(), hours_ago(began));
        let object = Object { created_at: hours_ago(created), ..database().in_chart_of("db") };
        delete(object).among([release, kustomization("apps", &[])]).with_policy("protect: stateful").by(HELM_CONTROLLER)
    };
    let mut after_a_test = dropped("deployed", 1, 1);
    after_a_test.others[0] = after_a_test.others[0].clone().running_action("rollback");
    let mut restored = dropped("failed", 2, 1);
    restored.old = restored.old.annotated(crate::object::RESTORED_FROM, "apps/old");
    rows(&RULE, "protected-deleted-by-flux", [
        ("dropped from a chart", Deny, dropped("deployed", 1, 1)),
        ("older than the attempt", Deny, dropped("failed", 1, 2)),
        ("created by it", Off, dropped("failed", 2, 1)),
        ("restored since it began", Deny, restored),
        ("over a day ago", Deny, dropped("failed", 30, 25)),
        ("created by one whose test failed", Off, after_a_test),
        ("an account that helm-controller impersonates", Deny, dropped("deployed", 1, 1).by("system:serviceaccount:apps:tenant")),
        ("pruned", Deny, applied().by(KUSTOMIZE_CONTROLLER)),
        ("a person", Off, applied()),
        ("another namespace's account", Off, applied().by(ROBOT)),
        ("the garbage collector", Off, applied().by(crate::policy::GARBAGE_COLLECTOR).with_policy("helmControllers: ['system:serviceaccount:kube-system:flux']")),
    ]);
}

#[cfg(test)]
#[test]
fn a_root_that_may_be_forcing_is_told_to_merge_the_annotation_first() {
    use super::Phase;
    use super::testing::*;

    let marked = || claim().annotated("kustomize.toolkit.fluxcd.io/force", "Enabled");
    for (applier, force, object, expected) in [
        ("apps", true, claim(), true),
        ("apps", false, marked(), true),
        ("apps", false, claim(), false),
        ("root", true, marked(), false),
    ] {
        let mut parent = kustomization("apps", &[]).applied_from(applier);
        parent.spec.force = force;
        let attempt = delete(object.applied_from("apps")).among([parent]).by(KUSTOMIZE_CONTROLLER);
        let refusal = attempt.judged(Phase::Validate).refusal.unwrap();
        assert_eq!(refusal.contains("merge the annotation first"), expected, "{refusal}");
    }
}
