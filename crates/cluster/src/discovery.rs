//! Objects of any kind, found by the names that kubectl accepts.

use std::collections::HashSet;

use helmfence_core::prelude::*;
use kube::api::GetParams;
use kube::core::Request;
use serde_json::Value;

use crate::error::found;
use crate::{Cluster, Error, within};

/// A kind that the cluster serves, at its preferred version.
#[derive(Clone, Debug)]
pub struct ApiKind {
    pub kind: Kind,
    pub version: String,
    pub plural: String,
    pub short_names: Vec<String>,
    pub is_namespaced: bool,
    pub is_listable: bool,
}

/// In kubectl's order of preference: the core group first.
pub struct ApiKinds(pub Vec<ApiKind>);

impl ApiKinds {
    pub fn get(&self, kind: &Kind) -> Option<&ApiKind> {
        self.0.iter().find(|it| it.kind == *kind)
    }

    /// By its kind, plural or short name, alone or followed by `.GROUP`.
    pub fn called(&self, name: &str) -> Option<&ApiKind> {
        let (name, group) = name.split_once('.').map_or((name, None), |(it, of)| (it, Some(of)));
        self.0.iter().filter(|it| group.is_none_or(|group| group == it.kind.group())).find(|it| {
            let mut names = [it.kind.name(), &it.plural]
                .into_iter()
                .chain(it.short_names.iter().map(String::as_str));
            names.any(|known| known.eq_ignore_ascii_case(name))
        })
    }
}

impl ApiKind {
    /// For a kind that helmfence has code for.
    pub(super) fn of(kind: &Kind) -> Self {
        Self {
            kind: kind.clone(),
            version: kind.version().into(),
            plural: kind.plural().into(),
            short_names: Vec::new(),
            is_namespaced: kind.is_namespaced(),
            is_listable: true,
        }
    }

    pub(super) fn is_defined_by(&self, crd: &ObjectId) -> bool {
        crd.name == format!("{}.{}", self.plural, self.kind.group())
    }

    /// A namespace is ignored for a kind that has none.
    pub(super) fn requests(&self, namespace: Option<&str>) -> Request {
        let (group, Self { version, plural, .. }) = (self.kind.group(), self);
        let root = if group.is_empty() { "/api".to_owned() } else { format!("/apis/{group}") };
        let place = namespace.filter(|_| self.is_namespaced).map(|it| format!("/namespaces/{it}"));
        Request::new(format!("{root}/{version}{}/{plural}", place.unwrap_or_default()))
    }
}

impl Cluster {
    /// As they were when first asked for, which suits a command and not the server.
    pub async fn known_kinds(&self) -> Result<&ApiKinds, Error> {
        self.known_kinds.get_or_try_init(|| self.kinds()).await
    }

    pub async fn kinds(&self) -> Result<ApiKinds, Error> {
        let Self { client, timeout, .. } = self;
        let core =
            self.retry(|| within(*timeout, client.list_core_api_versions_aggregated())).await?;
        let others = self.retry(|| within(*timeout, client.list_api_groups_aggregated())).await?;
        let (mut kinds, mut seen) = (Vec::new(), HashSet::new());
        for discovered in core.items.into_iter().chain(others.items) {
            let group = discovered.metadata.and_then(|it| it.name).unwrap_or_default();
            for served in discovered.versions {
                kinds.extend(served.resources.into_iter().map(|resource| ApiKind {
                    version: served.version.clone().unwrap_or_default(),
                    kind: Kind::of(
                        &group,
                        &resource.response_kind.and_then(|it| it.kind).unwrap_or_default(),
                    ),
                    plural: resource.resource.unwrap_or_default(),
                    short_names: resource.short_names,
                    is_namespaced: resource.scope.as_deref() == Some("Namespaced"),
                    is_listable: resource.verbs.iter().any(|verb| verb == "list"),
                }));
            }
        }
        kinds.retain(|kind| seen.insert((kind.kind.group().to_owned(), kind.plural.clone())));
        Ok(ApiKinds(kinds))
    }

    /// The whole object, which may hold secrets. `None` also where its kind does not exist.
    pub async fn object(
        &self,
        kinds: &ApiKinds,
        id: &ObjectId,
        version: Option<&str>,
    ) -> Result<Option<Value>, Error> {
        let Some(kind) = kinds.get(&id.kind) else { return Ok(None) };
        let kind = ApiKind { version: version.unwrap_or(&kind.version).into(), ..kind.clone() };
        self.get_at(kind.requests(Some(&id.namespace)), &id.name).await
    }

    /// An object with nothing but its `metadata`.
    pub async fn metadata_of(
        &self,
        kind: &ApiKind,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Value>, Error> {
        found(
            self.call(kind.requests(Some(namespace)).get_metadata(name, &GetParams::default())?)
                .await,
        )
    }
}
