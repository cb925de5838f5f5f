//! Follows HelmReleases as they change, keeping only the narrow view.

use std::borrow::Cow;

use futures::{Stream, StreamExt};
use k8s_openapi::NamespaceResourceScope;
use kube::api::ObjectMeta;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Resource};
use serde::Deserialize;

use super::{Cluster, Error, Scope};
use crate::kinds::helmrelease::{GROUP, KIND, PLURAL};
use crate::object::{Object, ObjectId};

/// kube buffers a page three times over, so this is smaller than that of a plain listing.
const PAGE_SIZE: u32 = 100;

/// An [`Object`] with the few metadata fields that kube's watcher and cache go by.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Object")]
pub struct Watched {
    metadata: ObjectMeta,
    pub release: Object,
}

impl From<Object> for Watched {
    fn from(release: Object) -> Self {
        let metadata = ObjectMeta {
            name: Some(release.id.name.clone()),
            namespace: Some(release.id.namespace.clone()),
            resource_version: Some(release.resource_version.clone()),
            ..ObjectMeta::default()
        };
        // A clone has no spare capacity, and a cache keeps thousands of these.
        Self { metadata, release: release.clone() }
    }
}

impl Resource for Watched {
    type DynamicType = ();
    type Scope = NamespaceResourceScope;

    fn kind((): &()) -> Cow<'_, str> {
        KIND.into()
    }

    fn group((): &()) -> Cow<'_, str> {
        GROUP.into()
    }

    fn version((): &()) -> Cow<'_, str> {
        "v2".into()
    }

    fn plural((): &()) -> Cow<'_, str> {
        PLURAL.into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

#[derive(Debug)]
pub enum Sighting {
    Present(Object),
    /// With its final state, unless it went while nobody was watching.
    Gone(Option<Object>),
}

impl Cluster {
    /// A listing and then every change. After an error it backs off and goes on by itself.
    pub fn watch_releases(
        &self,
        scope: &Scope,
    ) -> impl Stream<Item = Result<Event<Watched>, Error>> + Send + use<> {
        self.watch_release_events(scope).map(|event| event.map_err(Error::from))
    }

    pub(super) fn watch_release_events(
        &self,
        scope: &Scope,
    ) -> impl Stream<Item = watcher::Result<Event<Watched>>> + Send + use<> {
        let api = match &scope.namespace {
            Some(namespace) => Api::namespaced(self.client.clone(), namespace),
            None => Api::all(self.client.clone()),
        };
        let config = watcher::Config {
            label_selector: scope.labels.clone(),
            field_selector: scope.fields.clone(),
            ..watcher::Config::default().page_size(PAGE_SIZE)
        };
        watcher::watcher(api, config).default_backoff()
    }

    /// The present state of one release, and then every later one.
    pub fn follow_release(
        &self,
        id: &ObjectId,
    ) -> impl Stream<Item = Result<Sighting, Error>> + Send + use<> {
        let fields = Some(format!("metadata.name={}", id.name));
        let scope = Scope { namespace: Some(id.namespace.clone()), labels: None, fields };
        let mut listed = None;
        self.watch_releases(&scope).filter_map(move |event| {
            std::future::ready(match event {
                Ok(Event::Init) => listed.take().and(None),
                Ok(Event::InitApply(watched)) => listed.replace(watched.release).and(None),
                Ok(Event::InitDone) => {
                    Some(Ok(listed.take().map_or(Sighting::Gone(None), Sighting::Present)))
                }
                Ok(Event::Apply(watched)) => Some(Ok(Sighting::Present(watched.release))),
                Ok(Event::Delete(watched)) => Some(Ok(Sighting::Gone(Some(watched.release)))),
                Err(error) => Some(Err(error)),
            })
        })
    }
}

impl From<watcher::Error> for Error {
    fn from(error: watcher::Error) -> Self {
        use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
        match error {
            InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => error.into(),
            WatchError(status) => kube::Error::Api(status).into(),
            other => Self::Transport(other.to_string()),
        }
    }
}
