//! What Helm leaves in a cluster: a storage Secret and, here, one ConfigMap as the workload.

use std::io::{Read, Write};

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use http::Method;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::MANAGER;
use crate::release::{items, text};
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
        let storage =
            object["status"]["storageNamespace"].as_str().filter(|name| !name.is_empty())?;
        let latest = &object["status"]["history"][0];
        let wanted = Self::wanted(object);
        Some(Self {
            name: latest["name"].as_str().map_or(wanted.name, String::from),
            namespace: latest["namespace"].as_str().map_or(wanted.namespace, String::from),
            storage: storage.into(),
        })
    }

    /// The newest revision in Helm's storage.
    pub async fn stored(&self, actor: &Actor) -> Result<Option<Value>> {
        let list = self.revisions(actor, Method::GET, "").try_send().await?.into_result()?;
        let revisions = items(&list["items"]).iter().map(decode).collect::<Result<Vec<_>>>()?;
        Ok(revisions.into_iter().max_by_key(|revision| revision["version"].as_u64()))
    }

    /// Writes the workload and a revision that replaces all earlier ones.
    pub async fn install(&self, actor: &Actor, object: &Value, version: u64) -> Result<()> {
        if object["spec"]["install"]["createNamespace"] == true {
            let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.namespace}});
            actor.apply(&namespace, MANAGER).try_send().await?.into_result()?;
        }
        let workload = self.workload(&object.into());
        let revision = json!({
            "name": self.name,
            "namespace": self.namespace,
            "version": version,
            "info": {"status": "deployed", "first_deployed": now(), "last_deployed": now()},
            "chart": {"metadata": {"apiVersion": "v2", "name": "app", "version": "1.0.0"}},
            "config": object["spec"]["values"],
            "manifest": format!("---\n{}", serde_saphyr::to_string(&workload)?),
        });
        let secret = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "type": "helm.sh/release.v1",
            "metadata": {
                "namespace": self.storage,
                "name": format!("sh.helm.release.v1.{}.v{version}", self.name),
                "labels": {"owner": "helm", "name": self.name, "status": "deployed", "version": version.to_string()},
            },
            "data": {"release": encode(&revision)?},
        });
        // As Helm does, so that an interrupted install can be uninstalled.
        for object in [secret, workload] {
            actor.apply(&object, MANAGER).force().try_send().await?.into_result()?;
        }
        if version > 1 {
            let older = self.revisions(actor, Method::DELETE, &format!(",version!={version}"));
            older.try_send().await?.into_result()?;
        }
        Ok(())
    }

    /// Removes what the storage lists, then the storage. False if there was none.
    pub async fn uninstall(&self, actor: &Actor) -> Result<bool> {
        let Some(revision) = self.stored(actor).await? else {
            return Ok(false);
        };
        let path = self.workload_path(text(&revision["namespace"]));
        let reply = actor.request(Method::DELETE, &path).try_send().await?;
        ensure!(reply.is_ok() || reply.code == 404, "{reply}");
        self.revisions(actor, Method::DELETE, "").try_send().await?.into_result()?;
        Ok(true)
    }

    pub async fn workload_exists(&self, actor: &Actor) -> Result<bool> {
        exists(actor, &self.workload_path(&self.namespace)).await
    }

    /// The entry for `status.history`.
    pub fn snapshot(&self, object: &Value, version: u64) -> Value {
        json!({
            "name": self.name,
            "namespace": self.namespace,
            "version": version,
            "status": "deployed",
            "chartName": "app",
            "chartVersion": "1.0.0",
            "digest": format!("sha256:{}", sha256(&format!("{self:?}{version}"))),
            "configDigest": format!("sha256:{}", sha256(&object["spec"]["values"].to_string())),
            "firstDeployed": now(),
            "lastDeployed": now(),
        })
    }

    /// The value of `status.inventory`.
    pub fn inventory(&self) -> Value {
        json!({"entries": [{"id": format!("{}_{}__ConfigMap", self.namespace, self.name), "v": "v1"}]})
    }

    fn workload(&self, owner: &ReleaseRef) -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {
                "namespace": self.namespace,
                "name": self.name,
                "labels": {
                    "app.kubernetes.io/managed-by": "Helm",
                    "helm.toolkit.fluxcd.io/name": owner.name,
                    "helm.toolkit.fluxcd.io/namespace": owner.namespace,
                },
                "annotations": {
                    "meta.helm.sh/release-name": self.name,
                    "meta.helm.sh/release-namespace": self.namespace,
                },
            },
        })
    }

    fn workload_path(&self, namespace: &str) -> String {
        format!("/api/v1/namespaces/{namespace}/configmaps/{}", self.name)
    }

    fn revisions(&self, actor: &Actor, method: Method, narrower: &str) -> Request {
        actor
            .request(method, &format!("/api/v1/namespaces/{}/secrets", self.storage))
            .query("labelSelector", &format!("owner=helm,name={}{narrower}", self.name))
    }
}

pub(super) async fn exists(actor: &Actor, path: &str) -> Result<bool> {
    let reply = actor.request(Method::GET, path).try_send().await?;
    ensure!(reply.is_ok() || reply.code == 404, "{reply}");
    Ok(reply.is_ok())
}

pub(super) fn now() -> String {
    jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string()
}

fn sha256(text: &str) -> String {
    Sha256::digest(text).iter().map(|byte| format!("{byte:02x}")).collect()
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
