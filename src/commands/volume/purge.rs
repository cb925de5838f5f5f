//! `helmfence volume purge`

use std::time::Duration;

use helmfence_core::loss::LostSecret;
use helmfence_core::secrets::KeptSecret;
use helmfence_core::volumes::{Disks, KeptVolume, State, TOGETHER, Volume, marks, quantity};

use super::list::{self, Listing};
use super::{Common, DRY_RUN, FAILED, conclude, report};
use crate::cli::args::searched;
use crate::cli::progress::Progress;
use crate::commands::restore::Session;
use crate::prelude::*;

/// Erase kept volumes now, and wait until their disks are gone
///
/// The copies of the Secrets that went with them go too, and a reservation is cancelled.
/// It never erases a disk that another volume uses too. Run it with -A before you destroy a cluster
/// or remove a storage driver.
#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("which").required(true).multiple(true)))]
pub struct Args {
    /// The volume's last claim, as NAME or NAMESPACE/NAME
    #[arg(group = "which", conflicts_with_all = ["all", "all_namespaces"])]
    claim: Option<String>,
    /// Every kept volume of the namespace
    #[arg(long, group = "which")]
    all: bool,
    /// Every kept volume of the cluster
    #[arg(short = 'A', long, group = "which", conflicts_with = "namespace")]
    all_namespaces: bool,
    #[command(flatten)]
    common: Common,
}

pub async fn run(Args { claim, all_namespaces, common, .. }: Args) -> Result<Exit> {
    let session = common.options.connect().await?;
    let Session { cluster, home, .. } = &session;
    let id = claim.map(|claim| common.claim_id(&claim, &session)).transpose()?;
    let own = id.as_ref().map_or(&session.namespace, |id| &id.namespace);
    let namespace = (!all_namespaces).then_some(&**own);
    let listing = list::read(cluster, home, namespace).await?;
    let mut volumes = listing.volumes.clone();
    volumes.retain(|it| it.state != State::Retained);
    if let Some(id) = &id {
        volumes = vec![common.choose(&session, &volumes, id)?];
    }
    let copies = copies_to_erase(&listing, &volumes, id.is_none());
    if volumes.is_empty() && copies.is_empty() {
        session.output.say(format!("No volume is kept in {}.", searched(namespace)));
        return report(&session, &[]);
    }
    if !session.output.is_json() {
        list::print(&volumes)?;
    }
    let (in_use, unused): (Vec<_>, Vec<_>) =
        volumes.iter().cloned().partition(|kept| listing.in_use.contains(&kept.volume));
    for kept in &in_use {
        session.output.say(format!(
            "Volume {} is in use, so only its reservation is cancelled.",
            kept.volume
        ));
    }
    let size = quantity::format(KeptVolume::total_bytes(&unused));
    let what = counted(unused.len(), "volume");
    let secrets = match &copies[..] {
        [] => String::new(),
        _ => format!(
            ", and the copies of Secrets {}",
            some_of(copies.iter().map(|it| it.saved.id()).unique())
        ),
    };
    session.output.say(format!("This erases {what}, {size}{secrets}. That cannot be undone."));
    let disks = match session.confirm(&format!("Erase {what}?"))? {
        true => Some(cluster.disks().await?),
        false => None,
    };
    let purge = async |kept: &KeptVolume| {
        let (volume, id) = (&kept.volume, kept.claim_id());
        let result = match &disks {
            Some(_) if in_use.contains(kept) => cancel(cluster, kept, true, session.timeout)
                .await
                .map(|_| ("cancelled", format!("Volume {volume} is no longer reserved."))),
            Some(disks) => purge(cluster, kept, disks, session.timeout)
                .await
                .map(|()| ("purged", format!("Erased volume {volume} of claim {id}."))),
            None => Ok((DRY_RUN, String::new())),
        };
        conclude(&session, id, volume, result)
    };
    let outcomes = concurrently(&volumes, purge).await;
    // A disk that is still there may need its key.
    if disks.is_some() && outcomes.iter().all(|it| it.outcome != FAILED) {
        for copy in copies {
            let purged = cluster.purge_kept_secret(home, copy).await;
            purged
                .with_context(|| format!("cannot erase the copy of Secret {}", copy.saved.id()))?;
        }
    }
    report(&session, &outcomes)
}

/// Those that went with these volumes, or all, unless a volume that stays may need them.
fn copies_to_erase<'a>(
    listing: &'a Listing,
    volumes: &[KeptVolume],
    is_all: bool,
) -> Vec<&'a KeptSecret> {
    let is_erased =
        |name: &str| !listing.in_use.contains(name) && volumes.iter().any(|it| it.volume == name);
    let goes = |lost: &&LostSecret| {
        let went_with = |volume: &KeptVolume| {
            let gap =
                volume.deleted_at.map(|time| time.duration_since(lost.kept.saved.deleted_at).abs());
            volume.application == lost.application && gap.is_some_and(|gap| gap < TOGETHER)
        };
        let mut staying = listing.lost_volumes.iter().filter(|(name, _)| !is_erased(name));
        let has_live_claims =
            listing.with_claims.contains(&lost.application) && lost.no_loss.is_none();
        (is_all || volumes.iter().any(went_with))
            && !has_live_claims
            && !staying.any(|(_, volume)| lost.kept.is_needed_by(volume))
    };
    listing.secrets.iter().filter(goes).map(|lost| &lost.kept).collect()
}

/// Ends a reservation, and gives the volume as it is then. One that is in use gets its `Delete` back.
async fn cancel(
    cluster: &Cluster,
    kept: &KeptVolume,
    was_in_use: bool,
    timeout: Duration,
) -> Result<Option<KeptVolume>> {
    let (name, progress) = (&kept.volume, Progress::start(timeout));
    loop {
        let volume = cluster.get::<Volume>(None, name).await?.context("the volume has gone")?;
        let claim = match volume.claim_id() {
            Some(id) => {
                cluster.claim(&id).await?.filter(|it| Some(it.own_uid()) == volume.claim_uid())
            }
            None => None,
        };
        let saved = marks::saved_claim(&volume).filter(|_| marks::reservation(&volume).is_some());
        let saved = saved.with_context(|| {
            format!("volume {name} is reserved by hand, or has changed meanwhile")
        })?;
        let new = match claim {
            Some(claim) if was_in_use && claim.is_bound() && !claim.is_terminating() => {
                marks::handed_back(&volume)
            }
            None if !was_in_use => marks::unreserved(&volume, &saved),
            _ => bail!("the claim of volume {name} is changing. Run this again in a moment"),
        };
        if progress.after(cluster.write_changes(&volume, &new).await).await? {
            return Ok(KeptVolume::of(&new, |_| None));
        }
    }
}

async fn purge(
    cluster: &Cluster,
    kept: &KeptVolume,
    disks: &Disks,
    timeout: Duration,
) -> Result<()> {
    let (name, mut progress) = (&kept.volume, Progress::start(timeout));
    let cancelled = match kept.state {
        State::Reserved => {
            cancel(cluster, kept, false, timeout).await?.filter(|it| it.state == State::Kept)
        }
        _ => Some(kept.clone()),
    };
    let kept = &cancelled.with_context(|| {
        format!("volume {name} is no longer reserved, and somebody else retains it")
    })?;
    while let Some(volume) = cluster.get::<Volume>(None, name).await? {
        if volume.is_erased_on_release() && volume.phase() == "Failed" {
            let why = volume.status.and_then(|it| it.message).unwrap_or_default();
            bail!("the provisioner could not erase volume {name}: {}", clean(&why));
        }
        let is_going = volume.is_terminating()
            || volume.is_erased_on_release()
                && (volume.phase() == "Released" || marks::is_let_go(&volume));
        if is_going {
            progress.wait_for(format!("the provisioner to erase volume {name}")).await?;
            continue;
        }
        ensure!(kept.is_still(&volume), "volume {name} has been restored or retained meanwhile");
        if let Some(other) = disks.sharer_of(&volume) {
            super::keep::rewrite(cluster, kept, timeout, marks::retained_for_ever).await?;
            bail!(
                "volume {name} was not erased, because volume {other} has the same disk. It is now an ordinary retained volume"
            );
        }
        let new = match volume.phase() {
            "Released" => marks::erasing(&volume, Timestamp::now()),
            _ if volume.is_exposed() => marks::let_go(&volume),
            _ => {
                progress.wait_for(format!("Kubernetes to release volume {name}")).await?;
                continue;
            }
        };
        progress.after(cluster.write_changes(&volume, &new).await).await?;
    }
    Ok(())
}
