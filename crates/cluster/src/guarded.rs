//! Reads and writes the kinds that helmfence knows. Every write is tied to the version that was read.

use helmfence_core::chart::FIELD_MANAGER;
use helmfence_core::flux::helmrelease::chart::ChartSource;
use helmfence_core::kind::{HELM_GROUP, SOURCE_GROUP};
use helmfence_core::prelude::*;
use helmfence_core::text::clean_json;
use kube::api::{GetParams, Patch, PatchParams, Preconditions};
use kube::core::Request;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::error::found;
use crate::objects::under;
use crate::{ApiKind, Cluster, Error, Scope};

pub(crate) fn requests_for(kind: &Kind, namespace: Option<&str>) -> Request {
    ApiKind::of(kind).requests(namespace)
}

fn at(id: &ObjectId) -> Request {
    requests_for(&id.kind, Some(&id.namespace))
}

impl Cluster {
    /// Of a kind that helmfence has no code for, only the metadata is asked for: it may be a Secret.
    pub async fn read(&self, id: &ObjectId) -> Result<Option<Object>, Error> {
        let Some(at) = self.locate(id).await? else { return Ok(None) };
        let get = if let Kind::Other(_) = id.kind { Request::get_metadata } else { Request::get };
        found(self.view(id, get(&at, &id.name, &GetParams::default())?).await)
    }

    async fn view(&self, id: &ObjectId, request: http::Request<Vec<u8>>) -> Result<Object, Error> {
        Ok(Object { id: id.clone(), ..self.call(request).await? })
    }

    /// At most fifty. Without the CRD there are none.
    pub(crate) async fn first_page(
        &self,
        kind: &Kind,
        namespace: Option<&str>,
    ) -> Result<Vec<Object>, Error> {
        let request =
            requests_for(kind, namespace).list(&kube::api::ListParams::default().limit(50))?;
        let page: Option<crate::objects::Page<Object>> = found(self.call(request).await)?;
        Ok(page.and_then(|it| it.items).unwrap_or_default())
    }

    /// The metadata of at most fifty, from all namespaces.
    pub(crate) async fn first_metadata_page(&self, served: &ApiKind) -> Result<Vec<Object>, Error> {
        let request =
            served.requests(None).list_metadata(&kube::api::ListParams::default().limit(50))?;
        let page: Option<crate::objects::Page<Object>> = found(self.call(request).await)?;
        let mut objects = page.and_then(|it| it.items).unwrap_or_default();
        objects.iter_mut().for_each(|object| object.id.kind = served.kind.clone());
        Ok(objects)
    }

    /// What `keep` makes of the metadata of any kind's objects. A kind that cannot be listed at all has none.
    pub async fn metadata_listing<T>(
        &self,
        kind: &ApiKind,
        scope: Scope,
        keep: fn(Object) -> Option<T>,
    ) -> Result<Vec<T>, Error> {
        let requests = kind.requests(scope.namespace.as_deref());
        let view =
            |it: Object| keep(Object { id: ObjectId { kind: kind.kind.clone(), ..it.id }, ..it });
        match self.list(&scope, |params| requests.list_metadata(params), view).await {
            Err(error) if error.code() == Some(http::StatusCode::METHOD_NOT_ALLOWED) => {
                Ok(Vec::new())
            }
            listed => Ok(found(listed)?.unwrap_or_default()),
        }
    }

    /// Before Flux 2.6, an OCIRepository is served only as `v1beta2`.
    pub async fn chart_source(&self, id: &ObjectId) -> Result<Option<ChartSource>, Error> {
        let earlier = Request::new(at(id).url_path.replacen("/v1/", "/v1beta2/", 1));
        match self.get_at(at(id), &id.name).await? {
            None => self.get_at(earlier, &id.name).await,
            source => Ok(source),
        }
    }

    pub async fn releases(&self, scope: &Scope) -> Result<Vec<Object>, Error> {
        self.select(&Kind::HelmRelease, scope, Some).await
    }

    /// What `keep` makes of the objects in scope. Without the CRD there are none.
    pub async fn select<T>(
        &self,
        kind: &Kind,
        scope: &Scope,
        mut keep: impl FnMut(Object) -> Option<T>,
    ) -> Result<Vec<T>, Error> {
        let requests = requests_for(kind, scope.namespace.as_deref());
        let keep = |mut object: Object| {
            // The items of a built-in kind's list do not name their kind.
            object.id.kind = kind.clone();
            keep(object)
        };
        Ok(found(self.list(scope, |params| requests.list(params), keep).await)?.unwrap_or_default())
    }

    /// A JSON patch from `read` to `wanted`.
    pub async fn patch(
        &self,
        read: &Object,
        wanted: &Object,
        manager: &str,
    ) -> Result<Object, Error> {
        let (params, patch) = (under(manager), Patch::<()>::Json(read.guarded_patch_to(wanted)));
        let at = self.locate(&read.id).await?.unwrap_or_else(|| at(&read.id));
        let request = match read.id.kind {
            Kind::Other(_) => at.patch_metadata(&read.id.name, &params, &patch),
            _ => at.patch(&read.id.name, &params, &patch),
        };
        self.view(&read.id, request?).await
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
        let entries = || wanted.managers.iter().filter(|entry| entry.manager == manager);
        let is_owned = |key: &String| entries().any(|entry| entry.annotations.contains(key));
        let mut annotations = wanted.annotations.clone();
        annotations.retain(|key, value| is_owned(key) || read.annotations.get(key) != Some(value));
        let patch = Patch::Apply(json!({
            "apiVersion": read.id.kind.api_version(),
            "kind": read.id.kind.name(),
            "metadata": {
                "name": read.id.name,
                "namespace": read.id.namespace,
                "uid": read.uid,
                "resourceVersion": read.resource_version,
                "annotations": annotations,
            },
            "spec": {"suspend": true},
        }));
        let params = PatchParams::apply(manager).force();
        // An Apply is read as YAML, which allows fewer raw characters than JSON does.
        let clean = |body: Vec<u8>| clean_json(&String::from_utf8_lossy(&body)).as_bytes().to_vec();
        self.call(at(&read.id).patch(&read.id.name, &params, &patch)?.map(clean)).await
    }

    /// Has its controller look at it now. A HelmRelease that has used up its retries gets new ones.
    pub async fn request_reconcile(&self, id: &ObjectId) -> Result<(), Error> {
        let token = Timestamp::now().to_string();
        let mut annotations = json!({"reconcile.fluxcd.io/requestedAt": token});
        if id.kind == Kind::HelmRelease {
            annotations["reconcile.fluxcd.io/resetAt"] = token.into();
        }
        let patch = Patch::Merge(json!({"metadata": {"annotations": annotations}}));
        found(self.call::<IgnoredAny>(at(id).patch(&id.name, &under(FIELD_MANAGER), &patch)?).await)
            .map(drop)
    }

    /// As Flux prunes, without waiting.
    pub async fn delete(&self, read: &Object) -> Result<(), Error> {
        let Some(at) = self.locate(&read.id).await? else { return Ok(()) };
        let (uid, resource_version) = (Some(read.uid.clone()), Some(read.resource_version.clone()));
        self.delete_at(at, &read.id.name, Preconditions { uid, resource_version }, false).await
    }

    /// `None` for a kind that the cluster does not serve.
    async fn locate(&self, id: &ObjectId) -> Result<Option<Request>, Error> {
        // Which version of a source is served depends on Flux's.
        if !matches!(id.kind, Kind::Other(_)) && id.kind.group() != SOURCE_GROUP {
            return Ok(Some(at(id)));
        }
        Ok(self.known_kinds().await?.get(&id.kind).map(|kind| kind.requests(Some(&id.namespace))))
    }
}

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
        let group = Request::new(format!("/apis/{HELM_GROUP}"));
        Ok(self.get_at::<IgnoredAny>(group, version).await?.is_some())
    }

    pub async fn apply_manifest(&self, apply: Apply<'_>) -> Result<Object, Error> {
        let Apply { id, version, force, dry_run, .. } = apply;
        let path = format!("/apis/{HELM_GROUP}/{version}/namespaces/{}/helmreleases", id.namespace);
        let params = PatchParams { force, dry_run, ..PatchParams::apply(apply.manager) };
        self.call(Request::new(path).patch(&id.name, &params, &Patch::Apply(apply.object))?).await
    }
}
