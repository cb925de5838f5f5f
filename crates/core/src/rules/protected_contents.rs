//! Deletes a namespace, a CRD or a HelmRelease that would take a protected object with it.

use super::{Case, Finding, Rule, Severity, advice};
use crate::graph::{Graph, Impact};
use crate::prelude::*;

const KINDS: &[Kind] = &[Kind::HelmRelease, Kind::Namespace, Kind::Crd];
pub const RULE: Rule =
    Rule::new("protected-contents", KINDS, Severity::Protection, check).reading_others();

const MOST_SUGGESTED: usize = 3;

fn check(case: &Case) -> Option<Finding> {
    let (old, impact) = (case.write.object(), at_stake(case)?);
    let protected = impact.protected();
    if protected.is_empty() {
        return None;
    }
    let would = if protected.iter().any(|loss| loss.is_certain) { "would" } else { "could" };
    let mut stake = format!(
        "holds protected data. Deleting it {would} destroy the data of {}.{}",
        some_of(&protected),
        impact.how_to_keep()
    );
    if case.is_by_flux() {
        stake += &case.in_git(&entries_that_allow(case, &impact));
    }
    // The way that keeps the data comes first.
    let mut ways = Vec::new();
    if old.is_release() {
        ways.push(advice::abandon(&old.id));
    } else if case.is_by_flux() {
        ways.extend(advice::keep(old));
    }
    ways.extend(impact.protectors().take(MOST_SUGGESTED).map(advice::unprotect));
    Some(Finding { stake, advice: ways })
}

/// What the delete destroys. A loss has a protector where that stops this writer.
pub(super) fn at_stake(case: &Case) -> Option<Impact> {
    let (old, graph, mut impact) = (case.write.object(), case.graph?, case.impact()?);
    if !case.is_by_flux() {
        return Some(impact);
    }
    if let Some(release) = graph.failed_attempt_behind(old, case.now) {
        let is_new = |id: &ObjectId| graph.get(id).is_some_and(|it| case.takes_back(it));
        impact.disregard(|protector| {
            *protector == release.id || (is_new(protector) && !is_labelled(graph, protector))
        });
    } else if old.id.kind == Kind::Namespace {
        if graph.allows_all_in(old) {
            impact.disregard(|protector| {
                protector.namespace == old.id.name && !is_labelled(graph, protector)
            });
        }
        let stray = graph.stray_data_in(old, case.policy);
        for loss in impact.losses.iter_mut().filter(|loss| stray.contains(&loss.id)) {
            loss.protected_by.get_or_insert(loss.id.clone());
        }
    }
    Some(impact)
}

/// The entries of `allow-delete` that would let the delete through, if there are any.
fn entries_that_allow(case: &Case, impact: &Impact) -> Vec<String> {
    let (old, graph) = (case.write.object(), case.known_graph());
    let protectors = Vec::from_iter(impact.protectors());
    if protectors.iter().any(|id| is_labelled(graph, id)) {
        return Vec::new();
    }
    if old.id.kind == Kind::Namespace && protectors.iter().all(|id| id.namespace == old.id.name) {
        return vec![format!("{}/*", old.id.name)];
    }
    // An entry counts only for what is below it, which is sure only of the object's siblings.
    let are_siblings = protectors.iter().all(|id| graph.get_or_bare(id).parent() == old.parent());
    if !are_siblings || protectors.len() > MOST_SUGGESTED {
        return Vec::new();
    }
    protectors.into_iter().map(ObjectId::as_pattern).collect()
}

fn is_labelled(graph: &Graph, id: &ObjectId) -> bool {
    graph.get(id).is_some_and(|object| object.protect_label().is_some())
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

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn flux_deletes_no_namespace_that_has_data_until_one_entry_covers_it() {
    use super::testing::*;

    let apps = || bare(Kind::Namespace, "", "apps").applied_from("infra");
    let pruned = |namespace, entries| {
        delete(namespace).by(KUSTOMIZE_CONTROLLER).with_policy("protect: stateful").among([kustomization("infra", &[]).allowing(entries)])
    };
    let secret = || bare(Kind::of("", "Secret"), "apps", "key").protected();
    let tenant = || installed().called("tenant");
    let in_chart = || bare(Kind::Namespace, "", "apps").in_chart_of("tenant");
    rows(&RULE, "protected-contents-by-flux", [
        ("a claim that Flux did not apply", Deny, pruned(apps(), "").among([claim()])),
        ("a database that a person made", Deny, pruned(apps(), "").among([database()])),
        ("a claim that a release has left", Deny, pruned(apps(), "").among([claim().in_chart_of("gone")])),
        ("a pod's own claim", Off, pruned(apps(), "").among([claim().owned_by(&bare(Kind::of("", "Pod"), "apps", "job"))])),
        ("one that is labelled false", Off, pruned(apps(), "").among([claim().unprotected()])),
        ("a preview environment", Off, pruned(apps().unprotected(), "").among([claim()])),
        ("an empty one", Off, pruned(apps(), "")),
        ("by a person", Off, pruned(apps(), "").among([claim()]).by("alice")),
        ("where only labels protect", Off, pruned(apps(), "").among([claim()]).with_policy("protect: labelled")),
        ("with its entry", Off, pruned(apps(), "apps/*").among([claim(), installed().stateful().applied_from("other")])),
        ("with the claim's entry", Off, pruned(apps(), "pvc/apps/data").among([claim()])),
        ("with another's", Deny, pruned(apps(), "other/*").among([claim()])),
        ("a labelled Secret, with its entry", Deny, pruned(apps(), "apps/*").among([secret()])),
        ("dropped from a chart", Deny, pruned(in_chart(), "").among([claim(), tenant()])),
        ("with a chart that is being uninstalled", Off, pruned(in_chart(), "").among([claim(), tenant().deleted()])),
    ]);
}
