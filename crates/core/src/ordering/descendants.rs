//! What a teardown takes along with a selected Kustomization or parent chart, and what it spares.

use std::collections::BTreeSet;

use super::hazards::Consent;
use super::{Problem, ProblemKind};
use crate::graph::{Graph, goes_with};
use crate::prelude::*;

/// Widens the selection to everything that would go with it, so that this goes in order. What is
/// below something that is to be abandoned is among the workloads that stay, unless it is `named`.
pub fn with_descendants(
    selected: &mut BTreeSet<ObjectId>,
    named: bool,
    graph: &Graph,
    consent: Consent,
) -> Vec<Problem> {
    let (given, mut problems) = (selected.clone(), Vec::new());
    let goes = |child: &Object| {
        let parent = child.parent().and_then(|id| graph.get(&id));
        parent.is_some_and(|parent| !consent.abandons(parent) && goes_with(child, &parent.id))
    };
    for id in &given {
        let below = Vec::from_iter(graph.below(id, goes).into_iter().map(|it| it.id.clone()));
        let added = Vec::from_iter(below.into_iter().filter(|it| selected.insert(it.clone())));
        if !added.is_empty() && graph.get(id).is_some_and(Object::is_release) {
            let words = format!(
                "takes what is in its chart with it, so that is in the plan too: {}.",
                some_of_any_kind(&added)
            );
            problems.push(ProblemKind::Child.about(id, words));
        }
    }
    for parent in Vec::from_iter(selected.iter().filter_map(|id| graph.get(id))) {
        let is_abandoned = consent.abandons(parent);
        let stays = |child: &&Object| {
            let is_spared =
                is_abandoned && !consent.abandons(child) && !(named && given.contains(&child.id));
            is_spared || !selected.contains(&child.id)
        };
        let below = if is_abandoned {
            graph.below(&parent.id, |_| true)
        } else {
            graph.children(&parent.id).collect()
        };
        let staying = Vec::from_iter(below.into_iter().filter(stays).map(|it| it.id.clone()));
        if !staying.is_empty() {
            let why = if is_abandoned {
                "is to be abandoned, and so leaves"
            } else {
                "leaves what is marked to be kept:"
            };
            problems.push(
                ProblemKind::Child
                    .about(&parent.id, format!("{why} {}.", some_of_any_kind(&staying))),
            );
            selected.retain(|id| !staying.contains(id));
        }
    }
    problems
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn what_is_below_goes_along_unless_it_is_kept_or_abandoned() {
    use super::hazards::Suspended;
    use crate::fixture::*;

    let child = installed().called("child").in_chart_of("parent");
    let kept = installed().called("kept").applied_from("apps").annotated("kustomize.toolkit.fluxcd.io/prune", "disabled");
    let parent = installed().called("parent").containing(&[&child]).applied_from("apps").suspended_by("flux");
    let apps = kustomization("apps", &[&parent, &kept]);
    let graph = Graph::new([&child, &kept, &parent, &apps].map(Clone::clone));
    for (given, named, suspended, expected) in [
        (vec![&apps], true, Suspended::Uninstall, "child parent apps"),
        (vec![&parent], true, Suspended::Uninstall, "child parent"),
        (vec![&apps], true, Suspended::Abandon, "parent apps"),
        (vec![&parent, &child], false, Suspended::Abandon, "parent"),
        (vec![&parent, &child], true, Suspended::Abandon, "child parent"),
    ] {
        let mut selected = given.iter().map(|it| it.id.clone()).collect();
        with_descendants(&mut selected, named, &graph, Consent { suspended: Some(suspended), ..Consent::default() });
        assert_eq!(selected.iter().map(|id| &*id.name).join(" "), expected);
    }
}
