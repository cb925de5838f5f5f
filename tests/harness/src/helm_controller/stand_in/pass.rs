//! One reconciliation, a step at a time. It edits its own copy of the release, and saves the difference.

use std::collections::VecDeque;

use anyhow::{Result, bail, ensure};
use serde_json::{Map, Value, json};

use super::{MANAGER, StandIn};
use crate::release::{REQUESTED_AT, is_terminating, items, now};
use crate::{FLUX_FINALIZER, ReleaseRef, Reply, Request, condition, finalizers};

/// A step of a pass, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Installs, upgrades or uninstalls the Helm release, or decides to leave it.
    Work,
    /// Writes the conditions, if they changed.
    Conditions,
    /// Writes the finalizer list that the pass began with, plus or less Flux's.
    Finalizers,
    /// Writes the rest of the status.
    Status,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::helm_controller) enum Outcome {
    Done,
    /// Another pass follows at once.
    Again,
    /// It is tried again after a while.
    Failed(String),
    /// It is not tried again until the release changes.
    Stalled(String),
}

impl Outcome {
    pub fn into_result(self) -> Result<()> {
        match self {
            Self::Done | Self::Again => Ok(()),
            Self::Failed(message) | Self::Stalled(message) => bail!(message),
        }
    }
}

/// A reconciliation in progress. Dropping it is a crash of the controller.
#[must_use = "a pass does nothing until it is stepped"]
pub struct Pass {
    pub(super) controller: StandIn,
    pub(super) release: ReleaseRef,
    /// The copy that the pass began with, and its own changes. It is never read again.
    pub(super) object: Value,
    /// The server in its kubeconfig, once that has been read.
    pub(super) remote: Option<String>,
    /// The same copy, as of the latest writes.
    saved: Value,
    steps: VecDeque<Step>,
    outcome: Outcome,
    write_errors: Vec<String>,
    replies: Vec<(Step, Reply)>,
}

impl Pass {
    pub(super) fn new(controller: StandIn, object: Value) -> Self {
        Self {
            controller,
            release: (&object).into(),
            remote: None,
            saved: object.clone(),
            object,
            steps: [Step::Work, Step::Conditions, Step::Finalizers, Step::Status].into(),
            outcome: Outcome::Done,
            write_errors: Vec::new(),
            replies: Vec::new(),
        }
    }

    /// Takes steps up to and including `last`.
    pub async fn run_through(&mut self, last: Step) {
        while let Some(step) = self.steps.pop_front() {
            let written = match step {
                Step::Work => {
                    self.work().await;
                    Ok(())
                }
                Step::Conditions => self.write_conditions().await,
                Step::Finalizers => self.write_finalizers().await,
                Step::Status => self.write_status().await,
            };
            self.write_errors.extend(written.err().map(|error| format!("{step:?}: {error:#}")));
            if step == last {
                return;
            }
        }
    }

    /// Takes the remaining steps, and returns what went wrong in the whole pass.
    pub async fn finish(&mut self) -> Result<()> {
        self.outcome().await.into_result()
    }

    /// The answer to a step's write to the HelmRelease, if it made one.
    pub fn reply(&self, step: Step) -> Option<&Reply> {
        self.replies.iter().rfind(|(taken, _)| *taken == step).map(|(_, reply)| reply)
    }

    pub(super) async fn outcome(&mut self) -> Outcome {
        self.run_through(Step::Status).await;
        match self.write_errors.is_empty() {
            true => self.outcome.clone(),
            false => Outcome::Failed(self.write_errors.join("; ")),
        }
    }

    async fn work(&mut self) {
        let outcome = self.decide().await;
        self.outcome = outcome.unwrap_or_else(|error| Outcome::Failed(format!("{error:#}")));
        let metadata = self.object["metadata"].clone();
        if matches!(self.outcome, Outcome::Done | Outcome::Stalled(_)) {
            self.set("observedGeneration", metadata["generation"].clone());
        }
        if let Some(request) = metadata["annotations"].get(REQUESTED_AT) {
            self.set("lastHandledReconcileAt", request.clone());
        }
    }

    async fn decide(&mut self) -> Result<Outcome> {
        let is_suspended = self.object["spec"]["suspend"] == true;
        let mut list = Vec::from_iter(finalizers(&self.object).into_iter().map(String::from));
        let outcome = if is_terminating(&self.object) {
            if !is_suspended {
                self.finalize().await?;
                self.delete_helm_chart().await?;
            }
            list.retain(|finalizer| finalizer != FLUX_FINALIZER);
            Outcome::Done
        } else if !list.iter().any(|finalizer| finalizer == FLUX_FINALIZER) {
            list.push(FLUX_FINALIZER.into());
            Outcome::Again
        } else if is_suspended {
            Outcome::Done
        } else {
            self.release().await?
        };
        self.object["metadata"]["finalizers"] = json!((!list.is_empty()).then_some(list));
        Ok(outcome)
    }

    /// Sets a field of the status. Null removes it.
    pub(super) fn set(&mut self, field: &str, value: impl Into<Value>) {
        self.object["status"][field] = value.into();
    }

    pub(super) fn count(&self, field: &str) -> i64 {
        self.object["status"][field].as_i64().unwrap_or(0)
    }

    pub(super) fn increment(&mut self, field: &str) {
        self.set(field, self.count(field) + 1);
    }

    pub(super) fn mark(&mut self, kind: &str, status: &str, reason: &str, message: &str) {
        let before = condition(&self.object, kind);
        let is_same = before["status"] == status && before["reason"] == reason;
        let marked = json!({
            "type": kind,
            "status": status,
            "reason": reason,
            "message": message,
            "observedGeneration": self.object["metadata"]["generation"],
            "lastTransitionTime": if is_same { before["lastTransitionTime"].clone() } else { now().into() },
        });
        self.unmark(kind);
        let conditions = [items(&self.object["status"]["conditions"]), &[marked]].concat();
        self.set("conditions", conditions);
    }

    pub(super) fn unmark(&mut self, kind: &str) {
        if let Some(conditions) = self.object["status"]["conditions"].as_array_mut() {
            conditions.retain(|condition| condition["type"] != kind);
        }
    }

    /// Sets `Released` or `Remediated`, and `Ready` from it.
    pub(super) fn report(&mut self, kind: &str, status: bool, reason: &str, message: &str) {
        self.mark(kind, if status { "True" } else { "False" }, reason, message);
        let is_ready = status && kind == "Released";
        self.mark("Ready", if is_ready { "True" } else { "False" }, reason, message);
    }

    /// Saves the status in the middle of a pass.
    pub(super) async fn save(&mut self) -> Result<()> {
        self.write_conditions().await?;
        self.write_status().await
    }

    async fn write_conditions(&mut self) -> Result<()> {
        let conditions = self.object["status"]["conditions"].clone();
        if conditions == self.saved["status"]["conditions"] {
            return Ok(());
        }
        self.controller.journal.lock().unwrap().observe(&self.release, items(&conditions));
        self.saved["status"]["conditions"] = conditions.clone();
        let request =
            self.controller.actor.patch_status(&self.release, json!({"conditions": conditions}));
        self.send(Step::Conditions, request).await
    }

    async fn write_finalizers(&mut self) -> Result<()> {
        if finalizers(&self.object) == finalizers(&self.saved) {
            return Ok(());
        }
        let patch = json!({"metadata": {"finalizers": self.object["metadata"]["finalizers"]}});
        self.send(Step::Finalizers, self.controller.actor.merge_patch(&self.release, patch)).await
    }

    async fn write_status(&mut self) -> Result<()> {
        let mut changed: Map<_, _> = self.object["status"].as_object().cloned().unwrap_or_default();
        changed
            .retain(|field, value| field != "conditions" && *value != self.saved["status"][field]);
        if changed.is_empty() {
            return Ok(());
        }
        self.saved["status"] = self.object["status"].clone();
        let request = self.controller.actor.patch_status(&self.release, changed.into());
        self.send(Step::Status, request).await
    }

    async fn send(&mut self, step: Step, request: Request) -> Result<()> {
        let reply = request.manager(MANAGER).try_send().await?;
        self.replies.push((step, reply.clone()));
        // The object goes with its last finalizer, before the pass is over.
        ensure!(reply.is_ok() || (reply.code == 404 && is_terminating(&self.object)), "{reply}");
        Ok(())
    }
}
