//! Leader election by a Lease.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use kube_lease_manager::LeaseManagerBuilder;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::Cluster;

const DURATION_SECONDS: u64 = 15;
const RENEW_AHEAD_SECONDS: u64 = 5;

/// On shutdown the Lease is only a courtesy to the next leader, so it must not hold up the exit.
const HAND_OVER_TIME: Duration = Duration::from_secs(2);

pub struct Candidacy {
    pub namespace: String,
    pub lease: &'static str,
    pub identity: String,
}

impl Cluster {
    /// Keeps `is_leader` current until `stop`, and then hands the Lease over.
    pub async fn campaign(
        &self,
        candidacy: Candidacy,
        is_leader: watch::Sender<bool>,
        stop: CancellationToken,
    ) {
        let build = || {
            LeaseManagerBuilder::new(self.client.clone(), candidacy.lease)
                .with_namespace(&candidacy.namespace)
                .with_identity(&candidacy.identity)
                .with_duration(DURATION_SECONDS)
                .with_grace(RENEW_AHEAD_SECONDS)
                .build()
        };
        let manager = build
            .retry(ExponentialBuilder::new().without_max_times())
            .notify(|error, _| tracing::warn!(%error, "cannot use the Lease {}/{}", candidacy.namespace, candidacy.lease));
        let Some(Ok(manager)) = stop.run_until_cancelled(manager).await else { return };
        let (mut leadership, campaign) = manager.watch().await;
        while let Some(Ok(())) = stop.run_until_cancelled(leadership.changed()).await {
            is_leader.send_replace(*leadership.borrow());
        }
        is_leader.send_replace(false);
        drop(leadership);
        let _ = tokio::time::timeout(HAND_OVER_TIME, campaign).await;
    }
}
