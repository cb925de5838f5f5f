//! What the commands that delete claims, and the removal hook, do about volumes.

use std::time::Duration;

use helmfence_cluster::Error;
use helmfence_core::restore::finalizer;
use helmfence_core::volumes::marks::{self, KeepUntil};
use helmfence_core::volumes::{
    Claim, Exception, KeptVolume, Origin, REMOVAL_ACCEPTED, State, Volume, owner_id,
};

use crate::cli::progress::Progress;
use crate::prelude::*;

const PATIENCE: Duration = Duration::from_secs(10);

/// Notes on the claims that go with these objects that a person has confirmed it, so that nothing
/// advises restoring them. Without the right to do that, the removal goes on.
pub async fn accept_removal<'a>(cluster: &Cluster, objects: impl Iterator<Item = &'a ObjectId>) {
    let ids = std::collections::BTreeSet::from_iter(objects);
    let may_have_claims = |id: &&&ObjectId| {
        let is_owner =
            id.kind.is_custom() || id.kind == helmfence_core::volumes::stateful_set_kind();
        is_owner && !RECONCILED.contains(&id.kind)
            || matches!(id.kind, Kind::VolumeClaim | Kind::Namespace)
    };
    for namespace in
        ids.iter().filter(may_have_claims).map(|id| id.place()).filter(|it| !it.is_empty()).unique()
    {
        let goes = |claim: &Claim| {
            ids.contains(&claim.id())
                || ids.contains(&ObjectId::of_namespace(namespace))
                || claim.owners().iter().any(|owner| ids.contains(&owner_id(namespace, owner)))
        };
        let claims = cluster.claims(Some(namespace)).await.unwrap_or_default();
        let note = async |claim: Claim| {
            let mut noted = claim.clone();
            noted
                .annotations_mut()
                .insert(REMOVAL_ACCEPTED.into(), format!("{:.0}", Timestamp::now()));
            _ = cluster.write_changes(&claim, &noted).await;
        };
        concurrently(claims.into_iter().filter(goes), note).await;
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

/// For the removal of helmfence: keeps the volumes that wait, ends the expiry of all, and frees the claims
/// that a restore holds. It says
/// what it has done, and returns whether that was everything.
pub async fn retain_all(cluster: &Cluster, dry_run: bool, say: impl Fn(String)) -> bool {
    let listing = match cluster.volume_listing(None).await {
        Ok(listing) => listing,
        Err(error) => {
            say(format!("could not list the volumes: {error}"));
            return false;
        }
    };
    let mut volumes = listing.unclaimed();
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
    let mut results = concurrently(&volumes, retain).await;
    for id in listing.claims.values().filter(|claim| finalizer::is_on(claim)).map(ClaimExt::id) {
        let freed = if dry_run { Ok(()) } else { free_claim(cluster, &id).await };
        say(match &freed {
            Ok(()) if dry_run => format!("would take a restore's finalizer off claim {id}"),
            Ok(()) => format!("took a restore's finalizer off claim {id}"),
            Err(error) => format!("could not take a restore's finalizer off claim {id}: {error:#}"),
        });
        results.push(freed.is_ok());
    }
    results.into_iter().all(|it| it)
}

async fn free_claim(cluster: &Cluster, id: &ObjectId) -> Result<()> {
    let progress = Progress::start(PATIENCE);
    loop {
        let claims = cluster.claims(Some(&id.namespace)).await?;
        let Some(claim) = claims.iter().find(|it| it.id() == *id && finalizer::is_on(it)) else {
            return Ok(());
        };
        if progress.after(cluster.write_changes(claim, &finalizer::removed(claim)).await).await? {
            return Ok(());
        }
    }
}
