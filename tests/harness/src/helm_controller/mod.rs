//! Flux's helm-controller under a test's control.
//!
//! It does nothing until it is told to reconcile one release, or to run in a namespace. The charts
//! `app`, `mysql` and `other` are the same: a ConfigMap named after the Helm release, and what
//! `values.objects` lists. They fail to render where `values.fail` is set.

mod gate;
mod instance;
mod journal;
mod proxy;
mod target;

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tokio::sync::oneshot;
use tokio::time::timeout;

pub(crate) use self::instance::Instance;
pub use self::journal::{Action, Entry};
pub use self::proxy::Write;
use self::target::Target;
use crate::release::{API_VERSION, items};
use crate::{Actor, ControlPlane, ReleaseRef, TIMEOUT};

/// Acts as `flux-system/helm-controller`. Clones are the same controller.
#[derive(Clone)]
pub struct HelmController {
    plane: ControlPlane,
    instance: Arc<Instance>,
    is_private: bool,
}

/// The controller at work in a namespace. It begins no further pass once this is dropped.
#[must_use = "the controller stops when this is dropped"]
pub struct Background {
    controller: HelmController,
    namespace: String,
}

impl Background {
    /// Ends a [private](HelmController::private) controller in the middle of whatever it does. It
    /// can be told to run again.
    pub async fn kill(self) {
        assert!(self.controller.is_private, "other tests share this helm-controller");
        let instance = self.controller.instance.clone();
        instance.kill().await;
        drop(self);
        instance.restart();
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.controller.instance.proxy.gate().close_namespace(&self.namespace);
    }
}

/// A pass of which the proxy holds back one write.
#[must_use = "the write is sent when this is dropped"]
pub struct Paused {
    resume: oneshot::Sender<()>,
    ended: oneshot::Receiver<()>,
}

impl Paused {
    /// Lets the write through, and waits until the pass is over.
    pub async fn finish(self) {
        drop(self.resume);
        _ = timeout(TIMEOUT, self.ended).await.expect("the pass ends");
    }
}

impl HelmController {
    /// The one that the tests on this plane share.
    pub async fn new(plane: &ControlPlane) -> Self {
        let instance = plane.helm_controller().get_or_init(|| Instance::start(plane)).await;
        Self { plane: plane.clone(), instance: instance.clone(), is_private: false }
    }

    /// A process of its own, for a test that kills it.
    pub async fn private(plane: &ControlPlane) -> Self {
        Self { plane: plane.clone(), instance: Instance::start(plane).await, is_private: true }
    }

    /// Its identity.
    pub fn actor(&self) -> &Actor {
        &self.instance.proxy.actor
    }

    /// Begins one pass on a release as it is now, and returns when the pass has come to this write.
    pub async fn pause_before(&self, write: Write, release: impl Into<ReleaseRef>) -> Paused {
        let (release, proxy) = (release.into(), &self.instance.proxy);
        let object = self.plane.admin().get(&release).await.ok();
        let (arrived, resume) = proxy.pause_before(write, release);
        let ended = proxy.gate().open_for_one_pass(object);
        let arrived = timeout(TIMEOUT, arrived).await;
        assert!(matches!(arrived, Ok(Ok(()))), "the pass did not come to its write of {write:?}");
        Paused { resume, ended }
    }

    /// Reconciles a release until the controller is done with it or fails. One that is gone is done.
    pub async fn reconcile(&self, release: impl Into<ReleaseRef>) -> anyhow::Result<()> {
        self.instance.reconcile(&release.into()).await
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
            let secret = kubeconfig(&release.namespace, name, &self.instance.url);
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

    /// Reconciles the releases of one namespace in the background, from no earlier version than the present one.
    pub async fn run(&self, namespace: &str) -> Background {
        let path = format!("/apis/{API_VERSION}/namespaces/{namespace}/helmreleases");
        let listed = self.plane.admin().request(http::Method::GET, &path).await.ok();
        let mut gate = self.instance.proxy.gate();
        items(&listed["items"]).iter().for_each(|release| gate.catch_up(release));
        gate.open_namespace(namespace);
        Background { controller: self.clone(), namespace: namespace.into() }
    }

    /// Whether the ConfigMap that this manifest or object describes exists.
    pub async fn workloads_exist(&self, release: &Value) -> bool {
        let Target { name, namespace, .. } = Target::wanted(release);
        let path = format!("/api/v1/namespaces/{namespace}/configmaps/{name}");
        target::read(&self.plane.admin(), &path).await.expect("read the workload").is_some()
    }

    /// Whether Helm's storage has the release that this manifest or object describes.
    pub async fn storage_exists(&self, release: &Value) -> bool {
        let Target { name, storage, .. } = Target::wanted(release);
        let path = format!("/api/v1/namespaces/{storage}/secrets");
        let secrets = self.plane.admin().request(http::Method::GET, &path);
        let found = secrets.query("labelSelector", &format!("owner=helm,name={name}")).await.ok();
        !items(&found["items"]).is_empty()
    }

    /// Everything that it has done in a namespace, in order.
    pub fn log(&self, namespace: &str) -> Vec<Entry> {
        let mut log = self.instance.proxy.journal.lock().unwrap().log.clone();
        log.retain(|entry| entry.release.namespace == namespace);
        log
    }

    /// What it has done for one release, in order.
    pub fn actions(&self, release: impl Into<ReleaseRef>) -> Vec<Action> {
        let release = release.into();
        let entries =
            self.log(&release.namespace).into_iter().filter(|entry| entry.release == release);
        entries.map(|entry| entry.action).collect()
    }

    /// Writes a kubeconfig Secret that leads back to this cluster, or to a port where nothing listens.
    pub async fn set_kubeconfig(&self, namespace: &str, name: &str, is_reachable: bool) {
        let server = match is_reachable {
            true => self.instance.url.clone(),
            false => crate::servers::closed_url(),
        };
        self.plane.apply_all(&[kubeconfig(namespace, name, &server)]).await;
    }

    /// Makes Helm fail with this message before it changes anything of the release, or ends that. The
    /// reason is `UninstallFailed` for a deleted release, and `StateError` for a live one.
    pub fn set_helm_error(&self, release: &Value, message: Option<&str>) {
        let Target { name, storage, .. } = Target::wanted(release);
        let errors = &mut self.instance.proxy.helm_errors.lock().unwrap();
        match message {
            Some(message) => errors.insert((storage, name).into(), message.into()),
            None => errors.remove(&(storage, name).into()),
        };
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
