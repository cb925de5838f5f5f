//! Reads the OCIRepository or HelmChart that a release takes its chart from.

use kube::api::GetParams;
use kube::core::Request;

use super::error::found;
use super::{Cluster, Error};
use crate::kinds::helmrelease::chart::{ChartSource, SOURCE_GROUP, SourceId};

/// Before Flux 2.6, an OCIRepository is served only as the second.
const VERSIONS: [&str; 2] = ["v1", "v1beta2"];

impl Cluster {
    pub async fn chart_source(&self, source: &SourceId) -> Result<Option<ChartSource>, Error> {
        let (id, plural) = (&source.id, source.plural());
        for version in VERSIONS {
            let path =
                format!("/apis/{SOURCE_GROUP}/{version}/namespaces/{}/{plural}", id.namespace);
            let request = Request::new(path).get(&id.name, &GetParams::default())?;
            if let Some(source) = found(self.call(request).await)? {
                return Ok(Some(source));
            }
        }
        Ok(None)
    }
}
