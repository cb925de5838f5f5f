//! Deletes a namespace, a CRD or a HelmRelease that would take a protected object with it.

use super::{Case, Finding, Rule, Severity, advice};
use crate::prelude::*;

const KINDS: &[Kind] = &[Kind::HelmRelease, Kind::Namespace, Kind::Crd];
pub const RULE: Rule =
    Rule::new("protected-contents", KINDS, Severity::Protection, check).reading_others();

fn check(case: &Case) -> Option<Finding> {
    const MOST_SUGGESTED: usize = 3;
    let (old, mut impact, graph) = (case.write.object(), case.impact()?, case.graph?);
    let is_labelled = |id: &ObjectId| graph.get(id).is_some_and(|it| it.protect_label().is_some());
    if let Some(release) = case.undone_release(old) {
        let is_new =
            |id: &ObjectId| graph.get(id).is_some_and(|it| case.undone_release(it).is_some());
        let is_undone = |by: &ObjectId| *by == release.id || (is_new(by) && !is_labelled(by));
        impact.losses.retain(|it| !it.protected_by.as_ref().is_some_and(is_undone));
    }
    let protected = Some(impact.protected()).filter(|it| !it.is_empty())?;
    let would = if protected.iter().any(|it| it.is_certain) { "would" } else { "could" };
    let protectors = Vec::from_iter(impact.protectors().take(MOST_SUGGESTED));
    // The annotation counts only for what is below it, which is sure only of the object's siblings.
    let is_sibling =
        |id: &&ObjectId| graph.get_or_bare(id).parent() == old.parent() && !is_labelled(id);
    let may_be_allowed = protected.len() <= MOST_SUGGESTED && protectors.iter().all(is_sibling);
    let in_git =
        case.is_by_flux().then(|| case.in_git(if may_be_allowed { &protectors } else { &[] }));
    let keep = match old.is_release() {
        true => Some(advice::abandon(&old.id)),
        false => advice::keep(old).filter(|_| case.is_by_flux()),
    };
    Some(Finding {
        stake: format!(
            "holds protected data. Deleting it {would} destroy the data of {}.{}{}",
            some_of(&protected),
            impact.how_to_keep(),
            in_git.unwrap_or_default()
        ),
        advice: keep.into_iter().chain(protectors.into_iter().map(advice::unprotect)).collect(),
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
    let cnpg = |plural, kind| crate::fixture::crd(plural, "postgresql.cnpg.io", kind);
    let operator = || installed().called("operator").containing(&[&cnpg("clusters", "")]);
    let apps = || kustomization("apps", &[&db()]).in_chart_of("parent");
    let by_default = |attempt: Attempt| attempt.with_policy("protect: stateful");
    let mut failed = installed().stateful();
    let latest = failed.status.latest.as_mut().unwrap();
    (latest.status, latest.attempt_began) = ("failed".into(), Some(NOW));
    let undone = || by_default(delete(Object { created_at: Some(NOW), ..bare(Kind::Namespace, "", "apps").in_chart_of("db") })).among([failed.clone()]);
    let stateless = installed().listing(&["apps_web_apps_Deployment"]);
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
        ("a claim that Git applies", Deny, by_default(delete_namespace("apps")).among([kustomization("apps", &[]).stateful()])),
        ("which is labelled false", Off, by_default(delete_namespace("apps")).among([kustomization("apps", &[]).stateful(), claim().unprotected()])),
        ("a database that a failed upgrade has dropped", Deny, by_default(delete_namespace("apps")).among([stateless, crate::fixture::database().in_chart_of("db")])),
        ("one whose release has gone", Off, by_default(delete_namespace("apps")).among([crate::fixture::database().in_chart_of("db")])),
        ("a namespace that a failed install created", Off, undone().by(HELM_CONTROLLER)),
        ("the same, deleted by a person", Deny, undone()),
        ("the same, with other data in it", Deny, undone().by(HELM_CONTROLLER).among([claim()])),
        ("a chart with the claim's namespace", Deny, delete(tenant).among([far])),
    ]);
}
