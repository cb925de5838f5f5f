//! What the other HelmReleases claim: Helm releases by name, and objects by their inventories.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::Surveyor;
use crate::cluster::{Error, Scope};
use crate::object::{Inventory, Object, ObjectId, ResourceId};

/// A long wave must not go by the listing from its start, nor list once for each release.
const SHORTEST_REUSE: Duration = Duration::from_secs(1);

pub(super) struct Listing {
    expires: Instant,
    /// `None` where it could not be made.
    claims: Option<Claims>,
}

#[derive(Default)]
pub(super) struct Claims {
    /// By Helm name and storage namespace.
    by_name: HashMap<(String, String), Vec<Object>>,
    by_object: HashMap<ResourceId, Vec<ObjectId>>,
}

impl Claims {
    pub fn claimants_of(&self, release: &Object) -> Vec<ObjectId> {
        let target = release.target();
        let named = self.by_name.get(&(target.release_name, target.storage_namespace));
        let sharing = named.into_iter().flatten().filter(|it| release.shares_helm_release_with(it));
        let mut ids = Vec::from_iter(sharing.map(|it| it.id.clone()));
        ids.dedup();
        ids
    }

    pub fn other_lister(&self, release: &Object, object: &ResourceId) -> Option<String> {
        Some(format!("{:#}", self.by_object.get(object)?.iter().find(|it| **it != release.id)?))
    }
}

impl Surveyor<'_> {
    /// Reads the claims of all namespaces, or else of the release's own.
    pub(super) async fn others<T>(
        &self,
        release: &Object,
        read: impl Fn(&Claims) -> Option<T>,
    ) -> Option<T> {
        let mut listings = self.others.lock().await;
        for namespace in [None, Some(release.id.namespace.clone())] {
            if listings.get(&namespace).is_none_or(|listing| listing.expires < Instant::now()) {
                let place = namespace.as_deref().unwrap_or("all namespaces");
                let what = format!("what the other HelmReleases in {place} claim");
                let (scope, began) = (Scope::namespace(namespace.as_deref()), Instant::now());
                let claims = self.look(what, self.list_claims(&scope)).await;
                // So that listing takes a tenth of the time at most.
                let expires = Instant::now() + SHORTEST_REUSE.max(began.elapsed() * 10);
                listings.insert(namespace.clone(), Listing { expires, claims });
            }
            if let Some(claims) = &listings.get(&namespace)?.claims {
                return read(claims);
            }
        }
        None
    }

    async fn list_claims(&self, scope: &Scope) -> Result<Claims, Error> {
        let mut claims = Claims::default();
        for mut release in self.cluster.releases(scope).await? {
            // What a kubeconfig leads to is on another cluster.
            let inventory =
                release.status.inventory.take().filter(|_| release.spec.kube_config.is_none());
            for entry in inventory.iter().flat_map(Inventory::entries) {
                claims.by_object.entry(entry.resource()).or_default().push(release.id.clone());
            }
            for target in [release.target(), release.wanted_target()] {
                let name = (target.release_name, target.storage_namespace);
                claims.by_name.entry(name).or_default().push(release.clone());
            }
        }
        Ok(claims)
    }
}
