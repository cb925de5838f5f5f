//! Calls that work alike for any kind of object.

use std::fmt::Debug;

use helmfence_core::chart::FIELD_MANAGER;
use http::StatusCode;
use kube::api::{
    DeleteParams, GetParams, ListParams, ObjectMeta, PartialObjectMeta, PatchParams, PostParams,
    Preconditions, VersionMatch,
};
use kube::core::{ListMeta, Request};
use kube::{Resource, ResourceExt};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use crate::error::found;
use crate::{Cluster, Error};

/// Bounds the memory of a listing, which holds one page at a time.
const PAGE_SIZE: u32 = 500;

/// How often a listing starts again because it took so long that its place expired.
const MOST_RESTARTS: usize = 3;

/// Which objects a listing or a watch covers.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// `None` for all namespaces.
    pub namespace: Option<String>,
    pub labels: Option<String>,
    pub fields: Option<String>,
    /// For a listing of how things were then. The API server remembers about five minutes.
    pub resource_version: Option<String>,
}

#[derive(Deserialize)]
pub(crate) struct Page<T> {
    metadata: ListMeta,
    pub items: Option<Vec<T>>,
}

/// One of Kubernetes' own kinds.
pub trait Typed:
    Resource<DynamicType = ()> + Serialize + DeserializeOwned + Clone + Debug + Send + 'static
{
}

impl<K> Typed for K where
    K: Resource<DynamicType = ()> + Serialize + DeserializeOwned + Clone + Debug + Send + 'static
{
}

/// Builds requests for a kind, in a namespace or across all.
pub(crate) fn requests<K: Typed>(namespace: Option<&str>) -> Request {
    Request::new(K::url_path(&(), namespace))
}

fn requests_of<K: Typed>(object: &K) -> Request {
    requests::<K>(object.meta().namespace.as_deref())
}

pub(crate) fn posting(dry_run: bool) -> PostParams {
    PostParams { field_manager: Some(FIELD_MANAGER.to_owned()), dry_run }
}

pub(crate) fn under(manager: &str) -> PatchParams {
    PatchParams { field_manager: Some(manager.to_owned()), ..PatchParams::default() }
}

impl Scope {
    /// `None` is all namespaces.
    pub fn namespace(namespace: Option<&str>) -> Self {
        Self { namespace: namespace.map(str::to_owned), ..Self::default() }
    }

    pub fn labelled(self, selector: impl Into<String>) -> Self {
        Self { labels: Some(selector.into()), ..self }
    }

    pub fn with_fields(self, selector: impl Into<String>) -> Self {
        Self { fields: Some(selector.into()), ..self }
    }
}

impl Cluster {
    pub async fn get<K: Typed>(
        &self,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Option<K>, Error> {
        self.get_at(requests::<K>(namespace), name).await
    }

    pub(crate) async fn get_at<T: DeserializeOwned>(
        &self,
        at: Request,
        name: &str,
    ) -> Result<Option<T>, Error> {
        found(self.call(at.get(name, &GetParams::default())?).await)
    }

    /// It asks for none of the object's contents.
    pub async fn is_present<K: Typed>(&self, namespace: &str, name: &str) -> Result<bool, Error> {
        let request = requests::<K>(Some(namespace)).get_metadata(name, &GetParams::default())?;
        Ok(found(self.call::<IgnoredAny>(request).await)?.is_some())
    }

    pub async fn create<K: Typed>(&self, object: &K, dry_run: bool) -> Result<K, Error> {
        self.call(requests_of(object).create(&posting(dry_run), serde_json::to_vec(object)?)?).await
    }

    pub async fn delete_typed<K: Typed>(&self, object: &K, dry_run: bool) -> Result<(), Error> {
        let resource_version = object.resource_version().filter(|_| !dry_run);
        let only_this = Preconditions { uid: object.uid(), resource_version };
        self.delete_at(requests_of(object), &object.name_any(), only_this, dry_run).await
    }

    /// Fails with a conflict if the object has changed since it was read. One that is gone is no error.
    pub(crate) async fn delete_at(
        &self,
        at: Request,
        name: &str,
        only_this: Preconditions,
        dry_run: bool,
    ) -> Result<(), Error> {
        let params =
            DeleteParams { dry_run, ..DeleteParams::background().preconditions(only_this) };
        found(self.call::<IgnoredAny>(at.delete(name, &params)?).await).map(drop)
    }

    /// What `keep` makes of each object of one of Kubernetes' own kinds.
    pub async fn list_typed<K: Typed, U>(
        &self,
        scope: &Scope,
        keep: impl FnMut(K) -> Option<U>,
    ) -> Result<Vec<U>, Error> {
        let requests = requests::<K>(scope.namespace.as_deref());
        self.list(scope, |params| requests.list(params), keep).await
    }

    /// The same of their metadata alone.
    pub(crate) async fn list_metadata<K: Typed, U>(
        &self,
        scope: &Scope,
        mut keep: impl FnMut(ObjectMeta) -> Option<U>,
    ) -> Result<Vec<U>, Error> {
        let requests = requests::<K>(scope.namespace.as_deref());
        let keep = |it: PartialObjectMeta<K>| keep(it.metadata);
        self.list(scope, |params| requests.list_metadata(params), keep).await
    }

    /// Fails with a conflict if the object has changed since it was read.
    pub async fn replace<K: Typed>(&self, object: &K) -> Result<K, Error> {
        let body = serde_json::to_vec(object)?;
        self.call(requests_of(object).replace(&object.name_any(), &posting(false), body)?).await
    }

    /// A whole listing, page by page, of what `keep` makes of each item. `build` is
    /// `Request::list` or `Request::list_metadata`. A part of a listing is never returned.
    pub(crate) async fn list<T: DeserializeOwned, U>(
        &self,
        scope: &Scope,
        build: impl Fn(&ListParams) -> Result<http::Request<Vec<u8>>, kube::core::request::Error>,
        mut keep: impl FnMut(T) -> Option<U>,
    ) -> Result<Vec<U>, Error> {
        let mut params = ListParams {
            label_selector: scope.labels.clone(),
            field_selector: scope.fields.clone(),
            limit: Some(PAGE_SIZE),
            resource_version: scope.resource_version.clone(),
            version_match: scope.resource_version.as_ref().map(|_| VersionMatch::Exact),
            ..ListParams::default()
        };
        let (mut kept, mut restarts) = (Vec::new(), 0);
        loop {
            let page: Page<T> = match self.call(build(&params)?).await {
                Err(error)
                    if error.code() == Some(StatusCode::GONE) && restarts < MOST_RESTARTS =>
                {
                    (kept, restarts, params.continue_token) = (Vec::new(), restarts + 1, None);
                    continue;
                }
                page => page?,
            };
            kept.extend(page.items.into_iter().flatten().filter_map(&mut keep));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(kept);
            }
        }
    }
}
