//! As much of Helm as the test chart needs. Real Helm reads what it stores, and the other way round.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use http::Method;
use serde_json::{Value, json};
use tokio::net::TcpStream;

use super::MANAGER;
use crate::helm_controller::target::Target;
use crate::release::{items, now, sha256, text};
use crate::sources::CHART_VERSION;
use crate::{Actor, ReleaseRef, condition, yaml_documents};

const HOOK_POLL: Duration = Duration::from_millis(50);

pub(super) struct Helm {
    pub actor: Actor,
    /// Objects that name no namespace are looked for in this one's.
    pub target: Target,
    /// What a test wants every action to fail with.
    pub error: Option<String>,
    /// The server of a kubeconfig. It has to answer, but the work is done on the one cluster.
    pub remote: Option<String>,
    /// For each hook.
    pub timeout: Duration,
    pub skips_delete_hooks: bool,
}

/// A revision as it was stored last, and how the action ended.
type Attempt = (Value, Result<()>);

impl Helm {
    pub async fn revisions(&self) -> Result<Vec<Value>> {
        if let Some((_, address)) = self.remote.as_ref().and_then(|url| url.split_once("://")) {
            TcpStream::connect(address).await.context("kubernetes cluster unreachable")?;
        }
        if let Some(message) = &self.error {
            bail!("{message}");
        }
        self.target.revisions(&self.actor).await
    }

    /// Renders the next revision, and changes nothing but the namespace.
    pub async fn prepare(&self, release: &Value, chart: &str, action: &str) -> Result<Value> {
        let (values, owner) = (values(release), ReleaseRef::from(release));
        if let Some(message) = values["fail"].as_str() {
            bail!("execution error: {message}");
        }
        let stored = self.revisions().await?;
        let can_upgrade = |it: &Value| it["info"]["status"] == "deployed";
        let last = stored.last().map_or("", |it| text(&it["info"]["status"]));
        ensure!(
            action == "install"
                || stored.iter().any(can_upgrade)
                || ["failed", "superseded"].contains(&last),
            "{:?} has no deployed releases",
            self.target.name
        );
        if release["spec"]["install"]["createNamespace"] == true {
            let metadata = json!({"name": self.target.namespace});
            self.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}))
                .await?;
        }
        let workload = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": self.target.name}});
        let (mut manifest, mut hooks) = (String::new(), Vec::new());
        for mut object in [&[workload], items(&values["objects"])].concat() {
            if let Some(event) = object["metadata"]["annotations"]["helm.sh/hook"].as_str() {
                let (name, kind) = (&object["metadata"]["name"], &object["kind"]);
                hooks.push(json!({"name": name, "kind": kind, "events": [event], "manifest": object.to_string()}));
                continue;
            }
            let labels = &mut object["metadata"]["labels"];
            labels["helm.toolkit.fluxcd.io/name"] = owner.name.as_str().into();
            labels["helm.toolkit.fluxcd.io/namespace"] = owner.namespace.as_str().into();
            manifest += &format!("---\n{}", serde_saphyr::to_string(&object)?);
        }
        Ok(json!({
            "name": self.target.name,
            "namespace": self.target.namespace,
            "version": next_version(&stored),
            "info": {"first_deployed": now(), "last_deployed": now()},
            "chart": {"metadata": {"apiVersion": "v2", "name": chart, "version": CHART_VERSION}},
            "config": values,
            "manifest": manifest,
            "hooks": hooks,
        }))
    }

    /// `action` is `install`, `upgrade` or `rollback`.
    pub async fn deploy(&self, revision: Value, action: &str) -> Result<Attempt> {
        let mut deployed = self.revisions().await?;
        deployed.retain(|earlier| earlier["info"]["status"] == "deployed");
        let revision = self.store_as(revision, &format!("pending-{action}")).await?;
        let outcome = async {
            self.run_hooks(&revision, &format!("pre-{action}")).await?;
            let wanted = self.objects(&revision);
            for mut object in wanted.clone() {
                let metadata = &mut object["metadata"];
                metadata["labels"]["app.kubernetes.io/managed-by"] = "Helm".into();
                metadata["annotations"]["meta.helm.sh/release-name"] = revision["name"].clone();
                metadata["annotations"]["meta.helm.sh/release-namespace"] =
                    revision["namespace"].clone();
                self.apply(&object).await?;
            }
            for old in deployed.iter().flat_map(|earlier| self.objects(earlier)) {
                if !wanted.iter().any(|object| inventory_id(object) == inventory_id(&old)) {
                    self.delete(&old).await?;
                }
            }
            self.run_hooks(&revision, &format!("post-{action}")).await
        };
        if let Err(error) = outcome.await {
            return Ok((self.store_as(revision, "failed").await?, Err(error)));
        }
        for earlier in deployed {
            self.store_as(earlier, "superseded").await?;
        }
        Ok((self.store_as(revision, "deployed").await?, Ok(())))
    }

    pub async fn roll_back(&self) -> Result<Value> {
        let stored = self.revisions().await?;
        let worked =
            |it: &&Value| ["deployed", "superseded"].contains(&text(&it["info"]["status"]));
        let mut revision =
            stored.iter().rfind(worked).context("no release to roll back to")?.clone();
        revision["version"] = next_version(&stored).into();
        let (revision, outcome) = self.deploy(revision, "rollback").await?;
        outcome.map(|()| revision)
    }

    /// `None` if there is no such release. A failing post-delete hook does not keep the record.
    pub async fn uninstall(&self) -> Result<Option<Attempt>> {
        let Some(revision) = self.revisions().await?.pop() else { return Ok(None) };
        let revision = self.store_as(revision, "uninstalling").await?;
        let hooks = async |event| match self.skips_delete_hooks {
            true => Ok(()),
            false => self.run_hooks(&revision, event).await,
        };
        if let Err(error) = hooks("pre-delete").await {
            return Ok(Some((revision, Err(error))));
        }
        for object in self.objects(&revision) {
            self.delete(&object).await?;
        }
        let outcome = hooks("post-delete").await;
        self.target.secrets(&self.actor, Method::DELETE).try_send().await?.into_result()?;
        Ok(Some((revision, outcome)))
    }

    pub async fn store_as(&self, mut revision: Value, status: &str) -> Result<Value> {
        revision["info"]["status"] = status.into();
        self.apply(&self.target.secret(&revision)?).await?;
        Ok(revision)
    }

    /// The value of `status.inventory`.
    pub fn inventory(&self, revision: &Value) -> Value {
        let entry = |object: Value| json!({"id": inventory_id(&object), "v": text(&object["apiVersion"]).rsplit('/').next()});
        json!({"entries": Vec::from_iter(self.objects(revision).into_iter().map(entry))})
    }

    fn objects(&self, revision: &Value) -> Vec<Value> {
        yaml_documents(text(&revision["manifest"])).into_iter().map(|it| self.placed(it)).collect()
    }

    fn placed(&self, mut object: Value) -> Value {
        if object["metadata"]["namespace"].is_null()
            && !text(&object["kind"]).starts_with("Cluster")
        {
            object["metadata"]["namespace"] = self.target.namespace.as_str().into();
        }
        object
    }

    async fn run_hooks(&self, revision: &Value, event: &str) -> Result<()> {
        for hook in items(&revision["hooks"]).iter().filter(|hook| hook["events"][0] == event) {
            let job = self.placed(yaml_documents(text(&hook["manifest"])).remove(0));
            self.delete(&job).await?;
            self.apply(&job).await?;
            let ended = async {
                loop {
                    let job = self.actor.get_object(&job).try_send().await?.into_result()?;
                    ensure!(condition(&job, "Failed").is_null(), "{event} hooks failed");
                    if !condition(&job, "Complete").is_null() {
                        return Ok(());
                    }
                    tokio::time::sleep(HOOK_POLL).await;
                }
            };
            tokio::time::timeout(self.timeout, ended).await.context("a hook timed out")??;
        }
        Ok(())
    }

    /// Takes over whatever has that name, as Flux does by default.
    async fn apply(&self, object: &Value) -> Result<()> {
        self.actor.apply(object, MANAGER).force().try_send().await?.into_result().map(drop)
    }

    /// Goes by the manifest alone, whoever owns the object now.
    async fn delete(&self, object: &Value) -> Result<()> {
        let policy = text(&object["metadata"]["annotations"]["helm.sh/resource-policy"]);
        if policy.trim().eq_ignore_ascii_case("keep") {
            return Ok(());
        }
        let request = self.actor.delete_object(object).query("propagationPolicy", "Background");
        let reply = request.try_send().await?;
        ensure!(reply.is_ok() || reply.code == 404, "{reply}");
        Ok(())
    }
}

/// As Helm stores them: null where there are none.
pub(super) fn values(release: &Value) -> Value {
    Some(&release["spec"]["values"]).filter(|it| **it != json!({})).cloned().unwrap_or_default()
}

/// The entry for `status.history`.
pub(super) fn snapshot(revision: &Value) -> Value {
    json!({
        "name": revision["name"],
        "namespace": revision["namespace"],
        "version": revision["version"],
        "status": revision["info"]["status"],
        "chartName": revision["chart"]["metadata"]["name"],
        "chartVersion": revision["chart"]["metadata"]["version"],
        "digest": format!("sha256:{}", sha256(revision.to_string())),
        "configDigest": format!("sha256:{}", sha256(revision["config"].to_string())),
        "firstDeployed": now(),
        "lastDeployed": now(),
    })
}

fn next_version(stored: &[Value]) -> u64 {
    stored.last().and_then(|revision| revision["version"].as_u64()).unwrap_or(0) + 1
}

fn inventory_id(object: &Value) -> String {
    let group = text(&object["apiVersion"]).rsplit_once('/').unwrap_or_default().0;
    let (metadata, kind) = (&object["metadata"], text(&object["kind"]));
    format!("{}_{}_{group}_{kind}", text(&metadata["namespace"]), text(&metadata["name"]))
}
