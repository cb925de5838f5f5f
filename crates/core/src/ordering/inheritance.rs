//! The order that releases get from the Kustomizations and parent charts above them.

use std::collections::{BTreeSet, HashMap};

use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;

use super::{Node, Problem, ProblemKind};
use crate::graph::Graph;
use crate::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Rollout,
    Teardown,
}

/// From a dependent to its dependency, by their places among the nodes.
type Edges = BTreeSet<(usize, usize)>;

/// Adds to each node's needs, and gives a note for what could not be added. Releases in a chart go
/// before the chart's own release in both directions: its upgrade waits for them, and its uninstall
/// would take them out of order.
pub fn inherit(nodes: &mut [Node], graph: &Graph, direction: Direction) -> Vec<Problem> {
    let places =
        HashMap::<_, _>::from_iter(nodes.iter().enumerate().map(|(at, it)| (it.id.clone(), at)));
    let place = |object: &Object| places.get(&object.id).copied();
    // What a dependency has applied itself, and what has come through its children.
    let (mut near, mut far, mut provided) = (Edges::new(), Edges::new(), HashMap::new());
    for (from, node) in nodes.iter().enumerate() {
        for dependency in graph.inherited_dependencies(&node.id).iter().chain(&node.needs) {
            let [direct, below]: &[Vec<usize>; 2] =
                provided.entry(dependency.clone()).or_insert_with(|| {
                    let direct =
                        graph.get(dependency).into_iter().chain(graph.children(dependency));
                    [direct.collect(), graph.below(dependency, |_| true)]
                        .map(|it| it.into_iter().filter_map(place).collect())
                });
            let matters =
                |to: &&usize| **to != from && (node.is_selected || nodes[**to].is_selected);
            near.extend(direct.iter().filter(matters).map(|to| (from, *to)));
            far.extend(below.iter().filter(matters).map(|to| (from, *to)));
        }
        let charts = graph.above(&node.id).into_iter().filter_map(place);
        for chart in charts.filter(|chart| node.is_selected && nodes[*chart].is_selected) {
            near.insert(if direction == Direction::Teardown {
                (from, chart)
            } else {
                (chart, from)
            });
        }
    }
    let left_out = add_acyclic(nodes, &places, near);
    // Without `wait`, a Kustomization is Ready before its children are, so a cycle through them is no fault.
    add_acyclic(nodes, &places, far);
    let note = |(from, to): (usize, usize)| {
        let words = format!(
            "inherits a dependency on {}, which would close a cycle and is left out.",
            nodes[to].id
        );
        ProblemKind::InheritedCycle.about(&nodes[from].id, words)
    };
    left_out.into_iter().take(5).map(note).collect()
}

/// Gives the edges that are on a cycle, and so were not added.
fn add_acyclic(nodes: &mut [Node], places: &HashMap<ObjectId, usize>, mut edges: Edges) -> Edges {
    edges.retain(|(from, to)| !nodes[*from].needs.contains(&nodes[*to].id));
    if edges.is_empty() {
        return edges;
    }
    let present = nodes.iter().enumerate().flat_map(|(from, node)| {
        node.needs.iter().filter_map(move |id| Some((from, *places.get(id)?)))
    });
    let graph = DiGraph::<(), (), usize>::from_edges(present.chain(edges.iter().copied()));
    let mut component = vec![0; graph.node_count()];
    for (number, members) in kosaraju_scc(&graph).iter().enumerate() {
        members.iter().for_each(|member| component[member.index()] = number);
    }
    let (cyclic, safe): (Edges, Edges) =
        edges.into_iter().partition(|(from, to)| component[*from] == component[*to]);
    for (from, to) in safe {
        let dependency = nodes[to].id.clone();
        nodes[from].needs.insert(dependency);
    }
    cyclic
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::*;

    fn waves(objects: &[&Object], direction: Direction) -> String {
        let node = |it: &&Object| Node {
            id: it.id.clone(),
            needs: it.dependencies().collect(),
            is_selected: true,
            ..Node::default()
        };
        let mut nodes = Vec::from_iter(objects.iter().filter(|it| it.is_release()).map(node));
        inherit(&mut nodes, &Graph::new(objects.iter().copied().cloned()), direction);
        let plan = super::super::plan(&nodes, None).unwrap();
        let plan = if direction == Direction::Teardown { plan.reversed() } else { plan };
        let names = |wave: &super::super::Wave| wave.releases.iter().map(|id| &*id.name).join(" ");
        plan.waves.iter().map(names).join(", ")
    }

    fn release(name: &str, from: &str) -> Object {
        installed().called(name).applied_from(from)
    }

    #[test]
    fn the_order_passes_through_levels_and_through_a_kustomization_with_no_release() {
        let (operator, db) = (release("operator", "operators"), release("db", "db"));
        let operators = kustomization("operators", &[&operator]).applied_from("infra");
        let (infra, configs) = (
            kustomization("infra", &[&operators]),
            kustomization("configs", &[]).needing(&["infra"]),
        );
        let own = kustomization("db", &[&db]).applied_from("apps");
        let apps = kustomization("apps", &[&own]).needing(&["configs"]);
        let all = [&operator, &db, &operators, &infra, &configs, &own, &apps];
        assert_eq!(waves(&all, Direction::Rollout), "operator, db");
        assert_eq!(waves(&all, Direction::Teardown), "db, operator");
    }

    #[test]
    fn a_child_may_wait_for_something_that_waits_for_its_parent() {
        let (early, late) = (release("early", "early"), release("late", "late"));
        let child = kustomization("late", &[&late]).applied_from("base").needing(&["early"]);
        let (base, other) = (
            kustomization("base", &[&child]),
            kustomization("early", &[&early]).needing(&["base"]),
        );
        assert_eq!(
            waves(&[&early, &late, &child, &base, &other], Direction::Rollout),
            "early, late"
        );
    }

    #[test]
    fn the_releases_in_a_chart_go_between_its_dependents_and_itself() {
        let child = installed().called("child").in_chart_of("parent");
        let parent = installed().called("parent").containing(&[&child]).needing(&["operator"]);
        let (operator, web) =
            (installed().called("operator"), installed().called("web").needing(&["parent"]));
        let all = [&child, &parent, &operator, &web];
        assert_eq!(waves(&all, Direction::Teardown), "web, child, parent, operator");
        assert_eq!(waves(&all, Direction::Rollout), "operator, child, parent, web");
    }
}
