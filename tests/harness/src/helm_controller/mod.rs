//! Flux's helm-controller under a test's control: the real one where `HELM_CONTROLLER` names its
//! binary, and otherwise a stand-in. Both pass the same tests.
//!
//! Either does nothing until it is told to reconcile one release, or to run in a namespace. Every
//! chart is the same: a ConfigMap named after the Helm release, and what `values.objects` lists. It
//! fails to render where `values.fail` is set.

mod real;
mod stand_in;
mod target;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use self::real::Real;
use self::stand_in::StandIn;
pub use self::stand_in::{Pass, Step};
use self::target::Target;
use crate::release::text;
use crate::{Actor, ControlPlane, Port, ReleaseRef, tools};

/// One thing that the controller did to a Helm release.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The HelmRelease that it acted for.
    pub release: ReleaseRef,
    /// What it did.
    pub action: Action,
}

/// What the controller reports in the `Released` condition. A report that repeats counts once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Made the storage and the workloads.
    Installed,
    /// Changed a stored release, or adopted it.
    Upgraded,
    /// Removed the storage and the workloads.
    Uninstalled,
    /// Reported a successful uninstall, but found no storage and removed nothing.
    UninstalledNothing,
    /// Tried to uninstall and reported a failure.
    UninstallFailed,
}

/// What a test and its controller share.
#[derive(Default)]
struct Journal {
    log: Vec<Entry>,
    /// The message of the latest `Released` condition.
    reported: HashMap<ReleaseRef, String>,
    /// By storage namespace and Helm name.
    helm_errors: HashMap<ReleaseRef, String>,
}

impl Journal {
    /// Takes note of the conditions that the controller writes.
    fn observe(&mut self, release: &ReleaseRef, conditions: &[Value]) {
        let Some(released) = conditions.iter().find(|it| it["type"] == "Released") else { return };
        let message = text(&released["message"]);
        if self.reported.insert(release.clone(), message.into()).as_deref() == Some(message) {
            return;
        }
        let action = match text(&released["reason"]) {
            "InstallSucceeded" => Action::Installed,
            "UpgradeSucceeded" => Action::Upgraded,
            "UninstallSucceeded" if message.contains("not found") => Action::UninstalledNothing,
            "UninstallSucceeded" => Action::Uninstalled,
            "UninstallFailed" => Action::UninstallFailed,
            _ => return,
        };
        self.log.push(Entry { release: release.clone(), action });
    }
}

/// Acts as `flux-system/helm-controller`. Clones are the same controller.
#[derive(Clone)]
pub struct HelmController {
    plane: ControlPlane,
    journal: Arc<Mutex<Journal>>,
    stand_in: StandIn,
    real: Option<Arc<Real>>,
}

/// The controller at work in a namespace. It begins no further pass once this is dropped.
#[must_use = "the controller stops when this is dropped"]
pub struct Background(Worker);

enum Worker {
    StandIn(stand_in::Background),
    Real(real::Background),
}

impl Background {
    /// Lets a pass that is under way end, and stops.
    pub async fn stop(self) {
        match self.0 {
            Worker::StandIn(background) => background.stop().await,
            Worker::Real(background) => drop(background),
        }
    }

    /// Ends the controller in the middle of whatever it does. It can be told to run again.
    pub async fn kill(self) {
        match self.0 {
            Worker::StandIn(background) => background.kill().await,
            Worker::Real(background) => background.kill().await,
        }
    }
}

impl HelmController {
    /// A controller of its own for one test, on the current runtime.
    pub async fn new(plane: &ControlPlane) -> Self {
        let actor = plane.service_account("flux-system", "helm-controller").await;
        let journal = Arc::<Mutex<Journal>>::default();
        let real = match tools::helm_controller() {
            Some(program) => Some(Arc::new(Real::start(plane, &program, &actor, &journal).await)),
            None => None,
        };
        Self { plane: plane.clone(), stand_in: StandIn::new(actor, journal.clone()), journal, real }
    }

    /// Whether this is Flux's own controller.
    pub fn is_real(&self) -> bool {
        self.real.is_some()
    }

    /// Its identity.
    pub fn actor(&self) -> &Actor {
        &self.stand_in.actor
    }

    /// Begins a pass from this copy of a release, however old, which a test can stop between two
    /// writes. That is always the stand-in's. Nothing is written yet.
    pub fn begin(&self, object: &Value) -> Pass {
        self.stand_in.begin(object)
    }

    /// Reconciles a release until the controller is done with it or fails. One that is gone is done.
    pub async fn reconcile(&self, release: impl Into<ReleaseRef>) -> anyhow::Result<()> {
        match &self.real {
            Some(real) => real.reconcile(&release.into()).await,
            None => self.stand_in.reconcile(&release.into()).await.into_result(),
        }
    }

    /// Installs a release now, and returns it as it then is. If it does not exist, the administrator
    /// first creates it from this manifest. A kubeconfig Secret that is missing is there just for
    /// the install.
    pub async fn install(&self, manifest: &Value) -> Value {
        let (admin, release) = (self.plane.admin(), ReleaseRef::from(manifest));
        if !admin.exists(manifest).await {
            admin.create(manifest).await.ok();
        }
        if let Some(account) = manifest["spec"]["serviceAccountName"].as_str() {
            self.plane.grant_cluster_admin(&release.namespace, account).await;
        }
        let mut lent = None;
        if let Some(name) = manifest["spec"]["kubeConfig"]["secretRef"]["name"].as_str() {
            let secret = kubeconfig(&release.namespace, name, &self.server());
            if admin.get_object(&secret).await.code == 404 {
                lent = Some(admin.apply(&secret, "harness").await.ok());
            }
        }
        if let Err(error) = self.reconcile(&release).await {
            panic!("install {release}: {error:#}");
        }
        if let Some(secret) = lent {
            admin.delete_object(&secret).await.ok();
        }
        admin.get(manifest).await.ok()
    }

    /// Reconciles the releases of one namespace in the background.
    pub fn run(&self, namespace: &str) -> Background {
        Background(match &self.real {
            Some(real) => Worker::Real(real::Background::start(real.clone(), namespace)),
            None => Worker::StandIn(stand_in::Background::start(self.stand_in.clone(), namespace)),
        })
    }

    /// Whether the ConfigMap that this manifest or object describes exists.
    pub async fn workloads_exist(&self, release: &Value) -> bool {
        let Target { name, namespace, .. } = Target::wanted(release);
        let path = format!("/api/v1/namespaces/{namespace}/configmaps/{name}");
        target::read(&self.plane.admin(), &path).await.expect("read the workload").is_some()
    }

    /// Whether Helm's storage has the release that this manifest or object describes.
    pub async fn storage_exists(&self, release: &Value) -> bool {
        let revisions = Target::wanted(release).revisions(&self.plane.admin()).await;
        !revisions.expect("read Helm's storage").is_empty()
    }

    /// Everything that it has done, in order.
    pub fn log(&self) -> Vec<Entry> {
        self.journal.lock().unwrap().log.clone()
    }

    /// What it has done for one release, in order.
    pub fn actions(&self, release: impl Into<ReleaseRef>) -> Vec<Action> {
        let release = release.into();
        let entries = self.log().into_iter().filter(|entry| entry.release == release);
        entries.map(|entry| entry.action).collect()
    }

    /// Writes a kubeconfig Secret that leads back to this cluster, or to a port where nothing listens.
    pub async fn set_kubeconfig(&self, namespace: &str, name: &str, is_reachable: bool) {
        static CLOSED: std::sync::OnceLock<Port> = std::sync::OnceLock::new();
        let server = match is_reachable {
            true => self.server(),
            false => format!("http://{}", CLOSED.get_or_init(Port::reserve).address()),
        };
        self.plane.apply_all(&[kubeconfig(namespace, name, &server)]).await;
    }

    /// Makes Helm fail with this message before it changes anything of the release, or ends that. The
    /// reason is `UninstallFailed` for a deleted release, and `StateError` for a live one.
    pub fn set_helm_error(&self, release: &Value, message: Option<&str>) {
        let Target { name, storage, .. } = Target::wanted(release);
        let errors = &mut self.journal.lock().unwrap().helm_errors;
        match message {
            Some(message) => errors.insert((storage, name).into(), message.into()),
            None => errors.remove(&(storage, name).into()),
        };
    }

    fn server(&self) -> String {
        self.real.as_ref().map_or_else(|| self.plane.url(), |real| real.url())
    }
}

/// A kubeconfig with no credentials, as JSON.
fn anonymous_kubeconfig(server: &str) -> String {
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "harness",
        "clusters": [{"name": "harness", "cluster": {"server": server}}],
        "contexts": [{"name": "harness", "context": {"cluster": "harness"}}],
    })
    .to_string()
}

fn kubeconfig(namespace: &str, name: &str, server: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"namespace": namespace, "name": name},
        "data": {"value": BASE64_STANDARD.encode(anonymous_kubeconfig(server))},
    })
}
