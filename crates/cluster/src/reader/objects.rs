//! Finds a release's objects, in Helm's manifest or else in its inventory, and reads their metadata.

use helmfence_core::flux::helmrelease::storage::{self, Listed, Record};
use helmfence_core::forecast::{Lookup, ObjectFate, Resource, SameName};
use helmfence_core::graph::Graph;
use helmfence_core::object::RESOURCE_POLICY;
use helmfence_core::prelude::*;
use itertools::Either;

use super::ClusterReader;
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
            let is_there =
                self.read_live(&object.id).await.known()?.is_some_and(|it| it.uid == *uid);
            Some(if is_there {
                Either::Left(object.clone())
            } else {
                Either::Right(object.clone())
            })
        };
        concurrently(objects, look).await.into_iter().flatten().partition_map(|it| it)
    }

    /// Whether the owner that a reference names is there. One of another uid is no owner.
    pub async fn owner(&self, (id, uid): &(ObjectId, String)) -> Lookup<Object> {
        self.read_live(id).await.known().map(|it| it.filter(|it| it.uid == *uid)).into()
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

    async fn object(
        &self,
        release: &Object,
        kind: &ApiKind,
        (id, template): Listed,
        graph: Option<&Graph>,
    ) -> Resource {
        let (id, target) = (id.scoped(kind.is_namespaced), release.target());
        let own = [&target.release_name, &target.target_namespace].map(|it| Some(&**it));
        let read = self.read_live(&id).await;
        let live = read.found();
        let is_kept = match (template, live) {
            (Some(template), _) => Some(template.is_kept),
            // An inventory does not say whether a CRD is from `crds/`, which an uninstall leaves.
            (None, Some(live)) if id.kind != Kind::Crd => match live.annotation(RESOURCE_POLICY) {
                Some(_) => live.has_keep_in_template().then_some(true),
                None => Some(false),
            },
            (None, _) => None,
        };
        let lister = || {
            Some(format!("{:#}", graph?.releases_listing(&id).find(|it| it.id != release.id)?.id))
        };
        let other_owner = live.and_then(|live| live.other_owner(own)).or_else(lister);
        let is_disowned = live.is_some_and(|live| !live.belongs_to(&target));
        let uid = read.map(|it| it.uid);
        let follows_target = template.map(|template| !template.names_namespace);
        let same_name = self.same_name(release, kind, &id).await;
        Resource { id, uid, is_kept, follows_target, is_disowned, other_owner, same_name }
    }

    async fn same_name(&self, release: &Object, kind: &ApiKind, id: &ObjectId) -> Option<SameName> {
        let wanted = release.wanted_target().target_namespace;
        if !kind.is_namespaced || wanted == release.target().target_namespace {
            return None;
        }
        let live =
            self.read_live(&ObjectId { namespace: wanted, ..id.clone() }).await.known()??;
        let owner = live.other_owner([None; 2]).unwrap_or_else(|| "somebody else".to_owned());
        Some(SameName { is_disowned: !live.belongs_to(&release.target()), uid: live.uid, owner })
    }
}
