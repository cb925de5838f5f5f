//! Deletes a HelmRelease so that Flux uninstalls it, and finds out whether Flux did.

use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use tokio::time::{Instant, timeout, timeout_at};

use super::{Edit, Error, Plan, Writer};
use crate::cluster::{Sighting, Surveyor};
use crate::forecast::{self, Fate, Fated, Forecast, Skip};
use crate::object::{FENCE_LABEL, FLUX_FINALIZER, OWN_FENCE, Object};
use crate::policy::Policy;

/// Flux can report a failure after it has uninstalled, and its retry comes within seconds.
const RETRY_WAIT: Duration = Duration::from_secs(30);

const REASON: &str = "helmfence uninstall";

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
    Incomplete(Vec<Fated>),
    /// Flux keeps trying.
    Failed(Failure),
    TimedOut,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    /// Flux's.
    pub message: String,
    /// The objects that were seen to be still there, and those that were seen to be gone.
    pub left: Vec<Fated>,
    pub gone: Vec<Fated>,
}

impl Failure {
    /// What is known of the objects, in sentences.
    pub fn objects_in_words(&self) -> String {
        let parts = [("Gone", &self.gone), ("Still there", &self.left)].into_iter();
        let parts = parts.filter(|(_, objects)| !objects.is_empty());
        let parts = parts.map(|(title, objects)| format!("{title}: {}.", forecast::list(objects)));
        parts
            .reduce(|a, b| format!("{a} {b}"))
            .unwrap_or("What it has removed could not be seen.".into())
    }
}

#[derive(Clone, Debug)]
pub struct Report {
    pub outcome: Outcome,
    /// The finalizers that still keep the object. Empty once it is gone.
    pub finalizers: Vec<String>,
}

/// The next write, or `None` where it is Flux's turn or nothing is left to do. A suspended
/// release is deleted before it is resumed: the other way round would start an upgrade.
pub fn step(release: &Object, policy: &Policy) -> Option<Edit> {
    if release.is_handled() {
        // A managed fence has done its work too, and its owner may be gone.
        return unfence(release, policy);
    }
    if release.is_terminating() {
        let resumed = Edit::patch(release, |wanted| wanted.spec.suspend = None);
        return release.is_suspended().then(|| resumed.overriding(REASON));
    }
    // Something has to keep the object until Flux has seen the delete.
    let kept = Edit::patch(release, |wanted| {
        // The keeper would take the fence off a release that Flux has never seen.
        if release.is_suspended() && release.may_be_installed() {
            wanted.labels.insert(FENCE_LABEL.to_owned(), "true".to_owned());
            wanted.add_finalizer(OWN_FENCE);
        } else if release.is_installed() {
            wanted.add_finalizer(FLUX_FINALIZER);
        }
    });
    Some(if kept.wanted == *release {
        Edit::delete(release).overriding_if_refused(REASON)
    } else {
        kept
    })
}

/// For a release with nothing installed that Flux may be about to adopt an orphan for. It is deleted
/// while suspended, so that Flux uninstalls nothing even then.
pub fn step_keeping(release: &Object, policy: &Policy) -> Option<Edit> {
    match (release.is_terminating(), release.is_suspended()) {
        (false, false) => Some(Edit::patch(release, |wanted| {
            wanted.spec.suspend = Some(true);
        })),
        (false, true) => Some(Edit::delete(release).overriding_if_refused(REASON)),
        (true, false) if !release.is_handled() => None,
        (true, _) => Some(unfence(release, policy)?.overriding_if_refused(REASON)),
    }
}

fn unfence(release: &Object, policy: &Policy) -> Option<Edit> {
    let edit = Edit::patch(release, |wanted| {
        policy.fences_on(release).for_each(|fence| wanted.remove_finalizer(fence))
    });
    (edit.wanted != *release).then_some(edit)
}

/// Runs until Flux has handled the delete, has failed to, or `limit` has passed, and then looks at
/// the objects. The plan has just been renewed.
pub async fn run(writer: &Writer, mut plan: Plan, limit: Duration) -> Result<Report, Error> {
    let (release, forecast) = (&plan.release.clone(), &plan.forecast.clone());
    if release.is_suspended() {
        writer.require_override(&release.id).await?;
    }
    let surveyor = Surveyor::new(&writer.cluster);
    let look = || surveyor.look_again(forecast.objects_that(Fate::Goes));
    let mut last = release.clone();
    let until_settled = async {
        loop {
            match follow(writer, &mut plan, &mut last).await? {
                // With nothing left to remove, a retry can only succeed.
                Seen::Failing if matches!(look().await, (left, gone) if left.is_empty() && !gone.is_empty()) =>
                    {}
                seen => return Ok::<_, Error>(Some(seen)),
            }
        }
    };
    let seen = timeout(limit, until_settled).await.unwrap_or(Ok(None))?;
    let (left, gone) = look().await;
    let outcome = match (seen, last.uninstall_failure()) {
        (None | Some(Seen::Failing), Some(message)) => {
            Outcome::Failed(Failure { message: message.to_owned(), left, gone })
        }
        (None | Some(Seen::Failing), None) => Outcome::TimedOut,
        _ if forecast.outcome == forecast::Outcome::Nothing => Outcome::NothingInstalled,
        (Some(Seen::Uninstalled), _) if lacked_storage(release, forecast) => Outcome::StorageGone,
        (Some(Seen::Uninstalled), _) if !left.is_empty() => Outcome::Incomplete(left),
        (Some(Seen::Uninstalled), _) => Outcome::Uninstalled,
        _ if left.is_empty() && !gone.is_empty() => Outcome::Uninstalled,
        (Some(Seen::Skipped), _) => Outcome::Skipped,
        (Some(Seen::Vanished), _) => Outcome::Unknown,
    };
    Ok(Report { outcome, finalizers: last.finalizers })
}

/// An uninstall that is under way removes the storage itself, and the objects before that.
fn lacked_storage(release: &Object, forecast: &Forecast) -> bool {
    let is_under_way = release.is_terminating() && !release.is_suspended();
    forecast.outcome == forecast::Outcome::Orphan(Skip::StorageGone)
        && (!is_under_way || forecast.objects_that(Fate::Stays).next().is_some())
}

/// What the HelmRelease itself shows.
#[derive(Clone, Copy)]
enum Seen {
    Uninstalled,
    Skipped,
    Vanished,
    /// A retry has failed too, or is slow to come.
    Failing,
}

/// Goes by a watch, which shows the outcome even where the keeper removes the object at once.
async fn follow(writer: &Writer, plan: &mut Plan, last: &mut Object) -> Result<Seen, Error> {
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
            Err(_) => return Ok(Seen::Failing),
            Ok(Some(Ok(Sighting::Present(release)))) if release.uid == last.uid => {
                (Some(release), false)
            }
            Ok(Some(Ok(Sighting::Gone(release)))) => (release, true),
            Ok(Some(Ok(Sighting::Present(_))) | None) => (None, true),
            Ok(Some(Err(error))) => return Err(error.into()),
        };
        let otherwise = if release.is_some() { Seen::Skipped } else { Seen::Vanished };
        *last = release.unwrap_or_else(|| last.clone());
        if last.is_installed() {
            had_history = last.status.latest.is_some();
        }
        let is_uninstalled = last.reports_uninstalled() || (had_history && !last.is_installed());
        let seen = if is_uninstalled { Seen::Uninstalled } else { otherwise };
        if is_gone {
            last.finalizers.clear();
            return Ok(seen);
        }
        if last.is_handled() {
            let left = writer.converge(last.clone(), |release| plan.step(release, writer)).await?;
            last.finalizers = left.map(|left| left.finalizers).unwrap_or_default();
            return Ok(seen);
        }
        let mut edit = plan.step(last, writer)?;
        if edit.is_some() {
            // Only this one: what it leads to comes as the next sighting.
            writer.converge(last.clone(), |_| Ok(edit.take())).await?;
        } else if last.uninstall_failure().is_some() {
            let failures = last.status.failures;
            let (first, _) = *first_failure.get_or_insert((failures, Instant::now() + RETRY_WAIT));
            // The count comes in a later write than the condition, so one more may be the same failure.
            if failures > first.saturating_add(1) {
                return Ok(Seen::Failing);
            }
        }
    }
}
