//! Finds a refused delete that somebody keeps trying, and that would go through without protection.

use helmfence_core::flux::kustomization::Detached;

use crate::prelude::*;

/// Who is trying, as a clause.
pub async fn delete(
    object: &Object,
    reader: &ClusterReader<'_>,
    policy: &Policy,
) -> Option<String> {
    let owners = concurrently(&object.owners, |owner| reader.owner(owner)).await;
    if !owners.is_empty() && owners.iter().all(|it| *it == Lookup::Missing) {
        return Some("its owner is gone, and the garbage collector keeps trying".to_owned());
    }
    let graph = reader.graph(&object.id).await?;
    if let Lookup::Found(parent) = reader.kustomization_of(object, Some(&graph)).await
        && object.detachment(Some(&parent)) == Some(Detached::PruneRefused)
    {
        return Some(format!("{:#} {}", parent.id, Detached::PruneRefused));
    }
    // A namespace's label counts for its contents.
    let is_covered =
        |id: &ObjectId| *id == object.id || ObjectId::of_namespace(&id.namespace) == object.id;
    let waits_for_it = |it: &&Object| {
        let is_named = |id: ObjectId| id.as_pattern() == object.id.as_pattern() || is_covered(&id);
        let is_in_the_way =
            |of: &Object| graph.impact_once_resumed(of, policy).protectors().any(is_covered);
        it.refused_deletes().any(|id| is_in_the_way(&graph.get_or_bare(&id)) || is_named(id))
            || (it.is_being_removed() && is_in_the_way(it))
    };
    graph.objects().find(waits_for_it).map(|it| format!("{:#} waits to delete it", it.id))
}
