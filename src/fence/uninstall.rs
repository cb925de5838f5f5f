//! Deletes a HelmRelease so that Flux uninstalls it, and finds out whether Flux did.

use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;

use super::{Author, Edit, Error};
use crate::cluster::Sighting;
use crate::helmrelease::{FENCE_LABEL, FLUX_FINALIZER, OWN_FENCE, Release};
use crate::policy::Policy;

const REASON: &str = "helmfence uninstall";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Uninstalled,
    NothingInstalled,
    /// Helm's storage was gone, so Flux reported success and removed nothing.
    StorageWasGone,
    /// The HelmRelease is gone or handled, but Flux did not uninstall it.
    Skipped,
    /// It went while it could not be watched.
    Unknown,
    /// Flux keeps trying. This is its message.
    Failed(String),
    TimedOut,
}

#[derive(Clone, Debug)]
pub struct Report {
    pub outcome: Outcome,
    /// The finalizers that still keep the object. Empty once it is gone.
    pub finalizers: Vec<String>,
}

/// The next write, or `None` where it is Flux's turn or nothing is left to do. A suspended
/// release is deleted before it is resumed: the other way round would start an upgrade.
pub fn step(release: &Release, policy: &Policy) -> Option<Edit> {
    if release.is_handled() {
        // A managed fence has done its work too, and its owner may be gone.
        let unfenced = Edit::patch(release, |wanted| {
            policy.fences_on(release).for_each(|fence| wanted.remove_finalizer(fence))
        });
        return (unfenced.wanted != *release).then_some(unfenced);
    }
    if release.is_terminating() {
        let resumed = Edit::patch(release, |wanted| wanted.spec.suspend = None);
        return release.is_suspended().then(|| resumed.overriding(REASON));
    }
    // Something has to keep the object until Flux has seen the delete.
    let kept = Edit::patch(release, |wanted| {
        if release.is_suspended() {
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

/// Runs until Flux has handled the delete, has failed to, or `timeout` has passed. The caller
/// has made sure that no other HelmRelease claims the same Helm release.
pub async fn run(author: &Author, release: &Release, timeout: Duration) -> Result<Report, Error> {
    if release.is_suspended() {
        author.require_override(&release.id).await?;
    }
    let storage_was_gone = is_storage_gone(author, release).await;
    let mut last = release.clone();
    let outcome = match tokio::time::timeout(timeout, follow(author, &mut last)).await {
        Err(_) => Outcome::TimedOut,
        Ok(outcome) => match outcome? {
            Outcome::Uninstalled if !release.is_installed() => Outcome::NothingInstalled,
            Outcome::Uninstalled if storage_was_gone => Outcome::StorageWasGone,
            outcome => outcome,
        },
    };
    Ok(Report { outcome, finalizers: last.finalizers })
}

/// Only where it can be seen to be: not on a remote cluster, not without the right to list
/// Secrets, and not once an uninstall is under way, which removes the storage itself.
async fn is_storage_gone(author: &Author, release: &Release) -> bool {
    let is_visible = release.is_installed()
        && release.spec.kube_config.is_none()
        && (!release.is_terminating() || release.is_suspended());
    is_visible && matches!(author.cluster.has_helm_storage(&release.target()).await, Ok(false))
}

/// Goes by a watch, which shows the outcome even where the keeper removes the object at once.
async fn follow(author: &Author, last: &mut Release) -> Result<Outcome, Error> {
    let outcome_of = |release: &Release, otherwise| {
        if !release.is_installed() || release.reports_uninstalled() {
            Outcome::Uninstalled
        } else {
            otherwise
        }
    };
    let step = |release: &Release| step(release, &author.policy);
    let was_suspended = last.is_suspended();
    let mut sightings = pin!(author.cluster.follow_release(&last.id));
    while let Some(sighting) = sightings.next().await {
        match sighting {
            Ok(Sighting::Present(release)) if release.uid == last.uid => *last = release,
            Ok(gone) => {
                last.finalizers.clear();
                return Ok(match gone {
                    Sighting::Gone(Some(release)) => outcome_of(&release, Outcome::Skipped),
                    _ => outcome_of(last, Outcome::Unknown),
                });
            }
            Err(error) if error.is_forbidden() => return Err(error.into()),
            Err(error) => {
                tracing::debug!(%error, "the watch failed, and starts again");
                continue;
            }
        }
        if last.is_suspended() && !was_suspended {
            return Err(Error::SuspendedMeanwhile(last.id.clone()));
        }
        if last.is_handled() {
            let outcome = outcome_of(last, Outcome::Skipped);
            last.finalizers = author
                .converge(last.clone(), step)
                .await?
                .map(|left| left.finalizers)
                .unwrap_or_default();
            return Ok(outcome);
        }
        match (step(last), last.uninstall_failure()) {
            // What the write leads to comes as the next sighting.
            (Some(edit), _) => drop(author.attempt(last, edit).await?),
            (None, Some(message)) => return Ok(Outcome::Failed(message.to_owned())),
            (None, None) => {}
        }
    }
    Ok(Outcome::Unknown)
}
