//! Which HelmReleases Flux's Kustomizations apply.

use kube::core::Request;
use serde::Deserialize;

use super::error::found;
use super::{Cluster, Error, Scope};
use crate::helmrelease::{GROUP, KIND, ReleaseId};

const ALL: &str = "/apis/kustomize.toolkit.fluxcd.io/v1/kustomizations";

/// A Kustomization that is neither suspended nor being deleted.
pub struct Kustomization {
    pub id: ReleaseId,
    /// The HelmReleases in its inventory. `None` until it has one.
    pub releases: Option<Vec<ReleaseId>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Object {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    namespace: String,
    name: String,
    deletion_timestamp: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    suspend: bool,
}

#[derive(Default, Deserialize)]
struct Status {
    inventory: Option<Inventory>,
}

#[derive(Deserialize)]
struct Inventory {
    entries: Option<Vec<Entry>>,
}

#[derive(Deserialize)]
struct Entry {
    /// `NAMESPACE_NAME_GROUP_KIND`
    id: String,
}

impl Entry {
    fn release(self) -> Option<ReleaseId> {
        match self.id.split('_').collect::<Vec<_>>()[..] {
            [namespace, name, GROUP, KIND] => Some(ReleaseId::new(namespace, name)),
            _ => None,
        }
    }
}

impl Cluster {
    /// In all namespaces. Without the CRD there are none.
    pub async fn active_kustomizations(&self) -> Result<Vec<Kustomization>, Error> {
        let keep = |Object { metadata, spec, status }| {
            (!spec.suspend && metadata.deletion_timestamp.is_none()).then(|| Kustomization {
                id: ReleaseId::new(metadata.namespace, metadata.name),
                releases: status.inventory.map(|inventory| {
                    inventory.entries.into_iter().flatten().filter_map(Entry::release).collect()
                }),
            })
        };
        let (requests, scope) = (Request::new(ALL), Scope::default());
        Ok(found(self.list(&scope, |params| requests.list(params), keep).await)?
            .unwrap_or_default())
    }
}
