//! When to try again.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};

use crate::{Cluster, Error};

const MOST_RETRIES: usize = 5;
/// Whoever is asked to wait longer gives up at once, so that no command outlasts its time-out by much.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(10);

/// The pauses of every loop that tries again: they double from `first` to `longest`, with jitter.
pub fn back_off(first: Duration, longest: Duration) -> ExponentialBuilder {
    let pauses = ExponentialBuilder::new().with_min_delay(first).with_max_delay(longest);
    pauses.without_max_times().with_jitter()
}

impl Cluster {
    /// The same connection, for a caller with deadlines and retries of its own.
    pub fn without_retries(&self) -> Self {
        Self { retries: false, ..self.clone() }
    }

    /// Repeats a call that fails transiently. That is safe for a write too: if the first try did
    /// land, the second loses the race to it.
    pub(super) async fn retry<T, F: Future<Output = Result<T, Error>>>(
        &self,
        call: impl FnMut() -> F,
    ) -> Result<T, Error> {
        let pauses = back_off(Duration::from_millis(100), LONGEST_RETRY_AFTER);
        call.retry(pauses.with_max_times(MOST_RETRIES))
            .when(|error| self.retries && error.is_transient())
            .adjust(|error, pause| {
                pause
                    .map(|it| error.retry_after().unwrap_or(it))
                    .filter(|it| *it <= LONGEST_RETRY_AFTER)
            })
            .await
    }
}

#[cfg(test)]
#[tokio::test(start_paused = true)]
async fn only_a_transient_failure_is_retried_five_times_and_as_late_as_it_asks() {
    let (busy, forbidden) = (http::StatusCode::TOO_MANY_REQUESTS, http::StatusCode::FORBIDDEN);
    for (code, seconds, expected_calls) in [(busy, 7, 6), (busy, 3600, 1), (forbidden, 7, 1)] {
        let (mut calls, began) = (0, tokio::time::Instant::now());
        let retry_after = Some(Duration::from_secs(seconds));
        let fail = || {
            calls += 1;
            async move { Err::<(), _>(Error::Api { code, message: String::new(), retry_after }) }
        };
        assert_eq!(Cluster::none().retry(fail).await.unwrap_err().code(), Some(code));
        assert_eq!((calls, began.elapsed().as_secs()), (expected_calls, 7 * (expected_calls - 1)));
    }
}
