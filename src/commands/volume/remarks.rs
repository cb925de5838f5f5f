//! What the other commands say of volumes. Somebody who may not read volumes is told nothing, and so
//! is promised nothing.

use std::collections::HashSet;
use std::time::Duration;

use helmfence_cluster::Error;
use helmfence_core::volumes::marks::{self, KeepUntil};
use helmfence_core::volumes::{
    Claim, Exception, KeptVolume, Origin, State, Volume, describe_lack_of_room, may_lack_room,
    new_volume_remark,
};
use serde::Serialize;

use crate::prelude::*;

const MOST_NAMED: usize = 10;

/// The kept volumes of a namespace or of all, for `status` and `explain`.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct KeptVolumes {
    kept_volumes: Vec<KeptVolume>,
    #[serde(skip)]
    short_of_room: Vec<String>,
}

impl KeptVolumes {
    pub async fn of(cluster: &Cluster, namespace: Option<&str>) -> Self {
        let Ok(listing) = cluster.kept_volume_listing(namespace).await else {
            return Self::default();
        };
        let classes = HashSet::from_iter(listing.volumes.iter().map(|it| it.class().to_owned()));
        let pending =
            listing.claims.values().filter(|it| may_lack_room(it, &classes, Timestamp::now()));
        let short_of_room = pending.map(describe_lack_of_room).sorted().collect();
        Self { kept_volumes: listing.unclaimed(), short_of_room }
    }

    pub fn lines(&self) -> Vec<String> {
        let mut volumes = Vec::from_iter(&self.kept_volumes);
        volumes.sort_by_key(|it| (it.replaced_by.is_some(), it.current_volume.is_none()));
        let describe = |it: &&KeptVolume| {
            let (id, volume, state) = (it.claim_id(), &it.volume, it.describe_state());
            if it.replaced_by.is_some() {
                return format!(
                    "Volume {volume}, which a restore replaced in claim {id}, is {state}."
                );
            }
            let gone = || format!("Claim {id} was deleted. Its volume {volume} is {state}.");
            let into = it
                .reserved_for
                .as_ref()
                .filter(|into| **into != id)
                .map(|into| format!(" --into {into}"));
            format!(
                "{} To get it back: helmfence volume restore {id}{} --volume {volume}",
                new_volume_remark(it).unwrap_or_else(gone),
                into.unwrap_or_default()
            )
        };
        let more = volumes.len().checked_sub(MOST_NAMED).filter(|more| *more > 0);
        let more =
            more.map(|more| format!("To see {more} more kept volumes: helmfence volume list -A"));
        let named = volumes.iter().take(MOST_NAMED).map(describe);
        named.chain(more).chain(self.short_of_room.iter().take(MOST_NAMED).cloned()).collect()
    }
}

/// What becomes of the volumes of the claims among these objects and in these namespaces, if they are deleted now.
pub async fn before_deleting<'a>(
    cluster: &Cluster,
    policy: &Policy,
    objects: impl Iterator<Item = &'a ObjectId>,
) -> Vec<String> {
    let (mut ids, others): (Vec<_>, Vec<_>) =
        objects.cloned().partition(|it| it.kind == Kind::VolumeClaim);
    let namespaces = Vec::from_iter(others.iter().filter(|it| it.kind == Kind::Namespace));
    let is_asked = !(ids.is_empty() && namespaces.is_empty()) && policy.keeps_volumes();
    if !is_asked || !cluster.holds_back_volumes().await.unwrap_or_default() {
        return Vec::new();
    }
    for scope in namespaces.iter().map(|it| Scope::namespace(Some(&it.name))) {
        ids.extend(cluster.list_typed(&scope, |it: Claim| Some(it.id())).await.unwrap_or_default());
    }
    let fates = concurrently(ids.iter().sorted().dedup(), |id| fate(cluster, policy, id));
    fates.await.into_iter().flatten().flatten().collect()
}

async fn fate(cluster: &Cluster, policy: &Policy, id: &ObjectId) -> Result<Option<String>, Error> {
    let claim = cluster.claim(id).await?;
    let Some(name) = claim.as_ref().and_then(ClaimExt::volume_name) else { return Ok(None) };
    let Some(volume) = cluster.get::<Volume>(None, name).await? else { return Ok(None) };
    let namespace = cluster.get(None, &id.namespace).await?;
    let class = match volume.class() {
        "" => None,
        name => cluster.get(None, name).await?,
    };
    let origin =
        Origin { claim: claim.as_ref(), namespace: namespace.as_ref(), class: class.as_ref() };
    let fate = match Exception::of(&volume, origin, &policy.keep_volumes) {
        _ if !volume.is_erased_on_release() => "stays, because it is set to Retain.".to_owned(),
        Some(why) => format!("is erased at once, because {why}."),
        None => {
            let end = policy.keep_volumes.keep_until(volume.created(), Timestamp::now());
            format!("is kept until about {end:.0}. To get it back: helmfence volume restore {id}")
        }
    };
    Ok(Some(format!("The volume of claim {id} {fate}")))
}

/// For the removal of helmfence: keeps the volumes that wait, and ends the expiry of all. It says
/// what it has done, and returns whether that was everything.
pub async fn retain_all(cluster: &Cluster, dry_run: bool, say: impl Fn(String)) -> bool {
    const PATIENCE: Duration = Duration::from_secs(10);
    let mut volumes = match cluster.volume_listing(None).await {
        Ok(listing) => listing.unclaimed(),
        Err(error) => {
            say(format!("could not list the volumes: {error}"));
            return false;
        }
    };
    volumes.retain(|it| it.state != State::Retained);
    // Those that wait are lost with the admission policy, so they come first.
    volumes.sort_by_key(|it| it.state != State::Waiting);
    let retain = async |kept: &KeptVolume| {
        let never = |it: &Volume| marks::kept_until(it, KeepUntil::Never, Timestamp::now());
        let written = match dry_run || kept.state == State::Reserved {
            true => Ok(()),
            false => super::keep::rewrite(cluster, kept, PATIENCE, never).await,
        };
        let what = format!("volume {} ({}) of claim {}", kept.volume, kept.size, kept.claim_id());
        say(match &written {
            Ok(()) if dry_run => format!("would retain {what}"),
            Ok(()) => format!("retained {what}"),
            Err(error) => format!("could not retain {what}: {error:#}"),
        });
        written.is_ok()
    };
    concurrently(&volumes, retain).await.into_iter().all(|it| it)
}
