//! The control plane's life, and who can talk to it.

use std::process::Command;
use std::sync::{Arc, Mutex, OnceLock};
use std::{fs, panic, thread};

use anyhow::ensure;
use futures::future::join_all;
use http::Method;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::actor::path_of;
use crate::daemon::Daemon;
use crate::helm_controller::Instance;
use crate::rbac::{self, PEOPLE};
use crate::release::{items, text};
use crate::servers::Endpoint;
use crate::sources::SourceController;
use crate::{Actor, Kubernetes, Process, condition, eventually, flux, http_get, volumes};

/// The field manager of whatever the harness sets up.
pub(crate) const MANAGER: &str = "helmfence-harness";

/// How to run a control plane.
#[derive(Clone, Debug)]
pub struct Options {
    /// Which version. By default, the one in `HELMFENCE_TEST_KUBERNETES`.
    pub kubernetes: Kubernetes,
    /// Whether the API server keeps an audit log. On by default.
    pub audit_log: bool,
    /// Whether to run kube-controller-manager. On by default; without it no namespace finishes
    /// deleting, no garbage is collected, no claim is bound and no ClusterRole is aggregated.
    pub controller_manager: bool,
    /// Whether the API server has its watch cache, as every real one does. On by default.
    pub watch_cache: bool,
    /// More flags for kube-apiserver.
    pub api_server_args: Vec<String>,
    /// More CRDs, which the garbage collector then knows from its start.
    pub crds: Vec<Value>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            kubernetes: Kubernetes::from_env(),
            audit_log: true,
            controller_manager: true,
            watch_cache: true,
            api_server_args: Vec::new(),
            crds: Vec::new(),
        }
    }
}

impl Options {
    /// For measuring: without the cost of an audit log.
    pub fn like_production() -> Self {
        Self { audit_log: false, ..Self::default() }
    }

    /// For a test that counts calls or records: when the watch cache lags, a write goes through
    /// admission twice.
    pub fn counting() -> Self {
        Self { watch_cache: false, ..Self::default() }
    }
}

/// A running control plane with Flux's CRDs, ServiceAccounts and RBAC. It stops with its last clone.
#[derive(Clone)]
pub struct ControlPlane(Arc<Running>);

// Fields drop in this order: the servers stop before their files go.
struct Running {
    helm_controller: OnceCell<Arc<Instance>>,
    source_controller: OnceCell<SourceController>,
    volume_janitor: OnceLock<Daemon>,
    controller_manager: OnceLock<Process>,
    api_server: Mutex<Arc<Process>>,
    _etcd: Process,
    api_server_command: Command,
    kubernetes: Kubernetes,
    admin: Actor,
    endpoint: Arc<Endpoint>,
}

impl ControlPlane {
    /// Starts a private control plane. Blocks until it is ready, inside or outside a runtime.
    pub fn start() -> Self {
        Self::start_with(Options::default())
    }

    /// Like [`start`](Self::start), with options.
    pub fn start_with(options: Options) -> Self {
        // A runtime cannot be blocked on from a thread that already drives one.
        thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.expect("build a runtime").block_on(Self::boot(options))
        })
        .join()
        .unwrap_or_else(|cause| panic::resume_unwind(cause))
    }

    /// The one control plane that this process shares. Take a [`namespace`](Self::namespace) per test.
    pub fn shared() -> &'static Self {
        static SHARED: OnceLock<ControlPlane> = OnceLock::new();
        SHARED.get_or_init(Self::start)
    }

    async fn boot(options: Options) -> Self {
        let endpoint = Arc::new(Endpoint::create());
        let etcd = Process::spawn(&endpoint.etcd());
        eventually("etcd answers", || {
            etcd.assert_running();
            http_get(endpoint.etcd_address(), "/version")
        })
        .await;

        let api_server_command = endpoint.api_server(&options);
        let plane = Self(Arc::new(Running {
            helm_controller: OnceCell::new(),
            source_controller: OnceCell::new(),
            volume_janitor: OnceLock::new(),
            controller_manager: OnceLock::new(),
            api_server: Mutex::new(Arc::new(Process::spawn(&api_server_command))),
            _etcd: etcd,
            api_server_command,
            kubernetes: options.kubernetes,
            admin: Actor::with_certificate(&endpoint, "admin", "system:masters"),
            endpoint,
        }));
        let (flux, ()) = tokio::join!(flux::manifests(&plane.0.admin), plane.wait_until_ready());
        plane.install(flux).await;
        plane.install(&options.crds).await;
        // Only now, because the garbage collector looks for new kinds just twice a minute.
        if options.controller_manager {
            plane.start_controller_manager(&[]).await;
        }
        rbac::admit_people(&plane).await;
        plane
    }

    async fn wait_until_ready(&self) {
        eventually("kube-apiserver is ready", || async {
            self.api_server().assert_running();
            self.0.admin.request(Method::GET, "/readyz").try_send().await?.into_result()
        })
        .await;
    }

    async fn install(&self, documents: &[Value]) {
        self.apply_all(documents).await;
        for crd in
            documents.iter().filter(|document| document["kind"] == "CustomResourceDefinition")
        {
            let (group, plural) =
                (text(&crd["spec"]["group"]), text(&crd["spec"]["names"]["plural"]));
            let version = text(&crd["spec"]["versions"][0]["name"]);
            eventually(&format!("{plural} are served"), || async {
                let current = self.read(&path_of(crd)).await?;
                ensure!(condition(&current, "Established")["status"] == "True", "not established");
                self.read(&format!("/apis/{group}/{version}")).await?;
                self.read(&format!("/apis/{group}/{version}/{plural}")).await
            })
            .await;
        }
    }

    /// With these further flags, on a plane that was started without it.
    pub async fn start_controller_manager(&self, args: &[&str]) {
        let endpoint = &self.0.endpoint;
        self.apply_all(&[volumes::default_class()]).await;
        self.0
            .volume_janitor
            .get_or_init(|| volumes::clean_up_with(endpoint.clone(), self.admin()));
        let identity =
            Actor::with_certificate(endpoint, "system:kube-controller-manager", "system:masters");
        let mut command = endpoint.controller_manager(self.0.kubernetes, &identity);
        let process = self.0.controller_manager.get_or_init(|| Process::spawn(command.args(args)));
        eventually("kube-controller-manager aggregates the admin role", || async {
            process.assert_running();
            let role = self.read(&rbac::cluster_role_path("admin")).await.ok()?;
            (!items(&role["rules"]).is_empty()).then_some(())
        })
        .await;
    }

    pub(crate) async fn read(&self, path: &str) -> anyhow::Result<Value> {
        self.0.admin.request(Method::GET, path).try_send().await?.into_result()
    }

    /// Applies objects of any kind as the administrator, namespaces first.
    pub async fn apply_all(&self, objects: &[Value]) {
        let (namespaces, others): (Vec<_>, Vec<_>) =
            objects.iter().partition(|object| object["kind"] == "Namespace");
        for stage in [namespaces, others] {
            join_all(stage.into_iter().map(|object| async move {
                let reply = self.0.admin.apply(object, MANAGER).force().await;
                assert!(reply.is_ok(), "apply {}: {reply}", path_of(object));
            }))
            .await;
        }
    }

    /// Flux's controllers start on first use.
    pub(crate) async fn start_source_controller(&self) {
        self.0.source_controller.get_or_init(|| SourceController::start(self)).await;
    }

    pub(crate) fn helm_controller(&self) -> &OnceCell<Arc<Instance>> {
        &self.0.helm_controller
    }

    fn api_server(&self) -> Arc<Process> {
        self.0.api_server.lock().unwrap().clone()
    }

    /// Kills kube-apiserver and leaves it down.
    pub async fn stop_api_server(&self) {
        self.api_server().kill().await;
    }

    /// Kills kube-apiserver if it runs, starts it on the same port, and waits until it is ready.
    pub async fn restart_api_server(&self) {
        self.stop_api_server().await;
        *self.0.api_server.lock().unwrap() = Arc::new(Process::spawn(&self.0.api_server_command));
        self.wait_until_ready().await;
    }

    /// The API server's URL.
    pub fn url(&self) -> String {
        self.0.endpoint.url()
    }

    /// The user `admin`, who may do anything.
    pub fn admin(&self) -> Actor {
        self.0.admin.clone()
    }

    /// A person who may read and write HelmReleases everywhere, but lacks the `override` verb.
    /// Grants go by name, so on a shared plane give them to a name that no other test uses.
    pub fn user(&self, name: &str) -> Actor {
        Actor::with_certificate(&self.0.endpoint, name, PEOPLE)
    }

    /// A ServiceAccount with a real token and no new rights. It and its namespace are made if absent.
    pub async fn service_account(&self, namespace: &str, name: &str) -> Actor {
        self.ensure_namespace(namespace).await;
        let accounts = format!("/api/v1/namespaces/{namespace}/serviceaccounts");
        self.create_if_absent(&accounts, name).await;
        let request = json!({"spec": {"expirationSeconds": 24 * 3600}});
        let path = format!("{accounts}/{name}/token");
        let issued = self.0.admin.request(Method::POST, &path).json(&request).await.ok();
        let user = format!("system:serviceaccount:{namespace}:{name}");
        let actor = Actor::new(
            &self.0.endpoint,
            &user,
            namespace,
            json!({"token": issued["status"]["token"]}),
        );
        eventually(&format!("the token of {user} is accepted"), || async {
            actor.request(Method::GET, "/api").try_send().await?.into_result()
        })
        .await;
        actor
    }

    /// Makes a namespace with a new name that begins with `prefix`.
    pub async fn namespace(&self, prefix: &str) -> String {
        let name = self.unique(prefix);
        self.ensure_namespace(&name).await;
        name
    }

    /// Makes the namespace of exactly this name, unless it exists.
    pub async fn ensure_namespace(&self, name: &str) {
        self.create_if_absent("/api/v1/namespaces", name).await;
    }

    async fn create_if_absent(&self, collection: &str, name: &str) {
        let object = json!({"metadata": {"name": name}});
        let reply = self.0.admin.request(Method::POST, collection).json(&object).await;
        assert!(reply.is_ok() || reply.code == 409, "create {collection}/{name}: {reply}");
    }

    /// `prefix` and a number that this plane has not given out before.
    pub fn unique(&self, prefix: &str) -> String {
        self.0.endpoint.unique(prefix)
    }

    /// The API server's metrics, as Prometheus text.
    pub async fn metrics(&self) -> String {
        text(&self.0.admin.request(Method::GET, "/metrics").await.ok()).into()
    }

    /// The API server's audit events, one for each call, oldest first. An event may be written just
    /// after its response, so wait for the one that you expect.
    pub fn audit_log(&self) -> Vec<Value> {
        self.audit_events_with("")
    }

    fn audit_events_with(&self, text: &str) -> Vec<Value> {
        let log = fs::read(self.0.endpoint.audit_log()).expect("the audit log is switched on");
        String::from_utf8_lossy(&log)
            .lines()
            .filter(|line| line.contains(text))
            .filter_map(|line| serde_json::from_str::<Value>(line).ok())
            // A watch is logged when it begins and again when it ends.
            .filter(|event| event["verb"] != "watch" || event["stage"] == "ResponseStarted")
            .collect()
    }

    /// The audit events of one user.
    pub fn calls_by(&self, user: &str) -> Vec<Value> {
        let mut events = self.audit_events_with(user);
        events.retain(|event| event["user"]["username"] == user);
        events
    }
}
