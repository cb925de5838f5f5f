//! A controller's Deployment: its version, its scale, and the pods that are left.

use std::time::Duration;

use helmfence_core::chart::FIELD_MANAGER;
use helmfence_core::flux::helmrelease::HelmController;
use helmfence_core::prelude::*;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Pod;
use kube::api::Patch;
use kube::core::Selector;
use kube::core::request::Error as RequestError;
use serde::de::IgnoredAny;
use serde_json::json;

use crate::error::found;
use crate::objects::{requests, under};
use crate::{Cluster, Error, Scope};

/// What Kubernetes gives a pod that names none.
const DEFAULT_GRACE_SECONDS: i64 = 30;

/// What it takes to stop a Deployment and to start it again.
#[derive(Clone, Debug)]
pub struct Workload {
    pub replicas: i32,
    pub grace_period: Duration,
    /// The pods that its own selector matches.
    pods: Scope,
}

impl Cluster {
    pub async fn helm_controller(&self) -> Result<HelmController, Error> {
        let of_flux = Scope::default().labelled("app.kubernetes.io/part-of=flux");
        Ok(HelmController::of(&self.list_typed(&of_flux, Some).await?))
    }

    pub async fn workload(&self, id: &ObjectId) -> Result<Option<Workload>, Error> {
        let Some(deployment) = self.get::<Deployment>(Some(&id.namespace), &id.name).await? else {
            return Ok(None);
        };
        let spec = deployment.spec.unwrap_or_default();
        let selector = Selector::try_from(spec.selector)
            .map_err(|error| RequestError::Validation(error.to_string()))?;
        let grace = spec.template.spec.and_then(|pod| pod.termination_grace_period_seconds);
        Ok(Some(Workload {
            replicas: spec.replicas.unwrap_or(1),
            grace_period: Duration::from_secs(
                grace.unwrap_or(DEFAULT_GRACE_SECONDS).try_into().unwrap_or_default(),
            ),
            // An evicted pod stays until it is collected, but runs nothing.
            pods: Scope::namespace(Some(&id.namespace))
                .labelled(selector.to_string())
                .with_fields("status.phase!=Failed,status.phase!=Succeeded"),
        }))
    }

    /// Whether the Deployment was still there.
    pub async fn scale_to_zero(&self, id: &ObjectId) -> Result<bool, Error> {
        let params = under(FIELD_MANAGER);
        let patch = Patch::Merge(json!({"spec": {"replicas": 0}}));
        let request = requests::<Deployment>(Some(&id.namespace))
            .patch_subresource("scale", &id.name, &params, &patch)?;
        Ok(found(self.call::<IgnoredAny>(request).await)?.is_some())
    }

    /// The names of the pods that may still run.
    pub async fn pods_of(&self, workload: &Workload) -> Result<Vec<String>, Error> {
        self.list_metadata::<Pod, _>(&workload.pods, |pod| pod.name).await
    }

    pub async fn has_pod_running_as(&self, namespace: &str, account: &str) -> Result<bool, Error> {
        let running = format!("spec.serviceAccountName={account},status.phase=Running");
        let scope = Scope::namespace(Some(namespace)).with_fields(running);
        Ok(!self.list_metadata::<Pod, _>(&scope, |pod| pod.name).await?.is_empty())
    }
}
