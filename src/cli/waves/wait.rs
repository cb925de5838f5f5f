//! Waits on one release, and says each new reason why.

use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use helmfence_cluster::Sighting;
use helmfence_core::ordering::Progress;
use tokio::time::{Instant, timeout};

use super::event::{Event, Subject};
use super::run::Run;
use crate::prelude::*;

/// The wait for one subject, whose clock runs across all of its stages.
pub struct Wait<'a> {
    run: Run<'a>,
    subject: Subject,
    began: Instant,
    reason: String,
}

impl<'a> Run<'a> {
    pub fn wait(self, subject: Subject) -> Wait<'a> {
        Wait { run: self, subject, began: Instant::now(), reason: String::new() }
    }
}

impl Wait<'_> {
    pub fn because(&mut self, reason: String) {
        if reason != self.reason {
            self.reason.clone_from(&reason);
            (self.run.emit)(Event::Waiting { subject: self.subject.clone(), reason });
        }
    }

    pub fn time_left(&self) -> Duration {
        self.run.timeout.saturating_sub(self.began.elapsed())
    }

    pub fn timed_out(&self) -> String {
        let reason = if self.reason.is_empty() { "could not be read" } else { &self.reason };
        format!("timed out after {:?}: it {reason}", self.run.timeout)
    }

    pub async fn until_gone(&mut self, object: &Object) -> Result<()> {
        let is_gone = |now: Option<&Object>| match now.filter(|now| now.uid == object.uid) {
            Some(now) => Progress::Waiting(format!("is kept by {}", now.finalizers.join(", "))),
            None => Progress::Done,
        };
        self.until(&object.id, is_gone).await
    }

    /// Follows a release, which need not be the subject, until `check` is content.
    pub async fn until(
        &mut self,
        id: &ObjectId,
        check: impl Fn(Option<&Object>) -> Progress,
    ) -> Result<()> {
        let advice = advice::explain(id);
        let mut sightings = pin!(self.run.writer.cluster.follow(id));
        loop {
            let progress = match timeout(self.time_left(), sightings.next()).await.ok().flatten() {
                Some(Ok(Sighting::Present(release))) => check(Some(&release)),
                Some(Ok(Sighting::Gone(_))) => check(None),
                Some(Err(error)) => return Err(error.into()),
                None => bail!("{}. {advice}", self.timed_out()),
            };
            match progress {
                Progress::Done => return Ok(()),
                Progress::Waiting(reason) => self.because(reason),
                Progress::Stuck(reason) => bail!("it {reason}. {advice}"),
            }
        }
    }
}
