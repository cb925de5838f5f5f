//! Which HelmReleases Flux's Kustomizations apply, and why one fails.

use kube::api::GetParams;
use kube::core::Request;
use serde::Deserialize;

use super::error::found;
use super::inventories::Inventory;
use super::{Cluster, Error, Scope};
use crate::helmrelease::{Condition, GROUP, KIND, ReleaseId};

const API: &str = "/apis/kustomize.toolkit.fluxcd.io/v1";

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
#[serde(default)]
struct Status {
    conditions: Vec<Condition>,
    inventory: Option<Inventory>,
}

impl Cluster {
    /// The message of a Kustomization that is not Ready.
    pub async fn kustomization_failure(&self, id: &ReleaseId) -> Result<Option<String>, Error> {
        let requests = Request::new(format!("{API}/namespaces/{}/kustomizations", id.namespace));
        let object =
            found(self.call::<Object>(requests.get(&id.name, &GetParams::default())?).await)?;
        let mut conditions = object.into_iter().flat_map(|object| object.status.conditions);
        Ok(conditions.find(|it| it.r#type == "Ready" && it.status == "False").map(|it| it.message))
    }

    /// In all namespaces. Without the CRD there are none.
    pub async fn active_kustomizations(&self) -> Result<Vec<Kustomization>, Error> {
        let keep = |Object { metadata, spec, status }| {
            (!spec.suspend && metadata.deletion_timestamp.is_none()).then(|| Kustomization {
                id: ReleaseId::new(metadata.namespace, metadata.name),
                releases: status.inventory.map(|inventory| {
                    let releases =
                        inventory.objects().filter(|it| it.group == GROUP && it.kind == KIND);
                    releases.map(|it| ReleaseId::new(it.namespace, it.name)).collect()
                }),
            })
        };
        let (requests, scope) = (Request::new(format!("{API}/kustomizations")), Scope::default());
        Ok(found(self.list(&scope, |params| requests.list(params), keep).await)?
            .unwrap_or_default())
    }
}
