//! Every release in the cluster, in the narrow view, kept current by one watch.

use futures::{Stream, StreamExt};
use kube::runtime::WatchStreamExt;
use kube::runtime::reflector::{self, Store};

use super::{Cluster, Scope, Watched};
use crate::helmrelease::{Release, ReleaseId};

/// Empty until the first listing is complete.
#[derive(Clone, Debug)]
pub struct Cache(Store<Watched>);

impl Cache {
    /// The cache, and the stream of changed releases that fills it while it is polled.
    pub fn watch(cluster: &Cluster) -> (Self, impl Stream<Item = Watched> + Send + use<>) {
        let (store, writer) = reflector::store();
        let changes =
            cluster.watch_release_events(&Scope::default()).reflect(writer).applied_objects();
        let changes = changes.filter_map(|change| async {
            change
                .map_err(super::Error::from)
                .inspect_err(|error| tracing::warn!(%error, "cannot watch HelmReleases"))
                .ok()
        });
        (Self(store), changes)
    }

    pub fn store(&self) -> Store<Watched> {
        self.0.clone()
    }

    pub fn for_each(&self, mut visit: impl FnMut(&Release)) {
        self.0.state().iter().for_each(|watched| visit(&watched.release));
    }

    /// The releases that `matches` accepts, in order.
    pub fn select(&self, matches: impl Fn(&Release) -> bool) -> Vec<ReleaseId> {
        let mut selected = Vec::new();
        self.for_each(|release| selected.extend(matches(release).then(|| release.id.clone())));
        selected.sort();
        selected
    }
}
