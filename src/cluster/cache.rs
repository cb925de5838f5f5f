//! Every release in the cluster, in the narrow view, kept current by one watch.

use std::sync::Arc;

use futures::{Stream, StreamExt, stream};
use kube::runtime::WatchStreamExt;
use kube::runtime::reflector::{self, Store};
use kube::runtime::watcher::Event;

use super::{Cluster, Scope, Watched};
use crate::kinds::Kind;
use crate::object::{Object, ObjectId};

/// Empty until the first listing is complete.
#[derive(Clone, Debug)]
pub struct Cache(Store<Watched>);

impl Cache {
    /// The cache, and the stream of changed releases that fills it while it is polled.
    pub fn watch(cluster: &Cluster) -> (Self, impl Stream<Item = Watched> + Send + use<>) {
        let (store, writer) = reflector::store();
        let listed = store.clone();
        let events = cluster.watch(Kind::HelmRelease, &Scope::default()).reflect(writer);
        let changes = events.flat_map(move |event| {
            stream::iter(match event.map_err(super::Error::from) {
                Ok(Event::Apply(watched)) => vec![Arc::new(watched)],
                // Only now does the cache have what a new listing found.
                Ok(Event::InitDone) => listed.state(),
                Ok(Event::Init | Event::InitApply(_) | Event::Delete(_)) => Vec::new(),
                Err(error) => {
                    tracing::warn!(%error, "cannot watch HelmReleases");
                    Vec::new()
                }
            })
        });
        (Self(store), changes.map(Arc::unwrap_or_clone))
    }

    pub fn store(&self) -> Store<Watched> {
        self.0.clone()
    }

    pub fn for_each(&self, mut visit: impl FnMut(&Object)) {
        self.0.state().iter().for_each(|watched| visit(&watched.object));
    }

    /// The releases that `matches` accepts, in order.
    pub fn select(&self, matches: impl Fn(&Object) -> bool) -> Vec<ObjectId> {
        let mut selected = Vec::new();
        self.for_each(|release| selected.extend(matches(release).then(|| release.id.clone())));
        selected.sort();
        selected
    }
}
