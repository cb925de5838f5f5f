//! Reads what the model of a loss goes by, with whatever rights the caller has.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use helmfence_core::loss::{LiveSecret, NamespaceState};
use helmfence_core::prelude::*;
use helmfence_core::secrets::{KeptSecret, Secret};
use helmfence_core::volumes::marks::{self, KEPT_LABEL};
use helmfence_core::volumes::{Claim, StatefulSetView, Surroundings, Volume};
use k8s_openapi::api::apps::v1::StatefulSet;
use tokio::sync::OnceCell;

use crate::{CONCURRENCY, Cluster, Error, Scope};

/// One listing of what is kept, from which the state of any namespace can be read.
pub struct LossReader<'a> {
    cluster: &'a Cluster,
    /// helmfence's namespace.
    home: &'a str,
    volumes: Vec<Volume>,
    /// `None` for somebody who may not read kept Secrets.
    copies: Option<Vec<KeptSecret>>,
    releases: OnceCell<Option<Vec<Object>>>,
}

impl<'a> LossReader<'a> {
    pub async fn open(cluster: &'a Cluster, home: &'a str) -> Result<Self, Error> {
        let volumes = cluster.volumes(Scope::default()).await?;
        let copies = cluster.kept_secrets(home, None).await?;
        Ok(Self { cluster, home, volumes, copies, releases: OnceCell::new() })
    }

    /// `None` where nothing at all is kept, which takes two small calls to tell.
    pub async fn open_if_any(cluster: &'a Cluster, home: &'a str) -> Result<Option<Self>, Error> {
        let labelled = Scope::default().labelled(format!("{KEPT_LABEL}=true"));
        let has_any = !cluster.volumes(labelled).await?.is_empty()
            || cluster.kept_secrets(home, None).await?.is_some_and(|it| !it.is_empty());
        match has_any {
            true => Self::open(cluster, home).await.map(Some),
            false => Ok(None),
        }
    }

    pub fn sees_secrets(&self) -> bool {
        self.copies.is_some()
    }

    pub fn volumes(&self) -> &[Volume] {
        &self.volumes
    }

    /// Those from which a volume or a Secret is kept.
    pub fn namespaces(&self) -> BTreeSet<String> {
        let saved = self.volumes.iter().filter_map(marks::saved_claim).map(|it| it.namespace);
        saved.chain(self.copies.iter().flatten().map(|it| it.saved.namespace.clone())).collect()
    }

    /// Those in which a release has or had something. Its own namespace comes first.
    pub async fn namespaces_of(&self, release: &ObjectId) -> Result<Vec<String>, Error> {
        let live = self.cluster.read(release).await?.map(|it| it.target().target_namespace);
        let kept = self.kept_of_releases().filter(|(id, _)| id == release).map(|(_, name)| name);
        Ok([release.namespace.clone()].into_iter().chain(live).chain(kept).unique().collect())
    }

    /// Those from which something is kept for the releases of this namespace.
    pub fn namespaces_of_releases_in(&self, namespace: &str) -> BTreeSet<String> {
        self.kept_of_releases().filter(|(id, _)| id.namespace == namespace).map(|it| it.1).collect()
    }

    /// The release and the namespace of each volume and Secret whose release was saved.
    fn kept_of_releases(&self) -> impl Iterator<Item = (ObjectId, String)> {
        let claims = self.volumes.iter().filter_map(marks::saved_claim);
        let claims =
            claims.filter_map(|it| Some((Surroundings::default().release_of(&it)?, it.namespace)));
        let secrets = self.copies.iter().flatten().map(|copy| &copy.saved);
        claims.chain(secrets.filter_map(|it| Some((it.release()?, it.namespace.clone()))))
    }

    /// The claims are read after the volumes, so one that a volume names and that is not there has gone.
    pub async fn state(&self, name: &str) -> Result<NamespaceState, Error> {
        let (cluster, scope) = (self.cluster, Scope::namespace(Some(name)));
        let is_here = |volume: &&Volume| {
            volume.claim_id().is_some_and(|id| id.namespace == name)
                || marks::saved_claim(volume).is_some_and(|saved| saved.namespace == name)
        };
        let volumes = self.volumes.iter().filter(is_here);
        let by_name = |claim: Claim| (claim.name().to_owned(), claim);
        let sets = cluster.list_typed(&scope, |set: StatefulSet| StatefulSetView::of(&set)).await;
        let now = Surroundings {
            namespace: if_allowed(cluster.get(None, name).await)?.flatten(),
            volumes: volumes.map(|volume| (volume.name().to_owned(), volume.clone())).collect(),
            claims: cluster.claims(Some(name)).await?.into_iter().map(by_name).collect(),
            stateful_sets: if_allowed(sets)?.unwrap_or_default(),
        };
        let copies = self.copies.iter().flatten().filter(|copy| copy.saved.namespace == name);
        Ok(NamespaceState {
            name: name.to_owned(),
            now,
            releases: self.releases_in(name).await?,
            copies: cluster.compare_with_live(self.home, copies).await?,
        })
    }

    async fn releases_in(&self, namespace: &str) -> Result<Vec<Object>, Error> {
        let list = async || if_allowed(self.cluster.releases(&Scope::default()).await);
        let installs_here = |release: &&Object| NamespaceState::has_objects_of(namespace, release);
        Ok(match self.releases.get_or_try_init(list).await? {
            Some(all) => all.iter().filter(installs_here).cloned().collect(),
            None => {
                let own = self.cluster.releases(&Scope::namespace(Some(namespace))).await;
                if_allowed(own)?.iter().flatten().filter(installs_here).cloned().collect()
            }
        })
    }
}

impl Cluster {
    /// Each copy, with how the live Secret of its name compares. `home` is helmfence's namespace.
    pub async fn compare_with_live(
        &self,
        home: &str,
        copies: impl IntoIterator<Item = &KeptSecret>,
    ) -> Result<Vec<(KeptSecret, LiveSecret)>, Error> {
        let mut compared = Vec::new();
        for batch in Vec::from_iter(copies).chunks(CONCURRENCY) {
            let answers = try_join_all(batch.iter().map(|copy| self.compare(home, copy))).await?;
            compared.extend(batch.iter().copied().cloned().zip(answers));
        }
        Ok(compared)
    }

    async fn compare(&self, home: &str, copy: &KeptSecret) -> Result<LiveSecret, Error> {
        if copy.no_loss.is_some() {
            return Ok(LiveSecret::NotCompared);
        }
        // A listing, because the server may not get a Secret.
        let named = Scope::namespace(Some(&copy.saved.namespace))
            .with_fields(format!("metadata.name={}", copy.saved.name));
        let Some(mut listed) = if_allowed(self.list_typed::<Secret, _>(&named, Some).await)? else {
            return Ok(LiveSecret::NotCompared);
        };
        let Some(live) = listed.pop() else { return Ok(LiveSecret::Missing) };
        Ok(match if_allowed(self.kept_secret_data(home, copy).await)?.flatten() {
            None => LiveSecret::NotCompared,
            Some(data) if data.differing_keys(&live).is_empty() => LiveSecret::Same,
            Some(_) => LiveSecret::Differs,
        })
    }
}

/// `None` where RBAC forbids the call.
fn if_allowed<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(error) if error.is_forbidden() => Ok(None),
        result => result.map(Some),
    }
}
