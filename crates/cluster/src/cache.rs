//! The cluster's HelmReleases and Kustomizations, its namespaces and its labelled claims, in the
//! narrow view, kept current by a watch each.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use futures::future::join_all;
use futures::{FutureExt, StreamExt};
use helmfence_core::graph::{Graph, trim_inventory};
use helmfence_core::prelude::*;
use kube::runtime::WatchStreamExt;
use kube::runtime::reflector::Store;
use kube::runtime::reflector::store::Writer;
use kube::runtime::watcher::Event;
use tokio::sync::Mutex;

use crate::{Cluster, Error, Scope, Watched};

#[derive(Clone)]
pub struct Cache {
    cluster: Cluster,
    policy: Arc<Policy>,
    shelves: Arc<HashMap<Kind, Shelf>>,
}

struct Shelf {
    /// Empty until the first listing is complete.
    store: Store<Watched>,
    /// The listing is complete, or the cluster does not serve the kind.
    is_filled: AtomicBool,
    /// One listing of the whole cluster at a time, however many deletes arrive meanwhile.
    listing: Mutex<()>,
    subscribers: parking_lot::Mutex<Vec<UnboundedSender<Watched>>>,
}

impl Cache {
    /// The future fills it, and never ends.
    pub fn watch(
        cluster: &Cluster,
        policy: &Arc<Policy>,
    ) -> (Self, impl Future<Output = ()> + use<>) {
        let writers =
            Vec::from_iter(PROTECTABLE.iter().map(|kind| (kind, Writer::new(kind.clone()))));
        let shelves = writers.iter().map(|(kind, writer)| {
            let (is_filled, listing, subscribers) = Default::default();
            ((*kind).clone(), Shelf { store: writer.as_reader(), is_filled, listing, subscribers })
        });
        let cache = Self {
            cluster: cluster.clone(),
            policy: policy.clone(),
            shelves: Arc::new(shelves.collect()),
        };
        let watches =
            join_all(writers.into_iter().map(|(kind, writer)| cache.clone().fill(kind, writer)));
        (cache, watches.map(drop))
    }

    async fn fill(self, kind: &Kind, writer: Writer<Watched>) {
        let (shelf, events) = (&self.shelves[kind], self.cluster.watch(kind, &scope(kind, None)));
        let trim = |it: &mut Watched| trim_inventory(Arc::make_mut(&mut it.object), &self.policy);
        let announce = |watched: &Watched| {
            shelf.subscribers.lock().retain(|it| it.unbounded_send(watched.clone()).is_ok())
        };
        let mut events = pin!(events.modify(trim).reflect(writer));
        while let Some(event) = events.next().await {
            match event.map_err(Error::from) {
                Ok(Event::Apply(watched)) => announce(&watched),
                // Only now does the cache have what a new listing found.
                Ok(Event::InitDone) => {
                    shelf.is_filled.store(true, Ordering::Release);
                    for watched in shelf.store.state() {
                        announce(&watched);
                        // So that no queue holds a copy of them all.
                        tokio::task::consume_budget().await;
                    }
                }
                Ok(Event::Init | Event::InitApply(_) | Event::Delete(_)) => {}
                Err(error) if error.is_not_found() && *kind == Kind::Kustomization => {
                    shelf.is_filled.store(true, Ordering::Release)
                }
                Err(error) => tracing::warn!(%error, "cannot watch {kind}s"),
            }
        }
    }

    /// For a controller: the objects of one kind as they change from now on, and their store.
    pub fn subscribe(&self, kind: &Kind) -> (UnboundedReceiver<Watched>, Store<Watched>) {
        let (shelf, (sender, changes)) = (&self.shelves[kind], unbounded());
        shelf.subscribers.lock().push(sender);
        (changes, shelf.store.clone())
    }

    /// `None` while the cache is filling.
    pub fn all(&self, kind: &Kind) -> Option<Vec<Arc<Object>>> {
        let shelf = self.shelves.get(kind)?;
        shelf
            .is_filled
            .load(Ordering::Acquire)
            .then(|| shelf.store.state().iter().map(|it| it.object.clone()).collect())
    }

    /// Of as much as the cache has yet.
    pub fn graph(&self) -> Graph {
        Graph::new(PROTECTABLE.iter().filter_map(|kind| self.all(kind)).flatten())
    }

    /// What the cache will have, read from the cluster.
    pub async fn list(
        &self,
        kind: &Kind,
        namespace: Option<&str>,
    ) -> Result<Vec<Arc<Object>>, Error> {
        let _turn = match namespace {
            None => Some(self.shelves[kind].listing.lock().await),
            Some(_) => None,
        };
        let keep = |mut object| {
            trim_inventory(&mut object, &self.policy);
            Some(Arc::new(object))
        };
        self.cluster.select(kind, &scope(kind, namespace), keep).await
    }
}

/// Of claims, only the labelled ones.
fn scope(kind: &Kind, namespace: Option<&str>) -> Scope {
    let labels = (*kind == Kind::VolumeClaim).then(|| PROTECT_LABEL.to_owned());
    Scope { labels, ..Scope::namespace(namespace) }
}
