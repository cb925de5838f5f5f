//! Shares the API server among the releases. Every queue here is first come, first served.

use std::time::Duration;

use tokio::sync::{Mutex, Semaphore, SemaphorePermit};
use tokio::time::{Interval, MissedTickBehavior, interval};

/// How many releases are written to at once.
pub(super) const CONCURRENCY: usize = 32;

/// However many releases wait for helm-controller, together they read once in this time.
pub(super) const LOOK_PACE: Duration = Duration::from_millis(25);
const CONCURRENT_LOOKS: usize = 8;

pub(super) struct RateLimiter {
    attempts: Semaphore,
    /// Apart from `attempts`, so that reads which hang keep nobody from writing.
    looks: Semaphore,
    pace: Mutex<Interval>,
}

impl RateLimiter {
    pub fn new() -> Self {
        let mut pace = interval(LOOK_PACE);
        pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self {
            attempts: Semaphore::new(CONCURRENCY),
            looks: Semaphore::new(CONCURRENT_LOOKS),
            pace: Mutex::new(pace),
        }
    }

    /// Held for one attempt, and never across a pause. The semaphores are never closed.
    pub async fn to_attempt(&self) -> Option<SemaphorePermit<'_>> {
        self.attempts.acquire().await.ok()
    }

    /// Held for one read of a release that waits.
    pub async fn to_look(&self) -> Option<SemaphorePermit<'_>> {
        let permit = self.looks.acquire().await.ok();
        self.pace.lock().await.tick().await;
        permit
    }
}
