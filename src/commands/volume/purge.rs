//! `helmfence volume purge`

use std::time::Duration;

use helmfence_core::volumes::marks::{self};
use helmfence_core::volumes::{Disks, KeptVolume, State, Volume, quantity};

use super::{Common, DRY_RUN, Progress, list};
use crate::cli::args::searched;
use crate::prelude::*;

/// Erase kept volumes now, and wait until their disks are gone
///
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
    let cluster = common.connect().await?;
    let id = claim.map(|claim| common.claim_id(&claim, &cluster)).transpose()?;
    let own = id.as_ref().map_or(common.namespace.or_default(&cluster), |id| &id.namespace);
    let namespace = (!all_namespaces).then_some(own);
    let mut volumes = super::listing(&cluster, namespace).await?.unclaimed();
    volumes.retain(|it| it.state != State::Retained);
    if let Some(id) = &id {
        volumes = vec![common.choose(&volumes, id)?];
    }
    if volumes.is_empty() {
        common.output.say(format!("No volume is kept in {}.", searched(namespace)));
        return common.report(&[]);
    }
    if !common.output.is_json() {
        list::print(&volumes)?;
    }
    let size = quantity::format(KeptVolume::total_bytes(&volumes));
    let what = counted(volumes.len(), "volume");
    common.output.say(format!("This erases {what}, {size}. That cannot be undone."));
    let disks = match common.confirm(&format!("Erase {what}?"))? {
        true => Some(cluster.disks().await?),
        false => None,
    };
    let purge = async |kept: &KeptVolume| {
        let result = match &disks {
            Some(disks) => purge(&cluster, kept, disks, common.timeout).await.map(|()| {
                ("purged", format!("Erased volume {} of claim {}.", kept.volume, kept.claim_id()))
            }),
            None => Ok((DRY_RUN, String::new())),
        };
        common.conclude(kept.claim_id(), &kept.volume, result)
    };
    common.report(&concurrently(&volumes, purge).await)
}

async fn purge(
    cluster: &Cluster,
    kept: &KeptVolume,
    disks: &Disks,
    timeout: Duration,
) -> Result<()> {
    let (name, mut progress) = (&kept.volume, Progress::start(timeout));
    ensure!(
        kept.state != State::Reserved,
        "volume {name} is {}. Finish that, or wait an hour for the reservation to end",
        kept.describe_state()
    );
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
            "Released" => marks::handed_back(&volume),
            _ if volume.is_exposed() => marks::let_go(&volume),
            _ => {
                progress.wait_for(format!("Kubernetes to release volume {name}")).await?;
                continue;
            }
        };
        progress.after(cluster.write_volume(&volume, &new).await).await?;
    }
    Ok(())
}
