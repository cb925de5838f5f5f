//! Runs a plan against the cluster, a wave at a time, and tells what happens as [`Event`]s.
//!
//! Nothing is remembered between runs. Each goes by what the cluster says, so a rerun after a kill
//! or a failure goes on where the last one stopped.

use std::cell::RefCell;
use std::time::Duration;

use futures::StreamExt;
use helmfence_core::ordering::{Plan, Wave};

use super::event::{Deletion, Event, Subject, Summary};
use crate::prelude::*;

/// Each release under way holds a watch, and helm-controller works on only a few at once.
const MOST_UNDER_WAY: usize = 64;

/// What both directions need.
#[derive(Clone, Copy)]
pub struct Run<'a> {
    pub writer: &'a Writer,
    /// For each release.
    pub timeout: Duration,
    /// After a failure, go on with what does not depend on it, to the end of the step.
    pub keeps_going: bool,
    pub emit: &'a dyn Fn(Event),
}

impl Run<'_> {
    /// Whether every wave finished.
    pub async fn waves(
        self,
        plan: &Plan,
        summary: &mut Summary,
        run_wave: impl AsyncFn(&Wave, &mut Summary),
    ) -> bool {
        for (index, wave) in plan.waves.iter().enumerate() {
            let is_same_step = index > 0 && plan.waves[index - 1].step == wave.step;
            if !(summary.failed.is_empty() || (self.keeps_going && is_same_step)) {
                break;
            }
            let blocked = plan.dependents_of(&summary.failed);
            let mut wave = wave.clone();
            wave.releases.retain(|id| !blocked.contains(id));
            if wave.releases.is_empty() {
                continue;
            }
            let (number, failed_before) = (index + 1, summary.failed.len());
            (self.emit)(Event::WaveStarted { wave: number, releases: wave.releases.clone() });
            run_wave(&wave, summary).await;
            if summary.failed.len() == failed_before {
                (self.emit)(Event::WaveFinished { wave: number });
            }
        }
        summary.failed.is_empty()
    }

    /// Works on a wave's releases side by side. After a failure no other is begun, but those
    /// under way are seen through, so that each has a true outcome.
    pub async fn each(
        self,
        wave: &Wave,
        summary: &mut Summary,
        work: impl AsyncFn(&ObjectId) -> Result<()>,
    ) {
        let (summary, work) = (&RefCell::new(summary), &work);
        let limit = wave.limit.unwrap_or(MOST_UNDER_WAY).clamp(1, MOST_UNDER_WAY);
        let one = |id| async move {
            if !self.keeps_going && !summary.borrow().failed.is_empty() {
                return;
            }
            let result = work(id).await;
            summary.borrow_mut().record(id, result.is_ok());
            if let Err(error) = result {
                self.failed(Subject::Release(id.clone()), &error);
            }
        };
        futures::stream::iter(&wave.releases).for_each_concurrent(limit, one).await;
    }

    /// Whether it is gone.
    pub fn report(self, subject: Subject, deleted: Result<Deletion>) -> bool {
        let deleted = deleted.map_err(|error| self.failed(subject.clone(), &error));
        deleted.map(|outcome| (self.emit)(Event::Deleted { subject, outcome })).is_ok()
    }

    pub fn failed(self, subject: Subject, error: &anyhow::Error) {
        (self.emit)(Event::Failed { subject, reason: format!("{error:#}") });
    }
}
