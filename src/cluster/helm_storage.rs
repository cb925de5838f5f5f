//! Reads Helm's storage: the Secrets that Helm labels as its own.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Secret;
use kube::core::PartialObjectMeta;

use super::objects::requests;
use super::{Cluster, Error, Scope};

/// The newest revision of a Helm release, as its Secret's labels describe it.
#[derive(Clone, Debug)]
pub struct Newest {
    pub storage_namespace: String,
    pub release_name: String,
    pub secret: String,
    pub status: String,
    version: u64,
}

impl Cluster {
    /// Every Helm release that is not uninstalled. It reads no Secret's data.
    pub async fn helm_releases(&self, namespace: Option<&str>) -> Result<Vec<Newest>, Error> {
        let requests = requests::<Secret>(namespace);
        let scope = Scope { labels: Some("owner=helm".to_owned()), ..Scope::default() };
        let revision = |secret: PartialObjectMeta<Secret>| {
            let mut labels = secret.metadata.labels?;
            Some(Newest {
                storage_namespace: secret.metadata.namespace?,
                secret: secret.metadata.name?,
                release_name: labels.remove("name")?,
                status: labels.remove("status")?,
                version: labels.get("version")?.parse().ok()?,
            })
        };
        let mut all = self.list(&scope, |params| requests.list_metadata(params), revision).await?;
        all.sort_by_key(|revision| revision.version);
        let newest = BTreeMap::from_iter(all.into_iter().map(|revision| {
            ((revision.storage_namespace.clone(), revision.release_name.clone()), revision)
        }));
        Ok(newest.into_values().filter(|revision| revision.status != "uninstalled").collect())
    }

    /// What [`crate::helmrelease::storage::decode`] takes. It holds the release's values.
    pub async fn helm_data(&self, newest: &Newest) -> Result<Option<Vec<u8>>, Error> {
        let secret = self.get::<Secret>(Some(&newest.storage_namespace), &newest.secret).await?;
        let data = |secret: Secret| Some(secret.data?.remove("release")?.0);
        Ok(secret.map(|secret| data(secret).unwrap_or_default()))
    }
}
