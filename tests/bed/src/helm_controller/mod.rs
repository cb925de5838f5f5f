//! A stand-in for Flux's helm-controller, modelled on the source of versions 1.5 and 1.6.
//!
//! It renders no chart, but makes the same writes to a HelmRelease in the same order:
//!
//! - Only a new generation or a new `reconcile.fluxcd.io/requestedAt` wakes it, and a pass may work
//!   from an outdated copy of the object.
//! - A live release gets Flux's finalizer first, even when suspended, and `status.storageNamespace`
//!   just before the install. A change of Helm name, target or storage namespace uninstalls it first.
//! - A deleted, unsuspended release is uninstalled at once, with or without the finalizer and whatever
//!   depends on it. A deleted, suspended one only loses the finalizer; if something else keeps the
//!   object, a later resume uninstalls it.
//! - A missing kubeconfig Secret or ServiceAccount also skips the uninstall, and leaves no condition.
//!   An unreachable cluster fails it, with the reason `UninstallFailed`.
//! - An uninstall goes by the Helm name, so it also removes a release that another HelmRelease has
//!   adopted. If Helm's storage is gone it reports success and removes nothing.
//! - A pass ends with up to three writes, each sent even if the one before failed: the conditions, the
//!   whole finalizer list without a lock, and the rest of the status. `observedGeneration` moves unless
//!   the pass failed, and only a real uninstall clears `storageNamespace` and `history`.
//!
//! Unlike the real one, it installs without waiting for `dependsOn` or checking credentials, and it
//! keeps a release with `kubeConfig` on the one cluster that there is.

mod background;
mod pass;
mod storage;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use serde_json::Value;

pub use self::background::Background;
pub use self::pass::{Pass, Step};
use self::storage::Target;
use crate::{Actor, ControlPlane, ReleaseRef};

/// The field manager of all its writes.
const MANAGER: &str = "helm-controller";

/// One thing that the stand-in did to a Helm release.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The HelmRelease that it acted for.
    pub release: ReleaseRef,
    /// What it did.
    pub action: Action,
}

/// What the stand-in did to a Helm release.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Made the storage and the workload.
    Installed,
    /// Changed the values of a stored release, or adopted it.
    Upgraded,
    /// Removed the storage and the workload.
    Uninstalled,
    /// Reported a successful uninstall, but found no storage and removed nothing.
    UninstalledNothing,
    /// Tried to uninstall and failed.
    UninstallFailed,
    /// Let a deleted release go without an uninstall.
    Skipped(Skip),
}

/// Why an uninstall was skipped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Skip {
    /// `spec.suspend` was true.
    Suspended,
    /// The Secret in `spec.kubeConfig` was missing.
    KubeConfigMissing,
    /// The account in `spec.serviceAccountName` was missing.
    ServiceAccountMissing,
}

#[derive(Clone, Default)]
struct Faults {
    unreachable: bool,
    uninstall_error: Option<String>,
    not_ready: bool,
}

/// The stand-in. It does nothing until it is driven by hand or told to [`run`](Self::run).
/// Clones share the log and the faults.
#[derive(Clone)]
pub struct HelmController {
    actor: Actor,
    plane: ControlPlane,
    log: Arc<Mutex<Vec<Entry>>>,
    faults: Arc<Mutex<HashMap<ReleaseRef, Faults>>>,
}

impl HelmController {
    /// A stand-in that acts as `flux-system/helm-controller`.
    pub async fn new(plane: &ControlPlane) -> Self {
        Self::acting_as(plane, plane.service_account("flux-system", "helm-controller").await)
    }

    /// A stand-in with another identity, which needs the rights of `cluster-admin`.
    pub fn acting_as(plane: &ControlPlane, actor: Actor) -> Self {
        Self { actor, plane: plane.clone(), log: Arc::default(), faults: Arc::default() }
    }

    /// Its identity.
    pub fn actor(&self) -> &Actor {
        &self.actor
    }

    /// Begins a pass from this copy of a release, however old. Nothing is written yet.
    pub fn begin(&self, object: &Value) -> Pass {
        Pass::new(self.clone(), object.clone())
    }

    /// Begins a pass from the release as it is now.
    pub async fn begin_fresh(&self, release: impl Into<ReleaseRef>) -> Pass {
        self.begin(&self.actor.get(release).await.ok())
    }

    /// Runs one whole pass, and returns what went wrong in it. A release that is gone needs none.
    pub async fn reconcile(&self, release: impl Into<ReleaseRef>) -> anyhow::Result<()> {
        let reply = self.actor.get(release).try_send().await?;
        if reply.code == 404 {
            return Ok(());
        }
        self.begin(&reply.into_result()?).finish().await
    }

    /// Installs a release now, and returns it as it then is. If it does not exist, the administrator
    /// first creates it from this manifest.
    pub async fn install(&self, manifest: &Value) -> Value {
        let admin = self.plane.admin();
        if !admin.exists(manifest).await {
            admin.create(manifest).await.ok();
        }
        if let Err(error) = self.reconcile(manifest).await {
            panic!("install {}: {error:#}", ReleaseRef::from(manifest));
        }
        admin.get(manifest).await.ok()
    }

    /// Reconciles the releases of one namespace in the background, on the current runtime.
    pub fn run(&self, namespace: &str) -> Background {
        Background::start(self.clone(), Some(namespace))
    }

    /// Reconciles the releases of all namespaces in the background, on the current runtime.
    pub fn run_everywhere(&self) -> Background {
        Background::start(self.clone(), None)
    }

    /// Whether the workload that this manifest or object describes exists.
    pub async fn workloads_exist(&self, release: &Value) -> bool {
        Target::wanted(release)
            .workload_exists(&self.plane.admin())
            .await
            .expect("read the workload")
    }

    /// Whether Helm's storage has the release that this manifest or object describes.
    pub async fn storage_exists(&self, release: &Value) -> bool {
        Target::wanted(release)
            .stored(&self.plane.admin())
            .await
            .expect("read Helm's storage")
            .is_some()
    }

    /// Everything that it has done, in order.
    pub fn log(&self) -> Vec<Entry> {
        self.log.lock().unwrap().clone()
    }

    /// What it has done for one release, in order.
    pub fn actions(&self, release: impl Into<ReleaseRef>) -> Vec<Action> {
        let release = release.into();
        self.log()
            .into_iter()
            .filter(|entry| entry.release == release)
            .map(|entry| entry.action)
            .collect()
    }

    /// Makes a release's uninstall fail because its cluster cannot be reached, or ends that.
    pub fn set_unreachable(&self, release: impl Into<ReleaseRef>, unreachable: bool) {
        self.faults.lock().unwrap().entry(release.into()).or_default().unreachable = unreachable;
    }

    /// Makes a release's uninstall fail with this message, or ends that.
    pub fn set_uninstall_error(&self, release: impl Into<ReleaseRef>, message: Option<&str>) {
        self.faults.lock().unwrap().entry(release.into()).or_default().uninstall_error =
            message.map(String::from);
    }

    /// Makes a release install but stay `Ready=False`, or ends that.
    pub fn set_not_ready(&self, release: impl Into<ReleaseRef>, not_ready: bool) {
        self.faults.lock().unwrap().entry(release.into()).or_default().not_ready = not_ready;
    }

    fn faults(&self, release: &ReleaseRef) -> Faults {
        self.faults.lock().unwrap().get(release).cloned().unwrap_or_default()
    }

    fn record(&self, release: &ReleaseRef, action: Action) {
        self.log.lock().unwrap().push(Entry { release: release.clone(), action });
    }
}
