//! The command lines of the control plane's three programs, and of Flux's controllers.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, LazyLock};

use serde_json::json;

use crate::actor::isolated;
use crate::pki::key_pair;
use crate::{Actor, Authority, Options, Port, Scratch, tool};

/// Where a control plane listens and keeps its files.
pub(crate) struct Endpoint {
    pub authority: Authority,
    pub scratch: Arc<Scratch>,
    api: Port,
    etcd: Port,
    etcd_peer: Port,
    counter: AtomicU32,
}

impl Endpoint {
    pub fn create() -> Self {
        Self {
            authority: Authority::generate(),
            scratch: Scratch::create().into(),
            api: Port::reserve(),
            etcd: Port::reserve(),
            etcd_peer: Port::reserve(),
            counter: AtomicU32::new(1),
        }
    }

    pub fn url(&self) -> String {
        format!("https://{}", self.api.address())
    }

    pub fn unique(&self, prefix: &str) -> String {
        format!("{prefix}-{}", self.counter.fetch_add(1, Ordering::Relaxed))
    }

    pub fn audit_log(&self) -> PathBuf {
        self.scratch.path().join("audit.log")
    }

    pub fn etcd(&self) -> Command {
        let client = format!("http://{}", self.etcd.address());
        let peer = format!("http://{}", self.etcd_peer.address());
        let mut command = self.server(tool("etcd"));
        command.args([
            "--data-dir=etcd",
            "--unsafe-no-fsync",
            "--logger=zap",
            "--log-level=error",
            "--heartbeat-interval=100",
            "--election-timeout=500",
            &format!("--listen-client-urls={client}"),
            &format!("--advertise-client-urls={client}"),
            &format!("--listen-peer-urls={peer}"),
            &format!("--initial-advertise-peer-urls={peer}"),
            &format!("--initial-cluster=default={peer}"),
        ]);
        command
    }

    pub fn etcd_address(&self) -> std::net::SocketAddr {
        self.etcd.address()
    }

    /// Also writes the keys that the command names.
    pub fn api_server(&self, options: &Options) -> Command {
        let serving = self.authority.loopback();
        let signing = key_pair();
        self.scratch.write("ca.crt", self.authority.pem());
        self.scratch.write("serving.crt", serving.certificate);
        self.scratch.write("serving.key", serving.key);
        self.scratch.write("tokens.key", signing.serialize_pem());
        self.scratch.write("tokens.pub", signing.public_key_pem());

        let mut command = self.server(options.kubernetes.program("kube-apiserver"));
        command.args([
            &format!("--etcd-servers=http://{}", self.etcd.address()),
            &format!("--secure-port={}", self.api.address().port()),
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.0.0.0/24",
            "--authorization-mode=RBAC",
            "--client-ca-file=ca.crt",
            "--tls-cert-file=serving.crt",
            "--tls-private-key-file=serving.key",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-signing-key-file=tokens.key",
            "--service-account-key-file=tokens.pub",
            "--enable-priority-and-fairness=false",
            "--profiling=false",
            &format!("--watch-cache={}", options.watch_cache),
        ]);
        if options.audit_log {
            let policy = json!({
                "apiVersion": "audit.k8s.io/v1",
                "kind": "Policy",
                "omitStages": ["RequestReceived"],
                "rules": [{"level": "None", "users": ["system:apiserver"]}, {"level": "Metadata"}],
            });
            self.scratch.write("audit-policy.json", policy.to_string());
            command.args(["--audit-policy-file=audit-policy.json", "--audit-log-maxsize=10000"]);
            command.arg("--audit-log-path").arg(self.audit_log());
        }
        command.args(&options.api_server_args);
        command
    }

    pub fn controller_manager(&self, kubernetes: crate::Kubernetes, identity: &Actor) -> Command {
        let mut command = self.server(kubernetes.program("kube-controller-manager"));
        command.arg("--kubeconfig").arg(identity.kubeconfig()).args([
            "--controllers=namespace,garbagecollector,clusterrole-aggregation,serviceaccount",
            "--controllers=persistentvolume-binder,pvc-protection,pv-protection,statefulset",
            "--enable-hostpath-provisioner",
            "--pvclaimbinder-sync-period=2s",
            // Webhooks then see the namespace controller and the garbage collector by their real names.
            "--use-service-account-credentials",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=500",
            "--kube-api-burst=1000",
        ]);
        command
    }

    fn server(&self, program: PathBuf) -> Command {
        let mut command = isolated(program, self.scratch.path());
        // Memory is cheaper than the time that Go spends collecting it during start-up.
        command.current_dir(self.scratch.path()).env("GOGC", "200");
        command
    }
}

/// Any of Flux's controllers, with quick retries and no listener: by default they listen on every
/// address.
pub(crate) fn flux_controller(program: &Path, home: &Path, kubeconfig: &Path) -> Command {
    let mut command = isolated(program, home);
    command.env("KUBECONFIG", kubeconfig).env("TMPDIR", home).env("GOGC", "200");
    // Go uses no proxy for loopback, so this fails only a URL that leads off the machine.
    command.envs(["HTTP_PROXY", "HTTPS_PROXY"].map(|name| (name, closed_url())));
    command.args([
        "--metrics-addr=0",
        "--health-addr=0",
        "--min-retry-delay=100ms",
        "--max-retry-delay=1s",
        "--requeue-dependency=250ms",
    ]);
    command
}

/// A loopback port where nothing listens.
pub(crate) fn closed_url() -> String {
    static CLOSED: LazyLock<Port> = LazyLock::new(Port::reserve);
    format!("http://{}", CLOSED.address())
}
