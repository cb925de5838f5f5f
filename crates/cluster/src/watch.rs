//! Follows objects as they change, keeping only the narrow view.

use std::borrow::Cow;
use std::future::ready;

use futures::{Stream, StreamExt};
use helmfence_core::prelude::*;
use kube::api::ObjectMeta;
use kube::core::DynamicResourceScope;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Resource};
use serde::Deserialize;

use crate::{Arc, Cluster, Error, Scope, Typed};

/// kube buffers a page three times over, so this is smaller than that of a plain listing.
pub(crate) const PAGE_SIZE: u32 = 100;
/// How often a watch starts again from where it was, which replaces a connection that has gone quiet.
pub(crate) const RENEWAL: std::time::Duration = std::time::Duration::from_secs(30);

/// An [`Object`] with the few metadata fields that kube's watcher and cache go by.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Object")]
pub struct Watched {
    metadata: ObjectMeta,
    pub object: Arc<Object>,
}

impl From<Object> for Watched {
    fn from(object: Object) -> Self {
        let metadata = ObjectMeta {
            name: Some(object.id.name.clone()),
            namespace: Some(object.id.namespace.clone()),
            resource_version: Some(object.resource_version.clone()),
            ..ObjectMeta::default()
        };
        // A clone has no spare capacity, and a cache keeps thousands of these.
        Self { metadata, object: Arc::new(object.clone()) }
    }
}

impl Resource for Watched {
    type DynamicType = Kind;
    type Scope = DynamicResourceScope;

    fn kind(kind: &Kind) -> Cow<'_, str> {
        kind.name().into()
    }

    fn group(kind: &Kind) -> Cow<'_, str> {
        kind.group().into()
    }

    fn version(kind: &Kind) -> Cow<'_, str> {
        kind.version().into()
    }

    fn plural(kind: &Kind) -> Cow<'_, str> {
        kind.plural().into()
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
    pub fn watch(
        &self,
        kind: &Kind,
        scope: &Scope,
    ) -> impl Stream<Item = watcher::Result<Event<Watched>>> + Send + use<> {
        let api = match &scope.namespace {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, kind),
            None => Api::all_with(self.client.clone(), kind),
        };
        let config = watcher::Config {
            label_selector: scope.labels.clone(),
            field_selector: scope.fields.clone(),
            ..config().page_size(PAGE_SIZE)
        };
        let kind = kind.clone();
        watcher::watcher(api, config)
            .default_backoff()
            .modify(move |it: &mut Watched| Arc::make_mut(&mut it.object).id.kind = kind.clone())
    }

    /// The same for all objects of one of Kubernetes' own kinds, with its errors logged.
    pub fn watch_typed<K: Typed>(&self) -> impl Stream<Item = Event<K>> + Send + use<K> {
        logged(Api::all(self.client.clone()), config().page_size(PAGE_SIZE))
    }

    /// The present state of one object, and then every later one. The only error is a refusal by RBAC.
    pub fn follow(
        &self,
        id: &ObjectId,
    ) -> impl Stream<Item = Result<Sighting, Error>> + Send + use<> {
        let scope =
            Scope::namespace(Some(&id.namespace)).with_fields(format!("metadata.name={}", id.name));
        let (mut listed, own) = (None, |it: Watched| Arc::unwrap_or_clone(it.object));
        self.watch(&id.kind, &scope).filter_map(move |event| {
            ready(match event.map_err(Error::from) {
                Ok(Event::Init) => listed.take().and(None),
                Ok(Event::InitApply(it)) => listed.replace(Sighting::Present(own(it))).and(None),
                Ok(Event::InitDone) => Some(Ok(listed.take().unwrap_or(Sighting::Gone(None)))),
                Ok(Event::Apply(it)) => Some(Ok(Sighting::Present(own(it)))),
                Ok(Event::Delete(it)) => Some(Ok(Sighting::Gone(Some(own(it))))),
                Err(error) if error.is_forbidden() => Some(Err(error)),
                Err(error) => {
                    tracing::warn!(%error, "the watch failed, and starts again");
                    None
                }
            })
        })
    }
}

fn config() -> watcher::Config {
    watcher::Config::default().timeout(RENEWAL.as_secs() as u32)
}

pub(crate) fn logged<K: Typed>(
    api: Api<K>,
    config: watcher::Config,
) -> impl Stream<Item = Event<K>> {
    let log =
        |error| tracing::warn!(error = %Error::from(error), "cannot watch {}", K::plural(&()));
    watcher::watcher(api, config)
        .default_backoff()
        .filter_map(move |it| ready(it.map_err(log).ok()))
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
