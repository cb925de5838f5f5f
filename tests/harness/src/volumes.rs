//! Volumes that hold bytes. kube-controller-manager's hostPath provisioner makes a folder for each
//! claim, and erases it on reclaim.

use std::fs;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use futures::StreamExt;
use kube::runtime::watcher::Event;
use serde_json::{Value, json};

use crate::daemon::Daemon;
use crate::release::{is_terminating, text};
use crate::servers::Endpoint;
use crate::{Actor, ControlPlane, Method, Process, Scratch, eventually, tools};

const FILE: &str = "data";

/// The file that an application keeps in its volume.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Data {
    /// The name of the PersistentVolume.
    pub volume: String,
    path: PathBuf,
    /// No other file has the same.
    contents: String,
}

impl Data {
    /// Whether the file is still on its disk, whatever has become of the claim.
    pub fn survives(&self) -> bool {
        fs::read_to_string(&self.path).is_ok_and(|contents| contents == self.contents)
    }

    /// The volume's folder.
    pub fn folder(&self) -> &Path {
        self.path.parent().expect("a file is in a folder")
    }
}

impl ControlPlane {
    /// What an application finds in the volume of a claim, once that is bound. Like a database, it
    /// starts a new file on an empty volume. `None` where the claim is gone or going.
    pub async fn data(&self, namespace: &str, claim: &str) -> Option<Data> {
        let path = format!("/api/v1/namespaces/{namespace}/persistentvolumeclaims/{claim}");
        eventually(&format!("the claim {namespace}/{claim} is bound"), || self.mount(&path)).await
    }

    async fn mount(&self, path: &str) -> Result<Option<Data>> {
        let claim = self.admin().request(Method::GET, path).try_send().await?;
        if claim.code == 404 || is_terminating(&claim.body) {
            return Ok(None);
        }
        ensure!(claim.body["status"]["phase"] == "Bound", "{claim}");
        let volume = text(&claim.body["spec"]["volumeName"]).to_owned();
        let object = self.read(&format!("/api/v1/persistentvolumes/{volume}")).await?;
        let path = folder_of(&object).context("no hostPath")?.join(FILE);
        if !path.exists() {
            fs::write(&path, self.unique("data")).context("the volume has no folder")?;
        }
        Ok(Some(Data { volume, contents: fs::read_to_string(&path)?, path }))
    }
}

/// A second provisioner, on sig-storage-lib-external-provisioner with its finalizer on. It runs until
/// it is dropped.
pub struct Provisioner {
    _process: Process,
    _folders: Scratch,
}

impl Provisioner {
    /// The StorageClass that it serves.
    pub const CLASS: &str = "folders";

    /// Starts it, and creates its class.
    pub async fn start(plane: &ControlPlane) -> Self {
        let account = plane.service_account("kube-system", "provisioner").await;
        plane.grant_cluster_role(&account, "system:persistent-volume-provisioner").await;
        let rules = json!([{"apiGroups": [""], "resources": ["persistentvolumes"], "verbs": ["update", "patch"]}]);
        plane.grant_rules(&account, rules).await;
        let mut class = default_class();
        (class["metadata"], class["provisioner"]) =
            (json!({"name": Self::CLASS}), "example.com/folders".into());
        plane.apply_all(&[class]).await;
        let folders = Scratch::create();
        let mut command = account.command(tools::go_program("provisioner"));
        Self { _process: Process::spawn(command.arg(folders.path())), _folders: folders }
    }
}

fn folder_of(volume: &Value) -> Option<&Path> {
    volume["spec"]["hostPath"]["path"].as_str().map(Path::new)
}

pub(crate) fn default_class() -> Value {
    json!({
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": "standard", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
        "provisioner": "kubernetes.io/host-path",
    })
}

/// The provisioner chooses where its folders are, so the plane has to follow them to clean up.
pub(crate) fn clean_up_with(endpoint: Arc<Endpoint>, admin: Actor) -> Daemon {
    Daemon::spawn(async move {
        let mut events = pin!(admin.watch("v1", "PersistentVolume", None));
        while let Some(event) = events.next().await {
            let Event::Apply(volume) = event else { continue };
            let creator = &volume["metadata"]["annotations"]["kubernetes.io/createdby"];
            if let Some(folder) = folder_of(&volume)
                && creator == "hostpath-dynamic-provisioner"
            {
                endpoint.scratch.adopt(folder);
            }
        }
    })
}
