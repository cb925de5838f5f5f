//! Which Helm release a HelmRelease stands for.

use anyhow::Result;
use http::Method;
use serde_json::Value;

use crate::release::sha256;
use crate::{Actor, ReleaseRef};

/// The three names that identify a Helm release.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Target {
    pub name: String,
    pub namespace: String,
    pub storage: String,
}

impl Target {
    /// What the spec asks for.
    pub fn wanted(object: &Value) -> Self {
        let release = ReleaseRef::from(object);
        let field = |name: &str| object["spec"][name].as_str();
        let mut name = match (field("releaseName"), field("targetNamespace")) {
            (Some(name), _) => name.to_owned(),
            (None, Some(target)) => format!("{target}-{}", release.name),
            (None, None) => release.name.clone(),
        };
        if name.len() > 53 {
            name = format!("{}-{}", &name[..40], &sha256(&name)[..12]);
        }
        Self {
            name,
            namespace: field("targetNamespace").unwrap_or(&release.namespace).into(),
            storage: field("storageNamespace").unwrap_or(&release.namespace).into(),
        }
    }
}

/// The object at this path, if there is one.
pub(super) async fn read(actor: &Actor, path: &str) -> Result<Option<Value>> {
    let reply = actor.request(Method::GET, path).try_send().await?;
    if reply.code == 404 { Ok(None) } else { reply.into_result().map(Some) }
}
