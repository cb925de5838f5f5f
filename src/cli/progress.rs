//! Paces a loop that waits for the cluster, and says what for.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::prelude::*;

const PACE: Duration = Duration::from_millis(200);

pub struct Progress {
    deadline: Option<Instant>,
    said: String,
}

impl Progress {
    pub fn start(timeout: Duration) -> Self {
        Self { deadline: Instant::now().checked_add(timeout), said: String::new() }
    }

    pub fn time_left(&self) -> Duration {
        self.deadline.map_or(Duration::MAX, |end| end.saturating_duration_since(Instant::now()))
    }

    pub fn say(&mut self, what: String) {
        if what != self.said {
            output::note(format!("Waiting for {what}."));
            self.said = what;
        }
    }

    pub async fn wait_for(&mut self, what: String) -> Result<()> {
        if self.time_left().is_zero() {
            bail!("the time ran out while waiting for {what}. Run this again to go on");
        }
        self.say(what);
        sleep(PACE).await;
        Ok(())
    }

    /// Whether the write went through. After a lost race, the caller reads the cluster again.
    pub async fn after(&self, write: Result<(), helmfence_cluster::Error>) -> Result<bool> {
        match write {
            Err(error) if error.is_lost_race() || error.is_not_found() || error.is_transient() => {
                if self.time_left().is_zero() {
                    return Err(error.into());
                }
                sleep(PACE).await;
                Ok(false)
            }
            write => Ok(write.map(|()| true)?),
        }
    }
}
