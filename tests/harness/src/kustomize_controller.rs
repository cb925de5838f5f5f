//! Flux's real kustomize-controller, and a Git repository for it to apply.

use serde_json::{Value, json};

use crate::release::{REQUESTED_AT, SOURCE_API_VERSION, condition, text};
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
        let mut command =
            flux_controller(&tools::kustomize_controller(), home.path(), account.kubeconfig());
        command.arg("--watch-all-namespaces=false").env("RUNTIME_NAMESPACE", namespace);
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

/// A GitRepository whose commits are served from memory.
pub struct Repository {
    plane: ControlPlane,
    source: Value,
}

impl Repository {
    /// Creates the GitRepository `git`, with no commit yet.
    pub async fn create(plane: &ControlPlane, namespace: &str) -> Self {
        let source = json!({
            "apiVersion": SOURCE_API_VERSION,
            "kind": "GitRepository",
            "metadata": {"namespace": namespace, "name": "git"},
            "spec": {"interval": "1h", "url": "https://git.example/fleet"},
        });
        Self { plane: plane.clone(), source: plane.admin().apply(&source, "git").await.ok() }
    }

    /// Replaces the whole tree with these folders, each with its objects, and gives the revision.
    pub async fn commit(&self, folders: &[(&str, &[Value])]) -> String {
        let file = |(folder, objects): &(&str, &[Value])| {
            let documents = objects.iter().map(|object| format!("---\n{object}\n"));
            (format!("{folder}/objects.yaml"), documents.collect())
        };
        let files = Vec::from_iter(folders.iter().map(file));
        let status = self.plane.sources().artifacts.publish(&self.source, &files, "main");
        self.plane.admin().patch_object_status(&self.source, &status).await.ok();
        text(&status["artifact"]["revision"]).into()
    }

    /// Creates a [`kustomization`].
    pub async fn kustomization(&self, name: &str) -> Value {
        let manifest = kustomization(text(&self.source["metadata"]["namespace"]), name);
        self.plane.admin().apply(&manifest, "git").await.ok()
    }

    /// The GitRepository.
    pub fn source(&self) -> &Value {
        &self.source
    }
}

/// A Kustomization that applies and prunes the folder of the same name in a [`Repository`].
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
