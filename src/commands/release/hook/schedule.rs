//! Every time that the hook goes by, derived from its deadline and its retry window.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
/// The least time that a call is given, however short the window.
pub(super) const SHORTEST_CALL: Duration = Duration::from_secs(2);

/// Why the hook ended before its work did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Interruption {
    #[error("the deadline came first")]
    Deadline,
    #[error("the hook was told to stop")]
    Signal,
}

#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    window: Duration,
    pub(super) window_end: Instant,
    /// The latest time at which an attempt may begin with some hope of ending.
    last_start: Instant,
    /// The deadline, less the time that it takes to write the report.
    cutoff: Instant,
}

impl Schedule {
    /// Starts the clock. The window must be shorter than the deadline.
    pub fn start(deadline: Duration, window: Duration) -> Self {
        let (now, share) = (Instant::now(), deadline.saturating_sub(window) / 4);
        let cutoff = now + (deadline - share.min(Duration::from_secs(2)));
        let last_start = cutoff - share.min(Duration::from_secs(5));
        Self { window, window_end: now + window, last_start, cutoff }
    }

    /// The share of the window that is kept for the releases that waited in vain.
    pub fn sixth(&self) -> Duration {
        self.window / 6
    }

    /// At the default, a write survives both webhook entries timing out on a server that is gone.
    pub fn call_timeout(&self) -> Duration {
        self.sixth().clamp(SHORTEST_CALL, Duration::from_secs(30))
    }

    /// How often to look at something that the hook waits for.
    pub(super) fn poll_interval(&self) -> Duration {
        (self.window / 30).clamp(Duration::from_millis(10), Duration::from_secs(1))
    }

    /// When to stop waiting for helm-controller, given when the hook resumed the release.
    pub(super) fn wait_end(&self, resumed: Option<Instant>) -> Instant {
        let usual = self.window_end - self.sixth();
        resumed.map_or(usual, |resumed| usual.max(resumed + self.sixth()).min(self.last_start))
    }

    /// When to give up on a read that is under way, so that the write after it still fits.
    pub(super) fn last_start(&self) -> Instant {
        self.last_start
    }

    /// Runs `work` until it ends, the deadline is near or `terminated` is cancelled.
    pub async fn bound<T>(
        &self,
        work: impl Future<Output = T>,
        terminated: &CancellationToken,
    ) -> Result<T, Interruption> {
        tokio::select! {
            biased;
            () = terminated.cancelled() => Err(Interruption::Signal),
            () = sleep_until(self.cutoff) => Err(Interruption::Deadline),
            done = work => Ok(done),
        }
    }

    pub(super) fn back_off(&self) -> BackOff {
        let pauses = helmfence_cluster::back_off(FIRST_PAUSE, (self.window / 36).max(FIRST_PAUSE));
        BackOff { pauses: pauses.build(), schedule: *self }
    }

    /// Repeats a call whatever it fails with: even a 403 may only be RBAC that has yet to spread.
    pub async fn retry<T, F: Future<Output = Result<T, helmfence_cluster::Error>>>(
        &self,
        mut call: impl FnMut() -> F,
    ) -> Result<T, helmfence_cluster::Error> {
        let mut back_off = self.back_off();
        loop {
            let began = Instant::now();
            match call().await {
                Err(error) => match back_off.next_attempt(began, error.retry_after()) {
                    Some(time) => sleep_until(time).await,
                    None => return Err(error),
                },
                done => return done,
            }
        }
    }
}

pub(super) struct BackOff {
    pauses: ExponentialBackoff,
    schedule: Schedule,
}

impl BackOff {
    /// When to follow an attempt that failed. One that began after the window was the last.
    pub fn next_attempt(
        &mut self,
        began: Instant,
        retry_after: Option<Duration>,
    ) -> Option<Instant> {
        let Schedule { window_end, last_start, .. } = self.schedule;
        let now = Instant::now();
        let allowed = now.checked_add(retry_after.unwrap_or_default())?;
        let time = (now + self.pauses.next()?).min(window_end).max(allowed);
        (began < window_end && time <= last_start).then_some(time)
    }
}

/// The time of the next look: after `interval`, or later if the API server asked for that.
pub(super) fn next_look(interval: Duration, failure: Option<&helmfence_cluster::Error>) -> Instant {
    const LONGER_THAN_ANY_WAIT: Duration = Duration::from_hours(24 * 365);
    let asked = failure.and_then(helmfence_cluster::Error::retry_after).unwrap_or_default();
    Instant::now() + interval.max(asked).min(LONGER_THAN_ANY_WAIT)
}
