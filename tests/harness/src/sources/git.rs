//! A Git repository behind `git http-backend`, with the GitRepository that follows it.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result};
use axum::Router;
use axum::body::to_bytes;
use axum::extract::Request;
use axum::response::Response;
use http::StatusCode;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use crate::actor::isolated;
use crate::daemon::Daemon;
use crate::release::{REQUESTED_AT, SOURCE_API_VERSION, text};
use crate::{ControlPlane, Process, Scratch, eventually, kustomization};

/// A Git repository with the branch `main`. It is served on loopback until this is dropped.
pub struct GitServer {
    address: SocketAddr,
    _server: Daemon,
    checkout: Scratch,
}

impl GitServer {
    /// It has no commit yet.
    pub async fn start() -> Self {
        let checkout = Scratch::create();
        let root = checkout.path().to_owned();
        let (_server, address) = Daemon::serve(Router::new().fallback(async move |request| {
            let answer = http_backend(root, request).await;
            answer.map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, format!("{error:#}")))
        }));
        git(checkout.path(), &["init", "--quiet", "--initial-branch=main"]).await;
        Self { address, _server, checkout }
    }

    /// Where to clone it, for a client that reaches loopback at this address.
    pub fn url(&self, host: Ipv4Addr) -> String {
        format!("http://{host}:{}/.git", self.address.port())
    }

    /// Replaces the whole tree with these paths and their contents, and gives Flux's name for the revision.
    pub async fn commit(&self, files: &[(String, String)]) -> String {
        let root = self.checkout.path();
        git(root, &["rm", "-r", "--quiet", "--ignore-unmatch", "."]).await;
        files.iter().for_each(|(path, contents)| _ = self.checkout.write(path, contents));
        git(root, &["add", "--all"]).await;
        git(root, &["commit", "--quiet", "--allow-empty", "--message=Change"]).await;
        format!("main@sha1:{}", git(root, &["rev-parse", "HEAD"]).await.trim())
    }
}

/// It is served until this is dropped.
pub struct Repository {
    plane: ControlPlane,
    source: Value,
    server: GitServer,
}

impl Repository {
    /// It has no commit yet. The first one creates the GitRepository `git`.
    pub async fn create(plane: &ControlPlane, namespace: &str) -> Self {
        plane.start_source_controller().await;
        let server = GitServer::start().await;
        let source = json!({
            "apiVersion": SOURCE_API_VERSION,
            "kind": "GitRepository",
            "metadata": {"namespace": namespace, "name": "git"},
            "spec": {"interval": "1h", "url": server.url(Ipv4Addr::LOCALHOST), "ref": {"branch": "main"}},
        });
        Self { plane: plane.clone(), source, server }
    }

    /// Replaces the whole tree with these folders, each with its objects, and gives the revision.
    pub async fn commit(&self, folders: &[(&str, &[Value])]) -> String {
        let file = |(folder, objects): &(&str, &[Value])| {
            let documents = objects.iter().map(|object| format!("---\n{object}\n"));
            (format!("{folder}/objects.yaml"), documents.collect())
        };
        self.commit_files(&Vec::from_iter(folders.iter().map(file))).await
    }

    /// The same for paths with their contents. It waits until source-controller has the commit.
    pub async fn commit_files(&self, files: &[(String, String)]) -> String {
        let revision = self.server.commit(files).await;
        let (admin, mut source) = (self.plane.admin(), self.source.clone());
        source["metadata"]["annotations"][REQUESTED_AT] = revision.as_str().into();
        eventually("source-controller is told of the commit", || async {
            admin.apply(&source, "git").try_send().await?.into_result()
        })
        .await;
        eventually("source-controller has the commit", || async {
            let now = admin.get_object(&source).try_send().await?.into_result()?;
            let has_it = now["status"]["artifact"]["revision"] == *revision;
            anyhow::ensure!(has_it || now["spec"]["suspend"] == true, "{}", now["status"]);
            Ok(())
        })
        .await;
        revision
    }

    /// Creates a [`kustomization`].
    pub async fn kustomization(&self, name: &str) -> Value {
        let manifest = kustomization(text(&self.source["metadata"]["namespace"]), name);
        self.plane.admin().apply(&manifest, "git").await.ok()
    }
}

async fn git(checkout: &Path, args: &[&str]) -> String {
    let mut git = isolated("git", checkout);
    git.current_dir(checkout).args(["-c", "user.name=test", "-c", "user.email=test@example.com"]);
    Process::run(git.args(args), None).await.ok().stdout
}

/// Runs Git's own server, which is a CGI program.
async fn http_backend(root: PathBuf, request: Request) -> Result<Response> {
    let (head, body) = request.into_parts();
    let header = |name| head.headers.get(name).and_then(|it| it.to_str().ok()).unwrap_or_default();
    let mut command = tokio::process::Command::from(isolated("git", &root));
    command.arg("http-backend").env("GIT_PROJECT_ROOT", &root).envs([
        ("GIT_HTTP_EXPORT_ALL", "1"),
        ("REQUEST_METHOD", head.method.as_str()),
        ("PATH_INFO", head.uri.path()),
        ("QUERY_STRING", head.uri.query().unwrap_or_default()),
        ("CONTENT_TYPE", header(CONTENT_TYPE)),
        ("HTTP_CONTENT_ENCODING", header(CONTENT_ENCODING)),
    ]);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let sent = to_bytes(body, usize::MAX).await?;
    child.stdin.take().context("stdin is piped")?.write_all(&sent).await?;
    let output = child.wait_with_output().await?.stdout;

    let end = output.windows(4).position(|it| it == b"\r\n\r\n").context("no end of headers")?;
    let mut response = Response::builder();
    for (name, value) in str::from_utf8(&output[..end])?.lines().flat_map(|it| it.split_once(": "))
    {
        response = match name {
            "Status" => response.status(&value[..3]),
            _ => response.header(name, value),
        };
    }
    Ok(response.body(output[end + 4..].to_vec().into())?)
}
