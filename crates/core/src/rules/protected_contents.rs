//! Deletes a namespace, a CRD or a HelmRelease that would take a protected object with it.

use super::{Case, Finding, Rule, Severity, advice};
use crate::prelude::*;

const KINDS: &[Kind] = &[Kind::HelmRelease, Kind::Namespace, Kind::Crd];
pub const RULE: Rule =
    Rule::new("protected-contents", KINDS, Severity::Protection, check).reading_others();

fn check(case: &Case) -> Option<Finding> {
    const MOST_SUGGESTED: usize = 3;
    let (old, impact) = (case.write.object(), case.impact()?);
    let (protected, advice) =
        (impact.protected(), impact.protectors().take(MOST_SUGGESTED).map(advice::unprotect));
    let would = if protected.iter().any(|it| it.is_certain) { "would" } else { "could" };
    (!protected.is_empty()).then(|| Finding {
        stake: format!(
            "holds protected data. Deleting it {would} destroy the data of {}.{}",
            some_of(&protected),
            impact.how_to_keep()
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
    let far_state = |entry| installed().protected().listing(&[entry]);
    let (statefulset, database) = ("data_pg_apps_StatefulSet", "data_pg_postgresql.cnpg.io_Cluster");
    let cnpg = |plural: &str, kind: &str| {
        let mut crd = bare(Kind::Crd, "", &format!("{plural}.postgresql.cnpg.io"));
        crd.spec.names = Some(crate::object::TypeAndName { kind: kind.into(), ..Default::default() }.into());
        crd
    };
    let operator = || installed().called("operator").containing(&[&cnpg("clusters", "")]);
    let apps = || kustomization("apps", &[&db()]).in_chart_of("parent");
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
        ("a StatefulSet in another namespace", Deny, delete_namespace("data").among([far_state(statefulset)])),
        ("a database there", Deny, delete_namespace("data").among([far_state(database)])),
        ("a ConfigMap there", Off, delete_namespace("data").among([far_state("data_pg__ConfigMap")])),
        ("the database's CRD", Deny, delete(cnpg("clusters", "Cluster")).among([far_state(database)])),
        ("another CRD of its operator", Off, delete(cnpg("poolers", "Pooler")).among([far_state(database)])),
        ("its operator's release", Deny, delete(operator()).among([far_state(database)])),
        ("an unprotected database's", Off, delete(operator()).among([far_state(database).unprotected()])),
        ("a chart with its Kustomization", Deny, delete(parent(&apps())).among([apps(), db().applied_from("apps")])),
        ("a chart with the claim's namespace", Deny, delete(tenant).among([far])),
    ]);
}
