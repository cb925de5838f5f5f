//! A stand-in for source-controller: it serves artifacts on loopback, and writes the sources' status.
//!
//! Every HelmChart and OCIRepository gets the one test chart, named after the last segment of its
//! `spec.chart` or its URL.

use std::collections::HashMap;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::thread;

use axum::Router;
use flate2::Compression;
use flate2::write::GzEncoder;
use futures::{StreamExt, stream};
use http::{StatusCode, Uri};
use kube::runtime::watcher::Event;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use crate::Actor;
use crate::release::{SOURCE_API_VERSION, is_observed, now, sha256, text};

pub(crate) const CHART_VERSION: &str = "1.0.0";

/// The stand-in for helm-controller renders the same without Helm.
const TEMPLATE: &str = "{{- with .Values.fail }}{{ fail . }}{{ end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name | quote }}
{{- range .Values.objects }}
---
{{ toYaml . }}
{{- end }}
";

/// Runs on a thread of its own, because tests share it and each has its own runtime.
pub(crate) struct Sources {
    pub artifacts: Artifacts,
    _stop: oneshot::Sender<()>,
}

#[derive(Clone)]
pub(crate) struct Artifacts {
    address: SocketAddr,
    by_path: Arc<Mutex<HashMap<String, Vec<u8>>>>,
}

impl Sources {
    pub fn start(actor: Actor) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("listen on loopback");
        listener.set_nonblocking(true).expect("make the listener asynchronous");
        let address = listener.local_addr().expect("a listener has an address");
        let artifacts = Artifacts { address, by_path: Arc::default() };
        let (stop, stopped) = oneshot::channel();
        let shared = artifacts.clone();
        thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.expect("build a runtime").block_on(async {
                tokio::select! {
                    () = shared.clone().serve(listener) => {}
                    () = shared.follow_charts(&actor) => {}
                    _ = stopped => {}
                }
            });
        });
        Self { artifacts, _stop: stop }
    }
}

/// The name of the chart behind a HelmChart, an OCIRepository or a HelmRelease's `spec.chart`.
pub(crate) fn chart_name(source: &Value) -> &str {
    let location = source["spec"]["url"].as_str().unwrap_or(text(&source["spec"]["chart"]));
    location.rsplit('/').next().unwrap_or_default()
}

impl Artifacts {
    /// Serves these files as a tarball, and gives the status that makes `source` Ready with it.
    pub fn publish(&self, source: &Value, files: &[(String, String)], label: &str) -> Value {
        let tarball = tarball(files);
        let digest = sha256(&tarball);
        let path = format!("/{digest}.tar.gz");
        let generation = &source["metadata"]["generation"];
        let status = json!({
            "observedGeneration": generation,
            "artifact": {
                "url": format!("http://{}{path}", self.address),
                "path": path,
                "digest": format!("sha256:{digest}"),
                "revision": format!("{label}@sha256:{digest}"),
                "lastUpdateTime": now(),
            },
            "conditions": [{
                "type": "Ready",
                "status": "True",
                "reason": "Succeeded",
                "message": "stored artifact",
                "observedGeneration": generation,
                "lastTransitionTime": now(),
            }],
        });
        self.by_path.lock().unwrap().insert(path, tarball);
        status
    }

    async fn serve(self, listener: TcpListener) {
        let listener = tokio::net::TcpListener::from_std(listener).expect("register the listener");
        let router = Router::new().fallback(async move |uri: Uri| {
            self.by_path.lock().unwrap().get(uri.path()).cloned().ok_or(StatusCode::NOT_FOUND)
        });
        axum::serve(listener, router).await.expect("serve artifacts");
    }

    async fn follow_charts(&self, actor: &Actor) {
        let watch = |kind| actor.watch(SOURCE_API_VERSION, kind, None);
        let mut events = pin!(stream::select(watch("HelmChart"), watch("OCIRepository")));
        while let Some(event) = events.next().await {
            let Event::Apply(source) = event else { continue };
            if is_observed(&source) {
                continue;
            }
            let name = chart_name(&source);
            let metadata = json!({"apiVersion": "v2", "name": name, "version": CHART_VERSION});
            let files = [
                (format!("{name}/Chart.yaml"), metadata.to_string()),
                (format!("{name}/templates/all.yaml"), TEMPLATE.to_owned()),
            ];
            let mut status = self.publish(&source, &files, CHART_VERSION);
            if source["kind"] == "HelmChart" {
                status["observedChartName"] = name.into();
            }
            // An API server that is down is tried again; a source that has gone is not.
            while actor.patch_object_status(&source, &status).try_send().await.is_err() {
                tokio::time::sleep(std::time::Duration::from_millis(250)).await;
            }
        }
    }
}

fn tarball(files: &[(String, String)]) -> Vec<u8> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for (path, contents) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(contents.len() as u64);
        header.set_mode(0o644);
        archive.append_data(&mut header, path, contents.as_bytes()).expect("write to memory");
    }
    archive.into_inner().and_then(GzEncoder::finish).expect("write to memory")
}
