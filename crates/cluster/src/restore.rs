//! The calls that only a restore makes.

use helmfence_core::chart::FIELD_MANAGER;
use helmfence_core::prelude::*;
use helmfence_core::restore::{Plan, PodView, Snapshot};
use helmfence_core::secrets::Secret;
use helmfence_core::volumes::{StatefulSetView, Volume};
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, Patch, Preconditions, PropagationPolicy};
use serde::de::IgnoredAny;
use serde_json::json;

use crate::error::found;
use crate::objects::{requests, under};
use crate::{Cluster, Error, Scope, concurrently};

const RESTORED_AT: &str = "helmfence.dev/restored-at";

impl Cluster {
    /// In the order that [`Snapshot`] asks for.
    pub async fn snapshot(&self, plan: &Plan) -> Result<Snapshot, Error> {
        let mut seen = Snapshot::default();
        let planned = plan.bindings.iter().map(|it| &it.volume).chain(&plan.other_volumes);
        self.add_volumes(&mut seen, planned.cloned().collect()).await?;
        for namespace in plan.namespaces() {
            let claims = self.claims(Some(namespace)).await?;
            seen.claims.extend(claims.into_iter().map(|claim| (claim.id(), claim)));
        }
        let old_claims = plan.old_claims(&seen);
        let needs_pods = !old_claims.is_empty() || !plan.secrets.is_empty();
        let replaced = old_claims.iter().filter_map(|claim| claim.volume_name());
        let replaced = replaced.filter(|name| !seen.volumes.contains_key(*name));
        let replaced = replaced.map(str::to_owned).collect();
        self.add_volumes(&mut seen, replaced).await?;
        for namespace in plan.namespaces().into_iter().filter(|_| needs_pods) {
            seen.pods.extend(self.pods(namespace).await?);
        }
        for id in &plan.objects {
            let live = self.read(id).await?;
            seen.objects.extend(live.filter(|object| plan.object_uids.contains(&object.uid)));
        }
        let ids = plan.secrets.iter().map(|it| it.into.id()).chain(plan.taken_secrets.clone());
        let read = async |id: ObjectId| self.get::<Secret>(Some(&id.namespace), &id.name).await;
        for secret in concurrently(ids.unique(), read).await {
            seen.secrets.extend(secret?.map(|secret| (secret.id(), secret)));
        }
        Ok(seen)
    }

    async fn add_volumes(&self, seen: &mut Snapshot, names: Vec<String>) -> Result<(), Error> {
        for volume in concurrently(&names, |name| self.get::<Volume>(None, name)).await {
            seen.volumes.extend(volume?.map(|volume| (volume.name().to_owned(), volume)));
        }
        Ok(())
    }

    pub async fn pods(&self, namespace: &str) -> Result<Vec<PodView>, Error> {
        self.list_typed(&Scope::namespace(Some(namespace)), PodView::of).await
    }

    /// All but Helm's storage.
    pub async fn secrets_in(&self, namespace: &str) -> Result<Vec<Secret>, Error> {
        let scope = Scope::namespace(Some(namespace)).with_fields("type!=helm.sh/release.v1");
        self.list_typed(&scope, Some).await
    }

    pub async fn delete_pod(&self, pod: &PodView) -> Result<(), Error> {
        let only_this = Preconditions { uid: Some(pod.uid.clone()), resource_version: None };
        self.delete_at(requests::<Pod>(Some(&pod.id.namespace)), &pod.id.name, only_this, false)
            .await
    }

    /// Has each StatefulSet that makes one of these claims look at its pods now. It cannot create a pod while
    /// the claim is being deleted, does not watch claims, and would wait up to 17 minutes to try again.
    pub async fn wake_stateful_sets(&self, claims: &[ObjectId]) -> Result<(), Error> {
        let patch =
            Patch::Merge(json!({"metadata": {"annotations": {RESTORED_AT: Timestamp::now()}}}));
        for namespace in claims.iter().map(|claim| &*claim.namespace).unique() {
            let scope = Scope::namespace(Some(namespace));
            for set in self.list_typed(&scope, |set: StatefulSet| StatefulSetView::of(&set)).await?
            {
                let is_its = |claim: &ObjectId| {
                    claim.namespace == namespace && set.template_of(&claim.name).is_some()
                };
                if claims.iter().any(is_its) {
                    let request = requests::<StatefulSet>(Some(namespace)).patch(
                        &set.id.name,
                        &under(FIELD_MANAGER),
                        &patch,
                    )?;
                    found(self.call::<IgnoredAny>(request).await)?;
                }
            }
        }
        Ok(())
    }

    /// Of any kind, and only the object of this uid. One that is gone is no error.
    pub async fn delete_propagating(
        &self,
        object: &Object,
        propagation: PropagationPolicy,
        dry_run: bool,
    ) -> Result<(), Error> {
        let Some(kind) = self.known_kinds().await?.get(&object.id.kind) else { return Ok(()) };
        let params = DeleteParams {
            dry_run,
            propagation_policy: Some(propagation),
            preconditions: Some(Preconditions {
                uid: Some(object.uid.clone()),
                resource_version: None,
            }),
            ..DeleteParams::default()
        };
        let request = kind.requests(Some(&object.id.namespace)).delete(&object.id.name, &params)?;
        found(self.call::<IgnoredAny>(request).await).map(drop)
    }
}
