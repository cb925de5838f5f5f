//! Takes one release through the steps of [`unfence::step`], with retries and the wait.

use std::time::Duration;

use helmfence_cluster::actions::{self, Sent};
use helmfence_core::steps::Edit;
use helmfence_core::steps::unfence::{self, Step};
use tokio::time::{Instant, sleep_until, timeout_at};

use super::Hook;
use super::outcome::{Cause, Outcome};
use super::rate_limiter::RateLimiter;
use super::schedule::next_look;
use crate::prelude::*;

/// Room for the three steps and a few lost races. A release that needs more goes to the back.
const WRITES_IN_AN_ATTEMPT: usize = 8;
/// A fence that survives this many removals is being put back by something that still runs.
const MOST_REMOVALS: u8 = 5;

pub(super) struct UnfenceTask<'a> {
    hook: &'a Hook<'a>,
    limiter: &'a RateLimiter,
    /// The last that was seen of it.
    release: Object,
    /// It has changed since, so the next attempt begins with a read.
    is_outdated: bool,
    /// The latest read during the wait failed.
    is_unverified: bool,
    resumed_at: Option<Instant>,
    /// What to report if a removal that got no clear answer turns out to have landed.
    if_removed: Option<Outcome>,
    removals: u8,
}

/// How an attempt ends, unless it fails.
enum Progress {
    Ended(Outcome),
    Waits,
}

struct AttemptError {
    cause: Cause,
    error: Option<actions::Error>,
}

impl AttemptError {
    fn retry_after(&self) -> Option<Duration> {
        self.error.as_ref()?.cluster()?.retry_after()
    }
}

impl<'a> UnfenceTask<'a> {
    pub fn new(hook: &'a Hook<'a>, limiter: &'a RateLimiter, release: Object) -> Self {
        Self {
            hook,
            limiter,
            release,
            is_outdated: false,
            is_unverified: false,
            resumed_at: None,
            if_removed: None,
            removals: 0,
        }
    }

    pub async fn run(mut self) {
        let Hook { schedule, report, .. } = self.hook;
        let mut back_off = schedule.back_off();
        let outcome = loop {
            let turn = self.limiter.to_attempt().await;
            let began = Instant::now();
            // Boxed, so that the thousands that wait for a turn carry no room for a call.
            let attempt = Box::pin(self.attempt()).await;
            drop(turn);
            match attempt {
                Ok(Progress::Ended(outcome)) => break outcome,
                Ok(Progress::Waits) => {
                    report.recover(&self.release);
                    if let Some(outcome) = self.wait().await {
                        break outcome;
                    }
                }
                Err(failure) => {
                    let next = back_off.next_attempt(began, failure.retry_after());
                    let detail = failure.error.map(|error| error.to_string());
                    report.note_failure(&self.release, failure.cause, detail);
                    match next.filter(|_| self.removals < MOST_REMOVALS) {
                        Some(time) => sleep_until(time).await,
                        None => break Outcome::Kept(failure.cause),
                    }
                }
            }
        };
        report.end(&self.release, outcome);
    }

    async fn attempt(&mut self) -> Result<Progress, AttemptError> {
        let mut cause = Cause::NotRemoved;
        for _ in 0..WRITES_IN_AN_ATTEMPT {
            if self.is_outdated && !self.read().await? {
                return Ok(Progress::Ended(self.unfenced()));
            }
            let fence = self.hook.fence;
            let (edit, outcome);
            (edit, cause, outcome) = match unfence::step(&self.release, fence) {
                Step::Done => return Ok(Progress::Ended(self.unfenced())),
                Step::DropSurplusCopies(edit) => (edit, Cause::NotRemoved, None),
                Step::Lift(edit) => (edit, Cause::NotLifted, None),
                Step::Wait if self.hook.writer.dry_run => {
                    return Ok(Progress::Ended(Outcome::OnceHandled));
                }
                Step::Wait if Instant::now() < self.wait_end() => return Ok(Progress::Waits),
                // The write tests the version that was last seen, so it needs no last read.
                Step::Wait => {
                    (unfence::removal(&self.release, fence), Cause::NotRemoved, Some(self.cost()))
                }
                Step::Remove(edit) => (edit, Cause::NotRemoved, Some(self.cost())),
            };
            if let Some(outcome) = self.write(edit, cause, outcome).await? {
                return Ok(Progress::Ended(outcome));
            }
        }
        Err(AttemptError { cause, error: Some(actions::Error::Contended(self.release.id.clone())) })
    }

    /// Sends one edit, and gives the outcome if that ended the task. A removal comes with the
    /// outcome that its success means.
    async fn write(
        &mut self,
        edit: Edit,
        cause: Cause,
        removal: Option<Outcome>,
    ) -> Result<Option<Outcome>, AttemptError> {
        let resumes = self.release.is_suspended() && !edit.wanted.is_suspended();
        let sent = self.hook.writer.send(&self.release, edit).await;
        if resumes {
            // Even a write that seems to have failed may have landed.
            self.resumed_at = Some(Instant::now());
        }
        match sent {
            Ok(Sent::Gone) => Ok(Some(self.unfenced())),
            Ok(Sent::Written(after)) => {
                self.see(after);
                self.release.generation += i64::from(resumes && self.hook.writer.dry_run);
                if removal.is_none() || !self.release.has_finalizer(self.hook.fence.finalizer) {
                    return Ok(removal);
                }
                self.removals += 1;
                Err(AttemptError { cause: Cause::KeepsComingBack, error: None })
            }
            Ok(Sent::Overtaken(newer)) => {
                self.see(newer);
                Ok(None)
            }
            Err(error @ actions::Error::Unreadable(_)) => {
                self.is_outdated = true;
                Err(AttemptError { cause: Cause::Unreadable, error: Some(error) })
            }
            Err(error) => {
                let is_refusal = |it: &helmfence_cluster::Error| {
                    it.code().is_some_and(|code| code.is_client_error())
                };
                let was_refused = error.cluster().is_none_or(is_refusal);
                self.if_removed = removal.filter(|_| !was_refused).or(self.if_removed);
                Err(AttemptError { cause, error: Some(error) })
            }
        }
    }

    /// Whether the release is still there.
    async fn read(&mut self) -> Result<bool, AttemptError> {
        match self.hook.writer.read_again(&self.release).await {
            Ok(read) => Ok(read.map(|release| self.see(release)).is_some()),
            Err(error) => Err(AttemptError { cause: Cause::Unreadable, error: Some(error.into()) }),
        }
    }

    fn see(&mut self, release: Object) {
        if release.has_finalizer(self.hook.fence.finalizer) {
            self.if_removed = None;
        }
        (self.release, self.is_outdated, self.is_unverified) = (release, false, false);
    }

    /// Reads the release from time to time, until it needs no more waiting or can have none.
    /// Gives the outcome if it vanished.
    async fn wait(&mut self) -> Option<Outcome> {
        let (schedule, end) = (&self.hook.schedule, self.wait_end());
        let mut next = next_look(schedule.poll_interval(), None);
        while next < end {
            sleep_until(next).await;
            let Ok(_turn) = timeout_at(end, self.limiter.to_look()).await else { break };
            let read = Box::pin(self.hook.writer.read_again(&self.release));
            let read = timeout_at(schedule.last_start(), read).await.ok();
            let failure = read.as_ref().and_then(|read| read.as_ref().err());
            next = next_look(schedule.poll_interval(), failure);
            match read {
                Some(Ok(None)) => return Some(self.unfenced()),
                Some(Ok(Some(release))) => self.see(release),
                Some(Err(_)) | None => self.is_unverified = true,
            }
            if unfence::step(&self.release, self.hook.fence) != Step::Wait {
                return None;
            }
        }
        sleep_until(end).await;
        None
    }

    fn wait_end(&self) -> Instant {
        self.hook.schedule.wait_end(self.resumed_at)
    }

    /// What removing the fence now would mean.
    fn cost(&self) -> Outcome {
        match unfence::loss(&self.release) {
            Some(_) if self.is_unverified => Outcome::Unverified,
            Some(loss) => Outcome::WithoutUninstall(loss),
            None => Outcome::Released,
        }
    }

    /// The outcome of a release that is found gone, or without the fence.
    fn unfenced(&self) -> Outcome {
        self.if_removed.unwrap_or(Outcome::Released)
    }
}
