//! Reads and writes the copies of deleted Secrets. `home` is helmfence's namespace.

mod watch;

use helmfence_core::chart::FIELD_MANAGER;
use helmfence_core::prelude::*;
use helmfence_core::secrets::{KeptSecret, NAMESPACE_LABEL, Secret};
use kube::api::{PartialObjectMeta, Patch, Preconditions};
use serde_json::{Map, json};
pub use watch::Change;

use crate::objects::{posting, requests, under};
use crate::{Cluster, Error, Scope};

impl Cluster {
    /// Those of one namespace or of all, oldest first. It reads no data. `None` for somebody who may
    /// not list them, such as a tenant.
    pub async fn kept_secrets(
        &self,
        home: &str,
        namespace: Option<&str>,
    ) -> Result<Option<Vec<KeptSecret>>, Error> {
        let selector = match namespace {
            Some(namespace) => format!("{NAMESPACE_LABEL}={namespace}"),
            None => NAMESPACE_LABEL.to_owned(),
        };
        let scope = Scope::namespace(Some(home)).labelled(selector);
        let mut kept = match self.list_metadata::<Secret, _>(&scope, |it| KeptSecret::of(&it)).await
        {
            Err(error) if error.is_forbidden() => return Ok(None),
            listing => listing?,
        };
        kept.sort_by_key(|it| (it.saved.created_at, it.saved.deleted_at));
        Ok(Some(kept))
    }

    /// The copy with its data.
    pub async fn kept_secret_data(
        &self,
        home: &str,
        kept: &KeptSecret,
    ) -> Result<Option<Secret>, Error> {
        self.get(Some(home), &kept.name).await
    }

    /// Whether it was stored now. One that is there already stays as it is.
    pub async fn keep_secret(
        &self,
        home: &str,
        kept: &KeptSecret,
        original: &Secret,
    ) -> Result<bool, Error> {
        match self.put_secret(&kept.to_copy(original, home), false).await {
            Err(error) if error.is_conflict() => Ok(false),
            created => created.map(|()| true),
        }
    }

    /// Stores its marks. Fails with a conflict if the copy has changed since it was read.
    pub async fn update_kept_secret(
        &self,
        home: &str,
        kept: &KeptSecret,
    ) -> Result<KeptSecret, Error> {
        let marks = Map::from_iter(kept.marks().map(|(key, value)| (key.to_owned(), json!(value))));
        let mut metadata = json!({"annotations": marks});
        if let Some(version) = &kept.resource_version {
            metadata["resourceVersion"] = json!(version);
        }
        let (params, patch) = (under(FIELD_MANAGER), Patch::Merge(json!({"metadata": metadata})));
        let request = requests::<Secret>(Some(home)).patch_metadata(&kept.name, &params, &patch)?;
        let mut updated = kept.clone();
        updated.resource_version =
            self.call::<PartialObjectMeta<Secret>>(request).await?.metadata.resource_version;
        Ok(updated)
    }

    /// Fails with a conflict if the copy has changed since it was read. One that is gone is no error.
    pub async fn purge_kept_secret(&self, home: &str, kept: &KeptSecret) -> Result<(), Error> {
        self.delete_copy(home, &kept.name, kept.resource_version.clone()).await
    }

    /// The same by its name and version.
    pub async fn delete_copy(
        &self,
        home: &str,
        name: &str,
        resource_version: Option<String>,
    ) -> Result<(), Error> {
        let only_this = Preconditions { uid: None, resource_version };
        self.delete_at(requests::<Secret>(Some(home)), name, only_this, false).await
    }

    /// Creates it, or replaces the version that it was read at. No error has any of its values.
    pub async fn put_secret(&self, secret: &Secret, dry_run: bool) -> Result<(), Error> {
        let (at, params) = (requests::<Secret>(Some(secret.namespace())), posting(dry_run));
        let body = serde_json::to_vec(secret)?;
        let request = match kube::ResourceExt::resource_version(secret) {
            Some(_) => at.replace(secret.name(), &params, body)?,
            None => at.create(&params, body)?,
        };
        // A warning can quote the object too.
        let (original, on_warning) = (secret.clone(), self.on_warning.clone());
        let cluster = self.with_warnings(move |text| on_warning(&original.hide_values_in(text)));
        match cluster.call::<serde::de::IgnoredAny>(request).await {
            Err(Error::Api { code, message, retry_after }) => {
                Err(Error::Api { code, message: secret.hide_values_in(&message), retry_after })
            }
            other => other.map(drop),
        }
    }
}
