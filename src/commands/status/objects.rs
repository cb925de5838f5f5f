//! What `status` and `explain` say of an object that is neither a HelmRelease nor a Kustomization.

use std::io;
use std::sync::Arc;

use helmfence_core::flux::kustomization::Detached;
use helmfence_core::graph::Loss;
use helmfence_core::policy::Protection;
use serde::Serialize;

use crate::cli::remedy::{Remedy, remedies_outside_git};
use crate::cli::table::{Table, Text, Tone};
use crate::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum RefusedFor {
    Nobody,
    Flux,
    /// The policy exempts Flux.
    People,
    Everybody,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ObjectSummary {
    #[serde(flatten, serialize_with = "ObjectId::serialize_parts")]
    pub id: ObjectId,
    /// The Kustomization or the HelmRelease that it comes from, with its kind.
    pub parent: Option<String>,
    pub protected: Option<Protection>,
    #[serde(skip)]
    pub protected_contents: Vec<Loss>,
    pub delete_refused_for: RefusedFor,
    pub detached: Option<Detached>,
    /// Where Flux has been refused its delete, or will be.
    #[serde(rename = "ways")]
    pub remedies: Vec<Remedy>,
}

impl ObjectSummary {
    pub async fn of(
        object: &Object,
        policy: &Policy,
        reader: &ClusterReader<'_>,
        graph: &Graph,
    ) -> Self {
        let with_contents;
        // With the label, it is refused whatever it holds.
        let graph = if object.id.kind.is_container() && object.protect_label() != Some(true) {
            with_contents = reader.read_with_contents(graph, &object.id, policy).await;
            &with_contents
        } else {
            graph
        };
        let applier = object.applying_kustomization();
        let kustomization = match applier.as_ref().filter(|_| !object.is_terminating()) {
            Some(_) => reader.kustomization_of(object, Some(graph)).await.known(),
            None => None,
        };
        let detached = kustomization.and_then(|it| object.detachment(it.as_deref()));
        let (view, now) = (ServerView::of(graph), Timestamp::now());
        let for_flux = assess_delete(object, Actor::Flux, now, &view, policy);
        let for_a_person = assess_delete(object, Actor::Person, now, &view, policy);
        let delete_refused_for = match (for_flux.is_refused(), for_a_person.is_refused()) {
            (false, false) => RefusedFor::Nobody,
            (true, false) => RefusedFor::Flux,
            (false, true) => RefusedFor::People,
            (true, true) => RefusedFor::Everybody,
        };
        let refusal = if for_flux.is_refused() { for_flux } else { for_a_person };
        let mut remedies = Vec::new();
        if detached.is_some() {
            remedies.push(remedies_outside_git(&object.id, true).remove(0));
        }
        let release = object.installed_by().and_then(|id| graph.get(&id));
        let is_dropped = release.is_some_and(|it| {
            it.refused_deletes().any(|id| id.as_pattern() == object.id.as_pattern())
        });
        if is_dropped || detached == Some(Detached::PruneRefused) {
            remedies.extend(
                advice::keep(object)
                    .map(|it| Remedy::of(it, "Keeps its data. Flux no longer manages it.")),
            );
        }
        if (is_dropped || detached.is_some())
            && matches!(delete_refused_for, RefusedFor::Nobody | RefusedFor::Flux)
        {
            remedies.push(Remedy::of(advice::delete(object), "Destroys its data."));
        }
        Self {
            id: object.id.clone(),
            parent: applier.or(object.installed_by()).map(|it| format!("{it:#}")),
            protected: graph
                .standing(object, policy)
                .protection()
                .filter(|_| !object.is_terminating()),
            protected_contents: refusal.losses().to_vec(),
            delete_refused_for,
            detached,
            remedies,
        }
    }
}

/// What is labelled, and the data that Flux delivers outside a release's own claims. A CRD is of interest
/// only once its Kustomization has trouble.
pub fn of_interest(graph: &Graph, policy: &Policy) -> Vec<Arc<Object>> {
    let is_delivered = |it: &Object| {
        (it.applying_kustomization().is_some() && policy.is_data_kind(&it.id.kind))
            || (it.installed_by().is_some() && policy.is_database_kind(&it.id.kind))
    };
    let read = graph.objects().filter(|it| {
        !RECONCILED.contains(&it.id.kind)
            && (Graph::unknown().protects(it, policy)
                || is_delivered(it)
                || graph.standing(it, policy).protection() == Some(Protection::NotKept))
    });
    let unread =
        graph.objects().filter(|it| it.id.kind == Kind::Kustomization).flat_map(|parent| {
            let has_trouble = parent.is_terminating()
                || parent.status.last_prune_failed
                || parent.failure().is_some();
            graph
                .unread_entries(parent, policy)
                .filter(move |it| it.id.kind != Kind::Crd || has_trouble)
        });
    read.map(|it| graph.get_or_bare(&it.id)).chain(unread).collect()
}

pub fn print(summaries: &[ObjectSummary]) -> io::Result<()> {
    let mut table =
        Table::new(&["OBJECT", "FROM", "STATE", "PROTECTED", "ON DELETE"], &["FROM", "PROTECTED"]);
    for it in summaries {
        let state = if it.detached.is_some() {
            Text::new("not in Git", Tone::Alarm)
        } else {
            Text::plain("active")
        };
        let on_delete = match it.delete_refused_for {
            RefusedFor::Nobody => "delete",
            RefusedFor::Flux => "refused for Flux",
            RefusedFor::People => "refused for people",
            RefusedFor::Everybody => "refused",
        };
        let names = [it.id.as_pattern(), it.parent.clone().unwrap_or_default()].map(Text::plain);
        let rest = [it.protected.map_or("", Into::into), on_delete].map(Text::plain);
        table.add(names.into_iter().chain([state]).chain(rest));
    }
    table.print()
}
