//! The graph for one delete: the cache, and a fresh read of what decides that delete.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::{join_all, try_join_all};
use helmfence_core::graph::{Graph, Listing};
use helmfence_core::prelude::*;
use tokio::time::timeout;

use super::Cache;
use crate::{ApiKind, Error, Scope};

const TIMEOUT: Duration = Duration::from_secs(4);

pub struct DeleteContext {
    pub graph: Graph,
    /// Why it may be out of date.
    pub doubt: Option<String>,
}

/// Objects that were read, and the listings that they are the whole of.
#[derive(Default)]
struct Fresh {
    objects: Vec<Object>,
    listings: Vec<Listing>,
}

impl Cache {
    pub async fn read_delete_context(&self, deleted: &Object) -> DeleteContext {
        let id = &deleted.id;
        let has_contents = id.kind.is_container() || RECONCILED.contains(&id.kind);
        let cached = match id.kind {
            Kind::Namespace => self.graph_of_namespace(&id.name),
            _ if has_contents || id.kind.is_source() => self.graph(),
            _ => Graph::new(None::<Object>),
        };
        let wanted = cached.look_ups_for(deleted, &self.policy, Timestamp::now());
        let (parents, sample, contents, classes) = tokio::join!(
            read_if(wanted.parents, self.read_parents(deleted)),
            read_if(id.kind.is_container(), self.read_sample(id)),
            read_if(!wanted.reached.is_empty(), self.read_contents(id, &wanted.reached)),
            read_if(wanted.classes, self.cluster.list_classes()),
        );

        let error = parents.as_ref().err().or(sample.as_ref().err()).or(contents.as_ref().err());
        let mut doubt =
            error.map(|error| format!("it cannot read the cluster ({})", error.briefly()));
        if has_contents && self.is_stale() {
            doubt.get_or_insert("its cache of the cluster is stale".to_owned());
        }
        let Fresh { objects, listings } = contents.unwrap_or_default();
        let fresh = [parents.unwrap_or_default(), sample.unwrap_or_default(), objects].concat();
        let graph = cached.updated(fresh, listings).with_classes(classes.unwrap_or_default());
        DeleteContext { graph, doubt }
    }

    /// With their namespaces.
    async fn read_parents(&self, object: &Object) -> Result<Vec<Object>, Error> {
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
    async fn read_sample(&self, container: &ObjectId) -> Result<Vec<Object>, Error> {
        let namespace = Some(container.place()).filter(|it| !it.is_empty());
        let pages =
            try_join_all(RECONCILED.iter().map(|kind| self.cluster.first_page(kind, namespace)));
        Ok(pages.await?.concat())
    }

    async fn read_contents(
        &self,
        deleted: &ObjectId,
        reached: &[ObjectId],
    ) -> Result<Fresh, Error> {
        let kinds = self.cluster.kinds().await?;
        let (mut fresh, others) = tokio::try_join!(
            self.list_data(&kinds.0, reached),
            self.cluster.list_contents(&kinds, deleted, &self.policy),
        )?;
        fresh.objects.extend(others);
        Ok(fresh)
    }

    /// The claims, volumes and database objects that these objects are, contain or define.
    async fn list_data(&self, kinds: &[ApiKind], reached: &[ObjectId]) -> Result<Fresh, Error> {
        let mut wanted = Vec::new();
        for served in kinds.iter().filter(|it| self.policy.is_data_kind(&it.kind)) {
            let places = reached.iter().filter_map(|id| place_to_list(served, id));
            wanted.extend(places.unique().map(|place| (served, place)));
        }
        let list = |(served, place): &(&ApiKind, Option<&str>)| {
            let (served, scope) = ((*served).clone(), Scope::namespace(*place));
            async move { self.cluster.metadata_listing(&served, scope, Some).await }
        };
        let mut fresh = Fresh::default();
        for ((served, place), listed) in wanted.iter().zip(join_all(wanted.iter().map(list)).await)
        {
            match listed {
                Ok(objects) => {
                    fresh.objects.extend(objects);
                    fresh.listings.push((served.kind.clone(), place.map(str::to_owned)));
                }
                // With `readAll: false`, the chart grants only the groups that the policy names. Inventories stand in.
                Err(error)
                    if error.is_forbidden() && self.policy.is_database_kind(&served.kind) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(fresh)
    }
}

/// Where a delete that reaches `id` can take objects of this kind: nowhere, everywhere or in one namespace.
fn place_to_list<'a>(served: &ApiKind, id: &'a ObjectId) -> Option<Option<&'a str>> {
    match id.kind {
        Kind::Namespace if served.is_namespaced => Some(Some(&id.name)),
        Kind::Crd if served.is_defined_by(id) => Some(None),
        _ if id.kind != served.kind => None,
        _ if served.is_namespaced => Some(Some(&id.namespace)),
        _ => Some(None),
    }
}

async fn read_if<T: Default>(
    is_wanted: bool,
    call: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    if !is_wanted {
        return Ok(T::default());
    }
    timeout(TIMEOUT, call).await.unwrap_or(Err(Error::TimedOut(TIMEOUT)))
}
