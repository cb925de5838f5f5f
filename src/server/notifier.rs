//! Posts events to Flux's notification-controller, which hands them to the user's `Alert`s.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use bytes::Bytes;
use helmfence_core::chart::{NAME, NOTIFICATION_SERVICE};
use http::{Request, StatusCode, Uri};
use http_body_util::Full;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use k8s_openapi::api::core::v1::Service;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::registry::Registry;
use serde_json::json;

use super::metrics::register;
use crate::prelude::*;

const TIMEOUT: Duration = Duration::from_secs(5);

pub enum Destination {
    Nowhere,
    Url(Uri),
    /// The Service in the first of these namespaces that has one.
    ServiceIn(Vec<String>),
}

pub struct Notifier {
    destination: Destination,
    cluster: Cluster,
    client: Client<HttpConnector, Full<Bytes>>,
    failures: Counter,
}

impl Notifier {
    pub fn new(destination: Destination, cluster: &Cluster, registry: &mut Registry) -> Self {
        let help = "Posts to notification-controller that failed, and are tried again";
        Self {
            destination,
            cluster: cluster.clone(),
            client: Client::builder(TokioExecutor::new()).build_http(),
            failures: register(registry, "notification_failures", help),
        }
    }

    /// Posts an error of a HelmRelease or a Kustomization. False where it should be tried again.
    pub async fn post(&self, subject: &Object, reason: &str, message: &str) -> bool {
        let posted = tokio::time::timeout(TIMEOUT, self.try_post(subject, reason, message)).await;
        let Err(error) = posted.unwrap_or_else(|elapsed| Err(elapsed.into())) else { return true };
        tracing::warn!(error = ?format!("{error:#}"), "cannot post to notification-controller");
        self.failures.inc();
        false
    }

    async fn try_post(&self, subject: &Object, reason: &str, message: &str) -> Result<()> {
        let Some(url) = self.find_url().await? else { return Ok(()) };
        let ObjectId { kind, namespace, name, .. } = &subject.id;
        let event = json!({
            "involvedObject": {
                "apiVersion": kind.api_version(), "kind": kind.name(),
                "namespace": namespace, "name": name, "uid": subject.uid,
            },
            "severity": "error",
            "timestamp": format!("{:.0}", Timestamp::now()),
            "reason": reason,
            "message": clean(message),
            "reportingController": NAME,
        });
        let request = Request::post(url).header("content-type", "application/json");
        let status = self.client.request(request.body(event.to_string().into())?).await?.status();
        // It answers 429 to an event that it has had in the last five minutes.
        ensure!(
            status.is_success() || status == StatusCode::TOO_MANY_REQUESTS,
            "it answers {status}"
        );
        Ok(())
    }

    async fn find_url(&self) -> Result<Option<Uri>> {
        let namespaces = match &self.destination {
            Destination::Nowhere => return Ok(None),
            Destination::Url(url) => return Ok(Some(url.clone())),
            Destination::ServiceIn(namespaces) => namespaces,
        };
        for namespace in namespaces {
            let service =
                self.cluster.get::<Service>(Some(namespace), NOTIFICATION_SERVICE).await?;
            if let Some(address) = service.and_then(address_of) {
                return Ok(Some(format!("http://{address}/").parse()?));
            }
        }
        Ok(None)
    }
}

/// By its IP, so that the cluster's domain does not matter.
fn address_of(service: Service) -> Option<SocketAddr> {
    let spec = service.spec?;
    let host: IpAddr = spec.cluster_ip?.parse().ok()?;
    Some(SocketAddr::new(host, spec.ports?.first()?.port.try_into().ok()?))
}
