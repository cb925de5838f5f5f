//! Reads the graph from the cluster, with whatever rights the caller has.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use helmfence_core::forecast::Lookup;
use helmfence_core::graph::{Graph, Impact};
use helmfence_core::prelude::*;

use super::ClusterReader;
use crate::{Error, Scope};

/// A long wave must not go by the listing from its start, nor list once for each release.
const SHORTEST_REUSE: Duration = Duration::from_secs(1);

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
        for kind in PROTECTABLE {
            let mut listed = self.list(kind, None).await;
            if listed.as_ref().is_err_and(Error::is_forbidden)
                && kind.is_namespaced()
                && !near.is_empty()
            {
                (listed, limit) = (self.list(kind, Some(near)).await, Some(near.clone()));
            }
            match listed {
                Ok(mut listed) => objects.iter_mut().for_each(|all| all.append(&mut listed)),
                Err(error) if error.is_forbidden() && *kind != Kind::HelmRelease => {}
                Err(_) => objects = None,
            }
        }
        // So that listing takes a tenth of the time at most.
        let expires = Instant::now() + SHORTEST_REUSE.max(began.elapsed() * 10);
        let graph = objects.map(|objects| Arc::new(Graph::new(objects)));
        graphs.insert(limit, (expires, graph.clone()));
        graph
    }

    async fn list(&self, kind: &Kind, namespace: Option<&str>) -> Result<Vec<Arc<Object>>, Error> {
        let listed =
            self.cluster.select(kind, &Scope::namespace(namespace), |it| Some(it.into())).await;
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

    pub async fn read(&self, id: &ObjectId) -> Lookup<Object> {
        self.look(format!("{id:#}"), self.cluster.read(id)).await.into()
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
        match graph.filter(|it| it.get(&id).is_some()) {
            Some(graph) => Lookup::Found(graph.get_or_bare(&id)),
            None => self.read(&id).await.map(Arc::new),
        }
    }
}
