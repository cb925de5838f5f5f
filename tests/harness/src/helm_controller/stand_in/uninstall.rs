//! Uninstalling, and the cases in which a deleted release is let go without that.

use anyhow::{Result, anyhow};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::helm::Helm;
use super::pass::Pass;
use crate::helm_controller::target::{self, Target};
use crate::release::text;

impl Pass {
    /// Of the skips, only that for want of a history clears the status. None leaves a condition.
    pub(super) async fn finalize(&mut self) -> Result<()> {
        if self.object["status"]["storageNamespace"].is_null()
            || self.missing_kubeconfig().await?.is_some()
            || self.lacks_account().await?
        {
            return Ok(());
        }
        self.uninstall("Released").await?;
        self.forget(&["history", "storageNamespace"]);
        Ok(())
    }

    /// `kind` is the condition that reports it: `Remediated` for a remediation.
    pub(super) async fn uninstall(&mut self, kind: &str) -> Result<()> {
        let Some(installed) = Target::installed(&self.object) else { return Ok(()) };
        // Helm goes by the installed name and storage, but by the namespace that the spec has now.
        let namespace = Target::wanted(&self.object).namespace;
        let helm = self.helm(Target { namespace, ..installed });
        let name = &helm.target.name;
        let known = self.object["status"]["history"][0]["version"].clone();
        let outcome = match helm.uninstall().await {
            Ok(None) => {
                let message = format!("Release {name} was not found, assuming it is uninstalled");
                self.report(kind, false, "UninstallSucceeded", &message);
                return Ok(());
            }
            Ok(Some((revision, _))) if revision["version"] != known => {
                Err(anyhow!("release mismatch"))
            }
            Ok(Some((revision, outcome))) => {
                self.record(&revision);
                outcome
            }
            Err(error) => Err(error),
        };
        if let Err(error) = &outcome {
            self.increment("failures");
            let message = format!("Helm uninstall failed for release {name}: {error:#}");
            self.report(kind, false, "UninstallFailed", &message);
        } else {
            let message = format!("Helm uninstall succeeded for release {name}");
            self.report(kind, kind == "Remediated", "UninstallSucceeded", &message);
            if kind == "Released" {
                self.forget(&["inventory"]);
            }
        }
        outcome
    }

    pub(super) fn helm(&self, target: Target) -> Helm {
        let spec = &self.object["spec"];
        let timeout = spec["timeout"].as_str().unwrap_or("5m").parse::<jiff::SignedDuration>();
        let key = (&target.storage, &target.name).into();
        Helm {
            actor: self.controller.actor.clone(),
            error: self.controller.journal.lock().unwrap().helm_errors.get(&key).cloned(),
            remote: self.remote.clone(),
            timeout: timeout.expect("the CRD checks the timeout").unsigned_abs(),
            skips_delete_hooks: spec["uninstall"]["disableHooks"] == true,
            target,
        }
    }

    /// Names what `spec.kubeConfig` refers to if that is missing, and otherwise notes its server.
    pub(super) async fn missing_kubeconfig(&mut self) -> Result<Option<String>> {
        let remote = self.object["spec"]["kubeConfig"].clone();
        for (field, resource) in [("secretRef", "secrets"), ("configMapRef", "configmaps")] {
            let Some(name) = remote[field]["name"].as_str() else { continue };
            let Some(found) = self.read_own(resource, name).await? else {
                return Ok(Some(format!("{resource}/{name}")));
            };
            let kubeconfig = BASE64_STANDARD.decode(text(&found["data"]["value"]))?;
            let kubeconfig: Value = serde_json::from_slice(&kubeconfig)?;
            self.remote = Some(text(&kubeconfig["clusters"][0]["cluster"]["server"]).into());
        }
        Ok(None)
    }

    /// With a kubeconfig, the account is on the other cluster and is not looked for.
    async fn lacks_account(&self) -> Result<bool> {
        let spec = &self.object["spec"];
        match spec["serviceAccountName"].as_str().filter(|_| spec["kubeConfig"].is_null()) {
            Some(name) => Ok(self.read_own("serviceaccounts", name).await?.is_none()),
            None => Ok(false),
        }
    }

    async fn read_own(&self, resource: &str, name: &str) -> Result<Option<Value>> {
        let path = format!("/api/v1/namespaces/{}/{resource}/{name}", self.release.namespace);
        target::read(&self.controller.actor, &path).await
    }
}
