//! Whether a release's namespace, or the HelmRelease CRD, is being deleted.

use futures::{Stream, StreamExt, stream};
use helmfence_core::prelude::*;
use k8s_openapi::api::core::v1::Namespace;
use kube::runtime::WatchStreamExt;

use crate::{Cluster, Error, Scope};

/// What the namespace controller says is left in a namespace, or is in its way.
pub fn left_in(namespace: Namespace) -> impl Iterator<Item = String> {
    let conditions = namespace.status.and_then(|status| status.conditions).into_iter().flatten();
    conditions.filter(|it| it.status == "True").filter_map(|it| it.message)
}

impl Cluster {
    /// Read live, because the object is let go on the answer.
    pub async fn is_namespace_or_crd_terminating(&self, id: &ObjectId) -> Result<bool, Error> {
        Ok(self.is_terminating(Kind::Namespace, &id.namespace).await?
            || self.is_terminating(Kind::Crd, &id.kind.resource()).await?)
    }

    /// Also true of one that is gone.
    pub(super) async fn is_terminating(&self, kind: Kind, name: &str) -> Result<bool, Error> {
        Ok(self.read(&ObjectId::new(kind, "", name)).await?.is_none_or(|it| it.is_terminating()))
    }

    /// Yields a namespace's name when it is being deleted, and `None` when the CRD is. An object
    /// that was deleted before does not change then, so its own watch would stay silent.
    pub fn watch_endings(&self, kind: Kind) -> impl Stream<Item = Option<String>> + Send + use<> {
        let terminating = |kind: Kind, fields: String| {
            let events = self.watch(&kind, &Scope::default().with_fields(fields));
            let warn = |error: &Error| tracing::warn!(%error, "cannot watch namespaces or the CRD");
            events.applied_objects().filter_map(move |watched| async move {
                let Object { id, deleted_at, .. } =
                    &*watched.map_err(Error::from).inspect_err(warn).ok()?.object;
                deleted_at.and(Some((id.kind == Kind::Namespace).then(|| id.name.clone())))
            })
        };
        let crd = terminating(Kind::Crd, format!("metadata.name={}", kind.resource()));
        stream::select(terminating(Kind::Namespace, "status.phase=Terminating".into()), crd)
    }
}
