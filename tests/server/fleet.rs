//! Replicas with self-managed certificates, installed by Helm on a control plane of their own.

use std::sync::Arc;

use anyhow::ensure;
use base64::prelude::{BASE64_STANDARD, Engine};
use helmfence_harness::{
    Actor, ControlPlane, ENTRIES, HelmRelease, Method, Process, Reply, eventually, repository,
};
use serde_json::{Value, json};

use crate::server::HELMFENCE;
use crate::server::local::Ports;
use crate::server::service::Service;

pub const NAMESPACE: &str = "helmfence-system";
pub const SECRET: &str = "/api/v1/namespaces/helmfence-system/secrets/helmfence-tls";
pub const CONFIGURATIONS: [&str; 2] = [
    "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/helmfence",
    "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/helmfence",
];

pub struct Fleet {
    pub plane: ControlPlane,
    pub ports: Arc<[Ports]>,
    pub service: Service,
    account: Actor,
}

impl Fleet {
    /// Installs the chart, and starts no replica.
    pub async fn install(replicas: usize) -> Self {
        let plane = ControlPlane::start();
        let ports: Arc<[Ports]> = (0..replicas).map(|_| Ports::reserve()).collect();
        let service = Service::start(ports.clone()).await;
        let url = format!("https://{}", service.port.address());
        helm(&plane, &["install", "--create-namespace"], &url).await;
        let account = plane.service_account(NAMESPACE, "helmfence").await;
        Self { plane, ports, service, account }
    }

    pub fn url(&self) -> String {
        format!("https://{}", self.service.port.address())
    }

    /// Starts a replica under the chart's ServiceAccount.
    pub fn spawn(&self, replica: usize, log: &str, args: &[&str]) -> Process {
        let mut command = self.account.command(HELMFENCE);
        command.args(self.ports[replica].serve_args()).arg("--tls-san=127.0.0.1").args(args);
        Process::spawn(command.env("RUST_LOG", log))
    }

    /// Waits until these replicas, which are all that there are, guard the cluster.
    pub async fn wait_for(&self, replicas: &[Process]) {
        for (ports, replica) in self.ports.iter().zip(replicas) {
            ports.wait_for_readiness(replica, "200").await;
        }
        eventually("the Service has every replica", || async {
            self.service.endpoints() == replicas.len()
        })
        .await;
        wait_until_guarded(&self.plane).await;
    }

    pub async fn call(&self, method: Method, path: &str) -> Reply {
        self.plane.admin().request(method, path).await
    }

    /// Replaces each entry's `clientConfig`.
    pub async fn edit_client_configs(&self, edit: impl Fn(&mut Value)) {
        for path in CONFIGURATIONS {
            eventually("the webhook configuration is replaced", || async {
                let mut configuration = self.call(Method::GET, path).await.ok();
                let entries = configuration["webhooks"].as_array_mut().unwrap();
                entries.iter_mut().for_each(|entry| edit(&mut entry["clientConfig"]));
                let reply = self.plane.admin().put(&configuration).await;
                reply.is_ok().then_some(()).ok_or(reply)
            })
            .await;
        }
    }

    /// Makes the API server call by the Service's name and over HTTP/1.1, as it does in a cluster.
    pub async fn call_by_service_name(&self) {
        let service = json!({
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"namespace": NAMESPACE, "name": "helmfence"},
            "spec": {"type": "ExternalName", "externalName": "127.0.0.1"},
        });
        self.plane.apply_all(&[service]).await;
        let port = self.service.port.address().port();
        self.edit_client_configs(|config| {
            let path = config["url"].as_str().unwrap().strip_prefix(&self.url()).unwrap();
            let service =
                json!({"namespace": NAMESPACE, "name": "helmfence", "port": port, "path": path});
            *config = json!({"service": service});
        })
        .await;
    }

    /// The `caBundle` of each entry.
    pub async fn bundles(&self) -> Vec<String> {
        let mut bundles = Vec::new();
        for path in CONFIGURATIONS {
            let configuration = self.call(Method::GET, path).await.ok();
            let entries = configuration["webhooks"].as_array().unwrap().iter();
            bundles.extend(entries.map(|entry| decoded(&entry["clientConfig"]["caBundle"])));
        }
        bundles
    }

    /// Waits until every entry trusts exactly the Secret's `ca.crt`, and gives the Secret.
    pub async fn settled_secret(&self) -> Value {
        eventually("every caBundle is the Secret's ca.crt", || async {
            let secret = self.call(Method::GET, SECRET).await.body;
            let (wanted, bundles) = (decoded(&secret["data"]["ca.crt"]), self.bundles().await);
            ensure!(!wanted.is_empty() && bundles == [wanted.as_str(); 3], "{bundles:?}");
            Ok(secret)
        })
        .await
    }
}

/// `helm install` or `helm upgrade`, for a server at `url`.
pub async fn helm(plane: &ControlPlane, verb: &[&str], url: &str) {
    let chart = repository().join("manifests/helmfence");
    let url = format!("--set=webhook.url={url}");
    let args = ["helmfence", chart.to_str().unwrap(), "-n", NAMESPACE, &url];
    plane.admin().helm(&[verb, &args].concat()).await.ok();
}

pub async fn wait_until_guarded(plane: &ControlPlane) {
    let probe = HelmRelease::new("default", "helmfence-probe").build();
    eventually("all three webhook entries answer", || async {
        let reply = plane.admin().create(&probe).dry_run().await;
        ENTRIES.iter().all(|entry| reply.warns(entry)).then_some(()).ok_or(reply)
    })
    .await;
}

pub fn decoded(base64: &Value) -> String {
    let bytes = BASE64_STANDARD.decode(base64.as_str().unwrap_or_default());
    String::from_utf8(bytes.unwrap()).unwrap()
}

/// The CAs in the Secret's `ca.crt`, newest first.
pub fn authorities(secret: &Value) -> Vec<String> {
    let bundle = decoded(&secret["data"]["ca.crt"]);
    bundle.split_inclusive("-----END CERTIFICATE-----\n").map(str::to_owned).collect()
}
