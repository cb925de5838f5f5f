//! Reads and writes volumes and claims.

use std::collections::HashMap;

use helmfence_core::chart::{FIELD_MANAGER, KEEP_VOLUMES_POLICY};
use helmfence_core::prelude::*;
use helmfence_core::volumes::{Claim, Disks, KeptVolume, Volume};
use k8s_openapi::api::admissionregistration::v1::{
    ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding,
};
use kube::api::Patch;
use serde_json::json;

use crate::objects::{requests, under};
use crate::{Cluster, Error, Scope, Typed};

/// Volumes, and then the claims of one namespace or of all. A claim that a volume names and that is
/// not among them has surely gone.
pub struct VolumeListing {
    pub volumes: Vec<Volume>,
    pub claims: HashMap<ObjectId, Claim>,
    namespace: Option<String>,
}

impl VolumeListing {
    /// Those whose claim has gone from the namespace, by claim, oldest first.
    pub fn unclaimed(&self) -> Vec<KeptVolume> {
        let found =
            self.volumes.iter().filter_map(|it| KeptVolume::of(it, |id| self.claims.get(id)));
        let is_here =
            |it: &KeptVolume| self.namespace.as_ref().is_none_or(|ns| *ns == it.namespace);
        let mut found = Vec::from_iter(found.filter(is_here));
        found.sort_by_cached_key(|it| (it.claim_id(), it.created_at, it.volume.clone()));
        found
    }
}

impl Cluster {
    pub async fn volume_listing(&self, namespace: Option<&str>) -> Result<VolumeListing, Error> {
        let volumes = self.volumes(Scope::default()).await?;
        let claims = if volumes.is_empty() { Vec::new() } else { self.claims(namespace).await? };
        let claims = claims.into_iter().map(|claim| (claim.id(), claim)).collect();
        Ok(VolumeListing { volumes, claims, namespace: namespace.map(str::to_owned) })
    }

    pub(crate) async fn volumes(&self, scope: Scope) -> Result<Vec<Volume>, Error> {
        self.list_typed(&scope, without_managers).await
    }

    pub async fn claims(&self, namespace: Option<&str>) -> Result<Vec<Claim>, Error> {
        self.list_typed(&Scope::namespace(namespace), without_managers).await
    }

    pub async fn disks(&self) -> Result<Disks, Error> {
        self.list_typed(&Scope::default(), |volume| Disks::disk_of(&volume)).await.map(Disks)
    }

    pub async fn claim(&self, id: &ObjectId) -> Result<Option<Claim>, Error> {
        self.get(Some(&id.namespace), &id.name).await
    }

    /// Sends the difference, unless the object has changed since `old` was read: that is a lost race.
    pub async fn write_changes<K: Typed>(&self, old: &K, new: &K) -> Result<(), Error> {
        let mut patch = json_patch::diff(&json!(old), &json!(new));
        let version = &old.meta().resource_version;
        let test = json!({"op": "test", "path": "/metadata/resourceVersion", "value": version});
        patch.0.insert(0, serde_json::from_value(test)?);
        let (params, patch) = (under(FIELD_MANAGER), Patch::<()>::Json(patch));
        let at = requests::<K>(old.meta().namespace.as_deref());
        let request = at.patch(&kube::ResourceExt::name_any(old), &params, &patch)?;
        self.call::<serde::de::IgnoredAny>(request).await.map(drop)
    }

    /// Whether the admission policy that makes volumes wait is in force.
    pub async fn holds_back_volumes(&self) -> Result<bool, Error> {
        let policy = self.get::<ValidatingAdmissionPolicy>(None, KEEP_VOLUMES_POLICY).await?;
        let binding =
            self.get::<ValidatingAdmissionPolicyBinding>(None, KEEP_VOLUMES_POLICY).await?;
        let actions = binding.and_then(|it| it.spec?.validation_actions).unwrap_or_default();
        Ok(policy.is_some() && actions.iter().any(|it| it == "Deny"))
    }
}

fn without_managers<K: Typed>(mut object: K) -> Option<K> {
    object.meta_mut().managed_fields = None;
    Some(object)
}
