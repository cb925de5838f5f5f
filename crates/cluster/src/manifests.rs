//! Applies whole HelmRelease manifests, and deletes the namespace that they were in.

use helmfence_core::kind::HELM_GROUP;
use helmfence_core::prelude::*;
use k8s_openapi::api::core::v1::Namespace;
use kube::api::{DeleteParams, GetParams, Patch, PatchParams};
use kube::core::Request;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::error::found;
use crate::objects::requests;
use crate::{Cluster, Error};

/// One server-side apply.
#[derive(Clone, Copy)]
pub struct Apply<'a> {
    pub id: &'a ObjectId,
    /// The API version, without its group.
    pub version: &'a str,
    pub object: &'a Value,
    pub manager: &'a str,
    pub force: bool,
    pub dry_run: bool,
}

impl Cluster {
    /// Whether HelmReleases are served at this API version.
    pub async fn serves(&self, version: &str) -> Result<bool, Error> {
        let request =
            Request::new(format!("/apis/{HELM_GROUP}")).get(version, &GetParams::default())?;
        Ok(found(self.call::<IgnoredAny>(request).await)?.is_some())
    }

    pub async fn apply_manifest(&self, apply: Apply<'_>) -> Result<Object, Error> {
        let Apply { id, version, force, dry_run, .. } = apply;
        let path = format!("/apis/{HELM_GROUP}/{version}/namespaces/{}/helmreleases", id.namespace);
        let params = PatchParams { force, dry_run, ..PatchParams::apply(apply.manager) };
        self.call(Request::new(path).patch(&id.name, &params, &Patch::Apply(apply.object))?).await
    }

    /// One that is already gone is no error.
    pub async fn delete_namespace(&self, name: &str) -> Result<(), Error> {
        let request = requests::<Namespace>(None).delete(name, &DeleteParams::default())?;
        found(self.call::<IgnoredAny>(request).await).map(drop)
    }
}
