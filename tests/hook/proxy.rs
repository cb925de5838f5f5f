//! A loopback proxy between the hook and the API server, which breaks the calls that a test chooses.
//!
//! It also narrows listings of HelmReleases to one namespace, so that tests can share a cluster,
//! and to two a page, so that every test pages.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use futures::FutureExt;
use futures::future::BoxFuture;
use helmfence_harness::{Actor, Scratch};
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{Method, StatusCode};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    ReadPolicy,
    ReadDeployment,
    Scale,
    ListPods,
    /// The first page of a listing of HelmReleases.
    List,
    NextPage,
    Read,
    Write,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub verb: Verb,
    /// The last part of the path.
    pub name: String,
    /// How many calls with this verb and name came before.
    pub nth: usize,
}

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Status(u16),
    Hang,
    /// Half of the answer arrives.
    Truncate,
    /// The call takes effect, and a gateway answers that it timed out.
    LoseAnswer,
    /// The call takes effect, and no answer comes.
    LandAndHang,
}

type Interceptor = Box<dyn Fn(Call) -> BoxFuture<'static, Option<Fault>> + Send + Sync>;

struct Upstream {
    account: Actor,
    namespace: String,
    intercept: Interceptor,
    calls: Mutex<Vec<Call>>,
    has_hung: Mutex<bool>,
}

pub struct Proxy {
    pub kubeconfig: PathBuf,
    pub scratch: Scratch,
    upstream: Arc<Upstream>,
    task: JoinHandle<()>,
}

impl Proxy {
    /// Calls go on as `account`, after `intercept` has had its say.
    pub async fn start<F: Future<Output = Option<Fault>> + Send + 'static>(
        account: &Actor,
        namespace: &str,
        intercept: impl Fn(Call) -> F + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = format!("http://{}", listener.local_addr().unwrap());
        let kubeconfig = json!({
            "current-context": "proxy",
            "clusters": [{"name": "proxy", "cluster": {"server": server}}],
            "contexts": [{"name": "proxy", "context": {"cluster": "proxy"}}],
        });
        let upstream = Arc::new(Upstream {
            account: account.clone(),
            namespace: namespace.into(),
            intercept: Box::new(move |call| intercept(call).boxed()),
            calls: Mutex::default(),
            has_hung: Mutex::default(),
        });
        let router = axum::Router::new().fallback(relay).with_state(upstream.clone());
        let task = tokio::spawn(async { axum::serve(listener, router).await.unwrap() });
        let scratch = Scratch::create();
        let kubeconfig = scratch.write("kubeconfig", kubeconfig.to_string());
        Self { kubeconfig, scratch, upstream, task }
    }

    pub fn count(&self, verb: Verb) -> usize {
        self.upstream.calls.lock().unwrap().iter().filter(|call| call.verb == verb).count()
    }

    pub fn has_hung(&self) -> bool {
        *self.upstream.has_hung.lock().unwrap()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn relay(State(upstream): State<Arc<Upstream>>, request: Request) -> Response {
    let call = upstream.record(&request);
    let fault = (upstream.intercept)(call.clone()).await;
    match fault {
        Some(Fault::Status(code)) => return StatusCode::from_u16(code).unwrap().into_response(),
        Some(Fault::Hang) => return upstream.hang().await,
        _ => {}
    }
    let (status, mut body) = upstream.forward(&call, request).await;
    match fault {
        Some(Fault::LoseAnswer) => return StatusCode::GATEWAY_TIMEOUT.into_response(),
        Some(Fault::LandAndHang) => return upstream.hang().await,
        Some(Fault::Truncate) => body.truncate(body.len() / 2),
        _ => {}
    }
    (status, Body::from(body)).into_response()
}

impl Upstream {
    fn record(&self, request: &Request) -> Call {
        let (path, query) = (request.uri().path(), request.uri().query().unwrap_or_default());
        let name = path.rsplit('/').next().unwrap().to_owned();
        let verb = match name.as_str() {
            "helmfence-policy" => Verb::ReadPolicy,
            "scale" => Verb::Scale,
            "pods" => Verb::ListPods,
            "helmreleases" if query.contains("continue=") => Verb::NextPage,
            "helmreleases" => Verb::List,
            _ if path.contains("/deployments/") => Verb::ReadDeployment,
            _ if request.method() == Method::GET => Verb::Read,
            _ => Verb::Write,
        };
        let mut calls = self.calls.lock().unwrap();
        let nth = calls.iter().filter(|call| call.verb == verb && call.name == name).count();
        calls.push_mut(Call { verb, name, nth }).clone()
    }

    async fn forward(&self, call: &Call, request: Request) -> (StatusCode, bytes::Bytes) {
        let (head, body) = request.into_parts();
        let mut uri = head.uri.to_string();
        if matches!(call.verb, Verb::List | Verb::NextPage) {
            assert!(uri.contains("limit=500"), "{uri}");
            let narrowed = format!("/namespaces/{}/helmreleases", self.namespace);
            uri = uri.replace("limit=500", "limit=2").replace("/helmreleases", &narrowed);
        }
        let mut request = http::Request::builder().method(head.method).uri(uri);
        for name in [ACCEPT, CONTENT_TYPE] {
            if let Some(value) = head.headers.get(&name) {
                request = request.header(name, value);
            }
        }
        let request = request.body(to_bytes(body, usize::MAX).await.unwrap().into()).unwrap();
        let (head, body) = self.account.client().send(request).await.unwrap().into_parts();
        (head.status, body.collect_bytes().await.unwrap())
    }

    async fn hang(&self) -> Response {
        *self.has_hung.lock().unwrap() = true;
        std::future::pending().await
    }
}
