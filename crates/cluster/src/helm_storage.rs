//! Reads Helm's storage: the Secrets that Helm labels as its own.

use std::collections::BTreeMap;

use helmfence_core::flux::helmrelease::storage::Record;
use helmfence_core::prelude::*;
use k8s_openapi::api::core::v1::Secret;

use crate::{Cluster, Error, Scope};

impl Cluster {
    /// The newest revision of every Helm release that is not uninstalled.
    pub async fn helm_releases(&self, namespace: Option<&str>) -> Result<Vec<Record>, Error> {
        self.newest_records(Scope::namespace(namespace).labelled("owner=helm")).await
    }

    /// The newest revision of one Helm release, unless that is uninstalled.
    pub async fn helm_record(&self, target: &HelmTarget) -> Result<Option<Record>, Error> {
        self.helm_record_at(&target.storage_namespace, &target.release_name, None).await
    }

    /// The same, as it was at some Secret's version.
    pub async fn helm_record_at(
        &self,
        storage_namespace: &str,
        release_name: &str,
        resource_version: Option<String>,
    ) -> Result<Option<Record>, Error> {
        let stored = Scope { resource_version, ..Scope::namespace(Some(storage_namespace)) };
        let scope = stored.labelled(format!("owner=helm,name={release_name}"));
        Ok(self.newest_records(scope).await?.pop())
    }

    /// It reads no Secret's data.
    async fn newest_records(&self, scope: Scope) -> Result<Vec<Record>, Error> {
        let revision = |secret: kube::api::ObjectMeta| {
            let mut labels = secret.labels?;
            Some(Record {
                storage_namespace: secret.namespace?,
                secret: secret.name?,
                release_name: labels.remove("name")?,
                status: labels.remove("status")?,
                version: labels.get("version")?.parse().ok()?,
            })
        };
        let all = self.list_metadata::<Secret, _>(&scope, revision).await?;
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
