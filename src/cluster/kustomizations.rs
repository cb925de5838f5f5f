//! Which HelmReleases Flux's Kustomizations apply, and why one fails.

use kube::api::GetParams;
use kube::core::Request;
use serde::Deserialize;

use super::error::found;
use super::inventories::Inventory;
use super::{Cluster, Error, Scope};
use crate::kinds::helmrelease::{GROUP, KIND};
use crate::object::{Condition, ObjectId};

const API: &str = "/apis/kustomize.toolkit.fluxcd.io/v1";

#[derive(Deserialize)]
#[serde(from = "Document")]
pub struct Kustomization {
    pub id: ObjectId,
    pub is_suspended: bool,
    pub is_terminating: bool,
    /// The HelmReleases in its inventory. `None` until it has one.
    pub releases: Option<Vec<ObjectId>>,
    /// The message, where it is not Ready.
    pub failure: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Document {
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

impl From<Document> for Kustomization {
    fn from(Document { metadata, spec, status }: Document) -> Self {
        let failed =
            status.conditions.into_iter().find(|it| it.r#type == "Ready" && it.status == "False");
        Self {
            id: ObjectId::release(metadata.namespace, metadata.name),
            is_suspended: spec.suspend,
            is_terminating: metadata.deletion_timestamp.is_some(),
            releases: status.inventory.map(|inventory| {
                let releases =
                    inventory.objects().filter(|it| it.group == GROUP && it.kind == KIND);
                releases.map(|it| ObjectId::release(it.namespace, it.name)).collect()
            }),
            failure: failed.map(|ready| ready.message),
        }
    }
}

impl Cluster {
    pub async fn kustomization(&self, id: &ObjectId) -> Result<Option<Kustomization>, Error> {
        let requests = Request::new(format!("{API}/namespaces/{}/kustomizations", id.namespace));
        found(self.call(requests.get(&id.name, &GetParams::default())?).await)
    }

    /// Those in all namespaces that are neither suspended nor being deleted. Without the CRD there are none.
    pub async fn active_kustomizations(&self) -> Result<Vec<Kustomization>, Error> {
        let keep = |it: Kustomization| (!it.is_suspended && !it.is_terminating).then_some(it);
        let (requests, scope) = (Request::new(format!("{API}/kustomizations")), Scope::default());
        Ok(found(self.list(&scope, |params| requests.list(params), keep).await)?
            .unwrap_or_default())
    }
}
