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
/// its silence counts too, where nothing shows an action under way.
pub async fn wait(writer: &Writer, held: Object, limit: Duration) -> Result<Idle, Error> {
    if !held.is_release() {
        return wait_for_apply(writer, held, limit).await;
    }
    if !held.may_be_acted_on() {
        return Ok(Idle::Reached(held.into()));
    }
    let (began, mut last) = (Instant::now(), held);
    let mut sightings = pin!(writer.cluster.follow(&last.id));
    loop {
        let left = limit.saturating_sub(began.elapsed());
        match timeout(left.min(GRACE), sightings.next()).await {
            Ok(Some(Ok(Sighting::Present(release)))) if release.uid == last.uid => {
                // The first listing can be older than the hold.
                if release.generation >= last.generation {
                    last = release;
                }
            }
            Ok(Some(Ok(Sighting::Gone(release)))) => return Ok(Idle::Gone(release.map(Box::new))),
            Ok(Some(Ok(Sighting::Present(_))) | None) => return Ok(Idle::Gone(None)),
            Ok(Some(Err(error))) => return Err(error.into()),
            Err(_) if left >= GRACE && is_silent(writer, &last).await => {
                return Ok(Idle::Reached(last.into()));
            }
            Err(_) => {}
        }
        // Once the suspension has ended there is nothing to wait for, and the caller will see that.
        if !last.is_suspended() || last.is_observed() {
            return Ok(Idle::Reached(last.into()));
        }
        if began.elapsed() >= limit {
            return Ok(Idle::TimedOut(last.into()));
        }
    }
}

/// kustomize-controller never reports having seen a suspension, so only the end of a pass shows.
async fn wait_for_apply(writer: &Writer, mut last: Object, limit: Duration) -> Result<Idle, Error> {
    let (began, mut sightings) = (Instant::now(), pin!(writer.cluster.follow(&last.id)));
    while last.is_applying() && !last.is_terminating() {
        match timeout(limit.saturating_sub(began.elapsed()), sightings.next())
            .await
            .map(Option::transpose)
        {
            Err(_) => return Ok(Idle::TimedOut(last.into())),
            Ok(sighting) => match sighting? {
                Some(Sighting::Present(now)) if now.uid == last.uid => last = now,
                _ => return Ok(Idle::Gone(None)),
            },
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
