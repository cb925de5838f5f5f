//! Whether a release's namespace, or the HelmRelease CRD, is being deleted.

use futures::{Stream, StreamExt, stream};
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::GetParams;
use kube::core::PartialObjectMeta;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Resource};

use super::error::found;
use super::objects::requests;
use super::workloads::Partial;
use super::{Cluster, Error};

const CRD: &str = "helmreleases.helm.toolkit.fluxcd.io";

/// What the namespace controller says is left in a namespace, or is in its way.
pub fn left_in(namespace: Namespace) -> impl Iterator<Item = String> {
    let conditions = namespace.status.and_then(|status| status.conditions).into_iter().flatten();
    conditions.filter(|it| it.status == "True").filter_map(|it| it.message)
}

impl Cluster {
    /// Read live, because a release is let go on the answer.
    pub async fn is_namespace_or_crd_terminating(&self, namespace: &str) -> Result<bool, Error> {
        Ok(self.is_terminating::<Namespace>(namespace).await?
            || self.is_terminating::<CustomResourceDefinition>(CRD).await?)
    }

    /// Also true of one that is gone.
    pub(super) async fn is_terminating<K: Resource<DynamicType = ()>>(
        &self,
        name: &str,
    ) -> Result<bool, Error> {
        let request = requests::<K>(None).get_metadata(name, &GetParams::default())?;
        let object = found(self.call::<Partial>(request).await)?;
        Ok(object.is_none_or(|object| object.metadata.deletion_timestamp.is_some()))
    }

    /// Yields a namespace's name when it is being deleted, and `None` when the CRD is. A release
    /// that was deleted before does not change then, so its own watch would stay silent.
    pub fn watch_endings(&self) -> impl Stream<Item = Option<String>> + Send + use<> {
        let namespaces = self.watch_terminating::<Namespace>("status.phase=Terminating");
        let crd =
            self.watch_terminating::<CustomResourceDefinition>(&format!("metadata.name={CRD}"));
        stream::select(namespaces.map(Some), crd.map(|_| None))
    }

    fn watch_terminating<K>(&self, fields: &str) -> impl Stream<Item = String> + Send + use<K>
    where
        K: Resource<DynamicType = ()> + Clone + std::fmt::Debug + Send + 'static,
    {
        let api = Api::<PartialObjectMeta<K>>::all(self.client.clone());
        let objects = watcher(api, watcher::Config::default().fields(fields))
            .default_backoff()
            .applied_objects();
        objects.filter_map(|object| async {
            let warn = |error: &Error| tracing::warn!(%error, "cannot watch {}", K::plural(&()));
            let metadata = object.map_err(Error::from).inspect_err(warn).ok()?.metadata;
            metadata.deletion_timestamp.and(metadata.name)
        })
    }
}
