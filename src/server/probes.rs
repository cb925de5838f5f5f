//! The probe port: plain HTTP for the kubelet and Prometheus.

use std::sync::Arc;

use axum::Router;
use axum::routing::get;
use helmfence_cluster::Cache;
use http::StatusCode;
use http::header::CONTENT_TYPE;
use prometheus_client::encoding::text::encode;
use prometheus_client::registry::Registry;

use super::http::Shutdown;
use super::tls::Serving;
use crate::prelude::*;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// A server with no cluster has no cache to wait for.
pub fn router(
    registry: Registry,
    serving: Serving,
    cache: Option<Cache>,
    shutdown: Shutdown,
) -> Router {
    let registry = Arc::new(registry);
    let metrics = move || async move {
        let mut text = String::new();
        encode(&mut text, &registry).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
        Ok::<_, StatusCode>(([(CONTENT_TYPE, OPEN_METRICS)], text))
    };
    let ready = move || async move {
        readiness(&serving, cache.as_ref(), &shutdown)
            .map_err(|why| (StatusCode::SERVICE_UNAVAILABLE, why))
    };
    Router::new()
        .route("/healthz", get(|| async { "ok\n" }))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
}

/// Once the cache is full, the API server has no part in it: most reviews need no look-up.
fn readiness(
    serving: &Serving,
    cache: Option<&Cache>,
    shutdown: &Shutdown,
) -> Result<&'static str, &'static str> {
    match serving.pair() {
        _ if shutdown.leaving.is_cancelled() => Err("shutting down\n"),
        None => Err("no certificate that the API server trusts yet; the log says why\n"),
        Some(pair) if pair.leaf.has_expired(Timestamp::now()) => Err("the certificate expired\n"),
        Some(_) if cache.is_some_and(|it| !it.is_filled()) => {
            Err("its cache of the cluster is not full yet; if this lasts, the log says why\n")
        }
        Some(_) => Ok("ok\n"),
    }
}
