//! Stand-ins for what runs the chart's Deployment and carries calls to its Service.
//!
//! One process stands for all replicas. It gets the Deployment's own arguments, volumes and
//! account, and listens on loopback. The API server sends its calls to Services through a Unix
//! socket, as it does to a konnectivity proxy, so the chart is installed just as it ships.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use helmfence_harness::{
    Actor, ControlPlane, Kubernetes, Method, Options, Port, Process, Scratch, eventually, http_get,
};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpStream, UnixListener, UnixStream};
use tokio::task::JoinSet;

use crate::install::{HELMFENCE, NAMESPACE, items};

const DEPLOYMENT: &str = "/apis/apps/v1/namespaces/helmfence-system/deployments/helmfence";
const CORE: &str = "/api/v1/namespaces/helmfence-system";

pub struct Node {
    _tasks: JoinSet<()>,
    kubelet: Arc<Kubelet>,
    pub plane: ControlPlane,
}

struct Kubelet {
    plane: ControlPlane,
    admin: Actor,
    webhook: Port,
    probes: Port,
    servers: Mutex<Vec<Arc<Process>>>,
    scratch: Scratch,
}

impl Node {
    /// A private cluster whose `helmfence-system` admits only restricted pods.
    pub async fn start(kubernetes: Kubernetes) -> Self {
        let scratch = Scratch::create();
        let socket = scratch.path().join("services");
        let listener = UnixListener::bind(&socket).unwrap();
        let connection =
            json!({"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": socket}}});
        let egress = json!({
            "apiVersion": "apiserver.k8s.io/v1beta1",
            "kind": "EgressSelectorConfiguration",
            "egressSelections": [{"name": "cluster", "connection": connection}],
        });
        let egress = scratch.write("egress.json", egress.to_string());
        let api_server_args = vec![format!("--egress-selector-config-file={}", egress.display())];
        let plane =
            ControlPlane::start_with(Options { kubernetes, api_server_args, ..Options::default() });
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        let metadata = json!({"name": NAMESPACE, "labels": labels});
        plane
            .apply_all(&[json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})])
            .await;

        let kubelet = Arc::new(Kubelet {
            plane: plane.clone(),
            admin: plane.admin(),
            webhook: Port::reserve(),
            probes: Port::reserve(),
            servers: Mutex::default(),
            scratch,
        });
        let mut tasks = JoinSet::new();
        tasks.spawn(kubelet.clone().run());
        let server = kubelet.webhook.address();
        tasks.spawn(async move {
            while let Ok((call, _)) = listener.accept().await {
                tokio::spawn(tunnel(call, server));
            }
        });
        Self { _tasks: tasks, kubelet, plane }
    }

    /// How many servers have been started.
    pub fn starts(&self) -> usize {
        self.kubelet.servers.lock().unwrap().len()
    }

    pub fn logs(&self) -> String {
        self.kubelet.servers.lock().unwrap().iter().map(|server| server.stderr()).collect()
    }

    pub async fn metrics(&self) -> String {
        http_get(self.kubelet.probes.address(), "/metrics").await.unwrap().1
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the server's log:\n{}", self.logs());
        }
    }
}

/// Answers an HTTP CONNECT. There is one Service, so its address does not matter.
async fn tunnel(call: UnixStream, server: SocketAddr) -> std::io::Result<()> {
    let (mut call, mut head) = (BufReader::new(call), String::new());
    while !head.ends_with("\r\n\r\n") && call.read_line(&mut head).await? > 0 {}
    let Ok(mut server) = TcpStream::connect(server).await else {
        return call.write_all(b"HTTP/1.1 503 No Endpoints\r\n\r\n").await;
    };
    call.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    copy_bidirectional(&mut call, &mut server).await.map(drop)
}

impl Kubelet {
    async fn run(self: Arc<Self>) {
        let mut running: Option<(Value, Arc<Process>)> = None;
        loop {
            let deployment = self.get(DEPLOYMENT).await;
            let replicas = deployment["spec"]["replicas"].as_u64().unwrap_or(0);
            let wanted = (replicas > 0).then(|| &deployment["spec"]["template"]);
            if let Some((_, server)) = running.take_if(|(template, _)| wanted != Some(template)) {
                self.report(0).await;
                server.terminate().await;
                self.admin.request(Method::DELETE, &format!("{CORE}/pods/helmfence")).await.ok();
            }
            if let (Some(template), None) = (wanted, &running) {
                running = Some((template.clone(), self.start(template).await));
                self.report(replicas).await;
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }

    async fn get(&self, path: &str) -> Value {
        self.admin.request(Method::GET, path).await.body
    }

    async fn report(&self, ready: u64) {
        let status = json!({"status": {"replicas": ready, "readyReplicas": ready}});
        let request = self.admin.request(Method::PATCH, &format!("{DEPLOYMENT}/status"));
        request.body("application/merge-patch+json", &status).await;
    }

    /// Returns once the pod's readiness probe passes.
    async fn start(&self, template: &Value) -> Arc<Process> {
        let mut pod = template.clone();
        pod["metadata"]["name"] = "helmfence".into();
        eventually("the server's pod is admitted", || async {
            let reply = self.admin.request(Method::POST, &format!("{CORE}/pods")).json(&pod).await;
            reply.is_ok().then_some(()).ok_or(reply.body)
        })
        .await;
        let container = &pod["spec"]["containers"][0];
        let mut args: Vec<String> = serde_json::from_value(container["args"].clone()).unwrap();
        for mount in items(&container["volumeMounts"]) {
            let mut volumes = items(&pod["spec"]["volumes"]).iter();
            let prefix = self.mount(volumes.find(|it| it["name"] == mount["name"]).unwrap()).await;
            let inside = format!("{}/", mount["mountPath"].as_str().unwrap());
            args.iter_mut().for_each(|arg| *arg = arg.replace(&inside, &prefix));
        }
        let account = pod["spec"]["serviceAccountName"].as_str().unwrap();
        let mut command = self.plane.service_account(NAMESPACE, account).await.command(HELMFENCE);
        command.args(args).arg(format!("--listen={}", self.webhook.address()));
        command.arg(format!("--probe-listen={}", self.probes.address()));
        let server = Arc::new(Process::spawn(&command));
        self.servers.lock().unwrap().push(server.clone());
        let path = container["readinessProbe"]["httpGet"]["path"].as_str().unwrap();
        eventually("the server is ready", || async {
            server.assert_running();
            http_get(self.probes.address(), path).await.ok().filter(|(code, _)| *code == 200)
        })
        .await;
        server
    }

    /// Writes a volume's files, and returns what their paths begin with.
    async fn mount(&self, volume: &Value) -> String {
        let prefix = format!("{}-", volume["name"].as_str().unwrap());
        let secret = volume["secret"]["secretName"].as_str();
        let path = match secret {
            Some(name) => format!("{CORE}/secrets/{name}"),
            None => format!("{CORE}/configmaps/{}", volume["configMap"]["name"].as_str().unwrap()),
        };
        let files =
            eventually(&path, || async { self.get(&path).await["data"].as_object().cloned() })
                .await;
        for (name, text) in files {
            let text = text.as_str().unwrap();
            let bytes = secret.map_or(text.into(), |_| BASE64_STANDARD.decode(text).unwrap());
            self.scratch.write(&format!("{prefix}{name}"), bytes);
        }
        self.scratch.path().join(prefix).display().to_string()
    }
}
