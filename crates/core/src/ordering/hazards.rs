//! What a teardown would break, and which flag accepts that.

use std::collections::{BTreeMap, BTreeSet};

use super::{Plan, Problem, ProblemKind};
use crate::graph::Graph;
use crate::prelude::*;
use crate::rules::advice;
use crate::steps::TEARDOWN_HOLD;

/// What to do with a suspended release, which Flux would let go without an uninstall.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Suspended {
    Uninstall,
    Abandon,
}

/// The flags that lift a refusal.
#[derive(Clone, Copy, Debug, Default)]
pub struct Consent {
    pub suspended: Option<Suspended>,
    pub ignore_dependents: bool,
    pub ignore_kustomizations: bool,
    pub unprotect: bool,
}

impl Consent {
    pub fn abandons(self, release: &Object) -> bool {
        is_suspended_by_others(release) && self.suspended == Some(Suspended::Abandon)
    }
}

/// An earlier run's hold is no obstacle.
fn is_suspended_by_others(object: &Object) -> bool {
    object.is_suspended()
        && (object.is_release()
            || object.sole_holder().and_then(Hold::name_of) != Some(TEARDOWN_HOLD))
}

/// Everything that the releases alone can tell.
pub fn of_plan(plan: &Plan, live: &Graph, consent: Consent) -> Vec<Problem> {
    let problem = |id| live.get(id).map_or_else(|| Some(missing(id)), |it| suspension(it, consent));
    let mut problems = Vec::from_iter(plan.releases().filter_map(problem));
    let mut needed_by = BTreeMap::<_, Vec<_>>::new();
    for (dependent, id) in plan.outside_dependents().filter(|(_, id)| live.get(id).is_some()) {
        needed_by.entry(id).or_default().push(dependent);
    }
    for (id, dependents) in needed_by {
        let verb = if dependents.len() == 1 { "is" } else { "are" };
        let words = format!("is needed by {}, which {verb} not selected.", some_of(&dependents));
        problems.push(ProblemKind::OutsideDependent.about(id, words).refusing_unless(
            consent.ignore_dependents,
            "Select that too, or pass --ignore-dependents.",
        ));
    }
    problems
}

pub fn missing(id: &ObjectId) -> Problem {
    ProblemKind::Missing
        .about(id, format!("is already gone, or was never in namespace {}.", id.namespace))
}

pub fn suspension(release: &Object, consent: Consent) -> Option<Problem> {
    if !is_suspended_by_others(release) {
        return None;
    }
    let fate = match consent.suspended {
        Some(Suspended::Uninstall) => ", and will be uninstalled all the same",
        Some(Suspended::Abandon) => ", and will be abandoned: its workloads stay",
        None => "",
    };
    let words = format!("is suspended by {}{fate}.", release.describe_holders());
    Some(ProblemKind::Suspended.about(&release.id, words).refusing_unless(
        consent.suspended.is_some(),
        "Pass --suspended=uninstall, or --suspended=abandon to keep its workloads.",
    ))
}

/// `is_certain` is false where Kustomizations may not be listed, and a label is all there is.
pub fn recreation(id: &ObjectId, by: &ObjectId, is_certain: bool, consent: Consent) -> Problem {
    let words = if is_certain {
        format!("would be created again by {by:#}.")
    } else {
        format!("comes from Kustomization {by}, which you may not list, and may be created again.")
    };
    let remedy = format!(
        "Pass --ignore-kustomizations, or first run: flux suspend {} {}",
        by.kind.name().to_lowercase(),
        by.as_arguments()
    );
    ProblemKind::Recreated.about(id, words).refusing_unless(consent.ignore_kustomizations, remedy)
}

pub fn partial_view(consent: Consent) -> Problem {
    let message = "You may not list HelmReleases in all namespaces, so one elsewhere that depends \
                   on these, or claims their Helm releases, would go unseen.";
    ProblemKind::PartialView
        .saying(message)
        .refusing_unless(consent.ignore_dependents, "Pass --ignore-dependents to accept that.")
}

/// The releases and Kustomizations that deleting the namespace would harm, once the plan has run.
pub fn of_namespace(
    namespace: &str,
    planned: &BTreeSet<ObjectId>,
    live: &Graph,
    policy: &Policy,
    consent: Consent,
) -> Vec<Problem> {
    let hazard = |release: &Object| {
        let (id, target) = (&release.id, release.target());
        let is_local =
            release.is_release() && release.is_installed() && release.spec.kube_config.is_none();
        let is_stored = is_local && target.storage_namespace == namespace;
        let is_running = is_local && target.target_namespace == namespace;
        let problem =
            |what| ProblemKind::NamespaceInUse.about(id, format!("{what} namespace {namespace}."));
        let first = format!("run: {}", advice::teardown([id]));
        if planned.contains(id) {
            (consent.abandons(release) && (is_stored || is_running)).then(|| {
                problem("is to be abandoned, but what it leaves would be deleted with")
                    .refusing("Leave out --delete-namespace, or pass --suspended=uninstall.")
            })
        } else if id.namespace == namespace {
            Some(problem("is not selected, but is in").refusing(format!("First {first}")))
        } else if is_stored {
            Some(problem("has its Helm storage in").refusing(format!("First {first}")))
        } else {
            let remedy = format!("Pass --ignore-dependents, or first {first}");
            is_running.then(|| {
                problem("has its workloads in").refusing_unless(consent.ignore_dependents, remedy)
            })
        }
    };
    let residents = live.residents(&ObjectId::of_namespace(namespace), policy).into_iter();
    residents.filter(|it| RECONCILED.contains(&it.id.kind)).filter_map(hazard).collect()
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn a_namespace_is_not_deleted_from_under_a_release() {
    use crate::fixture::installed;
    let placed = |target: &str, storage: &str| {
        let mut release = installed();
        release.status.latest.as_mut().unwrap().namespace = target.into();
        release.status.storage_namespace = Some(storage.into());
        release
    };
    let mut remote = placed("data", "data");
    remote.spec.kube_config = Some(Default::default());
    let nothing = Consent::default();
    let all = Consent { suspended: Some(Suspended::Abandon), ignore_dependents: true, ..nothing };
    for (release, selection, namespace, consent, blocking) in [
        (installed(), "db", "apps", nothing, None),
        (installed(), "-db", "apps", all, Some(true)),
        (installed(), "-db", "data", nothing, None),
        (placed("apps", "data"), "-db", "data", all, Some(true)),
        (placed("data", "apps"), "-db", "data", nothing, Some(true)),
        (placed("data", "apps"), "-db", "data", all, Some(false)),
        (remote, "-db", "data", nothing, None),
        (installed().suspended_by("flux"), "db", "apps", all, Some(true)),
        (placed("data", "data").suspended_by("flux"), "db", "apps", all, None),
    ] {
        let planned = BTreeSet::from_iter((selection == "db").then(|| release.id.clone()));
        let live = Graph::new([release]);
        let found = of_namespace(namespace, &planned, &live, &Policy::default(), consent);
        assert_eq!(found.first().map(|problem| problem.blocking), blocking, "{live:?}");
    }
}
