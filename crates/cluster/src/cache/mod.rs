//! The cluster's HelmReleases and Kustomizations, its namespaces and its labelled claims, in the
//! narrow view, kept current by a watch each.

mod delete_context;
mod freshness;

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;

use freshness::Freshness;
use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use futures::future::join_all;
use futures::{FutureExt, StreamExt};
use helmfence_core::graph::{Graph, NamespaceIndex, trim_inventory};
use helmfence_core::prelude::*;
use kube::runtime::WatchStreamExt;
use kube::runtime::reflector::store::Writer;
use kube::runtime::reflector::{ObjectRef, Store};
use kube::runtime::watcher::Event;

use crate::{Cluster, Error, Scope, Watched};

#[derive(Clone)]
pub struct Cache {
    cluster: Cluster,
    policy: Arc<Policy>,
    shelves: Arc<HashMap<Kind, Shelf>>,
    index: Arc<parking_lot::Mutex<NamespaceIndex>>,
}

struct Shelf {
    /// Empty until the first listing is complete.
    store: Store<Watched>,
    freshness: Arc<Freshness>,
    subscribers: parking_lot::Mutex<Vec<UnboundedSender<Watched>>>,
}

impl Cache {
    /// The future fills it, and never ends.
    pub fn watch(
        cluster: &Cluster,
        policy: &Arc<Policy>,
    ) -> (Self, impl Future<Output = ()> + use<>) {
        let writers = Vec::from_iter(CACHED.iter().map(|kind| (kind, Writer::new(kind.clone()))));
        let shelves = writers.iter().map(|(kind, writer)| {
            let (freshness, subscribers) = Default::default();
            ((*kind).clone(), Shelf { store: writer.as_reader(), freshness, subscribers })
        });
        let cache = Self {
            cluster: cluster.clone(),
            policy: policy.clone(),
            shelves: Arc::new(shelves.collect()),
            index: Arc::default(),
        };
        let watches =
            join_all(writers.into_iter().map(|(kind, writer)| cache.clone().fill(kind, writer)));
        (cache, watches.map(drop))
    }

    async fn fill(self, kind: &Kind, writer: Writer<Watched>) {
        let shelf = &self.shelves[kind];
        let labels = (*kind == Kind::VolumeClaim).then(|| PROTECT_LABEL.to_owned());
        let events = shelf
            .freshness
            .observing(&self.cluster)
            .watch(kind, &Scope { labels, ..Scope::default() });
        let trim = |it: &mut Watched| trim_inventory(Arc::make_mut(&mut it.object), &self.policy);
        let announce = |watched: &Watched| {
            shelf.subscribers.lock().retain(|it| it.unbounded_send(watched.clone()).is_ok())
        };
        let mut events = pin!(events.modify(trim).reflect(writer));
        while let Some(event) = events.next().await {
            match event.map_err(Error::from) {
                Ok(Event::Apply(watched)) => {
                    self.index.lock().insert(watched.object.clone());
                    announce(&watched);
                }
                Ok(Event::Delete(watched)) => self.index.lock().remove(&watched.object.id),
                // Only now does the cache have what a new listing found.
                Ok(Event::InitDone) => {
                    self.index.lock().replace(kind, self.all(kind));
                    shelf.freshness.note_listed();
                    for watched in shelf.store.state() {
                        announce(&watched);
                        // So that no queue holds a copy of them all.
                        tokio::task::consume_budget().await;
                    }
                }
                Ok(Event::Init) => shelf.freshness.note_listing(),
                Ok(Event::InitApply(_)) => {}
                // Flux, or this part of it, is not installed.
                Err(error) if error.is_not_found() => shelf.freshness.note_listed(),
                Err(error) => tracing::warn!(%error, "cannot watch {kind}s"),
            }
        }
    }

    /// Whether every kind has been listed once.
    pub fn is_filled(&self) -> bool {
        self.shelves.values().all(|it| it.freshness.is_filled())
    }

    /// Whether some kind may have changed without the cache knowing.
    pub fn is_stale(&self) -> bool {
        !self.shelves.values().all(|it| it.freshness.is_current())
    }

    pub fn get(&self, id: &ObjectId) -> Option<Arc<Object>> {
        let key = ObjectRef::new_with(&id.name, id.kind.clone()).within(&id.namespace);
        Some(self.shelves.get(&id.kind)?.store.get(&key)?.object.clone())
    }

    /// For a controller: the objects of one kind as they change from now on, and their store.
    pub fn subscribe(&self, kind: &Kind) -> (UnboundedReceiver<Watched>, Store<Watched>) {
        let (shelf, (sender, changes)) = (&self.shelves[kind], unbounded());
        shelf.subscribers.lock().push(sender);
        (changes, shelf.store.clone())
    }

    pub fn all(&self, kind: &Kind) -> Vec<Arc<Object>> {
        let stored = self.shelves.get(kind).into_iter().flat_map(|it| it.store.state());
        stored.map(|it| it.object.clone()).collect()
    }

    /// Of as much as decides this namespace's delete.
    fn graph_of_namespace(&self, name: &str) -> Graph {
        let own = self.index.lock().graph_of(name);
        own.unwrap_or_else(|| self.graph())
    }

    /// Of as much as the cache has.
    pub fn graph(&self) -> Graph {
        Graph::new(CACHED.iter().flat_map(|kind| self.all(kind)))
    }
}
