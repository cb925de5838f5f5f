//! What the hook checks before helmfence is removed.

use helmfence_cluster::Error;
use helmfence_core::graph::trim_inventory;
use helmfence_core::rules::objection_to_removal;

use crate::prelude::*;

/// Why helmfence must stay, with the command that overrules it. The server may be down, so this reads
/// the cluster itself.
pub async fn objection(cluster: &Cluster, policy: &Policy) -> Result<Option<String>, Error> {
    let trimmed = |mut object: Object| {
        trim_inventory(&mut object, policy);
        Some(object)
    };
    let mut objects = Vec::new();
    for kind in CACHED {
        objects.extend(cluster.select(kind, &Scope::default(), trimmed).await?);
    }
    let listings = CACHED.iter().map(|kind| (kind.clone(), None));
    let graph = Graph::new(objects).updated(Vec::new(), listings);
    let objection = objection_to_removal(&graph, policy, Timestamp::now());
    Ok(objection.map(|(words, anyway)| format!("{words} Nothing was changed. {anyway}")))
}
