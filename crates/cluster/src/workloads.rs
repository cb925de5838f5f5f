//! Reads the metadata of what Flux installs and needs, and prunes for a Kustomization. No object's contents are asked for.

use helmfence_core::flux::helmrelease::storage::{NAME_LABEL, NAMESPACE_LABEL};
use http::StatusCode;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{GetParams, ObjectMeta};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::error::found;
use crate::objects::requests;
use crate::{ApiKind, Cluster, Error, Scope, Typed};

#[derive(Deserialize)]
pub struct Partial {
    pub metadata: ObjectMeta,
}

impl Cluster {
    /// An object with nothing but its `metadata`.
    pub async fn metadata_of<T: DeserializeOwned>(
        &self,
        kind: &ApiKind,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Option<T>, Error> {
        let request = kind.requests(namespace).get_metadata(name, &GetParams::default())?;
        found(self.call(request).await)
    }

    pub async fn is_present<K: Typed>(&self, namespace: &str, name: &str) -> Result<bool, Error> {
        let request = requests::<K>(Some(namespace)).get_metadata(name, &GetParams::default())?;
        Ok(found(self.call::<IgnoredAny>(request).await)?.is_some())
    }

    /// What `keep` makes of the objects that carry Flux's labels. A kind that cannot be listed
    /// at all has none.
    pub async fn labelled_by_flux<T>(
        &self,
        kind: &ApiKind,
        namespace: Option<&str>,
        mut keep: impl FnMut(ObjectMeta) -> Option<T>,
    ) -> Result<Vec<T>, Error> {
        let requests = kind.requests(namespace);
        let labels = Some(format!("{NAME_LABEL},{NAMESPACE_LABEL}"));
        let scope = Scope { labels, ..Scope::default() };
        let keep = |object: Partial| keep(object.metadata);
        match self.list(&scope, |params| requests.list_metadata(params), keep).await {
            Err(error) if error.code() == Some(StatusCode::METHOD_NOT_ALLOWED) => Ok(Vec::new()),
            listed => Ok(found(listed)?.unwrap_or_default()),
        }
    }

    pub async fn has_pod_running_as(&self, namespace: &str, account: &str) -> Result<bool, Error> {
        let requests = requests::<Pod>(Some(namespace));
        let fields = Some(format!("spec.serviceAccountName={account},status.phase=Running"));
        let scope = Scope { fields, ..Scope::default() };
        let pods = self.list(&scope, |params| requests.list_metadata(params), Some::<IgnoredAny>);
        Ok(!pods.await?.is_empty())
    }
}
