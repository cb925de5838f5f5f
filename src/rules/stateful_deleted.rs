//! Deletes an unprotected stateful release, or something that prunes or uninstalls one.

use super::{Case, Finding, Rule, Severity, advice, message, removes_contents};
use crate::kinds::RECONCILED;

pub const RULE: Rule = Rule::new("stateful-deleted", RECONCILED, Severity::Warn, check)
    .reading_others()
    .refusing_only_releases();

fn check(case: &Case) -> Option<Finding> {
    let (policy, losses) = (case.policy, &case.facts.losses);
    let old = case.delete().filter(|old| !policy.protects(old) && removes_contents(old, policy))?;
    let mut sentences = Vec::new();
    if old.is_release() && policy.is_stateful(old) {
        sentences.push(format!("Flux uninstalls {}{}.", old.contents(), case.with_its_state(old)));
    }
    if !losses.stateful.is_empty() {
        let below = message::some_of(&losses.stateful);
        sentences.push(format!(
            "Flux uninstalls the stateful releases below it, with their data: {below}."
        ));
    }
    if !old.is_release() && !losses.protected.is_empty() {
        let below = message::some_of_any_kind(&losses.protected);
        sentences.push(format!("Its prune stops at what is protected: {below}."));
    }
    (!sentences.is_empty()).then(|| Finding {
        stake: format!("is not protected, and has state. {}", sentences.join(" ")),
        advice: vec![advice::list_unprotected()],
    })
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn a_delete_that_destroys_state_is_not_silent() {
    use super::testing::*;

    let db = || installed().stateful().applied_from("apps");
    let apps = || kustomization("apps", &[&db()]).applied_from("root");
    let root = || delete(kustomization("root", &[&apps()]));
    let mut orphaning = apps();
    orphaning.spec.deletion_policy = Some(crate::kinds::kustomization::DeletionPolicy::Orphan);
    table(&RULE, [
        ("a claim and a CRD", Warn, delete(db().listing(&["_widgets.example.com_apiextensions.k8s.io_CustomResourceDefinition"]))),
        ("stateless", Off, delete(installed().listing(&["apps_web_apps_Deployment"]))),
        ("protected", Off, delete(db().protected())),
        ("suspended", Off, delete(db().suspended_by("flux"))),
        ("set to deny", Deny, delete(db()).with_policy("rules: {stateful-deleted: deny}")),
        ("its parent chart", Warn, delete(installed().called("parent").containing(&[&db()])).among([db()])),
        ("two Kustomizations up", Warn, root().among([apps(), db()])),
        ("which is never refused for it", Warn, root().with_policy("rules: {stateful-deleted: deny}").among([apps(), db()])),
        ("a protected one below", Warn, root().among([apps(), db().protected()])),
        ("past a suspended one", Off, root().among([apps().suspended_by("flux"), db()])),
        ("past one that orphans", Off, root().among([orphaning, db()])),
        ("with its prune disabled", Off, root().among([apps(), db().annotated("kustomize.toolkit.fluxcd.io/prune", "Disabled")])),
        ("that another has taken", Off, root().among([apps(), db().applied_from("data")])),
    ]);
}
