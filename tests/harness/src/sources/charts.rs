//! The test charts, packaged by Helm, and served both as a Helm repository and as a read-only OCI registry.

use std::fs;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::LazyLock;

use axum::Router;
use axum::response::{IntoResponse, Response};
use http::{HeaderMap, StatusCode, Uri};
use serde_json::{Value, json};

use crate::actor::isolated;
use crate::daemon::Daemon;
use crate::release::{SOURCE_API_VERSION, sha256};
use crate::{Scratch, tool};

const GENERIC: &str = include_str!("../../charts/generic.yaml");
const LEDGER: &str = include_str!("../../charts/ledger.yaml");
const NOTES: &str = include_str!("../../charts/notes.yaml");
const VAULT: &str = include_str!("../../charts/vault.yaml");
const STACK: &str = include_str!("../../charts/stack.yaml");
/// The name, the version and the one template of each.
const CHARTS: &[(&str, &str, &str)] = &[
    ("app", OCI_TAG, GENERIC),
    ("mysql", OCI_TAG, GENERIC),
    ("other", OCI_TAG, GENERIC),
    ("ledger", OCI_TAG, LEDGER),
    ("notes", OCI_TAG, NOTES),
    ("notes", "2.0.0", NOTES),
    ("vault", OCI_TAG, VAULT),
    ("vault", "1.1.0", VAULT),
    ("stack", OCI_TAG, STACK),
];
/// The version that every chart has.
const OCI_TAG: &str = "1.0.0";
const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";

static SERVER: LazyLock<(Daemon, SocketAddr)> = LazyLock::new(|| {
    let folder = std::sync::Arc::new(package());
    Daemon::serve(Router::new().fallback(async move |uri: Uri, headers: HeaderMap| {
        // The same charts, for anybody who gives a password.
        if uri.path().starts_with("/private/") && !headers.contains_key("authorization") {
            return Err(StatusCode::UNAUTHORIZED);
        }
        let answer = match uri.path().strip_prefix("/v2/") {
            Some(path) => registry(folder.path(), path),
            None => file(folder.path(), uri.path()).map(IntoResponse::into_response),
        };
        answer.ok_or(StatusCode::NOT_FOUND)
    }))
});

/// The HelmRepository `flux-system/charts`, which has the test charts.
pub fn helm_repository() -> Value {
    json!({
        "apiVersion": SOURCE_API_VERSION,
        "kind": "HelmRepository",
        "metadata": {"namespace": "flux-system", "name": "charts"},
        "spec": {"interval": "1h", "url": format!("http://{}", SERVER.1)},
    })
}

/// A location in the registry, whose last segment names the chart. Below `prefixed/`, its tags begin
/// with `v`. It needs `insecure: true`.
pub fn oci_url(path: &str) -> String {
    format!("oci://{}/{path}", SERVER.1)
}

/// An OCIRepository whose artifact is the test chart of this name.
pub fn oci_repository(namespace: &str, name: &str, chart: &str) -> Value {
    json!({
        "apiVersion": SOURCE_API_VERSION,
        "kind": "OCIRepository",
        "metadata": {"namespace": namespace, "name": name},
        "spec": {"interval": "1h", "url": oci_url(&format!("charts/{chart}")), "insecure": true},
    })
}

/// The generic chart under this name, as files in `folder`.
pub fn chart_files(folder: &str, name: &str) -> Vec<(String, String)> {
    files(folder, &(name, OCI_TAG, GENERIC))
}

fn files(folder: &str, (name, version, template): &(&str, &str, &str)) -> Vec<(String, String)> {
    vec![
        (format!("{folder}/Chart.yaml"), metadata(name, version)),
        (format!("{folder}/templates/all.yaml"), (*template).to_owned()),
    ]
}

fn metadata(name: &str, version: &str) -> String {
    json!({"apiVersion": "v2", "name": name, "version": version}).to_string()
}

fn package() -> Scratch {
    let scratch = Scratch::create();
    let folders = CHARTS.iter().map(|chart| {
        let folder = format!("{}-{}", chart.0, chart.1);
        files(&folder, chart).iter().for_each(|(path, text)| _ = scratch.write(path, text));
        folder
    });
    let package = Vec::from_iter(["package".to_owned()].into_iter().chain(folders));
    for args in [package, ["repo", "index", "."].map(String::from).into()] {
        let mut helm = isolated(tool("helm"), scratch.path());
        let output = helm.current_dir(scratch.path()).args(args).output().expect("run helm");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
    scratch
}

fn file(folder: &Path, path: &str) -> Option<Vec<u8>> {
    fs::read(folder.join(Path::new(path).file_name()?)).ok()
}

/// Answers `REPOSITORY/manifests/…`, `REPOSITORY/blobs/DIGEST` and `REPOSITORY/tags/list`.
fn registry(folder: &Path, path: &str) -> Option<Response> {
    let [wanted, what, name] = Vec::from_iter(path.rsplit('/').take(3))[..] else {
        return Some(StatusCode::OK.into_response());
    };
    let versions = CHARTS.iter().filter(|chart| chart.0 == name).map(|chart| chart.1);
    let prefix = if path.starts_with("prefixed/") { "v" } else { "" };
    let tag = |version: &str| format!("{prefix}{version}");
    let answer = |kind: &str, body: Vec<u8>| {
        let headers = [("content-type", kind.to_owned()), ("docker-content-digest", digest(&body))];
        Some((headers, body).into_response())
    };
    if what == "tags" {
        let tags = json!({"tags": Vec::from_iter(versions.map(tag))});
        return answer("application/json", tags.to_string().into_bytes());
    }
    for version in versions {
        let config = metadata(name, version).into_bytes();
        let archive = file(folder, &format!("{name}-{version}.tgz"))?;
        let describe = |kind: &str, bytes: &[u8]| json!({"mediaType": kind, "digest": digest(bytes), "size": bytes.len()});
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": MANIFEST_TYPE,
            "config": describe("application/vnd.cncf.helm.config.v1+json", &config),
            "layers": [describe("application/vnd.cncf.helm.chart.content.v1.tar+gzip", &archive)],
        });
        let manifest = manifest.to_string().into_bytes();
        let is_latest = wanted == "latest" && version == OCI_TAG;
        if is_latest || wanted == tag(version) || wanted == digest(&manifest) {
            return answer(MANIFEST_TYPE, manifest);
        }
        if let Some(blob) = [config, archive].into_iter().find(|blob| digest(blob) == wanted) {
            return answer("application/octet-stream", blob);
        }
    }
    None
}

fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", sha256(bytes))
}
