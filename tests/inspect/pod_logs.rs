//! `audit --pod-logs`. The API server is real, and fetches the logs from a stand-in for a kubelet.

use std::convert::Infallible;
use std::sync::Arc;

use bytes::Bytes;
use helmfence_harness::Authority;
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use crate::inspect::audit::record;
use crate::inspect::fixture::*;

/// Answers each request for a log with one record, whose reason is what was asked for.
async fn start_kubelet() -> u16 {
    let credential = Authority::generate().loopback();
    let certificate = CertificateDer::from_pem_slice(credential.certificate.as_bytes()).unwrap();
    let key = PrivateKeyDer::from_pem_slice(credential.key.as_bytes()).unwrap();
    #[expect(deprecated, reason = "ring is the provider that kube builds with")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config = rustls::ServerConfig::builder_with_provider(provider);
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let tls = TlsAcceptor::from(Arc::new(config.with_single_cert(vec![certificate], key).unwrap()));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    let answer = |request: http::Request<_>| async move {
        let asked = request.uri().to_string();
        let log = format!("INFO listening\n{}", record("db", json!({"reason": asked})));
        let response =
            http::Response::builder().status(if asked.contains("/lost/") { 404 } else { 200 });
        Ok::<_, Infallible>(response.body(Full::new(Bytes::from(log))).unwrap())
    };
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let Ok(stream) = tls.accept(socket).await else { continue };
            let connection = http1::Builder::new();
            tokio::spawn(connection.serve_connection(TokioIo::new(stream), service_fn(answer)));
        }
    });
    port
}

async fn add_with_status(fixture: &Fixture, object: Value, status: Value) {
    let name = format!("{}/{}", object["kind"], object["metadata"]["name"]).replace('"', "");
    fixture.plane.apply_all(&[object]).await;
    let patch = json!({"status": status}).to_string();
    let args =
        ["patch", &name, "-n", &fixture.ns, "--subresource=status", "--type=merge", "-p", &patch];
    fixture.admin.kubectl(&args).await.ok();
}

async fn add_pod(fixture: &Fixture, name: &str, component: &str, last_state: Value) {
    let labels =
        json!({"app.kubernetes.io/name": "helmfence", "app.kubernetes.io/component": component});
    let pod = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"namespace": fixture.ns, "name": name, "labels": labels},
        "spec": {"nodeName": fixture.ns, "containers": [{"name": "helmfence", "image": "helmfence"}]},
    });
    let container = json!({
        "name": "helmfence", "image": "helmfence", "imageID": "", "ready": true, "restartCount": 0,
        "state": {"running": {}}, "lastState": last_state,
    });
    add_with_status(fixture, pod, json!({"phase": "Running", "containerStatuses": [container]}))
        .await;
}

#[tokio::test]
async fn with_the_flag_audit_reads_each_server_pod_also_before_its_restart() {
    let fixture = Fixture::new().await;
    let args = [
        "audit",
        "--helmfence-namespace",
        &fixture.ns,
        "--since=2020-01-01",
        "-ojson",
        "--pod-logs",
    ];
    let unasked = fixture.admin.run(BINARY, &args[..5]).await;
    assert!(unasked.code == 1 && unasked.stderr.contains("has no journal"), "{unasked}");
    let none = fixture.admin.run(BINARY, &args).await;
    assert!(none.code == 1 && none.stderr.contains("no helmfence server pod"), "{none}");

    fixture.plane.service_account(&fixture.ns, "default").await;
    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": fixture.ns}});
    let endpoints = json!({"kubeletEndpoint": {"Port": start_kubelet().await}});
    let addresses = json!([{"type": "InternalIP", "address": "127.0.0.1"}]);
    add_with_status(&fixture, node, json!({"addresses": addresses, "daemonEndpoints": endpoints}))
        .await;
    add_pod(&fixture, "a", "server", json!({"terminated": {"exitCode": 137}})).await;
    add_pod(&fixture, "hook", "hook", json!({})).await;
    add_pod(&fixture, "z", "server", json!({})).await;

    let whole = fixture.admin.run(BINARY, &args).await.ok();
    let expected = [("a", "previous=true&"), ("a", ""), ("z", "")].map(|(pod, previous)| {
        let since = "sinceTime=2020-01-01T00%3A00%3A00Z";
        format!("/containerLogs/{}/{pod}/helmfence?{previous}{since}", fixture.ns)
    });
    assert_eq!(column(&json_lines(&whole.stdout).into(), "reason"), expected);
    assert_says(&whole.stderr, &["Other lines: 3"]);

    add_pod(&fixture, "lost", "server", json!({})).await;
    let partial = fixture.admin.run(BINARY, &args).await;
    assert!(partial.code == 1 && partial.stdout == whole.stdout, "{partial}");
    assert_says(&partial.stderr, &["Cannot read the log of pod", "/lost"]);
}
