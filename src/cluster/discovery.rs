//! Objects of any kind, found by the names that kubectl accepts.

use kube::api::GetParams;
use kube::client::APIGroupDiscoveryList;
use kube::core::Request;
use serde_json::Value;

use super::error::found;
use super::{Cluster, Error};

const AGGREGATED_DISCOVERY: &str =
    "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

/// A kind that the cluster serves, at its preferred version.
#[derive(Clone, Debug)]
pub struct ApiKind {
    /// Empty for the core group.
    pub group: String,
    pub version: String,
    pub kind: String,
    pub plural: String,
    pub short_names: Vec<String>,
    pub is_namespaced: bool,
}

impl ApiKind {
    /// Whether `name` is its kind, plural or short name, alone or followed by `.GROUP`.
    pub fn answers_to(&self, name: &str) -> bool {
        let (name, group) =
            name.split_once('.').map_or((name, None), |(name, group)| (name, Some(group)));
        let mut names = [&self.kind, &self.plural].into_iter().chain(&self.short_names);
        names.any(|known| known.eq_ignore_ascii_case(name))
            && group.is_none_or(|group| group == self.group)
    }

    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.group == group && self.kind == kind
    }

    /// A namespace is ignored for a kind that has none.
    pub(super) fn requests(&self, namespace: Option<&str>) -> Request {
        let Self { group, version, plural, .. } = self;
        let root = if group.is_empty() { "/api".to_owned() } else { format!("/apis/{group}") };
        match namespace.filter(|_| self.is_namespaced) {
            Some(namespace) => {
                Request::new(format!("{root}/{version}/namespaces/{namespace}/{plural}"))
            }
            None => Request::new(format!("{root}/{version}/{plural}")),
        }
    }
}

impl Cluster {
    /// Every kind, in kubectl's order of preference: the core group first.
    pub async fn kinds(&self) -> Result<Vec<ApiKind>, Error> {
        let mut kinds: Vec<ApiKind> = Vec::new();
        for root in ["/api", "/apis"] {
            let request = http::Request::get(root)
                .header(http::header::ACCEPT, AGGREGATED_DISCOVERY)
                .body(Vec::new());
            let request = request.map_err(kube::core::request::Error::BuildRequest)?;
            for discovered in self.call::<APIGroupDiscoveryList>(request).await?.items {
                let group =
                    discovered.metadata.and_then(|metadata| metadata.name).unwrap_or_default();
                let first_of_group = kinds.len();
                for version in discovered.versions {
                    for resource in version.resources {
                        let plural = resource.resource.unwrap_or_default();
                        if kinds[first_of_group..]
                            .iter()
                            .any(|preferred| preferred.plural == plural)
                        {
                            continue;
                        }
                        kinds.push(ApiKind {
                            group: group.clone(),
                            version: version.version.clone().unwrap_or_default(),
                            kind: resource
                                .response_kind
                                .and_then(|response| response.kind)
                                .unwrap_or_default(),
                            plural,
                            short_names: resource.short_names,
                            is_namespaced: resource.scope.as_deref() == Some("Namespaced"),
                        });
                    }
                }
            }
        }
        Ok(kinds)
    }

    /// The whole object, which may hold secrets.
    pub async fn object(
        &self,
        kind: &ApiKind,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Option<Value>, Error> {
        found(self.call(kind.requests(namespace).get(name, &GetParams::default())?).await)
    }
}
