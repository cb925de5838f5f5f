//! What a namespace or a CRD holds besides claims. The server and the commands read it alike, and only as metadata.

use std::time::Duration;

use futures::future::join_all;
use helmfence_core::prelude::*;
use helmfence_core::volumes::Classes;

use crate::{ApiKind, ApiKinds, Cluster, Error, Scope};

/// For one kind that may be served by a broken extension. It must not hold up every namespace's delete.
const EXTENSION_TIMEOUT: Duration = Duration::from_secs(2);

impl Cluster {
    /// A namespace's objects that have the protection label, or some objects of a CRD's kind. Without the right
    /// to list a kind there are none, as with `readAll: false`.
    pub async fn list_contents(
        &self,
        kinds: &ApiKinds,
        container: &ObjectId,
        policy: &Policy,
    ) -> Result<Vec<Object>, Error> {
        // A graph has these in any case.
        let is_unread = |served: &&ApiKind| {
            !CACHED.contains(&served.kind) && !policy.is_data_kind(&served.kind)
        };
        let mut unread = kinds.0.iter().filter(|served| served.is_listable).filter(is_unread);
        let listings = match container.kind {
            Kind::Namespace => {
                let namespaced =
                    unread.filter(|served| served.is_namespaced && served.kind.name() != "Event");
                join_all(namespaced.map(|served| self.list_labelled(served, &container.name))).await
            }
            Kind::Crd => match unread.find(|served| served.is_defined_by(container)) {
                Some(served) => vec![self.first_metadata_page(served).await],
                None => Vec::new(),
            },
            _ => Vec::new(),
        };
        let mut objects = Vec::new();
        for listed in listings {
            match listed {
                Err(error) if error.is_forbidden() => {}
                listed => objects.extend(listed?),
            }
        }
        Ok(objects)
    }

    /// A namespace's database objects. A kind that cannot be listed has none.
    pub async fn list_databases(
        &self,
        kinds: &ApiKinds,
        namespace: &str,
        policy: &Policy,
    ) -> Vec<Object> {
        let served =
            kinds.0.iter().filter(|it| it.is_namespaced && policy.is_database_kind(&it.kind));
        let list = |it| self.metadata_listing(it, Scope::namespace(Some(namespace)), Some);
        join_all(served.map(list)).await.into_iter().flatten().flatten().collect()
    }

    async fn list_labelled(&self, served: &ApiKind, namespace: &str) -> Result<Vec<Object>, Error> {
        let scope = Scope::namespace(Some(namespace)).labelled(PROTECT_LABEL);
        let listing = self.metadata_listing(served, scope, Some);
        if !served.kind.is_custom() {
            return listing.await;
        }
        Ok(tokio::time::timeout(EXTENSION_TIMEOUT, listing)
            .await
            .ok()
            .and_then(Result::ok)
            .unwrap_or_default())
    }

    pub async fn list_classes(&self) -> Result<Classes, Error> {
        Ok(Classes::of(self.list_typed(&Scope::default(), Some).await?))
    }
}
