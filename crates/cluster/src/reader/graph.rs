//! Reads the graph from the cluster, with whatever rights the caller has.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use helmfence_core::forecast::Lookup;
use helmfence_core::graph::{Graph, Impact, Standing};
use helmfence_core::prelude::*;
use helmfence_core::volumes::Classes;

use super::ClusterReader;
use crate::{ApiKind, Error, Scope};

/// A long wave must not go by the listing from its start, nor list once for each release.
const SHORTEST_REUSE: Duration = Duration::from_secs(1);

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// For all Kustomizations together. One whose controller has stopped never ends its pass.
const LONGEST_WAIT: Duration = Duration::from_secs(3);

/// With when each expires, by the namespace that it is limited to. `None` is all.
pub(super) type Graphs = HashMap<Option<String>, (Instant, Option<Arc<Graph>>)>;

impl ClusterReader<'_> {
    /// Of the whole cluster, or of this object's namespace for the kinds that may be listed only there.
    /// `None` where a listing failed, or the HelmReleases may not be listed at all.
    pub async fn graph(&self, near: &ObjectId) -> Option<Arc<Graph>> {
        let near = &near.place().to_owned();
        let mut graphs = self.graphs.lock().await;
        let mut known = [None, Some(near.clone())].into_iter().filter_map(|key| graphs.get(&key));
        if let Some((_, graph)) = known.find(|(expires, _)| Instant::now() < *expires) {
            return graph.clone();
        }
        let (began, mut objects, mut limit) = (Instant::now(), Some(Vec::new()), None);
        let (mut kinds, mut listings) =
            (Vec::from_iter(CACHED.iter().map(ApiKind::of)), Vec::new());
        if let Some(policy) = self.policy {
            let served = self.kinds().await.into_iter().flat_map(|it| &it.0);
            kinds.extend(
                served
                    .filter(|it| policy.is_data_kind(&it.kind) && !CACHED.contains(&it.kind))
                    .cloned(),
            );
        }
        for served in &kinds {
            let (kind, mut place) = (&served.kind, None);
            let mut listed = self.list(served, None).await;
            if listed.as_ref().is_err_and(Error::is_forbidden)
                && served.is_namespaced
                && !near.is_empty()
            {
                (listed, place, limit) =
                    (self.list(served, Some(near)).await, Some(near.clone()), Some(near.clone()));
            }
            match listed {
                Ok(listed) => {
                    if let Some(all) = &mut objects {
                        all.extend(listed.into_iter().map(Arc::new));
                    }
                    listings.push((kind.clone(), place));
                }
                Err(error) if error.is_forbidden() && *kind != Kind::HelmRelease => {}
                // Such as a conversion webhook that is down. Inventories stand in.
                Err(_) if !CACHED.contains(kind) => {}
                Err(_) => objects = None,
            }
        }
        // So that listing takes a tenth of the time at most.
        let expires = Instant::now() + SHORTEST_REUSE.max(began.elapsed() * 10);
        let classes = match self.policy {
            Some(_) => self.cluster.list_classes().await.unwrap_or_default(),
            None => Classes::default(),
        };
        let graph = objects.map(|objects| {
            let graph = Graph::new(objects).updated(Vec::new(), listings);
            Arc::new(graph.with_classes(classes))
        });
        graphs.insert(limit, (expires, graph.clone()));
        graph
    }

    async fn list(&self, served: &ApiKind, namespace: Option<&str>) -> Result<Vec<Object>, Error> {
        let kind = &served.kind;
        let listed = match CACHED.contains(kind) {
            true => self.cluster.select(kind, &Scope::namespace(namespace), Some).await,
            false => self.cluster.metadata_listing(served, Scope::namespace(namespace), Some).await,
        };
        // The server refuses for a labelled claim or namespace, whatever the caller can see.
        if let Some(error) =
            listed.as_ref().err().filter(|it| RECONCILED.contains(kind) || !it.is_forbidden())
        {
            self.note(format!("{kind}s in {}", namespace.unwrap_or("all namespaces")), error);
        }
        listed
    }

    /// What an uninstall or a prune would take, once any suspension is over.
    pub async fn impact(&self, object: &Object, policy: &Policy) -> Option<Impact> {
        Some(self.graph(&object.id).await?.impact_once_resumed(object, policy))
    }

    /// Lists the cluster only where the answer depends on it.
    pub async fn read_standing(&self, object: &Object, policy: &Policy) -> Standing {
        let alone = Graph::unknown().standing(object, policy);
        if alone == Standing::Unprotected {
            return alone;
        }
        self.graph(&object.id).await.map_or(alone, |graph| graph.standing(object, policy))
    }

    pub async fn protects(&self, object: &Object, policy: &Policy) -> bool {
        object.has_something_to_lose()
            && self.read_standing(object, policy).await.protection().is_some()
    }

    /// The graph, with what the server also reads for the delete of a namespace or a CRD.
    pub async fn read_with_contents(
        &self,
        graph: &Graph,
        container: &ObjectId,
        policy: &Policy,
    ) -> Graph {
        let mut contents = Vec::new();
        if let Some(kinds) = self.kinds().await {
            let listing = self.cluster.list_contents(kinds, container, policy);
            contents = self
                .look(format!("the contents of {container:#}"), listing)
                .await
                .unwrap_or_default();
        }
        graph.with(contents)
    }

    pub async fn read(&self, id: &ObjectId) -> Lookup<Object> {
        // A release has many objects, and RBAC goes by their kinds.
        let is_fluxs = id.kind.group().ends_with(".toolkit.fluxcd.io");
        let what =
            if is_fluxs { format!("{id:#}") } else { format!("objects of kind {}", id.kind) };
        self.look(what, self.cluster.read(id)).await.into()
    }

    /// The Kustomization that its labels name. Only a read of its own can show that it is missing.
    pub async fn kustomization_of(
        &self,
        object: &Object,
        graph: Option<&Graph>,
    ) -> Lookup<Arc<Object>> {
        let Some(id) = object.kustomization().filter(ObjectId::is_well_formed) else {
            return Lookup::Unknown;
        };
        let found = match graph.filter(|it| it.get(&id).is_some()) {
            Some(graph) => Lookup::Found(graph.get_or_bare(&id)),
            None => self.read(&id).await.map(Arc::new),
        };
        match found {
            Lookup::Found(parent) if parent.is_retrying_prune() => {
                Lookup::Found(self.wait_for_reconcile(parent).await)
            }
            found => found,
        }
    }

    /// A Kustomization shows what it has failed to prune only between two passes.
    async fn wait_for_reconcile(&self, kustomization: Arc<Object>) -> Arc<Object> {
        let (id, mut settled) = (&kustomization.id, self.settled.lock().await);
        if !settled.contains_key(id) {
            let wait = async {
                loop {
                    match self.read(id).await.known().flatten() {
                        Some(now) if now.is_applying() => tokio::time::sleep(POLL_INTERVAL).await,
                        now => return now,
                    }
                }
            };
            let deadline = *self.stops_waiting_at.get_or_init(|| Instant::now() + LONGEST_WAIT);
            let after = tokio::time::timeout_at(deadline.into(), wait).await.unwrap_or_else(|_| {
                self.unseen
                    .borrow_mut()
                    .insert(format!("what {id:#} fails to prune (its pass has not ended)"));
                None
            });
            settled.insert(id.clone(), after.map_or(kustomization.clone(), Arc::new));
        }
        settled[id].clone()
    }
}
