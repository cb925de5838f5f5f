//! The cluster's HelmReleases and Kustomizations, and its labelled namespaces and claims, in the
//! narrow view, kept current by a watch each.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::stream::{self, BoxStream, StreamExt};
use kube::runtime::WatchStreamExt;
use kube::runtime::reflector::store::Writer;
use kube::runtime::reflector::{ObjectRef, Store};
use kube::runtime::watcher::Event;
use tokio::sync::Mutex;

use super::{Cluster, Error, Scope, Watched};
use crate::kinds::{Kind, PROTECTABLE};
use crate::object::{Object, ObjectId};
use crate::policy::Policy;

/// The objects of one kind that have changed. Polling it is what fills the cache.
pub type Changes = BoxStream<'static, Watched>;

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
    is_filled: Arc<AtomicBool>,
    /// One listing of the whole cluster at a time, however many deletes arrive meanwhile.
    listing: Mutex<()>,
}

impl Cache {
    pub fn watch(cluster: &Cluster, policy: &Arc<Policy>) -> (Self, HashMap<Kind, Changes>) {
        let (mut shelves, mut changes) = (HashMap::new(), HashMap::new());
        for &kind in PROTECTABLE {
            let (writer, is_filled, policy) =
                (Writer::new(kind), Arc::<AtomicBool>::default(), policy.clone());
            let (listed, filled) = (writer.as_reader(), is_filled.clone());
            shelves.insert(
                kind,
                Shelf { store: writer.as_reader(), is_filled, listing: Mutex::default() },
            );
            let events = cluster.watch(kind, &Scope::guarded(kind, None));
            let events =
                events.modify(move |watched| trim(&mut watched.object, &policy)).reflect(writer);
            let changed = events.flat_map(move |event| {
                stream::iter(match event.map_err(Error::from) {
                    Ok(Event::Apply(watched)) => vec![Arc::new(watched)],
                    // Only now does the cache have what a new listing found.
                    Ok(Event::InitDone) => {
                        filled.store(true, Ordering::Release);
                        listed.state()
                    }
                    Ok(Event::Init | Event::InitApply(_) | Event::Delete(_)) => Vec::new(),
                    Err(error) if error.is_not_found() && kind == Kind::Kustomization => {
                        filled.store(true, Ordering::Release);
                        Vec::new()
                    }
                    Err(error) => {
                        tracing::warn!(%error, "cannot watch {}s", kind.row().name);
                        Vec::new()
                    }
                })
            });
            changes.insert(kind, changed.map(Arc::unwrap_or_clone).boxed());
        }
        (
            Self { cluster: cluster.clone(), policy: policy.clone(), shelves: shelves.into() },
            changes,
        )
    }

    pub fn store(&self, kind: Kind) -> Store<Watched> {
        self.shelves[&kind].store.clone()
    }

    /// `None` while the cache is filling.
    pub fn all(&self, kind: Kind) -> Option<Vec<Arc<Watched>>> {
        let shelf = self.shelves.get(&kind)?;
        shelf.is_filled.load(Ordering::Acquire).then(|| shelf.store.state())
    }

    pub fn get(&self, id: &ObjectId) -> Option<Arc<Watched>> {
        let mut key = ObjectRef::new_with(&id.name, id.kind);
        key.namespace = Some(id.namespace.clone());
        self.shelves.get(&id.kind)?.store.get(&key)
    }

    pub fn for_each(&self, kind: Kind, mut visit: impl FnMut(&Object)) {
        self.all(kind).iter().flatten().for_each(|watched| visit(&watched.object));
    }

    /// What the cache will have, read from the cluster.
    pub async fn list(
        &self,
        kind: Kind,
        namespace: Option<&str>,
    ) -> Result<Vec<Arc<Watched>>, Error> {
        let _turn = match namespace {
            None => Some(self.shelves[&kind].listing.lock().await),
            Some(_) => None,
        };
        let keep = |mut object| {
            trim(&mut object, &self.policy);
            Some(Arc::new(Watched::from(object)))
        };
        self.cluster.select(kind, &Scope::guarded(kind, namespace), keep).await
    }
}

/// Keeps only as much of an inventory as the rules go by.
fn trim(object: &mut Object, policy: &Policy) {
    let is_release = object.is_release();
    if let Some(inventory) = &mut object.status.inventory {
        inventory.retain(|entry| {
            Kind::of(entry.group, entry.kind)
                .is_some_and(|kind| PROTECTABLE.contains(&kind) || kind == Kind::Crd)
                || (is_release && policy.holds_state(entry))
        });
    }
}
