//! Leader election by a Lease.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use backon::Retryable;
use kube::client::Body;
use kube_lease_manager::LeaseManagerBuilder;
use prometheus_client::metrics::gauge::Gauge;
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use crate::{Cluster, Error, back_off};

const DURATION_SECONDS: u64 = 15;
const RENEW_AHEAD_SECONDS: u64 = 5;
const CALL_TIME: Duration = Duration::from_secs(4);

/// On shutdown the Lease is only a courtesy to the next leader, so it must not hold up the exit.
const HAND_OVER_TIME: Duration = Duration::from_secs(2);

pub struct Candidacy {
    pub namespace: String,
    pub lease: &'static str,
    pub identity: String,
    /// 1 while this replica leads.
    pub gauge: Gauge,
}

impl Cluster {
    /// Keeps `is_leader` current until `stop`, and then hands the Lease over.
    pub async fn campaign(
        &self,
        candidacy: Candidacy,
        is_leader: watch::Sender<bool>,
        stop: CancellationToken,
    ) {
        let announce = |leads: bool| {
            candidacy.gauge.set(leads.into());
            if is_leader.send_replace(leads) != leads {
                tracing::info!(leads, "the keeper's Lease changed hands");
            }
        };
        // The manager makes the Lease only when it is built, so one that is deleted takes a new manager.
        while !stop.is_cancelled() {
            let missing = Arc::new(Notify::new());
            let client = self.lease_client(missing.clone());
            let build = || {
                LeaseManagerBuilder::new(client.clone(), candidacy.lease)
                    .with_namespace(&candidacy.namespace)
                    .with_identity(&candidacy.identity)
                    .with_duration(DURATION_SECONDS)
                    .with_grace(RENEW_AHEAD_SECONDS)
                    .build()
            };
            let manager = build
                .retry(back_off(Duration::from_secs(1), Duration::from_mins(1)))
                .notify(|error, _| tracing::warn!(%error, "cannot use the Lease {}/{}", candidacy.namespace, candidacy.lease));
            let Some(Ok(manager)) = stop.run_until_cancelled(manager).await else { return };
            let mut is_missing = pin!(missing.notified());
            let (mut leadership, mut campaign) = manager.watch().await;
            loop {
                tokio::select! {
                    Ok(()) = leadership.changed() => announce(*leadership.borrow()),
                    () = &mut is_missing => break,
                    () = stop.cancelled() => break,
                }
            }
            announce(false);
            drop(leadership);
            _ = tokio::time::timeout(HAND_OVER_TIME, &mut campaign).await;
            campaign.abort();
        }
    }

    /// Gives each call a time-out, which the manager lacks, and tells when the Lease is not found.
    fn lease_client(&self, missing: Arc<Notify>) -> kube::Client {
        let cluster = self.with_timeout(CALL_TIME);
        let send = move |request: http::Request<Body>| {
            let (cluster, missing) = (cluster.clone(), missing.clone());
            async move {
                let (head, body) = request.into_parts();
                let request = http::Request::from_parts(head, body.collect_bytes().await?.to_vec());
                let (head, body) = cluster.exchange(request).await?;
                if head.status == http::StatusCode::NOT_FOUND {
                    missing.notify_waiters();
                }
                Ok::<_, Error>(http::Response::from_parts(head, Body::from(body)))
            }
        };
        kube::Client::new(tower::service_fn(send), self.default_namespace())
    }
}
