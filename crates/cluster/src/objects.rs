//! Calls that work alike for any kind of object.

use helmfence_core::chart::FIELD_MANAGER;
use http::StatusCode;
use kube::api::{DeleteParams, GetParams, ListParams, PatchParams, PostParams, Preconditions};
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
}

#[derive(Deserialize)]
struct Page<T> {
    metadata: ListMeta,
    items: Option<Vec<T>>,
}

/// Builds requests for a kind, in a namespace or across all.
pub(crate) fn requests<K: Resource<DynamicType = ()>>(namespace: Option<&str>) -> Request {
    Request::new(K::url_path(&(), namespace))
}

fn creation<K: Resource<DynamicType = ()> + Serialize>(
    object: &K,
    dry_run: bool,
) -> Result<http::Request<Vec<u8>>, Error> {
    let params = PostParams { field_manager: Some(FIELD_MANAGER.to_owned()), dry_run };
    let requests = requests::<K>(object.meta().namespace.as_deref());
    Ok(requests.create(&params, serde_json::to_vec(object)?)?)
}

pub(crate) fn under(manager: &str) -> PatchParams {
    PatchParams { field_manager: Some(manager.to_owned()), ..PatchParams::default() }
}

impl Scope {
    /// `None` is all namespaces.
    pub fn namespace(namespace: Option<&str>) -> Self {
        Self { namespace: namespace.map(str::to_owned), ..Self::default() }
    }
}

impl Cluster {
    pub async fn get<K>(&self, namespace: Option<&str>, name: &str) -> Result<Option<K>, Error>
    where
        K: Resource<DynamicType = ()> + DeserializeOwned,
    {
        found(self.call(requests::<K>(namespace).get(name, &GetParams::default())?).await)
    }

    pub async fn create<K>(&self, object: &K) -> Result<K, Error>
    where
        K: Resource<DynamicType = ()> + Serialize + DeserializeOwned,
    {
        self.call(creation(object, false)?).await
    }

    /// A dry run of [`create`](Self::create).
    pub async fn try_create<K: Resource<DynamicType = ()> + Serialize>(
        &self,
        object: &K,
    ) -> Result<(), Error> {
        self.call::<IgnoredAny>(creation(object, true)?).await.map(drop)
    }

    /// Fails with a conflict if the object has changed since it was read.
    pub async fn delete_typed<K: Resource<DynamicType = ()>>(
        &self,
        object: &K,
        dry_run: bool,
    ) -> Result<(), Error> {
        let only_this = Preconditions {
            uid: object.uid(),
            resource_version: object.resource_version().filter(|_| !dry_run),
        };
        let params =
            DeleteParams { dry_run, ..DeleteParams::background().preconditions(only_this) };
        let request = requests::<K>(object.meta().namespace.as_deref())
            .delete(&object.name_any(), &params)?;
        found(self.call::<IgnoredAny>(request).await).map(drop)
    }

    /// What `keep` makes of each object of one of Kubernetes' own kinds.
    pub async fn list_typed<K, U>(
        &self,
        scope: &Scope,
        keep: impl FnMut(K) -> Option<U>,
    ) -> Result<Vec<U>, Error>
    where
        K: Resource<DynamicType = ()> + DeserializeOwned,
    {
        let requests = requests::<K>(scope.namespace.as_deref());
        self.list(scope, |params| requests.list(params), keep).await
    }

    /// Fails with a conflict if the object has changed since it was read.
    pub async fn replace<K>(&self, object: &K) -> Result<(), Error>
    where
        K: Resource<DynamicType = ()> + Serialize,
    {
        let (namespace, name) = (object.meta().namespace.as_deref(), object.name_any());
        let params = PostParams { field_manager: Some(FIELD_MANAGER.to_owned()), dry_run: false };
        let request =
            requests::<K>(namespace).replace(&name, &params, serde_json::to_vec(object)?)?;
        self.call::<IgnoredAny>(request).await.map(drop)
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
