//! One reconciliation, a step at a time.

use std::collections::VecDeque;

use anyhow::{Result, bail, ensure};
use serde_json::{Map, Value, json};

use super::storage::{Target, exists, now};
use super::{Action, HelmController, MANAGER, Skip};
use crate::release::items;
use crate::{FLUX_FINALIZER, ReleaseRef, Reply, Request, condition, finalizers};

pub(super) const REQUESTED_AT: &str = "reconcile.fluxcd.io/requestedAt";

/// A step of a pass. A deleted release takes `Uninstall`, `Conditions`, `Finalizers` and `Status`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Adds Flux's finalizer to a live release that lacks it.
    AddFinalizer,
    /// Uninstalls the Helm release, or decides to skip that.
    Uninstall,
    /// Writes `status.storageNamespace`.
    ClaimStorage,
    /// Installs or upgrades the Helm release.
    Install,
    /// Writes the conditions, if they changed.
    Conditions,
    /// Writes the finalizer list that the pass began with, less Flux's, unless the uninstall failed.
    Finalizers,
    /// Writes the rest of the status.
    Status,
}

/// A reconciliation in progress. Dropping it is a crash of the controller.
#[must_use = "a pass does nothing until it is stepped"]
pub struct Pass {
    controller: HelmController,
    release: ReleaseRef,
    /// The copy that the pass began with. It is never read again.
    object: Value,
    steps: VecDeque<Step>,
    conditions: Vec<Value>,
    status: Map<String, Value>,
    /// The work itself failed, as opposed to one of the closing writes.
    failed: bool,
    errors: Vec<String>,
    replies: Vec<(Step, Reply)>,
}

impl Pass {
    pub(super) fn new(controller: HelmController, object: Value) -> Self {
        Self {
            controller,
            release: (&object).into(),
            steps: plan(&object).into(),
            conditions: items(&object["status"]["conditions"]).to_vec(),
            object,
            status: Map::new(),
            failed: false,
            errors: Vec::new(),
            replies: Vec::new(),
        }
    }

    /// The step that comes next.
    pub fn next_step(&self) -> Option<Step> {
        self.steps.front().copied()
    }

    /// Takes one step and says which, or `None` when the pass is over.
    pub async fn step(&mut self) -> Option<Step> {
        let step = self.steps.pop_front()?;
        let outcome = match step {
            Step::AddFinalizer => self.add_finalizer().await,
            Step::Uninstall => self.uninstall().await,
            Step::ClaimStorage => self.claim_storage().await,
            Step::Install => self.install().await,
            Step::Conditions => self.write_conditions().await,
            Step::Finalizers => self.drop_finalizer().await,
            Step::Status => self.write_status().await,
        };
        if let Err(error) = outcome {
            self.errors.push(format!("{step:?}: {error:#}"));
            if !step.closes() {
                self.failed = true;
                self.steps.retain(|step| step.closes());
            }
        }
        Some(step)
    }

    /// Takes steps until `step` is the next one.
    pub async fn run_until(&mut self, step: Step) {
        while self.next_step() != Some(step) {
            assert!(
                self.step().await.is_some(),
                "the pass ended without {step:?}: {:?}",
                self.errors
            );
        }
    }

    /// Takes steps up to and including `step`.
    pub async fn run_through(&mut self, step: Step) {
        self.run_until(step).await;
        self.step().await;
    }

    /// Takes the remaining steps, and returns what went wrong in the whole pass.
    pub async fn finish(&mut self) -> Result<()> {
        while self.step().await.is_some() {}
        ensure!(self.errors.is_empty(), "{}", self.errors.join("; "));
        Ok(())
    }

    /// The answer to a step's write to the HelmRelease, if it made one.
    pub fn reply(&self, step: Step) -> Option<&Reply> {
        self.replies.iter().find(|(taken, _)| *taken == step).map(|(_, reply)| reply)
    }

    async fn add_finalizer(&mut self) -> Result<()> {
        let request =
            self.set_finalizers([finalizers(&self.object), vec![FLUX_FINALIZER]].concat());
        self.send(Step::AddFinalizer, request).await
    }

    async fn uninstall(&mut self) -> Result<()> {
        let Some(target) = Target::installed(&self.object) else {
            return Ok(());
        };
        if let Some(skip) = self.reason_to_skip().await? {
            self.record(Action::Skipped(skip));
            return Ok(());
        }
        match self.remove(&target).await {
            Ok(found) => {
                self.record(if found { Action::Uninstalled } else { Action::UninstalledNothing });
                self.report(
                    false,
                    "UninstallSucceeded",
                    &format!("Helm uninstall succeeded for {}", target.name),
                );
                for field in ["storageNamespace", "history", "inventory"] {
                    self.status.insert(field.into(), Value::Null);
                }
                Ok(())
            }
            Err(error) => {
                self.record(Action::UninstallFailed);
                self.report(
                    false,
                    "UninstallFailed",
                    &format!("Helm uninstall failed for {}: {error}", target.name),
                );
                Err(error)
            }
        }
    }

    async fn reason_to_skip(&self) -> Result<Option<Skip>> {
        if !terminating(&self.object) {
            return Ok(None);
        }
        let spec = &self.object["spec"];
        if spec["suspend"] == true {
            return Ok(Some(Skip::Suspended));
        }
        // With a kubeconfig, the account is on the other cluster and is not looked for.
        let (resource, name, skip) = match &spec["kubeConfig"] {
            Value::Null => {
                ("serviceaccounts", &spec["serviceAccountName"], Skip::ServiceAccountMissing)
            }
            remote => ("secrets", &remote["secretRef"]["name"], Skip::KubeConfigMissing),
        };
        let Some(name) = name.as_str() else {
            return Ok(None);
        };
        let path = format!("/api/v1/namespaces/{}/{resource}/{name}", self.release.namespace);
        Ok((!exists(&self.controller.actor, &path).await?).then_some(skip))
    }

    async fn remove(&self, target: &Target) -> Result<bool> {
        let faults = self.controller.faults(&self.release);
        ensure!(!faults.unreachable, "kubernetes cluster unreachable: connection refused");
        if let Some(message) = faults.uninstall_error {
            bail!(message);
        }
        target.uninstall(&self.controller.actor).await
    }

    async fn claim_storage(&mut self) -> Result<()> {
        // What an uninstall of the previous target cleared goes out with it.
        let mut status = std::mem::take(&mut self.status);
        status.insert("storageNamespace".into(), Target::wanted(&self.object).storage.into());
        let request = self.controller.actor.patch_status(&self.release, status.into());
        self.send(Step::ClaimStorage, request).await
    }

    async fn install(&mut self) -> Result<()> {
        let outcome = self.deploy().await;
        match &outcome {
            Ok(()) => self.report(true, "InstallSucceeded", "Helm install succeeded"),
            Err(error) => {
                self.report(false, "InstallFailed", &format!("Helm install failed: {error}"))
            }
        }
        outcome
    }

    async fn deploy(&mut self) -> Result<()> {
        let target = Target::wanted(&self.object);
        let actor = &self.controller.actor;
        let stored = target.stored(actor).await?;
        let in_sync = stored.as_ref().is_some_and(|revision| {
            revision["config"] == self.object["spec"]["values"]
                && revision["version"] == self.object["status"]["history"][0]["version"]
                && Target::installed(&self.object).as_ref() == Some(&target)
        });
        if !in_sync {
            let version = stored.and_then(|revision| revision["version"].as_u64()).unwrap_or(0) + 1;
            target.install(actor, &self.object, version).await?;
            self.record(if version == 1 { Action::Installed } else { Action::Upgraded });
            self.status.insert("history".into(), json!([target.snapshot(&self.object, version)]));
            self.status.insert("inventory".into(), target.inventory());
            self.status.insert("lastAttemptedRevision".into(), "1.0.0".into());
        }
        ensure!(
            !self.controller.faults(&self.release).not_ready,
            "the workloads did not become ready"
        );
        Ok(())
    }

    async fn write_conditions(&mut self) -> Result<()> {
        if self.conditions == items(&self.object["status"]["conditions"]) {
            return Ok(());
        }
        let request = self
            .controller
            .actor
            .patch_status(&self.release, json!({"conditions": self.conditions}));
        self.send(Step::Conditions, request).await
    }

    async fn drop_finalizer(&mut self) -> Result<()> {
        let mut list = finalizers(&self.object);
        if self.failed || !list.contains(&FLUX_FINALIZER) {
            return Ok(());
        }
        list.retain(|&finalizer| finalizer != FLUX_FINALIZER);
        let request = self.set_finalizers(list);
        self.send(Step::Finalizers, request).await
    }

    async fn write_status(&mut self) -> Result<()> {
        let metadata = &self.object["metadata"];
        let mut status = std::mem::take(&mut self.status);
        if !self.failed {
            status.insert("observedGeneration".into(), metadata["generation"].clone());
        }
        if let Some(requested) = metadata["annotations"].get(REQUESTED_AT) {
            status.insert("lastHandledReconcileAt".into(), requested.clone());
        }
        if status.is_empty() {
            return Ok(());
        }
        let request = self.controller.actor.patch_status(&self.release, status.into());
        self.send(Step::Status, request).await
    }

    fn set_finalizers(&self, list: Vec<&str>) -> Request {
        let list = (!list.is_empty()).then_some(list);
        self.controller.actor.merge_patch(&self.release, json!({"metadata": {"finalizers": list}}))
    }

    async fn send(&mut self, step: Step, request: Request) -> Result<()> {
        let reply = request.manager(MANAGER).try_send().await?;
        self.replies.push((step, reply.clone()));
        // The object goes with its last finalizer, before the pass is over.
        ensure!(reply.is_ok() || (reply.code == 404 && step.closes()), "{reply}");
        Ok(())
    }

    /// Sets `Ready` and `Released`.
    fn report(&mut self, ready: bool, reason: &str, message: &str) {
        let status = if ready { "True" } else { "False" };
        self.conditions
            .retain(|condition| condition["type"] != "Ready" && condition["type"] != "Released");
        for kind in ["Ready", "Released"] {
            let before = condition(&self.object, kind);
            let unchanged = before["status"] == status && before["reason"] == reason;
            self.conditions.push(json!({
                "type": kind,
                "status": status,
                "reason": reason,
                "message": message,
                "observedGeneration": self.object["metadata"]["generation"],
                "lastTransitionTime": if unchanged { before["lastTransitionTime"].clone() } else { now().into() },
            }));
        }
    }

    fn record(&self, action: Action) {
        self.controller.record(&self.release, action);
    }
}

impl Step {
    /// Whether this is one of the writes that end a pass, whatever failed before.
    fn closes(self) -> bool {
        matches!(self, Self::Conditions | Self::Finalizers | Self::Status)
    }
}

fn plan(object: &Value) -> Vec<Step> {
    if terminating(object) {
        return vec![Step::Uninstall, Step::Conditions, Step::Finalizers, Step::Status];
    }
    let mut steps = Vec::new();
    if !finalizers(object).contains(&FLUX_FINALIZER) {
        steps.push(Step::AddFinalizer);
    }
    if object["spec"]["suspend"] != true {
        match Target::installed(object) {
            Some(installed) if installed == Target::wanted(object) => {}
            Some(_) => steps.extend([Step::Uninstall, Step::ClaimStorage]),
            None => steps.push(Step::ClaimStorage),
        }
        steps.extend([Step::Install, Step::Conditions]);
    }
    steps.push(Step::Status);
    steps
}

fn terminating(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}
