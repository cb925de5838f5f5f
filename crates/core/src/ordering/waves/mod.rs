//! The planner: steps first, and dependencies within each step.

#[cfg(test)]
pub mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use petgraph::algo::{astar, kosaraju_scc};
use petgraph::graph::{DiGraph, NodeIndex};

use super::{Problem, ProblemKind, Steps};
use crate::prelude::*;

/// A release, as far as its place in the order goes.
#[derive(Clone, Debug, Default)]
pub struct Node {
    pub id: ObjectId,
    pub labels: BTreeMap<String, String>,
    pub needs: BTreeSet<ObjectId>,
    /// One that is not selected gets no wave, but still orders those on either side of it.
    pub is_selected: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Plan {
    /// In the order in which they run.
    pub waves: Vec<Wave>,
    /// Each dependent with its dependency, where at least one of them is in a wave.
    pub edges: Vec<(ObjectId, ObjectId)>,
    pub problems: Vec<Problem>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wave {
    pub releases: Vec<ObjectId>,
    /// Counted from 1, where there is a steps file.
    pub step: Option<usize>,
    /// The step's `maxUpdate`.
    pub limit: Option<usize>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum PlanError {
    #[error("the dependencies form a cycle: {}", .0.iter().join(" -> "))]
    Cycle(Vec<ObjectId>),
    #[error("{dependent} is in step {step}, but depends on {dependency} in the later step {later}")]
    LaterStep { dependent: ObjectId, step: usize, dependency: Box<ObjectId>, later: usize },
    #[error("HelmRelease {0}: {1}")]
    Annotation(ObjectId, String),
}

impl Plan {
    /// The same waves backwards, for a teardown. `maxUpdate` is about updates only.
    pub fn reversed(mut self) -> Self {
        self.waves.reverse();
        self.waves.iter_mut().for_each(|wave| wave.limit = None);
        self
    }

    pub fn releases(&self) -> impl Iterator<Item = &ObjectId> {
        self.waves.iter().flat_map(|wave| &wave.releases)
    }

    /// The edges that lead from a release in a wave to one that is in none.
    pub fn outside_dependencies(&self) -> impl Iterator<Item = &(ObjectId, ObjectId)> {
        let planned: HashSet<_> = self.releases().collect();
        self.edges.iter().filter(move |(_, dependency)| !planned.contains(dependency))
    }

    /// The edges that lead from a release in no wave to one that is in a wave.
    pub fn outside_dependents(&self) -> impl Iterator<Item = &(ObjectId, ObjectId)> {
        let planned: HashSet<_> = self.releases().collect();
        self.edges.iter().filter(move |(dependent, _)| !planned.contains(dependent))
    }

    /// Those that need any of these releases, at any distance.
    pub fn dependents_of<'a>(&'a self, releases: &'a BTreeSet<ObjectId>) -> HashSet<&'a ObjectId> {
        let (mut found, mut open) = (HashSet::new(), Vec::from_iter(releases));
        while let Some(needed) = open.pop() {
            let dependents = self.edges.iter().filter(|(_, it)| it == needed).map(|(it, _)| it);
            open.extend(dependents.filter(|it| found.insert(*it)));
        }
        found
    }

    pub fn is_refused(&self) -> bool {
        self.problems.iter().any(|problem| problem.blocking)
    }
}

/// An edge leads from a dependent to its dependency.
type Graph<'a> = DiGraph<Vertex<'a>, ()>;

struct Vertex<'a> {
    id: &'a ObjectId,
    /// `None` for a release that gets no wave.
    step: Option<usize>,
}

/// Sorts as the waves run.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    step: usize,
    depth: usize,
    holder: NodeIndex,
}

/// The waves of a rollout. Each release is in the earliest wave that it can be in.
pub fn plan(nodes: &[Node], steps: Option<&Steps>) -> Result<Plan, PlanError> {
    let (single, has_steps) = (Steps::single(), steps.is_some());
    let steps = steps.unwrap_or(&single);
    let mut problems = Vec::new();
    let graph = build(nodes, |node| first_step(node, steps, &mut problems));

    let mut sizes = vec![0; steps.0.len()];
    graph.node_weights().filter_map(|vertex| vertex.step).for_each(|step| sizes[step] += 1);
    for (_, number) in sizes.iter().zip(1..).filter(|(size, _)| has_steps && **size == 0) {
        let message = format!("Step {number} has no release, and counts as complete.");
        problems.push(ProblemKind::EmptyStep.saying(message).in_step(number));
    }

    let mut waves = BTreeMap::<_, Vec<ObjectId>>::new();
    for Place { step, depth, holder } in places(&graph)? {
        waves.entry((step, depth)).or_default().push(graph[holder].id.clone());
    }
    let waves = waves.into_iter().map(|((step, _), mut releases)| {
        releases.sort_unstable();
        let limit = steps.0[step].limit(sizes[step]);
        Wave { releases, step: has_steps.then_some(step + 1), limit }
    });
    let edges = graph.raw_edges().iter().map(|edge| (&graph[edge.source()], &graph[edge.target()]));
    let edges = edges
        .filter(|(from, to)| from.step.is_some() || to.step.is_some())
        .map(|(from, to)| (from.id.clone(), to.id.clone()));
    Ok(Plan { waves: waves.collect(), edges: edges.collect(), problems })
}

fn first_step(node: &Node, steps: &Steps, problems: &mut Vec<Problem>) -> Option<usize> {
    if !node.is_selected {
        return None;
    }
    let mut matching = (0..steps.0.len()).filter(|step| steps.0[*step].selects(&node.labels));
    let Some(first) = matching.next() else {
        let words = "is in no step, and is left alone.";
        problems.push(ProblemKind::Unselected.about(&node.id, words));
        return None;
    };
    if let Some(second) = matching.next() {
        let (first, second) = (first + 1, second + 1);
        let words = format!("is selected by steps {first} and {second}, and takes step {first}.");
        problems.push(ProblemKind::SelectedTwice.about(&node.id, words).in_step(first));
    }
    Some(first)
}

fn build<'a>(nodes: &'a [Node], mut step_of: impl FnMut(&Node) -> Option<usize>) -> Graph<'a> {
    let mut graph = Graph::with_capacity(nodes.len(), nodes.len());
    let mut indices: HashMap<_, _> = nodes
        .iter()
        .map(|node| (&node.id, graph.add_node(Vertex { id: &node.id, step: step_of(node) })))
        .collect();
    for node in nodes {
        let from = indices[&node.id];
        for id in &node.needs {
            let to =
                *indices.entry(id).or_insert_with(|| graph.add_node(Vertex { id, step: None }));
            graph.add_edge(from, to, ());
        }
    }
    graph
}

/// Goes by strongly connected components, so that a cycle among releases that get no wave stops
/// nothing, and selecting one release of a cycle is a way to take it apart.
fn places(graph: &Graph) -> Result<Vec<Place>, PlanError> {
    // For each release, the last place that it or anything beneath it has.
    let mut latest: Vec<Option<Place>> = vec![None; graph.node_count()];
    let mut places = Vec::new();
    for component in kosaraju_scc(graph) {
        let dependencies = component.iter().flat_map(|member| graph.neighbors(*member));
        let mut last = dependencies.filter_map(|dependency| latest[dependency.index()]).max();
        let planned = component.iter().filter_map(|member| Some((*member, graph[*member].step?)));
        if let Some((holder, step)) = planned.clone().min() {
            if planned.count() > 1 || graph.contains_edge(holder, holder) {
                return Err(PlanError::Cycle(cycle_through(graph, holder)));
            }
            let depth = match last {
                Some(last) if last.step > step => {
                    return Err(PlanError::LaterStep {
                        dependent: graph[holder].id.clone(),
                        step: step + 1,
                        dependency: graph[last.holder].id.clone().into(),
                        later: last.step + 1,
                    });
                }
                Some(last) if last.step == step => last.depth + 1,
                _ => 0,
            };
            last = Some(Place { step, depth, holder });
            places.extend(last);
        }
        component.iter().for_each(|member| latest[member.index()] = last);
    }
    Ok(places)
}

/// The shortest one, with `start` at both ends.
fn cycle_through(graph: &Graph, start: NodeIndex) -> Vec<ObjectId> {
    let path = astar(graph, start, |node| graph.contains_edge(node, start), |_| 1, |_| 0);
    let path = path.into_iter().flat_map(|(_, path)| path).chain([start]);
    path.map(|node| graph[node].id.clone()).collect()
}
