//! Keeps the Secret and `caBundle` right. Every replica does, with no leader: each write is tied
//! to the version that was read, so one wins and the others read what it wrote.

use std::pin::pin;
use std::time::Duration;

use futures::{FutureExt, StreamExt};
use helmfence_cluster::certificates::WebhookConfiguration;
use k8s_openapi::api::core::v1::Secret;
use tokio::time::{sleep, timeout};

use super::choice::Choice;
use super::secret::{self, Contents};
use super::{Order, Serving, read_certificates};
use crate::prelude::*;

/// The least time between passes, which bounds a quarrel with another writer of `caBundle`.
const PACE: Duration = Duration::from_millis(200);
const RETRY: Duration = Duration::from_secs(5);
/// In case a watch has silently stopped.
const LOOK_AGAIN: Duration = Duration::from_mins(5);

pub struct Managed {
    pub cluster: Cluster,
    pub secret: ObjectId,
    pub order: Order,
    pub serving: Serving,
}

impl Managed {
    /// Never returns.
    pub async fn run(self) {
        let mut changes = pin!(self.cluster.watch_certificate_objects(&self.secret));
        let mut choice = Choice::default();
        loop {
            let wait = self.pass(&mut choice).await.unwrap_or_else(|error| {
                if error.downcast_ref().is_some_and(helmfence_cluster::Error::is_conflict) {
                    return Duration::ZERO;
                }
                tracing::warn!(error = format!("{error:#}"), "cannot keep the certificates");
                RETRY
            });
            sleep(PACE).await;
            let _ = timeout(wait.saturating_sub(PACE), changes.next()).await;
            while let Some(Some(())) = changes.next().now_or_never() {}
        }
    }

    /// Gives how long nothing will be due.
    async fn pass(&self, choice: &mut Choice) -> Result<Duration> {
        let Self { cluster, secret: id, order, serving } = self;
        // In this order, a `caBundle` is never replaced by one from an older Secret.
        let configurations = cluster.webhook_configurations().await;
        let configurations = configurations.context("reading the webhook configurations")?;
        let secret = cluster.get::<Secret>(Some(&id.namespace), &id.name).await;
        let secret = secret.with_context(|| format!("reading the Secret {id}"))?;
        if secret.is_none() && configurations.is_empty() && serving.pair().is_some() {
            // helmfence is being removed, and must leave nothing behind.
            return Ok(LOOK_AGAIN);
        }

        let now = Timestamp::now();
        let bundles = configurations.iter().flat_map(WebhookConfiguration::bundles);
        let bundles = Vec::from_iter(bundles.map(|pem| read_certificates(pem).unwrap_or_default()));
        let data = secret.as_ref().and_then(|secret| secret.data.clone()).unwrap_or_default();
        let contents = Contents::read(&data, now);
        // Before any write, so that a replica that cannot write still serves what is there.
        if let Some(pair) = choice.choose(order, &contents, serving.pair().as_ref(), &bundles, now)
        {
            serving.switch_to(pair);
        }

        if let Some((data, reason)) = secret::revise(&data, order, &bundles.concat(), now)? {
            match cluster.write_secret(id, secret, data, configurations.first()).await {
                Ok(()) => tracing::info!(reason, "wrote the Secret {id}"),
                Err(error) => {
                    self.publish(&contents, &configurations).await?;
                    return Err(error).with_context(|| format!("writing the Secret {id}"));
                }
            }
            return Ok(Duration::ZERO);
        }
        if self.publish(&contents, &configurations).await? {
            return Ok(Duration::ZERO);
        }
        let leaves = [serving.pair(), contents.current.clone()];
        let [served, newest] = leaves.each_ref().map(|pair| pair.as_ref().map(|pair| &pair.leaf));
        let longest = if served == newest { LOOK_AGAIN } else { order.settling_time() / 4 };
        let due = contents.next_change().map(|due| due.duration_since(now).unsigned_abs());
        Ok(due.map_or(longest, |due| due.min(longest)))
    }

    /// Whether any `caBundle` had to be written.
    async fn publish(
        &self,
        contents: &Contents,
        configurations: &[WebhookConfiguration],
    ) -> Result<bool> {
        if contents.current.is_none() {
            return Ok(false);
        }
        let (bundle, mut wrote) = (contents.bundle(), false);
        for stale in configurations.iter().filter(|it| it.bundles().any(|held| held != bundle)) {
            let written = self.cluster.set_ca_bundle(stale, &bundle).await;
            written.with_context(|| format!("writing caBundle in {stale}"))?;
            tracing::info!("wrote caBundle in {stale}");
            wrote = true;
        }
        Ok(wrote)
    }
}
