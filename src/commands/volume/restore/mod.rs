//! `helmfence volume restore` and `helmfence volume move`

mod work;

use helmfence_cluster::volumes::VolumeListing;
use helmfence_core::volumes::restore::is_done;
use helmfence_core::volumes::{KeptVolume, State};
use work::Work;

use super::{Common, DRY_RUN, claim_in, listing};
use crate::cli::args::searched;
use crate::prelude::*;

/// Bind a kept volume to a claim again
///
/// If a claim of that name exists, usually the empty one that a revert made, it is deleted with
/// the pods that use it, and its volume is kept too. A rerun finishes an interrupted restore.
#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("which").required(true)))]
pub struct RestoreArgs {
    /// The volume's last claim, as NAME or NAMESPACE/NAME
    #[arg(group = "which")]
    claim: Option<String>,
    /// Every kept volume of the namespace
    #[arg(long, group = "which", conflicts_with_all = ["into", "volume"])]
    all: bool,
    /// The claim to bind it to, as NAME or NAMESPACE/NAME [default: its last one]
    #[arg(long, value_name = "CLAIM")]
    into: Option<String>,
    #[command(flatten)]
    common: Common,
}

/// Give a live claim's volume to a claim of another name or namespace
///
/// It deletes the claim and the pods that use it, and then does what restore does.
#[derive(clap::Args)]
pub struct MoveArgs {
    /// The claim that has the volume, as NAME or NAMESPACE/NAME
    claim: String,
    /// The claim to bind it to, as NAME or NAMESPACE/NAME
    #[arg(long, value_name = "CLAIM")]
    into: String,
    #[command(flatten)]
    common: Common,
}

/// One volume that is to change hands.
struct Request {
    from: ObjectId,
    into: ObjectId,
    volume: String,
    /// An earlier run has finished it.
    is_done: bool,
}

pub async fn restore(RestoreArgs { claim, into, common, .. }: RestoreArgs) -> Result<Exit> {
    let cluster = common.connect().await?;
    let id = claim.map(|claim| common.claim_id(&claim, &cluster)).transpose()?;
    let namespace = id.as_ref().map_or(common.namespace.or_default(&cluster), |id| &id.namespace);
    let listing = listing(&cluster, Some(namespace)).await?;
    let unclaimed = listing.unclaimed();
    let kept = unclaimed.iter().filter(|it| it.state != State::Retained);
    let mut ids =
        id.clone().map_or_else(|| kept.map(KeptVolume::claim_id).collect(), |id| vec![id]);
    ids.dedup();
    ensure!(!ids.is_empty(), "no volume is kept in {}", searched(Some(namespace)));
    let mut requests = Vec::new();
    for from in ids {
        let into = into.as_ref().map_or(Ok(from.clone()), |it| claim_in(it, &from.namespace))?;
        let (volume, is_done) = match earlier_run(&cluster, &common, &listing, &from, &into).await?
        {
            Some(earlier) => earlier,
            None => (common.choose(&unclaimed, &from)?.volume, false),
        };
        requests.push(Request { from, into, volume, is_done });
    }
    carry_out(&cluster, &common, &listing, requests, "Restore").await
}

pub async fn move_volume(MoveArgs { claim, into, common }: MoveArgs) -> Result<Exit> {
    let cluster = common.connect().await?;
    let from = common.claim_id(&claim, &cluster)?;
    let into = claim_in(&into, &from.namespace)?;
    if from == into {
        return Err(bad_input("--into names the same claim"));
    }
    let listing = listing(&cluster, Some(&from.namespace)).await?;
    let (volume, is_done) = match earlier_run(&cluster, &common, &listing, &from, &into).await? {
        Some(earlier) => earlier,
        None => {
            let Some(claim) = listing.claims.get(&from) else {
                bail!(
                    "there is no bound claim {from}.\nIf it has been deleted: helmfence volume restore {from} --into {into}"
                );
            };
            let volume =
                claim.volume_name().with_context(|| format!("claim {from} has no volume yet"))?;
            if common.volume.as_ref().is_some_and(|given| given != volume) {
                bail!("claim {from} has volume {volume}, and not the one that --volume names");
            }
            (volume.to_owned(), false)
        }
    };
    carry_out(&cluster, &common, &listing, vec![Request { from, into, volume, is_done }], "Move")
        .await
}

/// The volume of the same request, and whether that has finished. By then the claim's name may stand for
/// an empty volume, which a rerun must not take for the data.
async fn earlier_run(
    cluster: &Cluster,
    common: &Common,
    listing: &VolumeListing,
    from: &ObjectId,
    into: &ObjectId,
) -> Result<Option<(String, bool)>> {
    let is_meant = |volume: &String| common.volume.as_ref().is_none_or(|given| given == volume);
    let reserved = listing.unclaimed().into_iter().find(|it| {
        it.claim_id() == *from && it.reserved_for.as_ref() == Some(into) && is_meant(&it.volume)
    });
    if let Some(reserved) = reserved {
        return Ok(Some((reserved.volume, false)));
    }
    let target = cluster.claim(into).await?;
    let done = target.filter(|claim| is_done(from, claim, &listing.volumes));
    let volume = done.and_then(|claim| claim.volume_name().map(str::to_owned));
    Ok(volume.filter(is_meant).map(|volume| (volume, true)))
}

async fn carry_out(
    cluster: &Cluster,
    common: &Common,
    listing: &VolumeListing,
    requests: Vec<Request>,
    verb: &str,
) -> Result<Exit> {
    let (mut outcomes, mut works) = (Vec::new(), Vec::new());
    for Request { from, into, volume, is_done } in requests {
        if is_done {
            let message = format!(
                "Claim {into} already has volume {volume} of claim {from}. To bind another in its place, pass --volume."
            );
            outcomes.push(common.conclude(into, &volume, Ok(("already-bound", message))));
        } else {
            works.push(Work::plan(cluster, listing, &volume, &from, &into).await?);
        }
    }
    works.iter().flat_map(Work::describe).for_each(|line| common.output.say(line));
    let what = match &works[..] {
        [] => return common.report(&outcomes),
        [one] => one.plan.from.id().to_string(),
        several => format!("{} claims", several.len()),
    };
    let is_confirmed = common.confirm(&format!("{verb} {what}?"))?;
    for work in works {
        let (into, volume) = (work.plan.into.id(), &work.plan.volume);
        let result = match is_confirmed {
            true => work
                .run(cluster, common.timeout)
                .await
                .map(|()| ("bound", format!("Claim {into} now has volume {volume}."))),
            false => Ok((DRY_RUN, work.describe().join(" "))),
        };
        outcomes.push(common.conclude(into, volume, result));
    }
    common.report(&outcomes)
}
