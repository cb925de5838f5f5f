//! Waits until Flux has stopped working on a suspended object.

use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use helmfence_core::flux::helmrelease::storage::is_unfinished;
use helmfence_core::forecast::Lookup;
use helmfence_core::prelude::*;
use tokio::time::{Instant, timeout};

use super::{Error, Writer};
use crate::{ClusterReader, Sighting};

/// A pass that began before the suspension shows in the status or in Helm's record within this time.
const GRACE: Duration = Duration::from_secs(3);

/// A shard has a Lease of its own.
const SHARD_LABEL: &str = "sharding.fluxcd.io/key";

pub enum Idle {
    /// With the release as it then is.
    Reached(Box<Object>),
    /// With its final state, if that was seen.
    Gone(Option<Box<Object>>),
    /// With the latest state.
    TimedOut(Box<Object>),
}

/// The sure sign is that Flux has looked at the suspended release. A Flux that is down never will, so
/// its silence counts too, where nothing shows an action under way. kustomize-controller never reports
/// having seen a suspension, so there only the end of a pass shows.
pub async fn wait(writer: &Writer, mut last: Object, limit: Duration) -> Result<Idle, Error> {
    // Once the suspension has ended there is nothing to wait for, and the caller will see that.
    let is_idle = |it: &Object| match it.is_release() {
        true => !it.is_suspended() || it.is_observed(),
        false => !it.is_applying() || it.is_terminating(),
    };
    let mut is_busy = if last.is_release() { last.may_be_acted_on() } else { !is_idle(&last) };
    let (began, mut sightings) = (Instant::now(), pin!(writer.cluster.follow(&last.id)));
    while is_busy {
        let left = limit.saturating_sub(began.elapsed());
        match timeout(left.min(GRACE), sightings.next()).await {
            // The first listing can be older than the hold.
            Ok(Some(Ok(Sighting::Present(now)))) if now.uid == last.uid => {
                last = std::cmp::max_by_key(last, now, |it| it.generation);
            }
            Ok(Some(Ok(Sighting::Gone(release)))) => return Ok(Idle::Gone(release.map(Box::new))),
            Ok(Some(Ok(Sighting::Present(_))) | None) => return Ok(Idle::Gone(None)),
            Ok(Some(Err(error))) => return Err(error.into()),
            Err(_) if last.is_release() && left >= GRACE && is_silent(writer, &last).await => break,
            Err(_) => {}
        }
        is_busy = !is_idle(&last);
        if is_busy && began.elapsed() >= limit {
            return Ok(Idle::TimedOut(last.into()));
        }
    }
    Ok(Idle::Reached(last.into()))
}

async fn is_silent(writer: &Writer, release: &Object) -> bool {
    let shows_no_action = release.running().is_none()
        && match ClusterReader::new(&writer.cluster).record(release).await {
            Lookup::Found(record) => !is_unfinished(&record.status),
            Lookup::Missing => true,
            // Only the record shows an uninstall, and none runs on a cluster that does not answer.
            Lookup::Unknown => !release.is_terminating() || release.was_unreachable(),
        };
    shows_no_action
        || (!release.labels.contains_key(SHARD_LABEL)
            && writer.cluster.is_flux_stopped(&writer.policy).await)
}
