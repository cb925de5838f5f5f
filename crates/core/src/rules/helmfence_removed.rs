//! Flux deletes or reinstalls the release that installs helmfence, or deletes its namespace.
//!
//! The commit that forgets the applications forgets helmfence too. Flux retries the prunes that were
//! refused, so they would pass as soon as helmfence had gone. No label lifts this, and no wildcard.

use super::advice::{self, Advice};
use super::{Case, Finding, Rule, Severity, resumed_into_reinstall, target_changed};
use crate::prelude::*;

const KINDS: &[Kind] = &[Kind::HelmRelease, Kind::Namespace];
pub const RULE: Rule = Rule::new("helmfence-removed", KINDS, Severity::Protection, check)
    .asking(target_changed::asks)
    .reading_others()
    .speaking_alone();

fn check(case: &Case) -> Option<Finding> {
    let old = case.write.object();
    if old.is_terminating() || !case.is_by_flux() {
        return None;
    }
    if !case.write.is_delete() {
        return reinstall(case, old);
    }
    if old.id == ObjectId::of_namespace(&case.policy.namespace) {
        // Not even by name: the uninstall needs the namespace, for its hook and for Helm's storage.
        return Some(Finding {
            stake: "is where helmfence runs, so Flux may not delete it. If it has left Git by mistake, \
                    put it back. Otherwise remove helmfence first."
                .to_owned(),
            advice: advice::keep(old).into_iter().collect(),
        });
    }
    if is_guarded(case, old) {
        return Some(Finding {
            stake: format!(
                "installs helmfence, so Flux may not delete it. If it has left Git by mistake, put it back. \
                 Without it, nothing is protected.{}",
                case.how_to_allow_by_name()
            ),
            advice: vec![advice::abandon(&old.id), remove(old)],
        });
    }
    let release = release_within(case)?;
    Some(Finding {
        stake: format!(
            "would take {:#} with it, which installs helmfence. If it has left Git by mistake, put it back.",
            release.id
        ),
        advice: vec![remove(release)],
    })
}

fn is_guarded(case: &Case, release: &Object) -> bool {
    release.installs_helmfence()
        && !release.is_terminating()
        && !case.known_graph().allows_by_name(release)
}

fn reinstall(case: &Case, release: &Object) -> Option<Finding> {
    target_changed::check(case).or_else(|| resumed_into_reinstall::check(case))?;
    is_guarded(case, release).then(|| Finding {
        stake: format!(
            "installs helmfence, and Flux would uninstall it to make this change. Nothing is protected meanwhile.{}",
            case.how_to_allow_by_name()
        ),
        advice: vec![advice::abandon(&release.id)],
    })
}

/// helmfence's release, where the deleted namespace or parent chart has it.
fn release_within<'a>(case: &Case<'a>) -> Option<&'a Object> {
    let (old, graph) = (case.write.object(), case.graph?);
    // `flux-removed` guards this one, and lets flux-operator remove it.
    if old.id.kind == Kind::Namespace && case.policy.is_flux_namespace(&old.id.name) {
        return None;
    }
    let losses = case.impact()?.losses;
    losses.iter().filter_map(|loss| graph.get(&loss.id)).find(|it| is_guarded(case, it))
}

fn remove(release: &Object) -> Advice {
    Advice::new("remove helmfence", advice::kubectl("delete", &release.id))
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn flux_removes_helmfence_only_where_git_names_its_release_exactly() {
    use super::testing::*;

    let own = || helmfence().applied_from("infra");
    let infra = |entries| kustomization("infra", &[]).allowing(entries);
    let pruned = |object| delete(object).by(KUSTOMIZE_CONTROLLER);
    let changed = |edit: fn(Object) -> Object| update(own(), edit).by(KUSTOMIZE_CONTROLLER);
    let namespace = |name| bare(Kind::Namespace, "", name).applied_from("infra");
    let umbrella = installed().listing(&["_helmfence_admissionregistration.k8s.io_ValidatingWebhookConfiguration"]);
    let remote = Object { spec: crate::object::Spec { kube_config: Some(Default::default()), ..own().spec }, ..own() };
    table(&RULE, [
        ("pruned", Deny, pruned(own()).among([infra("")])),
        ("labelled false", Deny, pruned(own().unprotected())),
        ("a subchart", Deny, pruned(umbrella)),
        ("under a wildcard", Deny, pruned(own()).among([infra("*, apps/*, HelmRelease/*/helmfence, apps/helmfenc?")])),
        ("named", Off, pruned(own()).among([infra("apps/helmfence")])),
        ("named, with its kind", Off, pruned(own()).among([infra("HelmRelease/apps/helmfence")])),
        ("by flux-operator", Deny, delete(own()).by("system:serviceaccount:flux-system:flux-operator")),
        ("with helm-controller's account gone", Deny, pruned(own()).without_flux()),
        ("by a person", Off, delete(own())),
        ("another release", Off, pruned(installed())),
        ("for another cluster", Off, pruned(remote)),
        ("its namespace", Deny, pruned(namespace("helmfence-system").unprotected()).among([infra("helmfence-system")])),
        ("its namespace, by a person", Off, delete(namespace("helmfence-system"))),
        ("the namespace of its HelmRelease", Deny, pruned(namespace("apps")).among([own()])),
        ("the same, with the release named", Off, pruned(namespace("apps")).among([own(), infra("apps/helmfence")])),
        ("another namespace", Off, pruned(namespace("other")).among([own()])),
        ("a chart that has its HelmRelease", Deny, pruned(installed().containing(&[&own()])).among([own()])),
        ("another Helm name", Deny, changed(|it| it.named("guard").unprotected())),
        ("another chart", Deny, changed(|it| it.with_chart("HelmRepository", "other"))),
        ("another Helm name, with the release named", Off, changed(|it| it.named("guard")).among([infra("apps/helmfence")])),
        ("resumed into a reinstall", Deny, update(own().named("guard").applied_by("kustomize-controller"), Object::resumed).by(KUSTOMIZE_CONTROLLER)),
        ("an ordinary change", Off, changed(|it| it.suspended_by("kustomize-controller"))),
    ]);
}
