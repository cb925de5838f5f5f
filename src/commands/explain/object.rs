//! Explains an object that is neither a HelmRelease nor a Kustomization.

use serde::Serialize;

use super::explanation::{Cause, ON_DELETE, cause, recreate_kustomization, waiver};
use crate::commands::status::objects::{ObjectSummary, RefusedFor};
use crate::prelude::*;

#[derive(Serialize)]
pub struct ObjectExplanation {
    #[serde(flatten)]
    pub summary: ObjectSummary,
    pub causes: Vec<Cause>,
}

pub async fn explain(
    object: &Object,
    policy: &Policy,
    reader: &ClusterReader<'_>,
) -> ObjectExplanation {
    let graph = reader.graph(&object.id).await;
    let (graph, id) = (graph.as_deref().unwrap_or(Graph::unknown()), &object.id);
    let mut summary = ObjectSummary::of(object, policy, reader, graph).await;
    if summary.detached.is_some() {
        summary.remedies.splice(0..0, recreate_kustomization(object, graph));
    }
    let mut causes = vec![match &summary.parent {
        _ if object.is_terminating() => cause("deleted", format!("{id:#} is being deleted.")),
        Some(parent) => cause("active", format!("{id:#} comes from {parent}.")),
        None => cause("active", format!("{id:#} does not come from Flux.")),
    }];
    let not_in_git =
        summary.detached.map(|it| format!("Git no longer has it: its Kustomization {it}."));
    causes.extend(not_in_git.map(|text| cause("not-in-git", text)));
    causes.extend(
        summary.protected.map(|why| cause("protected", format!("It is protected, because {why}."))),
    );
    causes.extend(waiver(object, policy, graph));
    if !summary.protected_contents.is_empty() {
        let contents = some_of(&summary.protected_contents);
        causes.push(cause("protected-contents", format!("It holds protected data: {contents}.")));
    }
    let outcome = match summary.delete_refused_for {
        RefusedFor::Nobody => "go through",
        RefusedFor::Flux => "be refused for Flux, and go through for a person",
        RefusedFor::People => "be refused for a person, and go through for Flux",
        RefusedFor::Everybody => "be refused",
    };
    causes.extend(
        (!object.is_terminating())
            .then(|| cause(ON_DELETE, format!("A delete now would {outcome}."))),
    );
    ObjectExplanation { summary, causes }
}
