//! Which Helm release a HelmRelease stands for, and that release's revisions in Helm's storage.

use std::io::{Read, Write};

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use http::Method;
use serde_json::{Value, json};

use crate::release::{items, sha256, text};
use crate::{Actor, ReleaseRef, Request};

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

    /// What the status says is installed.
    pub fn installed(object: &Value) -> Option<Self> {
        let latest = &object["status"]["history"][0];
        Some(Self {
            name: latest["name"].as_str()?.into(),
            namespace: latest["namespace"].as_str()?.into(),
            storage: object["status"]["storageNamespace"].as_str()?.into(),
        })
    }

    /// Oldest first.
    pub async fn revisions(&self, actor: &Actor) -> Result<Vec<Value>> {
        let list = self.secrets(actor, Method::GET).try_send().await?.into_result()?;
        let mut revisions = items(&list["items"]).iter().map(decode).collect::<Result<Vec<_>>>()?;
        revisions.sort_by_key(|revision| revision["version"].as_u64());
        Ok(revisions)
    }

    /// The Secret that stores a revision.
    pub fn secret(&self, revision: &Value) -> Result<Value> {
        let (version, status) = (revision["version"].to_string(), &revision["info"]["status"]);
        Ok(json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "type": "helm.sh/release.v1",
            "metadata": {
                "namespace": self.storage,
                "name": format!("sh.helm.release.v1.{}.v{version}", self.name),
                "labels": {"owner": "helm", "name": self.name, "status": status, "version": version},
            },
            "data": {"release": encode(revision)?},
        }))
    }

    /// A call on all of its Secrets.
    pub fn secrets(&self, actor: &Actor, method: Method) -> Request {
        actor
            .request(method, &format!("/api/v1/namespaces/{}/secrets", self.storage))
            .query("labelSelector", &format!("owner=helm,name={}", self.name))
    }
}

/// The object at this path, if there is one.
pub(super) async fn read(actor: &Actor, path: &str) -> Result<Option<Value>> {
    let reply = actor.request(Method::GET, path).try_send().await?;
    if reply.code == 404 { Ok(None) } else { reply.into_result().map(Some) }
}

/// Base64 twice: once by Helm, and once as any Secret's data.
fn encode(revision: &Value) -> Result<String> {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    gzip.write_all(revision.to_string().as_bytes())?;
    Ok(BASE64_STANDARD.encode(BASE64_STANDARD.encode(gzip.finish()?)))
}

fn decode(secret: &Value) -> Result<Value> {
    let gzip = BASE64_STANDARD.decode(BASE64_STANDARD.decode(text(&secret["data"]["release"]))?)?;
    let mut json = String::new();
    GzDecoder::new(gzip.as_slice()).read_to_string(&mut json)?;
    Ok(serde_json::from_str(&json)?)
}
