//! Reads Helm's storage: the Secrets that Helm labels as its own.

use std::collections::BTreeMap;

use helmfence_core::flux::helmrelease::storage::Record;
use helmfence_core::prelude::*;
use k8s_openapi::api::core::v1::Secret;
use kube::core::PartialObjectMeta;

use crate::objects::requests;
use crate::{Cluster, Error, Scope};

impl Cluster {
    /// The newest revision of every Helm release that is not uninstalled.
    pub async fn helm_releases(&self, namespace: Option<&str>) -> Result<Vec<Record>, Error> {
        self.newest_records(namespace, "owner=helm".to_owned()).await
    }

    /// The newest revision of one Helm release, unless that is uninstalled.
    pub async fn helm_record(&self, target: &HelmTarget) -> Result<Option<Record>, Error> {
        let labels = format!("owner=helm,name={}", target.release_name);
        Ok(self.newest_records(Some(&target.storage_namespace), labels).await?.pop())
    }

    /// It reads no Secret's data.
    async fn newest_records(
        &self,
        namespace: Option<&str>,
        labels: String,
    ) -> Result<Vec<Record>, Error> {
        let requests = requests::<Secret>(namespace);
        let scope = Scope { labels: Some(labels), ..Scope::default() };
        let revision = |secret: PartialObjectMeta<Secret>| {
            let mut labels = secret.metadata.labels?;
            Some(Record {
                storage_namespace: secret.metadata.namespace?,
                secret: secret.metadata.name?,
                release_name: labels.remove("name")?,
                status: labels.remove("status")?,
                version: labels.get("version")?.parse().ok()?,
            })
        };
        let all = self.list(&scope, |params| requests.list_metadata(params), revision).await?;
        let key = |it: Record| ((it.storage_namespace.clone(), it.release_name.clone()), it);
        let newest = BTreeMap::from_iter(all.into_iter().sorted_by_key(|it| it.version).map(key));
        Ok(newest.into_values().filter(|revision| revision.status != "uninstalled").collect())
    }

    /// What [`helmfence_core::flux::helmrelease::storage::decode`] takes. It holds the release's values.
    pub async fn helm_data(&self, newest: &Record) -> Result<Option<Vec<u8>>, Error> {
        let secret = self.get::<Secret>(Some(&newest.storage_namespace), &newest.secret).await?;
        let data = |secret: Secret| Some(secret.data?.remove("release")?.0);
        Ok(secret.map(|secret| data(secret).unwrap_or_default()))
    }
}
