//! Removes a HelmRelease and keeps its workloads.

use super::{Author, Edit, Error, holds};
use crate::helmrelease::{FLUX_FINALIZER, Hold, HoldNote, Release};
use crate::policy::Policy;

const HOLD: &str = "abandon";

/// Holds the release, deletes it, and takes away Flux's finalizer and the fences. Foreign
/// finalizers stay, and so does the suspension: without it, Flux would uninstall.
pub fn step(release: &Release, policy: &Policy, reason: &str) -> Option<Edit> {
    let edit = if !release.holders().contains(Hold::manager_of(HOLD).as_str()) {
        holds::take(
            release,
            HOLD,
            &HoldNote { reason: Some(reason.to_owned()), ..HoldNote::default() },
        )?
    } else if !release.is_terminating() {
        Edit::delete(release)
    } else {
        let edit = Edit::patch(release, |wanted| {
            policy
                .fences_on(release)
                .chain([FLUX_FINALIZER])
                .for_each(|ours| wanted.remove_finalizer(ours));
        });
        Some(edit).filter(|edit| edit.wanted != *release)?
    };
    Some(edit.overriding(format!("abandon: {reason}")))
}

/// Gives the foreign finalizers that still keep the object, if any do.
pub async fn run(author: &Author, release: Release, reason: &str) -> Result<Vec<String>, Error> {
    author.require_override(&release.id).await?;
    let left = author.converge(release, |release| step(release, &author.policy, reason)).await?;
    Ok(left.map(|release| release.finalizers).unwrap_or_default())
}
