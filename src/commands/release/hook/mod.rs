//! The pre-delete hook: stops the controller that sets a fence, then releases that fence everywhere.
//!
//! ```text
//! stop ─► list ─► a task for each release ─► list again, if a pod stayed ─► HookReport
//! ├───────────────── retry window ─────────────────┤ one last attempt ├ deadline
//! ```
//!
//! It keeps no state outside the cluster, so a rerun after a kill picks up where it stopped.

mod outcome;
mod rate_limiter;
mod report;
mod schedule;
mod stop;
#[cfg(test)]
mod tests;
mod unfence_task;

use std::cell::Cell;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use helmfence_core::steps::unfence::Fence;
use rate_limiter::RateLimiter;
pub use report::{HookReport, Line};
use schedule::Interruption;
pub use schedule::Schedule;
use stop::Controller;
use tokio_util::sync::CancellationToken;
use unfence_task::UnfenceTask;

use crate::prelude::*;

const NOT_LISTED: &str = "could not list fenced HelmReleases";
const NOT_LISTED_AGAIN: &str = "could not list fenced HelmReleases again after the sweep";

pub struct Hook<'a> {
    /// Its cluster should not retry, and limit calls to [`Schedule::call_timeout`].
    pub writer: Writer,
    pub fence: Fence<'a>,
    pub deployment: Option<&'a ObjectId>,
    /// `None` for the pods' grace period and a margin.
    pub pod_wait: Option<Duration>,
    pub schedule: Schedule,
    pub report: &'a HookReport<'a>,
}

/// Reports what an interruption would leave undone, which depends on how far the hook has come.
type OnInterrupt = Cell<fn(&HookReport, Interruption)>;

impl Hook<'_> {
    /// Returns before the deadline, or as soon as `terminated` is cancelled.
    pub async fn run(&self, terminated: &CancellationToken) {
        let stage: OnInterrupt = Cell::new(|report, cause| report.fail_untouched(cause));
        if let Err(interruption) = self.schedule.bound(self.work(&stage), terminated).await {
            stage.get()(self.report, interruption);
        }
    }

    async fn work(&self, stage: &OnInterrupt) {
        let controller = match self.deployment {
            Some(deployment) => match self.stop(deployment).await {
                Ok(controller) => controller,
                Err(failure) => return self.report.fail_untouched(failure),
            },
            None => Controller::Gone,
        };

        stage.set(|report, cause| report.fail(NOT_LISTED, cause));
        let fenced = match self.list().await {
            Ok(fenced) => fenced,
            Err(error) => return self.report.fail(NOT_LISTED, error),
        };

        stage.set(|report, cause| report.interrupt(cause));
        self.report.listed(&fenced);
        let limiter = RateLimiter::new();
        let tasks =
            fenced.into_iter().map(|release| UnfenceTask::new(self, &limiter, release).run());
        tasks.collect::<FuturesUnordered<_>>().collect::<()>().await;

        if controller == Controller::MayStillRun {
            stage.set(|report, cause| report.fail(NOT_LISTED_AGAIN, cause));
            match self.list().await {
                Ok(fenced) => self.report.listed_again(&fenced),
                Err(error) => self.report.fail(NOT_LISTED_AGAIN, error),
            }
        }
    }

    async fn list(&self) -> Result<Vec<Object>, helmfence_cluster::Error> {
        let everywhere = Scope::default();
        let fenced =
            |release: Object| Some(release).filter(|it| it.has_finalizer(self.fence.finalizer));
        self.schedule
            .retry(|| self.writer.cluster.select(&Kind::HelmRelease, &everywhere, fenced))
            .await
    }
}
