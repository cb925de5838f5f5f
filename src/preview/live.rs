//! Reads what only the cluster knows.

use crate::cluster::{Cluster, Error, Scope};
use crate::kinds::PROTECTABLE;
use crate::object::Object;

/// Every HelmRelease, Kustomization, namespace and volume claim.
pub async fn read(cluster: &Cluster) -> Result<Vec<Object>, Error> {
    let (everywhere, mut objects) = (Scope::default(), Vec::new());
    for kind in PROTECTABLE {
        objects.extend(cluster.select(*kind, &everywhere, Some).await?);
    }
    Ok(objects)
}
