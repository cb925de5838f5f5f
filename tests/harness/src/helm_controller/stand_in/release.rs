//! A pass over a live, unsuspended release: its prerequisites, and then one Helm action after another.

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::Method;
use serde_json::{Value, json};

use super::helm::{self, Helm};
use super::pass::{Outcome, Pass};
use crate::actor::path_of;
use crate::helm_controller::target::{self, Target};
use crate::release::{SOURCE_API_VERSION, is_observed, items, text};
use crate::sources::chart_name;
use crate::{ReleaseRef, condition};

/// What `spec.install.remediation` or `spec.upgrade.remediation` comes to.
struct Remediation {
    failures: i64,
    is_exhausted: bool,
    covers_last_failure: bool,
    uninstalls: bool,
}

impl Pass {
    pub(super) async fn release(&mut self) -> Result<Outcome> {
        self.apply_helm_chart().await?;
        self.unmark("Stalled");
        self.mark("Reconciling", "True", "Progressing", "Fulfilling prerequisites");
        self.save().await?;
        let dependencies = self.check_dependencies().await;
        self.require("DependencyNotReady", dependencies)?;
        let chart = self.chart().await;
        let chart = self.require("ArtifactFailed", chart)?;
        let values = self.load_values().await;
        self.require("ValuesError", values)?;
        let missing = self.missing_kubeconfig().await?;
        self.require(
            "RESTClientError",
            missing.map_or(Ok(()), |name| Err(anyhow::anyhow!("no {name}"))),
        )?;

        let target = Target::wanted(&self.object);
        let has_other_chart = self.object["status"]["history"][0]["chartName"] != *chart;
        if Target::installed(&self.object).is_some_and(|it| it != target || has_other_chart) {
            self.uninstall("Released").await?;
            self.forget(&[
                "history",
                "storageNamespace",
                "failures",
                "installFailures",
                "upgradeFailures",
            ]);
            return Ok(Outcome::Again);
        }
        self.set("storageNamespace", target.storage.as_str());
        let generation = self.object["metadata"]["generation"].clone();
        if self.object["status"]["lastAttemptedGeneration"] != generation {
            self.forget(&["failures", "installFailures", "upgradeFailures"]);
        }
        self.set("lastAttemptedGeneration", generation);
        self.converge(&self.helm(target), &chart).await
    }

    /// Only Secrets of `valuesFrom`, whose `values.yaml` goes under `spec.values` for this pass.
    async fn load_values(&mut self) -> Result<()> {
        for reference in items(&self.object["spec"]["valuesFrom"]).to_vec().iter().rev() {
            let (namespace, name) =
                (text(&self.object["metadata"]["namespace"]), text(&reference["name"]));
            let path = format!("/api/v1/namespaces/{namespace}/secrets/{name}");
            let secret = self.controller.actor.request(Method::GET, &path).try_send().await?;
            ensure!(secret.is_ok(), "could not resolve Secret chart values reference {name}");
            let file = BASE64_STANDARD.decode(text(&secret.body["data"]["values.yaml"]))?;
            let mut values: Value = serde_saphyr::from_str(str::from_utf8(&file)?)?;
            for (key, value) in self.object["spec"]["values"].as_object().into_iter().flatten() {
                values[key] = value.clone();
            }
            self.object["spec"]["values"] = values;
        }
        Ok(())
    }

    /// The HelmChart that `spec.chart` stands for.
    fn helm_chart(&self) -> Option<Value> {
        let mut spec = self.object["spec"].get("chart")?["spec"].clone();
        let ReleaseRef { namespace, name } = &self.release;
        let home = spec["sourceRef"].as_object_mut()?.remove("namespace");
        spec["interval"] = self.object["spec"]["interval"].clone();
        let labels = json!({"helm.toolkit.fluxcd.io/name": name, "helm.toolkit.fluxcd.io/namespace": namespace});
        let metadata = json!({"namespace": home.unwrap_or(json!(namespace)), "name": format!("{namespace}-{name}"), "labels": labels});
        Some(
            json!({"apiVersion": SOURCE_API_VERSION, "kind": "HelmChart", "metadata": metadata, "spec": spec}),
        )
    }

    async fn apply_helm_chart(&mut self) -> Result<()> {
        let Some(chart) = self.helm_chart() else {
            self.forget(&["helmChart"]);
            return Ok(());
        };
        self.controller
            .actor
            .apply(&chart, super::MANAGER)
            .force()
            .try_send()
            .await?
            .into_result()?;
        self.set("helmChart", ReleaseRef::from(&chart).to_string());
        Ok(())
    }

    pub(super) async fn delete_helm_chart(&mut self) -> Result<()> {
        if let Some(chart) = self.helm_chart() {
            self.controller.actor.delete_object(&chart).try_send().await?;
        }
        self.forget(&["helmChart"]);
        Ok(())
    }

    fn require<T>(&mut self, reason: &str, result: Result<T>) -> Result<T> {
        result.inspect_err(|error| self.mark("Ready", "False", reason, &format!("{error:#}")))
    }

    pub(super) fn forget(&mut self, fields: &[&str]) {
        fields.iter().for_each(|field| self.set(field, Value::Null));
    }

    async fn check_dependencies(&self) -> Result<()> {
        for on in items(&self.object["spec"]["dependsOn"]) {
            let namespace = on["namespace"].as_str().unwrap_or(&self.release.namespace);
            let on = ReleaseRef::from((namespace, text(&on["name"])));
            let found = target::read(&self.controller.actor, &on.path()).await?;
            let is_ready =
                |it: Value| is_observed(&it) && condition(&it, "Ready")["status"] == "True";
            ensure!(found.is_some_and(is_ready), "dependency '{on}' is not ready");
        }
        Ok(())
    }

    async fn chart(&self) -> Result<String> {
        let spec = &self.object["spec"];
        let Some(kind) = spec["chartRef"]["kind"].as_str() else {
            return Ok(chart_name(&spec["chart"]).into());
        };
        let namespace = spec["chartRef"]["namespace"].as_str().unwrap_or(&self.release.namespace);
        let metadata = json!({"namespace": namespace, "name": spec["chartRef"]["name"]});
        let path =
            path_of(&json!({"apiVersion": SOURCE_API_VERSION, "kind": kind, "metadata": metadata}));
        let source = target::read(&self.controller.actor, &path).await?;
        Ok(chart_name(&source.context("could not get Source object")?).into())
    }

    async fn converge(&mut self, helm: &Helm, chart: &str) -> Result<Outcome> {
        let mut has_released = false;
        loop {
            let revisions = helm.revisions().await.context("Could not determine release state");
            let last = self.require("StateError", revisions)?.pop().unwrap_or_default();
            let latest = &self.object["status"]["history"][0];
            let is_observed =
                last["version"] == latest["version"] && last["info"]["status"] == latest["status"];
            let attempted = text(&self.object["status"]["lastAttemptedReleaseAction"]).to_owned();
            let action = match text(&last["info"]["status"]) {
                "" | "uninstalled" => "install",
                status if status.starts_with("pending") => {
                    self.record(&helm.store_as(last, "failed").await?);
                    self.report("Released", false, "PendingRelease", "Unlocked Helm release");
                    continue;
                }
                _ if !is_observed => {
                    self.forget(&["history"]);
                    "upgrade"
                }
                "failed" if self.remediation(&attempted).failures > 0 => {
                    return self.remediate(helm, &attempted).await;
                }
                "deployed" if last["config"] == helm::values(&self.object) => {
                    let released = condition(&self.object, "Released").clone();
                    self.unmark("Reconciling");
                    self.unmark("Remediated");
                    self.mark(
                        "Ready",
                        "True",
                        text(&released["reason"]),
                        text(&released["message"]),
                    );
                    return Ok(Outcome::Done);
                }
                "deployed" | "failed" => "upgrade",
                status => {
                    let message =
                        format!("unable to determine state for release with status '{status}'");
                    self.mark("Ready", "False", "StateError", &message);
                    bail!(message);
                }
            };
            if self.remediation(action).is_exhausted {
                return Ok(self.stall(action));
            }
            if std::mem::replace(&mut has_released, true) {
                return Ok(self.retry());
            }
            self.deploy(helm, chart, action).await?;
            self.save().await?;
        }
    }

    async fn announce(&mut self, action: &str) -> Result<()> {
        let message = format!("Running '{action}' action with timeout of 5m0s");
        self.mark("Reconciling", "True", "Progressing", &message);
        if ["install", "upgrade"].contains(&action) {
            self.mark("Ready", "Unknown", "Progressing", &message);
        }
        self.save().await
    }

    /// An error means that Helm stored nothing.
    async fn deploy(&mut self, helm: &Helm, chart: &str, action: &str) -> Result<()> {
        self.announce(action).await?;
        self.set("lastAttemptedReleaseAction", action);
        self.unmark("Remediated");
        let title = if action == "install" { "Install" } else { "Upgrade" };
        if action == "install" {
            self.forget(&["history"]);
        }
        let (revision, outcome) = match helm.prepare(&self.object, chart, action).await {
            Ok(revision) => {
                let (revision, outcome) = helm.deploy(revision, action).await?;
                self.record(&revision);
                self.set("inventory", helm.inventory(&revision));
                (Some(revision), outcome)
            }
            Err(error) => (None, Err(error)),
        };
        let Err(error) = outcome else {
            let version = revision.unwrap_or_default()["version"].take();
            let message =
                format!("Helm {action} succeeded for release {}.v{version}", helm.target.name);
            self.report("Released", true, &format!("{title}Succeeded"), &message);
            return Ok(());
        };
        self.increment("failures");
        let message = format!("Helm {action} failed for release {}: {error:#}", helm.target.name);
        self.report("Released", false, &format!("{title}Failed"), &message);
        ensure!(revision.is_some(), message);
        self.increment(&format!("{action}Failures"));
        Ok(())
    }

    fn remediation(&self, action: &str) -> Remediation {
        let spec = &self.object["spec"][action]["remediation"];
        let retries = spec["retries"].as_i64().unwrap_or(0);
        let failures = self.count(&format!("{action}Failures"));
        let by_default = action == "upgrade" && retries > 0;
        Remediation {
            failures,
            is_exhausted: retries >= 0 && failures > retries,
            covers_last_failure: spec["remediateLastFailure"].as_bool().unwrap_or(by_default),
            uninstalls: action == "install" || spec["strategy"] == "uninstall",
        }
    }

    async fn remediate(&mut self, helm: &Helm, action: &str) -> Result<Outcome> {
        let remediation = self.remediation(action);
        if remediation.is_exhausted && !remediation.covers_last_failure {
            return Ok(self.stall(action));
        }
        if remediation.uninstalls {
            self.announce("uninstall").await?;
            self.uninstall("Remediated").await?;
        } else {
            self.announce("rollback").await?;
            let revision = helm.roll_back().await?;
            self.record(&revision);
            self.set("inventory", helm.inventory(&revision));
            self.report("Remediated", true, "RollbackSucceeded", "Helm rollback succeeded");
        }
        let installs_again = action == "upgrade" && remediation.uninstalls;
        Ok(if remediation.is_exhausted && !installs_again {
            self.stall(action)
        } else {
            self.retry()
        })
    }

    fn retry(&mut self) -> Outcome {
        let message = text(&condition(&self.object, "Ready")["message"]).to_owned();
        self.mark("Reconciling", "True", "ProgressingWithRetry", &message);
        Outcome::Again
    }

    fn stall(&mut self, action: &str) -> Outcome {
        let message =
            format!("Failed to {action} after {} attempt(s)", self.remediation(action).failures);
        self.unmark("Reconciling");
        self.mark("Stalled", "True", "RetriesExceeded", &message);
        Outcome::Stalled(message)
    }

    /// Makes a revision the whole of `status.history`.
    pub(super) fn record(&mut self, revision: &Value) {
        self.set("history", json!([helm::snapshot(revision)]));
    }
}
