//! Somebody who talks to the API server: directly, or through a program.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::{Stream, StreamExt};
use http::Method;
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind};
use kube::config::Kubeconfig;
use kube::runtime::watcher::{self, Event};
use kube::{Client, Config};
use serde_json::{Value, json};
use tokio::runtime::{self, Handle};

use crate::release::text;
use crate::servers::Endpoint;
use crate::tools::search_path;
use crate::{Process, ReleaseRef, Request, Run, Scratch, eventually, tool};

pub(crate) const MERGE_PATCH: &str = "application/merge-patch+json";

/// An identity on one control plane. Cheap to clone, and usable from any runtime.
#[derive(Clone)]
pub struct Actor(Arc<Identity>);

struct Identity {
    name: String,
    home: Arc<Scratch>,
    kubeconfig: PathBuf,
    config: Config,
    /// A client dies with the runtime that made it, and every test has its own runtime.
    clients: Mutex<HashMap<runtime::Id, Client>>,
}

impl Actor {
    pub(crate) fn with_certificate(endpoint: &Arc<Endpoint>, name: &str, group: &str) -> Self {
        let credential = endpoint.authority.client(name, group);
        let user = json!({
            "client-certificate-data": BASE64_STANDARD.encode(credential.certificate),
            "client-key-data": BASE64_STANDARD.encode(credential.key),
        });
        Self::new(endpoint, name, "default", user)
    }

    pub(crate) fn new(endpoint: &Arc<Endpoint>, name: &str, namespace: &str, user: Value) -> Self {
        let cluster = json!({
            "server": endpoint.url(),
            "certificate-authority-data": BASE64_STANDARD.encode(endpoint.authority.pem()),
        });
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "harness",
            "clusters": [{"name": "harness", "cluster": cluster}],
            "users": [{"name": name, "user": user}],
            "contexts": [{"name": "harness", "context": {"cluster": "harness", "user": name, "namespace": namespace}}],
        });
        let mut config = Config::new(endpoint.url().parse().expect("a valid URL"));
        config.root_cert = Some(vec![endpoint.authority.der()]);
        config.auth_info = serde_json::from_value(user).expect("valid credentials");
        config.default_namespace = namespace.into();
        config.default_retry = false;
        Self(Arc::new(Identity {
            name: name.into(),
            home: endpoint.scratch.clone(),
            kubeconfig: endpoint
                .scratch
                .write(&endpoint.unique("kubeconfig"), kubeconfig.to_string()),
            config,
            clients: Mutex::default(),
        }))
    }

    /// Whoever this file names, on a cluster that the harness has not started.
    pub async fn with_kubeconfig(name: &str, path: &Path) -> Self {
        let file = Kubeconfig::read_from(path).expect("read the kubeconfig");
        let config = Config::from_custom_kubeconfig(file, &Default::default()).await;
        let mut config = config.expect("a usable kubeconfig");
        config.default_retry = false;
        Self(Arc::new(Identity {
            name: name.into(),
            home: Scratch::create().into(),
            kubeconfig: path.into(),
            config,
            clients: Mutex::default(),
        }))
    }

    /// The user name that the API server and webhooks see.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    pub(crate) fn short_name(&self) -> &str {
        self.name().rsplit(':').next().unwrap_or_default()
    }

    /// A kubeconfig file with this identity.
    pub fn kubeconfig(&self) -> &Path {
        &self.0.kubeconfig
    }

    /// A client for the current runtime. It does not retry.
    pub fn client(&self) -> Client {
        let mut clients = self.0.clients.lock().unwrap();
        let build = || Client::try_from(self.0.config.clone()).expect("build a client");
        clients.entry(Handle::current().id()).or_insert_with(build).clone()
    }

    /// Any call to the API server.
    pub fn request(&self, method: Method, path: &str) -> Request {
        Request::new(self.clone(), method, path)
    }

    /// Creates a HelmRelease.
    pub fn create(&self, manifest: &Value) -> Request {
        self.request(Method::POST, &ReleaseRef::from(manifest).collection()).json(manifest)
    }

    /// Reads a HelmRelease.
    pub fn get(&self, release: impl Into<ReleaseRef>) -> Request {
        self.request(Method::GET, &release.into().path())
    }

    /// Sends a merge patch to a HelmRelease.
    pub fn merge_patch(&self, release: impl Into<ReleaseRef>, patch: Value) -> Request {
        self.request(Method::PATCH, &release.into().path()).body(MERGE_PATCH, &patch)
    }

    /// Sends a JSON patch to a HelmRelease.
    pub fn json_patch(&self, release: impl Into<ReleaseRef>, operations: Value) -> Request {
        self.request(Method::PATCH, &release.into().path())
            .body("application/json-patch+json", &operations)
    }

    /// Merges these fields into a HelmRelease's `status`, through the subresource.
    pub fn patch_status(&self, release: impl Into<ReleaseRef>, status: Value) -> Request {
        let path = format!("{}/status", release.into().path());
        self.request(Method::PATCH, &path).body(MERGE_PATCH, &json!({"status": status}))
    }

    /// Applies a HelmRelease, or an object of any other kind, on the server side.
    pub fn apply(&self, manifest: &Value, manager: &str) -> Request {
        self.request(Method::PATCH, &path_of(manifest))
            .body("application/apply-patch+yaml", manifest)
            .manager(manager)
    }

    /// Replaces a HelmRelease, or an object of any other kind.
    pub fn put(&self, object: &Value) -> Request {
        self.request(Method::PUT, &path_of(object)).json(object)
    }

    /// Deletes a HelmRelease.
    pub fn delete(&self, release: impl Into<ReleaseRef>) -> Request {
        self.request(Method::DELETE, &release.into().path())
    }

    /// Deletes an object of any kind.
    pub fn delete_object(&self, object: &Value) -> Request {
        self.request(Method::DELETE, &path_of(object))
    }

    /// Reads an object of any kind.
    pub fn get_object(&self, object: &Value) -> Request {
        self.request(Method::GET, &path_of(object))
    }

    /// Sends a merge patch to an object of any kind.
    pub fn patch_object(&self, object: &Value, patch: &Value) -> Request {
        self.request(Method::PATCH, &path_of(object)).body(MERGE_PATCH, patch)
    }

    /// Merges these fields into the `status` of an object of any kind.
    pub fn patch_object_status(&self, object: &Value, status: &Value) -> Request {
        self.request(Method::PATCH, &format!("{}/status", path_of(object)))
            .body(MERGE_PATCH, &json!({"status": status}))
    }

    /// Every change to the objects of a kind, after a listing. It outlasts errors.
    pub fn watch(
        &self,
        api_version: &str,
        kind: &str,
        namespace: Option<&str>,
    ) -> impl Stream<Item = Event<Value>> + use<> {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
        let api: Api<DynamicObject> = match namespace {
            Some(namespace) => Api::namespaced_with(self.client(), namespace, &resource),
            None => Api::all_with(self.client(), &resource),
        };
        watcher::watcher(api, watcher::Config::default()).filter_map(|event| async {
            match event {
                Ok(Event::Apply(object) | Event::InitApply(object)) => {
                    Some(Event::Apply(json!(object)))
                }
                Ok(Event::Delete(object)) => Some(Event::Delete(json!(object))),
                Ok(Event::Init) => Some(Event::Init),
                Ok(Event::InitDone) => Some(Event::InitDone),
                Err(_) => {
                    tokio::time::sleep(Duration::from_millis(250)).await;
                    None
                }
            }
        })
    }

    /// Whether a HelmRelease exists.
    pub async fn exists(&self, release: impl Into<ReleaseRef>) -> bool {
        let reply = self.get(release).await;
        assert!(reply.is_ok() || reply.code == 404, "cannot read the release: {reply}");
        reply.is_ok()
    }

    /// Waits until a HelmRelease no longer exists.
    pub async fn wait_until_gone(&self, release: impl Into<ReleaseRef>) {
        let release = release.into();
        eventually(&format!("{release} is gone"), || async {
            let reply = self.get(&release).await;
            (reply.code == 404).then_some(()).ok_or(reply.body)
        })
        .await;
    }

    /// A command with this identity, the pinned programs on `PATH`, and a throwaway `HOME`.
    /// Start it with [`Process::spawn`] to keep it running.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = isolated(program, self.0.home.path());
        command.env("KUBECONFIG", self.kubeconfig());
        command
    }

    /// Runs any program to its end.
    pub async fn run(&self, program: impl AsRef<OsStr>, args: &[&str]) -> Run {
        Process::run(self.command(program).args(args), None).await
    }

    /// Runs any program with this standard input.
    pub async fn run_with_stdin(
        &self,
        program: impl AsRef<OsStr>,
        args: &[&str],
        stdin: &str,
    ) -> Run {
        Process::run(self.command(program).args(args), Some(stdin)).await
    }

    /// Runs kubectl.
    pub async fn kubectl(&self, args: &[&str]) -> Run {
        self.run(tool("kubectl"), args).await
    }

    /// Runs the flux CLI.
    pub async fn flux(&self, args: &[&str]) -> Run {
        self.run(tool("flux"), args).await
    }

    /// Runs Helm 4.
    pub async fn helm(&self, args: &[&str]) -> Run {
        self.run(tool("helm"), args).await
    }

    /// Runs Helm 3.
    pub async fn helm3(&self, args: &[&str]) -> Run {
        self.run(tool("helm3"), args).await
    }

    /// Runs a line as if it were pasted into a shell that has `helmfence` and the pinned programs.
    pub async fn shell(&self, line: &str) -> Run {
        self.run("sh", &["-c", line]).await
    }
}

/// A command that sees none of the developer's own clusters, caches or proxies.
pub(crate) fn isolated(program: impl AsRef<OsStr>, home: &Path) -> Command {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        let upper = name.to_string_lossy().to_uppercase();
        let prefixes = ["KUBE", "HELM_", "FLUX_", "ETCD_", "GIT_", "XDG_"];
        if upper.ends_with("_PROXY") || prefixes.iter().any(|prefix| upper.starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    command.env("HOME", home).env("PATH", search_path());
    command
}

/// An object's path, by the plural that Kubernetes gives to nearly every kind.
pub(crate) fn path_of(object: &Value) -> String {
    let version = text(&object["apiVersion"]);
    let root = if version.contains('/') { "apis" } else { "api" };
    let kind = text(&object["kind"]).to_lowercase();
    let plural = match kind.strip_suffix('y') {
        Some(stem) => format!("{stem}ies"),
        None if kind.ends_with('s') => format!("{kind}es"),
        None => format!("{kind}s"),
    };
    let name = text(&object["metadata"]["name"]);
    match object["metadata"]["namespace"].as_str() {
        Some(namespace) => format!("/{root}/{version}/namespaces/{namespace}/{plural}/{name}"),
        None => format!("/{root}/{version}/{plural}/{name}"),
    }
}
