//! One server on its own, with a certificate in files and an API server that is down.

use std::fs::File;
use std::process::Command;

use helmfence_harness::{Authority, Port, Process, Scratch, eventually, http_get, metric_sum};
use serde_json::json;

use crate::server::HELMFENCE;
use crate::server::client::Target;

/// The chart's memory limit, and a minute of processor time. No client may push a server past them.
const CAPS: &str = "ulimit -d 196608; ulimit -t 60";

/// What `/readyz` says of a server that answers reviews and has never reached the API server.
pub const SERVING: &str = "503 its cache of the cluster is not full yet";

/// A server's two ports, which stay its own across restarts.
pub struct Ports {
    pub admission: Port,
    pub probe: Port,
}

impl Ports {
    pub fn reserve() -> Self {
        Self { admission: Port::reserve(), probe: Port::reserve() }
    }

    pub fn serve_args(&self) -> [String; 3] {
        [
            "serve".to_owned(),
            format!("--listen={}", self.admission.address()),
            format!("--probe-listen={}", self.probe.address()),
        ]
    }

    /// The answer of `/readyz`, or nothing while the port is closed.
    pub async fn readiness(&self) -> String {
        let answer = http_get(self.probe.address(), "/readyz").await;
        answer.map(|(code, body)| format!("{code} {}", body.trim())).unwrap_or_default()
    }

    pub async fn wait_for_readiness(&self, server: &Process, expected: &str) {
        eventually(&format!("/readyz answers {expected}"), || async {
            server.assert_running();
            let answer = self.readiness().await;
            answer.starts_with(expected).then_some(()).ok_or_else(|| answer + &server.stderr())
        })
        .await;
    }

    pub async fn metrics(&self) -> String {
        http_get(self.probe.address(), "/metrics").await.unwrap().1
    }

    pub async fn metric(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        metric_sum(&self.metrics().await, &format!("helmfence_{name}"), labels)
    }

    pub fn trusting(&self, ca: &str) -> Target {
        Target { address: self.admission.address(), ca: ca.to_owned() }
    }
}

pub struct Local {
    pub scratch: Scratch,
    pub ports: Ports,
    pub target: Target,
    pub api_server: Port,
}

impl Local {
    pub fn prepare() -> Self {
        let (scratch, ports, api_server) = (Scratch::create(), Ports::reserve(), Port::reserve());
        let authority = Authority::generate();
        let credential = authority.loopback();
        scratch.write("tls.crt", credential.certificate);
        scratch.write("tls.key", credential.key);
        let kubeconfig = json!({
            "current-context": "down",
            "contexts": [{"name": "down", "context": {"cluster": "down"}}],
            "clusters": [{"name": "down", "cluster": {"server": format!("http://{}", api_server.address())}}],
        });
        scratch.write("kubeconfig", kubeconfig.to_string());
        Self { target: ports.trusting(&authority.pem()), scratch, ports, api_server }
    }

    /// `helmfence serve` with these words, read by a shell. It sees no cluster of the developer's.
    pub fn bare_command(&self, words: &str) -> Command {
        let mut command = Command::new("sh");
        let script =
            format!(r#"{CAPS}; exec env -i HOME="$PWD" RUST_LOG="$RUST_LOG" "$@" {words}"#);
        command.args(["-c", &script, "sh", HELMFENCE]).args(self.ports.serve_args());
        command.current_dir(self.scratch.path()).env("RUST_LOG", "info");
        command
    }

    pub fn command(&self, words: &str) -> Command {
        self.bare_command(&format!(
            "--kubeconfig kubeconfig --tls-cert tls.crt --tls-key tls.key {words}"
        ))
    }

    pub async fn run(&self, command: &Command) -> Process {
        let server = Process::spawn(command);
        // With no cluster at all, there is no cache to wait for.
        let has_cluster =
            command.get_args().any(|it| it.to_string_lossy().contains("--kubeconfig"));
        self.ports.wait_for_readiness(&server, if has_cluster { SERVING } else { "200" }).await;
        server
    }

    pub async fn start(words: &str) -> (Self, Process) {
        let local = Self::prepare();
        let server = local.run(&local.command(words)).await;
        (local, server)
    }

    /// Starts it with `words` such as `>pipe`, and gives the end of that pipe, which nobody reads.
    pub async fn start_into_pipe(words: &str, log: &str) -> (Self, Process, File) {
        let local = Self::prepare();
        let pipe = local.scratch.path().join("pipe");
        Process::run(Command::new("mkfifo").arg(&pipe), None).await.ok();
        let server = Process::spawn(local.command(words).env("RUST_LOG", log));
        let reader = File::open(pipe).unwrap();
        local.ports.wait_for_readiness(&server, SERVING).await;
        (local, server, reader)
    }
}

pub async fn wait_for_log(server: &Process, words: &str) {
    eventually(&format!("the log says {words:?}"), || async {
        let log = server.stderr();
        log.contains(words).then_some(()).ok_or(log)
    })
    .await;
}
