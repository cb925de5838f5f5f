//! Finds a release's objects, in Helm's manifest or else in its inventory, and reads their metadata.

use helmfence_core::flux::helmrelease::ownership::{belongs_to, is_applied_by_chart, other_owner};
use helmfence_core::flux::helmrelease::storage::{self, Listed, Record};
use helmfence_core::forecast::{Lookup, ObjectFate, Resource, SameName};
use helmfence_core::graph::Graph;
use helmfence_core::object::RESOURCE_POLICY;
use helmfence_core::prelude::*;
use itertools::Either;
use kube::api::ObjectMeta;

use super::ClusterReader;
use crate::workloads::Partial;
use crate::{ApiKind, ApiKinds, concurrently};

impl ClusterReader<'_> {
    pub(super) async fn objects(
        &self,
        release: &Object,
        record: Option<&Record>,
        graph: Option<&Graph>,
    ) -> Option<Vec<Resource>> {
        if release.spec.kube_config.is_some() {
            return None;
        }
        let inventory = release.status.inventory.as_ref();
        let listed = match self.manifest(record).await {
            Some(listed) => listed,
            None => Vec::from_iter(inventory?.entries().map(|it| (it, None))),
        };
        let kinds = self.kinds().await?;
        // An object of a kind that is no longer served has gone with it.
        let served = listed.into_iter().filter_map(|it| Some((kinds.get(&it.0.kind)?, it)));
        Some(concurrently(served, |(kind, listed)| self.object(release, kind, listed, graph)).await)
    }

    /// Of these objects, those that are still there and those that are gone. What cannot be read, now
    /// or before, is in neither list.
    pub async fn look_again<'o>(
        &self,
        objects: impl Iterator<Item = &'o ObjectFate>,
    ) -> (Vec<ObjectFate>, Vec<ObjectFate>) {
        let look = async |object: &'o ObjectFate| {
            let uid = object.uid.as_ref()?;
            let live = self.metadata(&object.id).await?;
            let is_there = live.is_some_and(|it| it.uid.as_ref() == Some(uid));
            Some(if is_there {
                Either::Left(object.clone())
            } else {
                Either::Right(object.clone())
            })
        };
        concurrently(objects, look).await.into_iter().flatten().partition_map(|it| it)
    }

    /// The outer `None` is an object that could not be read.
    pub async fn metadata(&self, id: &ObjectId) -> Option<Option<ObjectMeta>> {
        match self.kinds().await?.get(&id.kind) {
            Some(kind) => self.live(kind, id).await,
            None => Some(None),
        }
    }

    /// One that is being deleted is missing.
    pub async fn read_live(&self, id: &ObjectId) -> Lookup<Object> {
        self.read(id).await.known().map(|it| it.filter(|it| !it.is_terminating())).into()
    }

    pub async fn kinds(&self) -> Option<&ApiKinds> {
        let discover = || self.look("the cluster's kinds".to_owned(), self.cluster.known_kinds());
        *self.kinds.get_or_init(discover).await
    }

    /// `None` also for a revision that Flux did not write, of which no object is kept.
    async fn manifest(&self, record: Option<&Record>) -> Option<Vec<Listed>> {
        let record = record?;
        let what = format!("Secret {}/{}", record.storage_namespace, record.secret);
        let revision =
            storage::decode(&self.look(what, self.cluster.helm_data(record)).await??).ok()?;
        revision.owner.and(Some(revision.objects))
    }

    /// The outer `None` is an object that could not be read. One that is being deleted is gone.
    async fn live(&self, kind: &ApiKind, id: &ObjectId) -> Option<Option<ObjectMeta>> {
        let read = self.cluster.metadata_of::<Partial>(kind, Some(&id.namespace), &id.name);
        let found = self.look(format!("the release's {}", kind.plural), read).await?;
        Some(found.map(|it| it.metadata).filter(|it| it.deletion_timestamp.is_none()))
    }

    async fn object(
        &self,
        release: &Object,
        kind: &ApiKind,
        (id, template): Listed,
        graph: Option<&Graph>,
    ) -> Resource {
        let (id, target) = (id.scoped(kind.is_namespaced), release.target());
        let own = (Some(&target.release_name), Some(&target.target_namespace));
        let read = self.live(kind, &id).await;
        let live = read.as_ref().and_then(Option::as_ref);
        let is_kept = match (template, live) {
            (Some(template), _) => Some(template.is_kept),
            // An inventory does not say whether a CRD is from `crds/`, which an uninstall leaves.
            (None, Some(live)) if id.kind != Kind::Crd => {
                match live.annotations.as_ref().is_some_and(|it| it.contains_key(RESOURCE_POLICY)) {
                    true => is_applied_by_chart(live, RESOURCE_POLICY).then_some(true),
                    false => Some(false),
                }
            }
            (None, _) => None,
        };
        let lister = || {
            Some(format!("{:#}", graph?.releases_listing(&id).find(|it| it.id != release.id)?.id))
        };
        let other_owner = live.and_then(|live| other_owner(live, own)).or_else(lister);
        let is_disowned = live.is_some_and(|live| !belongs_to(live, &target));
        let uid = Lookup::from(read.map(|found| found.map(|it| it.uid.unwrap_or_default())));
        let follows_target = template.map(|template| !template.names_namespace);
        let same_name = self.same_name(release, kind, &id).await;
        Resource { id, uid, is_kept, follows_target, is_disowned, other_owner, same_name }
    }

    async fn same_name(&self, release: &Object, kind: &ApiKind, id: &ObjectId) -> Option<SameName> {
        let wanted = release.wanted_target().target_namespace;
        if !kind.is_namespaced || wanted == release.target().target_namespace {
            return None;
        }
        let live = self.live(kind, &ObjectId { namespace: wanted, ..id.clone() }).await??;
        let owner = other_owner(&live, (None, None)).unwrap_or_else(|| "somebody else".to_owned());
        let is_disowned = !belongs_to(&live, &release.target());
        Some(SameName { uid: live.uid?, owner, is_disowned })
    }
}
