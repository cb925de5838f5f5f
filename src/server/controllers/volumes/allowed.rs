//! Whether an `allow-delete` has let a claim go, which makes its removal no loss.

use std::collections::HashMap;

use futures::StreamExt;
use helmfence_cluster::Cache;
use helmfence_core::object::AllowDelete;
use helmfence_core::volumes::{SavedClaim, Surroundings, TOGETHER};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::prelude::*;

/// Two Kustomizations can apply each other.
const DEEPEST: usize = 32;

pub struct AllowedRemovals {
    cache: Cache,
    /// A release may be gone by the time that its claims are.
    releases: Mutex<HashMap<ObjectId, Instant>>,
}

impl AllowedRemovals {
    pub fn new(cache: Cache) -> Self {
        Self { cache, releases: Mutex::default() }
    }

    /// Never returns.
    pub async fn follow(&self) {
        let (mut changes, _) = self.cache.subscribe(&Kind::HelmRelease);
        while let Some(watched) = changes.next().await {
            if self.is_being_retired(&watched.object) {
                let mut releases = self.releases.lock();
                releases.retain(|_, since| since.elapsed() < TOGETHER.unsigned_abs());
                releases.insert(watched.object.id.clone(), Instant::now());
            }
        }
    }

    pub fn covers(&self, claim: &SavedClaim, surroundings: &Surroundings) -> bool {
        if let Some(id) = surroundings.release_of(claim) {
            return match self.cache.get(&id) {
                Some(release) => self.is_being_retired(&release),
                None => self.releases.lock().contains_key(&id),
            };
        }
        let applied = Object { id: claim.id(), labels: claim.labels.clone(), ..Object::default() };
        if self.allows(&applied) {
            return true;
        }
        // Nothing says who applied a database object that is gone, so only an exact entry counts.
        let Some(set) = surroundings.member_of(claim).map(|it| it.set(&claim.namespace)) else {
            return false;
        };
        let names_it = |kustomization: &Object| {
            AllowDelete::of(kustomization).entries.iter().any(|it| it.is_exact() && it.names(&set))
        };
        self.cache.all(&Kind::Kustomization).iter().any(|it| names_it(it))
    }

    fn is_being_retired(&self, release: &Object) -> bool {
        release.is_terminating() && self.allows(release)
    }

    fn allows(&self, object: &Object) -> bool {
        let first = object.parent().and_then(|id| self.cache.get(&id));
        let above = std::iter::successors(first, |it| self.cache.get(&it.parent()?));
        above.take(DEEPEST).any(|it| AllowDelete::of(&it).names(&object.id))
    }
}
