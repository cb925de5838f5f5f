//! Whether a watch is alive. A quiet cluster and a dead connection look the same in its events, so this
//! goes by the API server's answers to the requests that renew it.

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use kube::client::Body;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::watch::RENEWAL;
use crate::{Cluster, within};

/// One renewal, with time for the next to be answered.
const LONGEST_SILENCE: Duration = RENEWAL.saturating_add(Duration::from_secs(15));

#[derive(Default)]
pub struct Freshness(Mutex<State>);

#[derive(Default)]
struct State {
    is_filled: bool,
    is_listing: bool,
    /// `None` where the last request has failed.
    answered_at: Option<Instant>,
}

impl Freshness {
    /// The same connection, with each answer noted here.
    pub fn observing(self: &Arc<Self>, cluster: &Cluster) -> Cluster {
        let (freshness, inner) = (self.clone(), cluster.clone());
        let send = move |request: http::Request<Body>| {
            let (freshness, inner) = (freshness.clone(), inner.clone());
            async move {
                let answer = within(inner.timeout, inner.client.send(request)).await;
                freshness.note_answer(answer.as_ref().ok().map(http::Response::status));
                answer
            }
        };
        let client = kube::Client::new(tower::service_fn(send), cluster.default_namespace());
        Cluster { client, ..cluster.clone() }
    }

    fn note_answer(&self, status: Option<StatusCode>) {
        let is_good = status.is_some_and(|it| it.is_success() || it == StatusCode::NOT_FOUND);
        self.0.lock().answered_at = is_good.then(Instant::now);
    }

    pub fn note_listing(&self) {
        self.0.lock().is_listing = true;
    }

    pub fn note_listed(&self) {
        let mut state = self.0.lock();
        (state.is_filled, state.is_listing) = (true, false);
    }

    pub fn is_filled(&self) -> bool {
        self.0.lock().is_filled
    }

    pub fn is_current(&self) -> bool {
        let State { is_filled, is_listing, answered_at } = *self.0.lock();
        is_filled && !is_listing && answered_at.is_some_and(|it| it.elapsed() < LONGEST_SILENCE)
    }
}

#[cfg(test)]
#[tokio::test(start_paused = true)]
async fn a_watch_is_current_from_its_listing_until_a_renewal_fails_or_is_overdue() {
    let freshness = Freshness::default();
    freshness.note_answer(Some(StatusCode::OK));
    assert!(!freshness.is_current());
    freshness.note_listed();
    for (status, silence, expected) in [
        (Some(StatusCode::OK), RENEWAL, true),
        (Some(StatusCode::OK), LONGEST_SILENCE, false),
        (Some(StatusCode::FORBIDDEN), Duration::ZERO, false),
        (None, Duration::ZERO, false),
        (Some(StatusCode::NOT_FOUND), RENEWAL, true),
    ] {
        freshness.note_answer(status);
        tokio::time::advance(silence).await;
        assert_eq!(freshness.is_current(), expected, "{status:?} {silence:?}");
    }
    freshness.note_listing();
    assert!(!freshness.is_current() && freshness.is_filled());
}
