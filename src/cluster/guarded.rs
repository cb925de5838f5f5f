//! Reads and writes HelmReleases. Every write is tied to the version that was read.

use kube::api::{DeleteParams, GetParams, Patch, PatchParams, Preconditions};
use serde::de::IgnoredAny;
use serde_json::json;

use super::error::found;
use super::objects::requests;
use super::{Cluster, Error, Scope, Watched};
use crate::kinds::helmrelease::{API_VERSION, KIND};
use crate::object::{Object, ObjectId};
use crate::text::clean_json;

fn requests_for(id: &ObjectId) -> kube::core::Request {
    requests::<Watched>(Some(&id.namespace))
}

impl Cluster {
    pub async fn release(&self, id: &ObjectId) -> Result<Option<Object>, Error> {
        found(self.call(requests_for(id).get(&id.name, &GetParams::default())?).await)
    }

    /// The releases in scope that `keep` accepts. Without the CRD there are none.
    pub async fn releases(
        &self,
        scope: &Scope,
        mut keep: impl FnMut(&Object) -> bool,
    ) -> Result<Vec<Object>, Error> {
        self.map_releases(scope, |release| Some(release).filter(&mut keep)).await
    }

    /// What `keep` makes of the releases in scope. Without the CRD there are none.
    pub async fn map_releases<T>(
        &self,
        scope: &Scope,
        keep: impl FnMut(Object) -> Option<T>,
    ) -> Result<Vec<T>, Error> {
        let requests = requests::<Watched>(scope.namespace.as_deref());
        Ok(found(self.list(scope, |params| requests.list(params), keep).await)?.unwrap_or_default())
    }

    /// A JSON patch from `read` to `wanted`.
    pub async fn patch_release(
        &self,
        read: &Object,
        wanted: &Object,
        manager: &str,
    ) -> Result<Object, Error> {
        let params =
            PatchParams { field_manager: Some(manager.to_owned()), ..PatchParams::default() };
        let patch = Patch::<()>::Json(read.guarded_patch_to(wanted));
        self.call(requests_for(&read.id).patch(&read.id.name, &params, &patch)?).await
    }

    /// Applies `suspend: true` with the annotations that `wanted` gives the manager or changes.
    ///
    /// Forcing takes nothing from a holder, who owns the same value. It takes the field only from
    /// an owner of `false`, at the version that was read.
    pub async fn apply_suspension(
        &self,
        read: &Object,
        wanted: &Object,
        manager: &str,
    ) -> Result<Object, Error> {
        let is_owned = |key: &String| {
            wanted
                .managers
                .iter()
                .any(|entry| entry.manager == manager && entry.annotations.contains(key))
        };
        let mut annotations = wanted.annotations.clone();
        annotations.retain(|key, value| is_owned(key) || read.annotations.get(key) != Some(value));
        let patch = Patch::Apply(json!({
            "apiVersion": API_VERSION,
            "kind": KIND,
            "metadata": {
                "name": read.id.name,
                "namespace": read.id.namespace,
                "uid": read.uid,
                "resourceVersion": read.resource_version,
                "annotations": annotations,
            },
            "spec": {"suspend": true},
        }));
        let request = requests_for(&read.id).patch(
            &read.id.name,
            &PatchParams::apply(manager).force(),
            &patch,
        )?;
        // An Apply is read as YAML, which allows fewer raw characters than JSON does.
        self.call(
            request.map(|body| clean_json(&String::from_utf8_lossy(&body)).as_bytes().to_vec()),
        )
        .await
    }

    pub async fn delete_release(&self, read: &Object) -> Result<(), Error> {
        let params = DeleteParams::default().preconditions(Preconditions {
            uid: Some(read.uid.clone()),
            resource_version: Some(read.resource_version.clone()),
        });
        self.call::<IgnoredAny>(requests_for(&read.id).delete(&read.id.name, &params)?)
            .await
            .map(drop)
    }
}
