//! Deletes a namespace, a Flux CRD or a HelmRelease that would take a protected object with it.

use super::{Case, Finding, Rule, Severity, advice, message};
use crate::kinds::Kind;

const KINDS: &[Kind] = &[Kind::HelmRelease, Kind::Namespace, Kind::Crd];
pub const RULE: Rule =
    Rule::new("protected-contents", KINDS, Severity::Protection, check).reading_others();

fn check(case: &Case) -> Option<Finding> {
    const MOST_SUGGESTED: usize = 3;
    let (old, protected) = (case.write.object(), &case.facts.losses.protected);
    let advice = protected.iter().take(MOST_SUGGESTED).map(advice::unprotect);
    (case.write.is_delete() && !protected.is_empty()).then(|| Finding {
        stake: format!(
            "cannot go without destroying what is protected, or its storage or workloads: {}.{}",
            message::some_of_any_kind(protected),
            case.facts.losses.how_to_keep(old),
        ),
        advice: advice.chain(old.is_release().then(|| advice::abandon(&old.id))).collect(),
    })
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn a_container_is_refused_for_what_it_would_take() {
    use super::testing::*;

    let db = || installed().stateful().protected();
    let claim = || bare(Kind::VolumeClaim, "apps", "data").protected();
    let crd = |plural: &str| delete(bare(Kind::Crd, "", &format!("{plural}.toolkit.fluxcd.io")));
    let parent = |child: &Object| installed().called("parent").containing(&[child]);
    let mut elsewhere = db();
    elsewhere.id.namespace = "flux-system".into();
    let far = bare(Kind::VolumeClaim, "data", "far").protected();
    let tenant = parent(&bare(Kind::Namespace, "", "data"));
    table(&RULE, [
        ("its namespace", Deny, delete_namespace("apps").among([db()])),
        ("its storage", Deny, delete_namespace("apps").among([elsewhere])),
        ("a claim's namespace", Deny, delete_namespace("apps").among([claim()])),
        ("another namespace", Off, delete_namespace("other").among([db(), claim()])),
        ("nothing protected", Off, delete_namespace("apps").among([db().unprotected()])),
        ("a release in it would take a claim elsewhere", Deny, delete_namespace("apps").among([parent(&far), far.clone()])),
        ("a Kustomization in it would prune one", Off, delete_namespace("flux-system").among([kustomization("apps", &[&db()]), db().applied_from("apps")])),
        ("its CRD", Deny, crd("helmreleases.helm").among([db()])),
        ("its CRD, with Flux gone", Warn, crd("helmreleases.helm").among([db()]).without_flux()),
        ("its namespace, with Flux gone", Deny, delete_namespace("apps").among([db()]).without_flux()),
        ("another CRD", Off, crd("kustomizations.kustomize").among([db()])),
        ("the claim's release", Deny, delete(installed().stateful()).among([claim()])),
        ("which its template keeps", Off, delete(installed().stateful()).among([claim().kept_by("helm-controller")])),
        ("which is marked keep by hand", Deny, delete(installed().stateful()).among([claim().kept_by("kubectl-annotate")])),
        ("which is suspended", Off, delete(installed().stateful().suspended_by("flux")).among([claim()])),
        ("a parent chart", Deny, delete(parent(&db())).with_policy("protect: stateful").among([installed().stateful()])),
        ("a chart with the claim's namespace", Deny, delete(tenant).among([far])),
    ]);
}
