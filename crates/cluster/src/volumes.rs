//! Reads and writes volumes, claims and the pods that use them.

use std::collections::HashMap;

use helmfence_core::chart::{FIELD_MANAGER, KEEP_VOLUMES_POLICY};
use helmfence_core::prelude::*;
use helmfence_core::volumes::marks::KEPT_LABEL;
use helmfence_core::volumes::{Claim, Disks, KeptVolume, Volume};
use k8s_openapi::api::admissionregistration::v1::{
    ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding,
};
use k8s_openapi::api::core::v1::Pod;
use kube::api::Patch;
use serde_json::json;

use crate::objects::{requests, under};
use crate::{Cluster, Error, Scope};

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
        self.list_volumes(Scope::default(), namespace).await
    }

    /// Only the volumes with helmfence's label, which costs one call where there is none.
    pub async fn kept_volume_listing(
        &self,
        namespace: Option<&str>,
    ) -> Result<VolumeListing, Error> {
        let labels = Some(format!("{KEPT_LABEL}=true"));
        self.list_volumes(Scope { labels, ..Scope::default() }, namespace).await
    }

    async fn list_volumes(
        &self,
        scope: Scope,
        namespace: Option<&str>,
    ) -> Result<VolumeListing, Error> {
        let volume = |mut volume: Volume| {
            volume.metadata.managed_fields = None;
            Some(volume)
        };
        let claim = |mut claim: Claim| {
            claim.metadata.managed_fields = None;
            Some((claim.id(), claim))
        };
        let volumes = self.list_typed(&scope, volume).await?;
        let claims = match volumes.is_empty() {
            true => Vec::new(),
            false => self.list_typed(&Scope::namespace(namespace), claim).await?,
        };
        let (claims, namespace) = (claims.into_iter().collect(), namespace.map(str::to_owned));
        Ok(VolumeListing { volumes, claims, namespace })
    }

    pub async fn disks(&self) -> Result<Disks, Error> {
        self.list_typed(&Scope::default(), |volume| Disks::disk_of(&volume)).await.map(Disks)
    }

    pub async fn claim(&self, id: &ObjectId) -> Result<Option<Claim>, Error> {
        self.get(Some(&id.namespace), &id.name).await
    }

    /// Sends the difference, unless the volume has changed since `old` was read: that is a lost race.
    pub async fn write_volume(&self, old: &Volume, new: &Volume) -> Result<(), Error> {
        let mut patch = json_patch::diff(&json!(old), &json!(new));
        let version = &old.metadata.resource_version;
        let test = json!({"op": "test", "path": "/metadata/resourceVersion", "value": version});
        patch.0.insert(0, serde_json::from_value(test)?);
        let (params, patch) = (under(FIELD_MANAGER), Patch::<()>::Json(patch));
        let request = requests::<Volume>(None).patch(old.name(), &params, &patch)?;
        self.call::<serde::de::IgnoredAny>(request).await.map(drop)
    }

    pub async fn pods_using(&self, claim: &ObjectId) -> Result<Vec<Pod>, Error> {
        let uses_it = |pod: &Pod| {
            let mut volumes = pod.spec.iter().flat_map(|it| it.volumes.iter().flatten());
            volumes.any(|it| {
                it.persistent_volume_claim.as_ref().is_some_and(|it| it.claim_name == claim.name)
            })
        };
        self.list_typed(&Scope::namespace(Some(&claim.namespace)), |pod| Some(pod).filter(uses_it))
            .await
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
