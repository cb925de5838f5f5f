//! Which of Flux's objects a loss is reported on: the nearest one above it that still exists.

use std::collections::HashMap;
use std::sync::Arc;

use futures::{StreamExt, stream};
use helmfence_cluster::Cache;
use helmfence_core::loss::Notice;
use helmfence_core::volumes::TOGETHER;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::prelude::*;

/// Two Kustomizations can apply each other.
const DEEPEST: usize = 32;

pub struct Recipients {
    cache: Cache,
    /// The parent of each HelmRelease and Kustomization that was deleted lately, with when that was seen.
    former_parents: Mutex<HashMap<ObjectId, (ObjectId, Instant)>>,
}

impl Recipients {
    pub fn new(cache: Cache) -> Self {
        Self { cache, former_parents: Mutex::default() }
    }

    /// Never returns.
    pub async fn follow(&self) {
        let mut changes =
            stream::select_all(RECONCILED.iter().map(|it| self.cache.subscribe(it).0));
        while let Some(watched) = changes.next().await {
            let object = &watched.object;
            if object.is_terminating()
                && let Some(parent) = object.parent()
            {
                let mut parents = self.former_parents.lock();
                parents.retain(|_, (_, since)| since.elapsed() < TOGETHER.unsigned_abs());
                parents.insert(object.id.clone(), (parent, Instant::now()));
            }
        }
    }

    /// `None` where Flux has nothing to do with what was lost.
    pub fn of(&self, notice: &Notice) -> Option<Arc<Object>> {
        let application = notice.application;
        if let Some(release) = self.at_or_above(application.clone()) {
            return Some(release);
        }
        let graph = self.cache.graph();
        let mut leads = Vec::from_iter(graph.listers_of(application).map(|it| it.id.clone()));
        let kustomization = |name: &String| ObjectId::parse(Kind::Kustomization, name, "");
        for saved in notice.claims.iter().map(|lost| &lost.saved) {
            leads.extend(Object { labels: saved.labels.clone(), ..saved.id().into() }.parent());
            leads.extend(
                saved.told_to.iter().chain(&saved.namespace_applied_by).filter_map(kustomization),
            );
        }
        for saved in notice.secrets.iter().map(|lost| &lost.kept.saved) {
            leads.extend(saved.namespace_applied_by.iter().filter_map(kustomization));
        }
        leads.into_iter().find_map(|id| self.at_or_above(id))
    }

    fn at_or_above(&self, mut id: ObjectId) -> Option<Arc<Object>> {
        for _ in 0..DEEPEST {
            let live = self.cache.get(&id).filter(|it| !it.is_terminating());
            if live.is_some() && RECONCILED.contains(&id.kind) {
                return live;
            }
            id = self.former_parents.lock().get(&id)?.0.clone();
        }
        None
    }
}
