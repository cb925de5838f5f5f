//! Deletes a protected object.

use super::advice::{self, Advice};
use super::{Case, Finding, Rule, Severity};
use crate::prelude::*;

pub const RULE: Rule = Rule::new("protected-deleted", PROTECTABLE, Severity::Protection, check)
    .refusing_kustomizations()
    .failing_closed(include_str!("protected_deleted.cel"));

fn check(case: &Case) -> Option<Finding> {
    let old = Some(case.write.object())
        .filter(|old| case.write.is_delete() && case.policy.protects(old))?;
    let (id, why) = (&old.id, case.policy.protection(old)?);
    let loss = match id.kind {
        Kind::HelmRelease if old.is_suspended() => {
            format!("leave {} with no owner", old.contents())
        }
        Kind::HelmRelease => format!("uninstall {}{}", old.contents(), case.with_its_state(old)),
        Kind::Kustomization if old.means_to_prune() => "prune what it has applied".to_owned(),
        Kind::Kustomization => "leave what it has applied with no owner".to_owned(),
        Kind::Namespace => "destroy everything in it".to_owned(),
        _ => "destroy its data".to_owned(),
    };
    let in_git =
        old.parent().map(|by| format!(" If it has left {by:#} by mistake, put it back in Git."));
    let delete = format!("{} && {}", advice::unprotect(id).command, advice::kubectl("delete", id));
    let advice = match id.kind {
        // An uninstall would destroy what the other one has.
        Kind::HelmRelease if case.shared().is_some() => vec![advice::abandon(id)],
        Kind::HelmRelease => vec![advice::uninstall_protected(id), advice::abandon(id)],
        Kind::Kustomization => vec![Advice::new("delete it", delete), advice::abandon(id)],
        _ => vec![Advice::new("delete it", delete)],
    };
    let stake = format!("is protected, because {why}. Deleting it would {loss}.");
    Some(Finding { stake: stake + &in_git.unwrap_or_default(), advice })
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
