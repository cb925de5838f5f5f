//! Whether Flux is still there, read live, with look-ups shared and paced.

use std::time::Duration;

use helmfence_core::policy::ServiceAccount;
use helmfence_core::prelude::*;
use jiff::SignedDuration;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1 as core;
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::access::attributes;
use crate::{Cluster, Error};

/// The least time between look-ups, which bounds the calls that a storm of refusals can cause. Each
/// is up to two calls.
const PACE: Duration = Duration::from_millis(100);

/// helm-controller renews its Lease every few seconds. The rest allows for a clock that is off.
const LEASE_SILENCE: SignedDuration = SignedDuration::from_mins(2);

pub struct FluxPresence {
    cluster: Cluster,
    accounts: Vec<ServiceAccount>,
    latest: Mutex<Option<LookUp>>,
}

struct LookUp {
    begun: Instant,
    /// `None` where the caller that began it stopped waiting.
    is_absent: Option<Result<bool, String>>,
}

impl FluxPresence {
    pub fn new(cluster: Cluster, policy: &Policy) -> Self {
        Self { cluster, accounts: policy.helm_controllers.clone(), latest: Mutex::default() }
    }

    /// Whether none of helm-controller's accounts is left, by a look-up begun after `since`. An
    /// older answer would refuse `flux uninstall`, which deletes the accounts first and never retries.
    pub async fn is_absent(&self, since: Instant) -> Result<bool, String> {
        let mut latest = self.latest.lock().await;
        match &*latest {
            Some(LookUp { begun, is_absent: Some(answer) }) if *begun > since => {
                return answer.clone();
            }
            Some(LookUp { begun, .. }) => tokio::time::sleep_until(*begun + PACE).await,
            None => {}
        }
        let look_up = latest.insert(LookUp { begun: Instant::now(), is_absent: None });
        look_up.is_absent.insert(self.look_up().await).clone()
    }

    async fn look_up(&self) -> Result<bool, String> {
        for account in &self.accounts {
            if self.cluster.is_flux_account(account).await.map_err(|error| error.to_string())? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl Cluster {
    /// Whether the account exists and has not lost its rights. `flux uninstall` deletes it.
    /// `flux-operator uninstall` leaves it, and deletes the roles and bindings with Flux's label.
    pub async fn is_flux_account(&self, account: &ServiceAccount) -> Result<bool, Error> {
        let found =
            self.get::<core::ServiceAccount>(Some(&account.namespace), &account.name).await?;
        let Some(labels) = found.map(|found| found.metadata.labels.unwrap_or_default()) else {
            return Ok(false);
        };
        if labels.get("app.kubernetes.io/part-of").is_none_or(|whole| whole != "flux") {
            return Ok(true);
        }
        // In its own namespace, which is all that some installations watch.
        let attributes = attributes("patch", &ObjectId::release(&account.namespace, ""));
        let access = self.account_access(account, attributes).await?;
        // A binding whose role has gone is reported as an error too.
        let has_failed = access.evaluation_error.is_some_and(|error| !error.contains("not found"));
        Ok(access.allowed || has_failed)
    }

    /// Whether helm-controller is known not to run: its accounts are gone, or its Lease has lapsed.
    pub async fn is_flux_stopped(&self, policy: &Policy) -> bool {
        for account in &policy.helm_controllers {
            let lease =
                self.get::<Lease>(Some(&account.namespace), "helm-controller-leader-election");
            let has_lapsed =
                lease.await.ok().flatten().and_then(|lease| lease.spec).is_some_and(|spec| {
                    let is_silent =
                        |time: Timestamp| Timestamp::now().duration_since(time) > LEASE_SILENCE;
                    spec.holder_identity.is_none_or(|holder| holder.is_empty())
                        || spec.renew_time.is_some_and(|time| is_silent(time.0))
                });
            if !has_lapsed && !matches!(self.is_flux_account(account).await, Ok(false)) {
                return false;
            }
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::Ordering::SeqCst;
    use std::sync::atomic::{AtomicU16, AtomicUsize};

    use helmfence_core::policy::Profile;

    use super::*;

    /// An API server that answers with `code` after 10 ms, and counts its calls.
    fn presence(code: &Arc<AtomicU16>, calls: &Arc<AtomicUsize>) -> FluxPresence {
        let (code, calls) = (code.clone(), calls.clone());
        let service = tower::service_fn(move |_| {
            let code = code.load(SeqCst);
            calls.fetch_add(1, SeqCst);
            async move {
                tokio::time::sleep(Duration::from_millis(10)).await;
                http::Response::builder()
                    .status(code)
                    .body(kube::client::Body::from(b"{}".to_vec()))
            }
        });
        FluxPresence::new(
            Cluster::new(kube::Client::new(service, "default")),
            &Policy::of(Profile::Flux),
        )
    }

    #[tokio::test(start_paused = true)]
    async fn reviews_share_a_look_up_but_never_one_from_before_they_arrived() {
        let (code, calls) = (Arc::new(AtomicU16::new(200)), Arc::default());
        let presence = presence(&code, &calls);
        let arrived = Instant::now();
        tokio::time::advance(Duration::from_millis(1)).await;
        let answers =
            futures::future::join_all((0..100).map(|_| presence.is_absent(arrived))).await;
        assert!(answers.iter().all(|answer| *answer == Ok(false)));
        assert_eq!(calls.load(SeqCst), 1);

        code.store(404, SeqCst);
        assert_eq!(presence.is_absent(Instant::now()).await, Ok(true));
        assert!(arrived.elapsed() > PACE);
    }

    #[tokio::test(start_paused = true)]
    async fn a_failed_look_up_is_not_absence() {
        for code in [403, 500] {
            let presence = presence(&Arc::new(AtomicU16::new(code)), &Arc::default());
            assert!(presence.is_absent(Instant::now()).await.is_err());
        }
    }
}
