//! Whether Flux is still there, read live, with look-ups shared and paced.

use std::time::Duration;

use k8s_openapi::api::core::v1::ServiceAccount;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::Cluster;
use crate::policy::Policy;

/// The least time between look-ups, which bounds the calls that a storm of refusals can cause.
const PACE: Duration = Duration::from_millis(50);

pub struct FluxPresence {
    cluster: Cluster,
    accounts: Vec<crate::policy::ServiceAccount>,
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

    /// Whether none of helm-controller's accounts exists, by a look-up begun after `since`. An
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
            let found =
                self.cluster.get::<ServiceAccount>(Some(&account.namespace), &account.name).await;
            if found.map_err(|error| error.to_string())?.is_some() {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicU16, AtomicUsize, Ordering::SeqCst};

    use super::*;
    use crate::policy::Profile;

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
