//! `helmfence volume keep`

use std::time::Duration;

use helmfence_core::policy::parse_duration;
use helmfence_core::volumes::marks::{self, KeepUntil};
use helmfence_core::volumes::{KeptVolume, State, Volume};

use super::{Common, DRY_RUN, conclude, list, report};
use crate::cli::progress::Progress;
use crate::prelude::*;

/// Keep a volume for longer
///
/// The Secrets that it may need are kept for as long as it is.
#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("time").required(true)))]
pub struct Args {
    /// Its last claim, as NAME or NAMESPACE/NAME
    claim: String,
    /// For this long from now, such as 30d
    #[arg(long = "for", value_name = "DURATION", group = "time", value_parser = parse_duration)]
    duration: Option<Duration>,
    /// With --for: also give an expiry to a volume that has none
    #[arg(long, requires = "duration", conflicts_with = "forever")]
    then_erase: bool,
    /// Make it an ordinary retained volume, which helmfence no longer lists or erases
    #[arg(long, group = "time")]
    forever: bool,
    #[command(flatten)]
    common: Common,
}

pub async fn run(Args { claim, duration, then_erase, common, .. }: Args) -> Result<Exit> {
    let session = common.options.connect().await?;
    let id = common.claim_id(&claim, &session)?;
    let kept = common.choose(
        &session,
        &list::read(&session.cluster, &session.home, Some(&id.namespace)).await?.volumes,
        &id,
    )?;
    let volume = &kept.volume;
    if matches!(kept.state, State::Reserved | State::Retained) {
        bail!("volume {volume} is {}, and does not expire", kept.state);
    }
    if kept.never_expires() && duration.is_some() && !then_erase {
        let message = format!(
            "Volume {volume} never expires, so nothing was changed. To give it an expiry, add --then-erase."
        );
        return report(&session, &[conclude(&session, id, volume, Ok(("kept", message)))]);
    }
    let end = duration.map(|it| Timestamp::now().checked_add(it)).transpose();
    let end = end.map_err(|_| bad_input("--for is too long; use --forever"))?;
    let end = end.map(|end| end.max(kept.expires_at.unwrap_or(end)));
    let what = match end {
        Some(end) => format!("kept until {end:.0}"),
        None => "an ordinary retained volume, whose disk nothing erases".to_owned(),
    };
    session.output.say(format!("Volume {volume} ({}) of claim {id} will be {what}.", kept.size));
    let extend = |volume: &Volume| match end {
        Some(end) => marks::kept_until(volume, KeepUntil::Time(end), Timestamp::now()),
        None => marks::retained_for_ever(volume),
    };
    let done = (
        if end.is_some() { "kept" } else { "retained" },
        format!("Volume {volume} is now {what}."),
    );
    let result = match session.confirm(&format!("Keep {id}?"))? {
        true => rewrite(&session.cluster, &kept, session.timeout, extend).await.map(|()| done),
        false => Ok((DRY_RUN, String::new())),
    };
    report(&session, &[conclude(&session, id, volume, result)])
}

/// Changes a volume for as long as it is waiting or kept for the same claim.
pub async fn rewrite(
    cluster: &Cluster,
    kept: &KeptVolume,
    timeout: Duration,
    change: impl Fn(&Volume) -> Volume,
) -> Result<()> {
    let progress = Progress::start(timeout);
    loop {
        let volume = cluster.get::<Volume>(None, &kept.volume).await?;
        let volume = volume.filter(|it| kept.is_still(it));
        let volume = volume.context("the volume has expired or been restored meanwhile")?;
        if progress.after(cluster.write_changes(&volume, &change(&volume)).await).await? {
            return Ok(());
        }
    }
}
