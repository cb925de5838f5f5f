//! Finds a release's objects, in Helm's manifest or else in its inventory, and reads their metadata.

use futures::{StreamExt, stream};
use kube::api::ObjectMeta;

use super::Surveyor;
use crate::cluster::ApiKind;
use crate::cluster::workloads::Partial;
use crate::forecast::{Fated, Namesake, Resource, ResourceId, Seen};
use crate::kinds::helmrelease::ownership::{is_marked_keep, other_owner};
use crate::kinds::helmrelease::storage::{self, Record, ResourceRef};
use crate::object::Object;

const CALLS_AT_ONCE: usize = 8;

impl Surveyor<'_> {
    pub(super) async fn objects(
        &self,
        release: &Object,
        record: Option<&Record>,
    ) -> Option<Vec<Resource>> {
        if release.spec.kube_config.is_some() {
            return None;
        }
        let listed = match self.manifest(record).await {
            Some(listed) => listed,
            None => release.status.inventory.as_ref()?.entries().map(ResourceRef::from).collect(),
        };
        let kinds = self.kinds().await?;
        // An object of a kind that is no longer served has gone with it.
        let served = listed.into_iter().filter_map(|listed| {
            Some((kinds.iter().find(|kind| kind.is(&listed.group, &listed.kind))?, listed))
        });
        let objects = stream::iter(served).map(|(kind, listed)| self.object(release, kind, listed));
        Some(objects.buffered(CALLS_AT_ONCE).collect().await)
    }

    /// Of these objects, those that are still there and those that are gone. What cannot be read, now
    /// or before, is in neither list.
    pub async fn look_again<'o>(
        &self,
        objects: impl Iterator<Item = &'o Fated>,
    ) -> (Vec<Fated>, Vec<Fated>) {
        let look = async |object: &'o Fated| {
            let uid = object.uid.as_ref()?;
            let kind =
                self.kinds().await?.iter().find(|kind| kind.is(&object.id.group, &object.id.kind));
            let is_there = match kind {
                Some(kind) => self
                    .live(kind, &object.id)
                    .await?
                    .is_some_and(|it| it.uid.as_ref() == Some(uid)),
                None => false,
            };
            Some((object.clone(), is_there))
        };
        let seen: Vec<_> = stream::iter(objects).map(look).buffered(CALLS_AT_ONCE).collect().await;
        let (there, gone): (Vec<_>, Vec<_>) =
            seen.into_iter().flatten().partition(|(_, is_there)| *is_there);
        [there, gone].map(|list| list.into_iter().map(|(object, _)| object).collect()).into()
    }

    async fn kinds(&self) -> Option<&Vec<ApiKind>> {
        let discover = || self.look("the cluster's kinds".to_owned(), || self.cluster.kinds());
        self.kinds.get_or_init(discover).await.as_ref()
    }

    /// `None` also for a revision that Flux did not write, of which no object is kept.
    async fn manifest(&self, record: Option<&Record>) -> Option<Vec<ResourceRef>> {
        let record = record?;
        let what = format!("Secret {}/{}", record.storage_namespace, record.secret);
        let revision =
            storage::decode(&self.look(what, || self.cluster.helm_data(record)).await??).ok()?;
        revision.owner.and(Some(revision.objects))
    }

    /// The outer `None` is an object that could not be read. One that is being deleted is gone.
    async fn live(&self, kind: &ApiKind, id: &ResourceId) -> Option<Option<ObjectMeta>> {
        let namespace = id.namespace.as_deref().unwrap_or_default();
        let read = || self.cluster.metadata_of::<Partial>(kind, namespace, &id.name);
        let found = self.look(format!("the release's {}", kind.plural), read).await?;
        Some(found.map(|it| it.metadata).filter(|it| it.deletion_timestamp.is_none()))
    }

    async fn object(&self, release: &Object, kind: &ApiKind, listed: ResourceRef) -> Resource {
        let (id, target) = (ResourceId::of(&listed, kind.is_namespaced), release.target());
        let own = (Some(&target.release_name), Some(&target.target_namespace));
        let live = Seen::from(self.live(kind, &id).await);
        let is_kept = match (listed.template, live.found()) {
            (Some(template), _) => Some(template.is_kept),
            // An inventory does not say whether a CRD is from `crds/`, which an uninstall leaves.
            (None, Some(live)) if id.kind != "CustomResourceDefinition" => {
                Some(live.annotations.as_ref().is_some_and(is_marked_keep))
            }
            (None, _) => None,
        };
        let other_owner = match live.found().and_then(|live| other_owner(live, own)) {
            Some(owner) => Some(owner),
            None => {
                self.others(release, |all| {
                    Some(format!("HelmRelease {}", all.other_lister(release, &id)?))
                })
                .await
            }
        };
        let uid = match live {
            Seen::Found(live) => Seen::Found(live.uid.unwrap_or_default()),
            Seen::Missing => Seen::Missing,
            Seen::Unknown => Seen::Unknown,
        };
        let follows_target = listed.template.map(|template| !template.names_namespace);
        let namesake = self.namesake(release, kind, &id).await;
        Resource { id, uid, is_kept, follows_target, other_owner, namesake }
    }

    async fn namesake(
        &self,
        release: &Object,
        kind: &ApiKind,
        id: &ResourceId,
    ) -> Option<Namesake> {
        let wanted = release.wanted_target().target_namespace;
        if !kind.is_namespaced || wanted == release.target().target_namespace {
            return None;
        }
        let live = self.live(kind, &ResourceId { namespace: Some(wanted), ..id.clone() }).await??;
        let owner = other_owner(&live, (None, None)).unwrap_or_else(|| "somebody else".to_owned());
        Some(Namesake { uid: live.uid?, owner })
    }
}
