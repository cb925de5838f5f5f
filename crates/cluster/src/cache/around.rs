//! The graph for one delete: the cache, and a fresh read of what decides that delete.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::{join_all, try_join_all};
use helmfence_core::graph::{Edge, Graph, Listing};
use helmfence_core::prelude::*;
use tokio::time::timeout;

use super::Cache;
use crate::{ApiKinds, Error, Scope};

const TIMEOUT: Duration = Duration::from_secs(4);

pub struct DeleteContext {
    pub graph: Graph,
    /// Why it may be out of date.
    pub doubt: Option<String>,
}

impl Cache {
    /// It makes no call for a release that neither is nor has anything that the policy protects.
    pub async fn around(&self, deleted: &Object) -> DeleteContext {
        let is_container = matches!(deleted.id.kind, Kind::Namespace | Kind::Crd);
        let has_contents = is_container || RECONCILED.contains(&deleted.id.kind);
        let needs_others = has_contents || deleted.id.kind.is_source();
        let cached = if needs_others { self.graph() } else { Graph::new(None::<Object>) };
        let impact = cached.impact_once_resumed(deleted, &self.policy);
        let is_by_policy = deleted.protect_label().is_none() && self.policy.protects(deleted);
        let may_be_waived = is_container
            || is_by_policy
            || !impact.protected().is_empty()
            || deleted.installs_helmfence()
            || deleted.id.kind.is_source()
            || self.policy.is_flux_component(&deleted.id);
        // A chart's own claims are protected only by the label, and the cache has those.
        let losses = impact
            .losses
            .iter()
            .filter(|it| !(it.edge == Edge::Uninstalls && it.id.kind.is_volume()));
        let reached =
            Vec::from_iter(losses.map(|it| &it.id).chain(is_container.then_some(&deleted.id)));

        let (above, sample, below) = tokio::join!(
            bounded(async {
                if may_be_waived { self.above(deleted).await } else { Ok(Vec::new()) }
            }),
            bounded(async {
                if is_container { self.sample(&deleted.id).await } else { Ok(Vec::new()) }
            }),
            bounded(self.data_in(&reached)),
        );
        let errors = [above.as_ref().err(), sample.as_ref().err(), below.as_ref().err()];
        let failure = errors
            .into_iter()
            .flatten()
            .next()
            .map(|it| format!("it cannot read the cluster ({})", it.briefly()));
        let stale = (has_contents && self.is_stale())
            .then(|| "its cache of the cluster is stale".to_owned());
        let (listings, data): (Vec<_>, Vec<_>) = below.into_iter().flatten().unzip();
        let fresh = [above, sample].into_iter().flatten().chain(data).flatten().collect();
        DeleteContext { graph: cached.updated(fresh, listings), doubt: failure.or(stale) }
    }

    /// Its namespace and its parents. The commit that removes it may have changed them a moment ago.
    async fn above(&self, object: &Object) -> Result<Vec<Object>, Error> {
        let (mut found, mut asked) = (Vec::new(), BTreeSet::new());
        let mut open = vec![
            Some(ObjectId::of_namespace(&object.id.namespace)),
            object.parent(),
            object.installed_by(),
            object.installs_helmfence().then(|| ObjectId::of_namespace(&self.policy.namespace)),
        ];
        while let Some(id) = open.pop() {
            let Some(id) = id.filter(|it| it.is_well_formed() && asked.insert(it.clone())) else {
                continue;
            };
            let Some(read) = self.cluster.read(&id).await? else { continue };
            open.push(read.parent());
            if read.is_release() {
                let names = [read.id.namespace.clone(), read.target().target_namespace];
                open.extend(names.map(|it| Some(ObjectId::of_namespace(&it))));
            }
            found.push(read);
        }
        Ok(found)
    }

    /// One page of Flux's objects. For most namespaces that is all of them, and it shows at once where
    /// the server has lost its rights or its connection, which a watch takes longer to.
    async fn sample(&self, container: &ObjectId) -> Result<Vec<Object>, Error> {
        let namespace = Some(container.place()).filter(|it| !it.is_empty());
        let pages =
            try_join_all(RECONCILED.iter().map(|kind| self.cluster.first_page(kind, namespace)));
        Ok(pages.await?.concat())
    }

    /// The claims, volumes and operators' objects that these objects are, contain or define.
    async fn data_in(&self, reached: &[&ObjectId]) -> Result<Vec<(Listing, Vec<Object>)>, Error> {
        let counts = |id: &&&ObjectId| {
            id.is_local()
                && (matches!(id.kind, Kind::Namespace | Kind::Crd)
                    || self.policy.holds_data(&id.kind))
        };
        let reached = Vec::from_iter(reached.iter().filter(counts));
        let ApiKinds(kinds) =
            if reached.is_empty() { ApiKinds(Vec::new()) } else { self.cluster.kinds().await? };
        let mut wanted = Vec::new();
        for kind in kinds.iter().filter(|it| self.policy.holds_data(&it.kind)) {
            let places = reached.iter().filter_map(|id| match id.kind {
                Kind::Namespace => kind.is_namespaced.then_some(Some(&*id.name)),
                Kind::Crd => {
                    (id.name == format!("{}.{}", kind.plural, kind.kind.group())).then_some(None)
                }
                _ => (id.kind == kind.kind).then_some(kind.is_namespaced.then_some(&*id.namespace)),
            });
            wanted.extend(places.unique().map(|place| (kind, place)));
        }
        let listings = join_all(wanted.iter().map(|(kind, place)| {
            self.cluster.metadata_listing(kind, Scope::namespace(*place), Some)
        }))
        .await;
        let read =
            wanted.into_iter().zip(listings).filter_map(|((kind, place), listed)| match listed {
                Ok(objects) => Some(Ok(((kind.kind.clone(), place.map(str::to_owned)), objects))),
                // The chart grants no right on a kind whose group the policy leaves out. Inventories stand in.
                Err(error) if error.is_forbidden() && self.policy.is_operators(&kind.kind) => None,
                Err(error) => Some(Err(error)),
            });
        read.collect()
    }
}

async fn bounded<T>(call: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    timeout(TIMEOUT, call).await.unwrap_or(Err(Error::TimedOut(TIMEOUT)))
}
