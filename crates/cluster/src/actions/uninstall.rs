//! Deletes a HelmRelease so that Flux uninstalls it, and finds out whether Flux did.

use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use helmfence_core::forecast::{self, Fate, Forecast, ObjectFate, Skip};
use helmfence_core::prelude::*;
use tokio::time::{Instant, timeout, timeout_at};

use super::{Error, Plan, Writer};
use crate::actions::Ended;
use crate::{ClusterReader, Sighting};

/// Flux can report a failure after it has uninstalled, and its retry comes within seconds.
const RETRY_WAIT: Duration = Duration::from_secs(30);

/// The names are the `outcome` of the JSON output.
#[derive(Clone, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Outcome {
    Uninstalled,
    NothingInstalled,
    /// Helm's storage was gone, so Flux reported success and removed nothing.
    StorageGone,
    /// The HelmRelease is gone or handled, but Flux did not uninstall it.
    Skipped,
    /// It went while it could not be watched.
    Unknown,
    /// Flux reports success, and these objects are still there.
    Incomplete(Vec<ObjectFate>),
    /// Flux keeps trying. With its message and what is known of the objects, in sentences.
    Failed(String),
    TimedOut,
}

/// Runs until Flux has handled the delete, has failed to, or `limit` has passed, and then looks at
/// the objects. The plan has just been renewed.
pub async fn run(
    writer: &Writer,
    mut plan: Plan,
    limit: Duration,
) -> Result<Ended<Outcome>, Error> {
    let (release, forecast) = (&plan.release.clone(), &plan.forecast.clone());
    if release.is_suspended() {
        writer.require_override(&release.id).await?;
    }
    let reader = ClusterReader::new(&writer.cluster);
    let look = || reader.look_again(forecast.objects_that(Fate::Goes));
    let mut last = release.clone();
    let until_settled = async {
        loop {
            match follow(writer, &mut plan, &mut last).await? {
                // With nothing left to remove, a retry can only succeed.
                Ending::Failing if matches!(look().await, (left, gone) if left.is_empty() && !gone.is_empty()) =>
                    {}
                seen => return Ok::<_, Error>(Some(seen)),
            }
        }
    };
    let seen = timeout(limit, until_settled).await.unwrap_or(Ok(None))?;
    let (left, gone) = look().await;
    let outcome = match (seen, last.uninstall_failure()) {
        (None | Some(Ending::Failing), Some(message)) => {
            Outcome::Failed(format!("{message}. {}", describe_objects(&gone, &left)))
        }
        (None | Some(Ending::Failing), None) => Outcome::TimedOut,
        _ if forecast.outcome == forecast::Outcome::Nothing => Outcome::NothingInstalled,
        (Some(Ending::Uninstalled), _) if lacked_storage(release, forecast) => Outcome::StorageGone,
        (Some(Ending::Uninstalled), _) if !left.is_empty() => Outcome::Incomplete(left),
        (Some(Ending::Uninstalled), _) => Outcome::Uninstalled,
        _ if left.is_empty() && !gone.is_empty() => Outcome::Uninstalled,
        (Some(Ending::Skipped), _) => Outcome::Skipped,
        (Some(Ending::Vanished), _) => Outcome::Unknown,
    };
    Ok(Ended { outcome, finalizers: last.finalizers })
}

fn describe_objects(gone: &[ObjectFate], left: &[ObjectFate]) -> String {
    let parts = [("Gone", gone), ("Still there", left)].into_iter().filter(|it| !it.1.is_empty());
    let words =
        parts.map(|(title, objects)| format!("{title}: {}.", forecast::list(objects))).join(" ");
    if words.is_empty() { "What it has removed could not be seen.".to_owned() } else { words }
}

/// An uninstall that is under way removes the storage itself, and the objects before that.
fn lacked_storage(release: &Object, forecast: &Forecast) -> bool {
    let is_under_way = release.is_terminating() && !release.is_suspended();
    forecast.outcome == forecast::Outcome::Orphan(Skip::StorageGone)
        && (!is_under_way || forecast.objects_that(Fate::Stays).next().is_some())
}

/// What the HelmRelease itself shows.
#[derive(Clone, Copy)]
enum Ending {
    Uninstalled,
    Skipped,
    Vanished,
    /// A retry has failed too, or is slow to come.
    Failing,
}

/// Goes by a watch, which shows the outcome even where the keeper removes the object at once.
async fn follow(writer: &Writer, plan: &mut Plan, last: &mut Object) -> Result<Ending, Error> {
    // Flux clears the status after an uninstall, but also after skipping one for want of a history.
    let mut had_history = last.status.latest.is_some();
    let mut first_failure: Option<(i64, Instant)> = None;
    let mut sightings = pin!(writer.cluster.follow(&last.id));
    loop {
        let sighting = match first_failure {
            Some((_, deadline)) => timeout_at(deadline, sightings.next()).await,
            None => Ok(sightings.next().await),
        };
        let (release, is_gone) = match sighting {
            Err(_) => return Ok(Ending::Failing),
            Ok(Some(Ok(Sighting::Present(release)))) if release.uid == last.uid => {
                (Some(release), false)
            }
            Ok(Some(Ok(Sighting::Gone(release)))) => (release, true),
            Ok(Some(Ok(Sighting::Present(_))) | None) => (None, true),
            Ok(Some(Err(error))) => return Err(error.into()),
        };
        let otherwise = if release.is_some() { Ending::Skipped } else { Ending::Vanished };
        *last = release.unwrap_or_else(|| last.clone());
        if last.is_installed() {
            had_history = last.status.latest.is_some();
        }
        let is_uninstalled = last.reports_uninstalled() || (had_history && !last.is_installed());
        let seen = if is_uninstalled { Ending::Uninstalled } else { otherwise };
        if is_gone {
            last.finalizers.clear();
            return Ok(seen);
        }
        if last.flux_finished_delete() {
            let left = writer
                .converge(last.clone(), |release| writer.step(&mut plan.terms, release))
                .await?;
            last.finalizers = left.map(|left| left.finalizers).unwrap_or_default();
            return Ok(seen);
        }
        let mut edit = writer.step(&mut plan.terms, last)?;
        if edit.is_some() {
            // Only this one: what it leads to comes as the next sighting.
            writer.converge(last.clone(), |_| Ok(edit.take())).await?;
        } else if last.uninstall_failure().is_some() {
            let failures = last.status.failures;
            let (first, _) = *first_failure.get_or_insert((failures, Instant::now() + RETRY_WAIT));
            // The count comes in a later write than the condition, so one more may be the same failure.
            if failures > first.saturating_add(1) {
                return Ok(Ending::Failing);
            }
        }
    }
}
