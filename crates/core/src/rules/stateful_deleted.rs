//! Deletes an unprotected stateful release, or something that prunes or uninstalls one.

use super::{Case, Finding, Rule, Severity, Write, advice};
use crate::graph::{Standing, removes_contents};
use crate::prelude::*;

pub const RULE: Rule = Rule::new("stateful-deleted", super::ANY_KIND, Severity::Warn, check)
    .reading_others()
    .refusing_only_releases();

fn check(case: &Case) -> Option<Finding> {
    let policy = case.policy;
    if !RECONCILED.contains(&case.write.object().id.kind) {
        return waived(case);
    }
    let old =
        case.delete().filter(|old| case.protection().is_none() && removes_contents(old, policy))?;
    let mut sentences = Vec::new();
    if old.is_release() && policy.installs_state(old) {
        sentences.push(format!("Flux uninstalls {}{}.", old.contents(), case.with_its_state(old)));
    }
    if let Some(impact) = case.impact() {
        sentences.extend(impact.stateful_in_words());
        let protected = Some(impact.protected()).filter(|it| !old.is_release() && !it.is_empty());
        sentences.extend(
            protected.map(|it| format!("Its prune stops at what is protected: {}.", some_of(&it))),
        );
    }
    (!sentences.is_empty()).then(|| Finding {
        stake: format!("is not protected, and has state. {}", sentences.join(" ")),
        advice: vec![advice::list_unprotected()],
    })
}

/// The record of a removal on purpose.
fn waived(case: &Case) -> Option<Finding> {
    let Write::Delete(old) = case.write else { return None };
    if old.is_terminating() || !case.is_by_flux() {
        return None;
    }
    let Standing::Waived(why) = case.graph?.standing(old, case.policy) else { return None };
    Some(Finding {
        stake: format!("is not protected, because {why}. It goes, with its data."),
        advice: Vec::new(),
    })
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn a_delete_that_destroys_state_is_not_silent() {
    use super::testing::*;
    use super::testing::labelled_only::delete;

    let db = || installed().stateful().applied_from("apps");
    let apps = || kustomization("apps", &[&db()]).applied_from("root");
    let root = || delete(kustomization("root", &[&apps()]));
    let mut orphaning = apps();
    orphaning.spec.deletion_policy = Some(crate::object::DeletionPolicy::Orphan);
    table(&RULE, [
        ("a claim and a CRD", Warn, delete(db().listing(&["_widgets.example.com_apiextensions.k8s.io_CustomResourceDefinition"]))),
        ("stateless", Off, delete(installed().listing(&["apps_web_apps_Deployment"]))),
        ("protected", Off, delete(db().protected())),
        ("suspended", Off, delete(db().suspended_by("flux"))),
        ("set to deny", Deny, delete(db()).with_policy("rules: {stateful-deleted: deny}")),
        ("its parent chart", Warn, delete(installed().called("parent").containing(&[&db()])).among([db()])),
        ("a parent chart's Kustomization", Warn, delete(installed().called("parent").containing(&[&apps()])).among([apps(), db()])),
        ("a Kustomization's own claim", Warn, delete(kustomization("apps", &[]).stateful()).among([])),
        ("two Kustomizations up", Warn, root().among([apps(), db()])),
        ("which is never refused for it", Warn, root().with_policy("rules: {stateful-deleted: deny}").among([apps(), db()])),
        ("a protected one below", Warn, root().among([apps(), db().protected()])),
        ("past a suspended one", Off, root().among([apps().suspended_by("flux"), db()])),
        ("past one that orphans", Off, root().among([orphaning, db()])),
        ("with its prune disabled", Off, root().among([apps(), db().annotated("kustomize.toolkit.fluxcd.io/prune", "Disabled")])),
        ("a claim that is allowed to go", Warn, delete(claim().applied_from("apps")).among([apps().allowing("*")]).with_policy("protect: stateful").by(KUSTOMIZE_CONTROLLER)),
        ("that another has taken", Off, root().among([apps(), db().applied_from("data")])),
    ]);
}
