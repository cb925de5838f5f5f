//! helmfence in front of a control plane, wired by its own chart.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::{Arc, Mutex};

use anyhow::ensure;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::actor::path_of;
use crate::chart::NAMESPACE;
use crate::release::{items, text};
use crate::{
    Actor, Authority, ControlPlane, HelmRelease, Port, Process, Scratch, eventually, http_get,
    metric_sum, render_chart,
};

/// The names of the chart's webhook entries.
pub const ENTRIES: [&str; 3] =
    ["strict.helmfence.dev", "lenient.helmfence.dev", "mutating.helmfence.dev"];

/// How often the API server has called each entry, for all tests on its plane.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct WebhookCalls {
    /// Calls to `strict.helmfence.dev`.
    pub strict: u64,
    /// Calls to `lenient.helmfence.dev`.
    pub lenient: u64,
    /// Calls to `mutating.helmfence.dev`.
    pub mutating: u64,
}

impl WebhookCalls {
    /// The calls made since an earlier reading.
    pub fn since(self, earlier: Self) -> Self {
        Self {
            strict: self.strict - earlier.strict,
            lenient: self.lenient - earlier.lenient,
            mutating: self.mutating - earlier.mutating,
        }
    }

    /// The calls to all three.
    pub fn total(self) -> u64 {
        self.strict + self.lenient + self.mutating
    }
}

/// A running `helmfence serve` that the API server calls. A plane can have one.
///
/// It belongs to no runtime, so tests can share one from a `tokio::sync::OnceCell`. Dropping it kills
/// the server and leaves the webhook configurations.
pub struct Guard {
    /// Every server so far, so that records and logs survive a restart. The last is the current one.
    servers: Mutex<Vec<Arc<Process>>>,
    documents: Mutex<Vec<Value>>,
    listen: Mutex<Port>,
    probe: Port,
    binary: PathBuf,
    args: Vec<String>,
    authority: Authority,
    account: Actor,
    scratch: Scratch,
    plane: ControlPlane,
}

impl Guard {
    /// Installs the chart with these values, starts the server with these further arguments, and waits
    /// until all three entries reach it.
    pub async fn start(
        plane: &ControlPlane,
        binary: impl AsRef<Path>,
        values: Value,
        args: &[&str],
    ) -> Self {
        let guard = Self {
            servers: Mutex::default(),
            documents: Mutex::default(),
            listen: Mutex::new(Port::reserve()),
            probe: Port::reserve(),
            binary: binary.as_ref().into(),
            args: args.iter().map(|arg| arg.to_string()).collect(),
            authority: Authority::generate(),
            account: plane.service_account(NAMESPACE, "helmfence").await,
            scratch: Scratch::create(),
            plane: plane.clone(),
        };
        let credential = guard.authority.loopback();
        guard.scratch.write("tls.crt", credential.certificate);
        guard.scratch.write("tls.key", credential.key);
        guard.install(values).await;
        guard.serve().await;
        guard
    }

    async fn install(&self, mut values: Value) {
        values["webhook"]["url"] = self.url().into();
        values["webhook"]["caBundle"] = BASE64_STANDARD.encode(self.ca_pem()).into();
        let rendered = render_chart(&values, &["--no-hooks"]).await;
        let mut documents =
            rendered.unwrap_or_else(|error| panic!("the chart does not render: {error}"));
        documents.iter_mut().for_each(default_namespace);
        self.plane.apply_all(&documents).await;

        let previous = std::mem::replace(&mut *self.documents.lock().unwrap(), documents.clone());
        for old in previous {
            if !documents.iter().any(|new| path_of(new) == path_of(&old)) {
                self.plane.admin().delete_object(&old).await;
            }
        }
        for document in &documents {
            self.plane.wait_for_aggregation(document).await;
            if items(&document["subjects"]).iter().any(|subject| subject["name"] == "helmfence") {
                self.plane.wait_for_binding(&self.account, document).await;
            }
        }
        let policy = documents
            .iter()
            .find(|document| {
                document["kind"] == "ConfigMap"
                    && document["metadata"]["name"] == "helmfence-policy"
            })
            .expect("the chart renders the ConfigMap helmfence-policy");
        self.scratch.write("policy.yaml", text(&policy["data"]["policy.yaml"]));
    }

    async fn serve(&self) {
        let mut command = self.account.command(&self.binary);
        command.args(["serve", "--listen", &self.address().to_string()]);
        command.args(["--probe-listen", &self.probe_address().to_string()]);
        for (flag, file) in
            [("--tls-cert", "tls.crt"), ("--tls-key", "tls.key"), ("--policy", "policy.yaml")]
        {
            command.arg(flag).arg(self.directory().join(file));
        }
        command.arg("--kubeconfig").arg(self.account.kubeconfig()).args(&self.args);
        self.servers.lock().unwrap().push(Arc::new(Process::spawn(&command)));
        self.wait_until_ready().await;
    }

    /// Waits until the server is ready and the API server reaches it through all three entries.
    pub async fn wait_until_ready(&self) {
        let probe = HelmRelease::new("default", "helmfence-probe").build();
        eventually("helmfence answers on all three webhook entries", || async {
            self.process().assert_running();
            let (code, body) = http_get(self.probe_address(), "/readyz").await?;
            ensure!(code == 200, "/readyz answers {code} {body}\n{}", self.logs());
            let reply = self.plane.admin().create(&probe).dry_run().try_send().await?;
            ensure!(ENTRIES.iter().all(|entry| reply.warns(entry)), "{reply}\n{}", self.logs());
            Ok(())
        })
        .await;
    }

    /// Ends the server with SIGKILL.
    pub async fn kill(&self) {
        self.process().kill().await;
    }

    /// Ends the server with SIGTERM, and returns how it exited.
    pub async fn terminate(&self) -> ExitStatus {
        self.process().terminate().await
    }

    /// Kills the server if it runs, and starts it again on the same ports.
    pub async fn restart(&self) {
        self.kill().await;
        self.serve().await;
    }

    /// Installs the chart with other values and restarts the server. The URL changes, because only
    /// then does an answered probe prove that the API server uses the new configurations.
    pub async fn reconfigure(&self, values: Value) {
        self.kill().await;
        let _old = std::mem::replace(&mut *self.listen.lock().unwrap(), Port::reserve());
        self.install(values).await;
        self.serve().await;
    }

    /// The audit records so far, oldest first. Panics if stdout has a line that is not JSON.
    pub fn records(&self) -> Vec<Value> {
        self.records_with("")
    }

    /// The audit records about one release.
    pub fn records_for(&self, namespace: &str, name: &str) -> Vec<Value> {
        let mut records = self.records_with(&format!(r#""namespace":"{namespace}""#));
        records.retain(|record| record["namespace"] == namespace && record["name"] == name);
        records
    }

    /// A shared server has thousands, and a wait reads them again and again.
    fn records_with(&self, text: &str) -> Vec<Value> {
        let servers = self.servers.lock().unwrap().clone();
        let lines = servers.iter().flat_map(|server| server.stdout_lines());
        let parse = |line: String| {
            serde_json::from_str(&line).unwrap_or_else(|_| panic!("not an audit record: {line}"))
        };
        lines.filter(|line| line.contains(text)).map(parse).collect()
    }

    /// Waits for the first record about a release that `matches` accepts.
    pub async fn wait_for_record(
        &self,
        namespace: &str,
        name: &str,
        matches: impl Fn(&Value) -> bool,
    ) -> Value {
        eventually(&format!("a matching audit record for {namespace}/{name}"), || async {
            let records = self.records_for(namespace, name);
            let found = records.iter().find(|record| matches(record)).cloned();
            found.ok_or(Value::Array(records))
        })
        .await
    }

    /// Sends a review straight to `/validate`, as the API server would.
    pub async fn review(&self, review: &Value) -> Value {
        self.review_at(self.address(), review).await
    }

    /// The same to another server that has this one's certificate.
    pub async fn review_at(&self, address: SocketAddr, review: &Value) -> Value {
        let mut config =
            kube::Config::new(format!("https://{address}").parse().expect("a valid URL"));
        config.root_cert = Some(vec![self.authority.der()]);
        let request = http::Request::post("/validate").header("content-type", "application/json");
        let request = request.body(review.to_string().into_bytes()).expect("a valid request");
        let client = kube::Client::try_from(config).expect("build a client");
        client.request(request).await.expect("the server answers")
    }

    /// What the server has logged to stderr.
    pub fn logs(&self) -> String {
        self.servers.lock().unwrap().iter().map(|server| server.stderr()).collect()
    }

    /// The server's metrics, as Prometheus text.
    pub async fn metrics(&self) -> String {
        let (code, body) = http_get(self.probe_address(), "/metrics").await.expect("GET /metrics");
        assert!(code == 200, "/metrics answers {code} {body}");
        body
    }

    /// The API server's own count of its calls to each entry.
    pub async fn calls(&self) -> WebhookCalls {
        let metrics = self.plane.metrics().await;
        let [strict, lenient, mutating] = ENTRIES.map(|entry| {
            metric_sum(&metrics, "apiserver_admission_webhook_request_total", &[("name", entry)])
                as u64
        });
        WebhookCalls { strict, lenient, mutating }
    }

    /// `https://127.0.0.1:PORT`.
    pub fn url(&self) -> String {
        format!("https://{}", self.address())
    }

    /// Where it serves admission.
    pub fn address(&self) -> SocketAddr {
        self.listen.lock().unwrap().address()
    }

    /// Where it serves probes and metrics.
    pub fn probe_address(&self) -> SocketAddr {
        self.probe.address()
    }

    /// The CA of its certificate, as PEM.
    pub fn ca_pem(&self) -> String {
        self.authority.pem()
    }

    /// The directory with its `tls.crt`, `tls.key` and `policy.yaml`.
    pub fn directory(&self) -> &Path {
        self.scratch.path()
    }

    /// The current server process.
    pub fn process(&self) -> Arc<Process> {
        self.servers.lock().unwrap().last().expect("a server was started").clone()
    }

    /// The current server's process id.
    pub fn pid(&self) -> u32 {
        self.process().pid()
    }

    /// The ServiceAccount that the server acts as.
    pub fn account(&self) -> &Actor {
        &self.account
    }

    /// The control plane that it guards.
    pub fn plane(&self) -> &ControlPlane {
        &self.plane
    }
}

/// Does what `helm install` does for a template that leaves its namespace out.
fn default_namespace(document: &mut Value) {
    let kind = text(&document["kind"]);
    let cluster_scoped = ["Cluster", "Validating", "Mutating", "Namespace", "PriorityClass"]
        .iter()
        .any(|prefix| kind.starts_with(prefix));
    if !cluster_scoped && document["metadata"]["namespace"].is_null() {
        document["metadata"]["namespace"] = NAMESPACE.into();
    }
}
