//! The server's watches of Secrets, and what it looks up when one is deleted.

use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt};
use helmfence_core::chart::{FIELD_MANAGER, SECRET_WATCH};
use helmfence_core::name;
use helmfence_core::prelude::*;
use helmfence_core::secrets::{Exception, NAMESPACE_LABEL, Position, Secret};
use helmfence_core::volumes::Claim;
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIResourceList, OwnerReference};
use kube::Api;
use kube::api::{ListParams, PartialObjectMeta, Patch, WatchEvent, WatchParams};
use kube::core::{ObjectList, Request};
use kube::runtime::watcher::{self, Event};
use serde::de::IgnoredAny;
use serde_json::json;

use crate::error::found;
use crate::objects::{requests, under};
use crate::watch::{PAGE_SIZE, RENEWAL, logged};
use crate::{ApiKind, Cluster, Error, Scope, Typed, within};

/// One event of the watch.
pub struct Change {
    pub resource_version: String,
    /// In its final state.
    pub deleted: Option<Secret>,
    pub created: Option<ObjectId>,
}

impl Cluster {
    /// What happens to Secrets after a version, with no first listing. It ends after half a minute. The
    /// error is a 410 where the API server no longer remembers that version.
    pub async fn watch_secrets(
        &self,
        since: &str,
    ) -> Result<BoxStream<'static, Result<Change, Error>>, Error> {
        // So Helm's storage, with its values, never reaches the server.
        let types = Exception::TYPES.map(|name| format!("type!={name}")).join(",");
        let params = WatchParams::default().fields(&types).timeout(RENEWAL.as_secs() as u32);
        let api = Api::<Secret>::all(self.client.clone());
        let events = within(self.timeout, api.watch(&params, since)).await?.boxed();
        let changes = stream::unfold(events, async |mut events| {
            let event = within(RENEWAL * 3 / 2, async { events.next().await.transpose() }).await;
            Some((event.transpose()?.and_then(change), events))
        });
        Ok(changes.fuse().boxed())
    }

    /// The present moment, for a watch to start from.
    pub async fn secret_position_now(&self, home: &str) -> Result<Position, Error> {
        let resource_version = self.first_of::<Secret>(home).await?.metadata.resource_version;
        Ok(Position {
            resource_version: resource_version.unwrap_or_default(),
            time: Timestamp::now(),
        })
    }

    pub async fn stored_secret_position(&self, home: &str) -> Result<Option<Position>, Error> {
        let stored = self.get::<ConfigMap>(Some(home), SECRET_WATCH).await?;
        Ok(stored.and_then(|it| Position::read(&it.data?)))
    }

    pub async fn store_secret_position(
        &self,
        home: &str,
        position: &Position,
    ) -> Result<(), Error> {
        let (params, patch) =
            (under(FIELD_MANAGER), Patch::Merge(json!({"data": position.to_data()})));
        let request = requests::<ConfigMap>(Some(home)).patch(SECRET_WATCH, &params, &patch)?;
        self.call::<IgnoredAny>(request).await.map(drop)
    }

    /// A listing of the copies' metadata, and then every change.
    pub fn watch_kept_secrets(
        &self,
        home: &str,
    ) -> impl Stream<Item = Event<PartialObjectMeta<Secret>>> + Send + use<> {
        let config = watcher::Config::default().labels(NAMESPACE_LABEL).page_size(PAGE_SIZE);
        logged(Api::namespaced(self.client.clone(), home), config)
    }

    pub async fn has_claim(&self, namespace: &str) -> Result<bool, Error> {
        Ok(!self.first_of::<Claim>(namespace).await?.items.is_empty())
    }

    async fn first_of<K: Typed>(
        &self,
        namespace: &str,
    ) -> Result<ObjectList<PartialObjectMeta<K>>, Error> {
        let one = ListParams::default().limit(1);
        self.call(requests::<K>(Some(namespace)).list_metadata(&one)?).await
    }

    /// Whether it is there and is not being deleted. It lists, because the server may get few kinds.
    pub async fn is_owner_alive(
        &self,
        namespace: &str,
        owner: &OwnerReference,
    ) -> Result<bool, Error> {
        let Some(kind) = self.kind_of(owner).await? else { return Ok(false) };
        let at = kind.requests(Some(namespace));
        let named = Scope::default().with_fields(format!("metadata.name={}", owner.name));
        let alive = |it: PartialObjectMeta| {
            let is_it = it.metadata.uid.as_ref() == Some(&owner.uid);
            (is_it && it.metadata.deletion_timestamp.is_none()).then_some(())
        };
        let listing = found(self.list(&named, |params| at.list_metadata(params), alive).await)?;
        Ok(listing.is_some_and(|alive| !alive.is_empty()))
    }

    /// `None` where it is not served.
    async fn kind_of(&self, owner: &OwnerReference) -> Result<Option<ApiKind>, Error> {
        let (root, version) = match owner.api_version.split_once('/') {
            Some((group, version)) => (format!("/apis/{group}"), version),
            None => ("/api".to_owned(), &*owner.api_version),
        };
        // Anybody can write any text there, and it goes into a path.
        if !owner.api_version.splitn(2, '/').all(name::is_object) {
            return Ok(None);
        }
        let served: Option<APIResourceList> = self.get_at(Request::new(root), version).await?;
        let mut resources = served.into_iter().flat_map(|it| it.resources);
        let resource = resources.find(|it| it.kind == owner.kind && !it.name.contains('/'));
        Ok(resource.map(|resource| ApiKind {
            is_listable: resource.verbs.iter().any(|verb| verb == "list"),
            kind: Kind::of_manifest(&owner.api_version, &owner.kind),
            version: version.to_owned(),
            plural: resource.name,
            short_names: Vec::new(),
            is_namespaced: resource.namespaced,
        }))
    }
}

fn change(event: WatchEvent<Secret>) -> Result<Change, Error> {
    let version = |secret: &Secret| kube::ResourceExt::resource_version(secret).unwrap_or_default();
    let created = match &event {
        WatchEvent::Added(secret) => Some(secret.id()),
        _ => None,
    };
    let (resource_version, deleted) = match event {
        WatchEvent::Added(secret) | WatchEvent::Modified(secret) => (version(&secret), None),
        WatchEvent::Deleted(secret) => (version(&secret), Some(secret)),
        WatchEvent::Bookmark(bookmark) => (bookmark.metadata.resource_version, None),
        WatchEvent::Error(status) => return Err(kube::Error::Api(status).into()),
    };
    Ok(Change { resource_version, deleted, created })
}
