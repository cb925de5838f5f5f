//! Flux's kustomize-controller.

use serde_json::{Value, json};

use crate::release::{REQUESTED_AT, condition, text};
use crate::servers::flux_controller;
use crate::{ControlPlane, Process, Scratch, eventually, tools};

/// Reconciles the Kustomizations of one namespace as `flux-system/kustomize-controller`, until it is
/// dropped.
#[must_use = "the controller stops when this is dropped"]
pub struct KustomizeController {
    process: Process,
    plane: ControlPlane,
    _home: Scratch,
}

impl KustomizeController {
    /// Starts it. What its Kustomizations apply may be in any namespace.
    pub async fn start(plane: &ControlPlane, namespace: &str) -> Self {
        let account = plane.service_account("flux-system", "kustomize-controller").await;
        let home = Scratch::create();
        let program = tools::go_program("kustomize-controller");
        let mut command = flux_controller(&program, home.path(), account.kubeconfig());
        command.args(["--watch-all-namespaces=false", "--http-retry=0"]);
        command.env("RUNTIME_NAMESPACE", namespace);
        Self { process: Process::spawn(&command), plane: plane.clone(), _home: home }
    }

    /// Asks for a reconciliation, waits until it is over, and gives the Kustomization.
    pub async fn reconcile(&self, kustomization: &Value) -> Value {
        let (admin, request) = (self.plane.admin(), self.plane.unique("request"));
        let patch = json!({"metadata": {"annotations": {REQUESTED_AT: request}}});
        admin.patch_object(kustomization, &patch).await.ok();
        eventually("kustomize-controller reconciles", || async {
            self.process.assert_running();
            let current = admin.get_object(kustomization).await.ok();
            let is_over = current["status"]["lastHandledReconcileAt"] == *request
                && ["True", "False"].contains(&text(&condition(&current, "Ready")["status"]));
            if is_over { Ok(current) } else { Err(current["status"].to_string()) }
        })
        .await
    }
}

/// A Kustomization that applies and prunes the folder of the same name in a [`Repository`](crate::Repository).
pub fn kustomization(namespace: &str, name: &str) -> Value {
    json!({
        "apiVersion": "kustomize.toolkit.fluxcd.io/v1",
        "kind": "Kustomization",
        "metadata": {"namespace": namespace, "name": name},
        "spec": {
            "interval": "1h",
            "retryInterval": "2s",
            "path": format!("./{name}"),
            "prune": true,
            "sourceRef": {"kind": "GitRepository", "name": "git"},
        },
    })
}
