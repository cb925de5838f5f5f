//! Reads `status.inventory`, which is too large for the view that the server caches.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::error::found;
use super::objects::requests;
use super::{Cluster, Error, Scope, Watched};
use crate::kinds::helmrelease::storage::ResourceRef;
use crate::object::ObjectId;

/// Of a HelmRelease or a Kustomization.
#[derive(Deserialize)]
pub(super) struct Inventory {
    entries: Option<Vec<Entry>>,
}

#[derive(Deserialize)]
struct Entry {
    id: String,
}

impl Inventory {
    pub fn objects(self) -> impl Iterator<Item = ResourceRef> {
        self.entries
            .into_iter()
            .flatten()
            .filter_map(|entry| ResourceRef::from_inventory(&entry.id))
    }
}

#[derive(Deserialize)]
struct Document {
    metadata: Metadata,
    spec: Option<Spec>,
    status: Option<Status>,
}

#[derive(Deserialize)]
struct Metadata {
    namespace: String,
    name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    kube_config: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Status {
    inventory: Option<Inventory>,
}

impl Cluster {
    /// Of the releases that are installed on this cluster. Flux writes them from 2.8.
    pub(super) async fn inventories(
        &self,
        scope: &Scope,
    ) -> Result<Vec<(ObjectId, Vec<ResourceRef>)>, Error> {
        let keep = |Document { metadata, spec, status }| {
            let inventory =
                status?.inventory.filter(|_| spec.is_some_and(|it| it.kube_config.is_none()))?;
            Some((
                ObjectId::release(metadata.namespace, metadata.name),
                inventory.objects().collect(),
            ))
        };
        let requests = requests::<Watched>(scope.namespace.as_deref());
        Ok(found(self.list(scope, |params| requests.list(params), keep).await)?.unwrap_or_default())
    }
}
