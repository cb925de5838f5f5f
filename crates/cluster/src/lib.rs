//! Every call to the Kubernetes API. Each has a time-out, and is tried again after a transient failure.

mod access;
pub mod actions;
mod cache;
pub mod certificates;
mod contents;
pub mod deployments;
mod discovery;
mod endings;
mod error;
mod events;
mod flux_presence;
mod guarded;
mod helm_storage;
mod installation;
mod lease;
mod losses;
mod objects;
mod pod_logs;
mod reader;
mod restore;
mod retry;
pub mod secrets;
pub mod volumes;
mod watch;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
pub use cache::Cache;
pub use discovery::{ApiKind, ApiKinds};
pub use endings::left_in;
pub use error::Error;
pub use events::Events;
pub use flux_presence::FluxPresence;
use futures::StreamExt;
pub use guarded::Apply;
use http::response::Parts;
use http_body_util::BodyExt;
use kube::config::{KubeConfigOptions, Kubeconfig};
pub use lease::Candidacy;
pub use losses::LossReader;
pub use objects::{Scope, Typed};
pub use reader::ClusterReader;
pub use retry::back_off;
use serde::de::DeserializeOwned;
pub use watch::{Sighting, Watched};

pub const CONCURRENCY: usize = 16;
/// Of one connection, however deeply its callers nest [`concurrently`].
const MOST_CALLS: usize = 64;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Cluster {
    client: kube::Client,
    timeout: Duration,
    retries: bool,

    known_kinds: Arc<tokio::sync::OnceCell<ApiKinds>>,
    calls: Arc<tokio::sync::Semaphore>,
    on_warning: Arc<dyn Fn(&str) + Send + Sync>,
}

impl Cluster {
    /// Chooses as kubectl would, and makes no call. With no kubeconfig at all, it is the pod's own.
    pub async fn connect(
        kubeconfig: Option<&Path>,
        context: Option<&str>,
    ) -> Result<Self, kube::Error> {
        let options =
            KubeConfigOptions { context: context.map(str::to_owned), ..Default::default() };
        let mut config = match kubeconfig {
            Some(path) => {
                kube::Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?
            }
            None if options.context.is_some() => kube::Config::from_kubeconfig(&options).await?,
            None => kube::Config::infer().await.map_err(kube::Error::InferConfig)?,
        };
        // kube's retries would overrun the time-outs here.
        config.default_retry = false;
        Ok(Self::new(config.try_into()?))
    }

    pub fn new(client: kube::Client) -> Self {
        let calls = Arc::new(tokio::sync::Semaphore::new(MOST_CALLS));
        Self {
            client,
            timeout: DEFAULT_TIMEOUT,
            retries: true,
            known_kinds: Arc::default(),
            calls,
            on_warning: Arc::new(|_| ()),
        }
    }

    /// Stands where there is no cluster: every call fails.
    pub fn none() -> Self {
        let refuse = |_| async {
            Err::<http::Response<kube::client::Body>, _>(std::io::Error::other(
                "none is configured",
            ))
        };
        Self::new(kube::Client::new(tower::service_fn(refuse), "default"))
    }

    /// The same connection, with another limit on each call.
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { timeout, ..self.clone() }
    }

    /// The same connection, which hands over each warning that the API server gives for a write.
    pub fn with_warnings(&self, on_warning: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { on_warning: Arc::new(on_warning), ..self.clone() }
    }

    /// The context's namespace, or the pod's.
    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    /// Sends one request. kube's own method would drop `Retry-After`, and would log the whole
    /// body of an answer that it cannot read, `spec.values` included.
    async fn call<T: DeserializeOwned>(&self, request: http::Request<Vec<u8>>) -> Result<T, Error> {
        let body = self.retry(|| self.send(request.clone())).await?;
        Ok(serde_json::from_slice(&body)?)
    }

    async fn send(&self, request: http::Request<Vec<u8>>) -> Result<Bytes, Error> {
        let _turn = self.calls.acquire().await;
        let is_write = request.method() != http::Method::GET;
        let (head, body) = self.exchange(request).await?;
        for header in head.headers.get_all(http::header::WARNING).iter().filter(|_| is_write) {
            // Such as `299 - "a \"quoted\" word"`, which the API server escapes as JSON does.
            let text = header.as_bytes().strip_prefix(b"299 - ").unwrap_or_default();
            serde_json::from_slice::<String>(text).iter().for_each(|it| (self.on_warning)(it));
        }
        if head.status.is_success() { Ok(body) } else { Err(Error::from_answer(&head, &body)) }
    }

    /// The whole answer, whatever its status.
    async fn exchange(&self, request: http::Request<Vec<u8>>) -> Result<(Parts, Bytes), Error> {
        within(self.timeout, async {
            let (head, body) = self.client.send(request.map(Into::into)).await?.into_parts();
            Ok((head, body.collect().await?.to_bytes()))
        })
        .await
    }
}

/// Works on several at a time, and gives the results in order.
pub async fn concurrently<T, F: Future>(
    items: impl IntoIterator<Item = T>,
    work: impl FnMut(T) -> F,
) -> Vec<F::Output> {
    futures::stream::iter(items).map(work).buffered(CONCURRENCY).collect().await
}

async fn within<T>(
    timeout: Duration,
    call: impl Future<Output = kube::Result<T>>,
) -> Result<T, Error> {
    Ok(tokio::time::timeout(timeout, call).await.map_err(|_| Error::TimedOut(timeout))??)
}
