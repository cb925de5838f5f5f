//! `helmfence suspend`: takes a named hold.

use std::time::Duration;

use jiff::{Timestamp, Unit};

use super::args::{AuthorArgs, OutputArgs};
use super::exit::{Exit, bad_input};
use super::selection::{self, Row, Selection, State};
use crate::fence::{Author, holds};
use crate::helmrelease::{HoldNote, Release};
use crate::policy::parse_duration;

/// Suspend releases under a named hold
///
/// The hold joins a suspension that is there, and takes it from nobody. It ends only with
/// `helmfence resume --hold`. Terminating releases are named and left alone.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// The hold's name, such as backup or incident-42
    #[arg(long, value_parser = selection::hold_name)]
    hold: String,
    /// Why. Whoever is refused because of the hold sees this
    #[arg(long, value_name = "TEXT", value_parser = super::decision::reason)]
    reason: Option<String>,
    /// How long the hold should last, such as 4h. Then it is overdue, and never ends by itself
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    until: Option<Duration>,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    author: AuthorArgs,
}

pub async fn run(args: Args) -> anyhow::Result<Exit> {
    args.selection.require()?;
    let now = Timestamp::now().round(Unit::Second)?;
    let until = args.until.map(|duration| now.checked_add(duration)).transpose();
    let until = until.map_err(|_| bad_input("--until is too far ahead"))?;
    let author = args.author.connect().await?;
    let note =
        HoldNote { reason: args.reason, by: Some(author.user.clone()), since: Some(now), until };
    let releases = args.selection.releases(&author.cluster, |_| true).await?;
    let handle = |release| suspend(&author, release, &args.hold, &note);
    selection::report(releases, handle, author.dry_run, args.output).await
}

async fn suspend(author: &Author, release: Release, hold: &str, note: &HoldNote) -> Row {
    let step =
        |release: &Release| holds::take(release, hold, note).filter(|_| !release.is_terminating());
    match author.converge(release.clone(), step).await {
        Ok(Some(after)) if after.is_terminating() => Row::new(&after, State::Terminating, None),
        Ok(Some(after)) => Row::new(&after, State::Suspended, None),
        Ok(None) => Row::new(&release, State::Gone, None),
        Err(error) => Row::new(&release, State::Failed, Some(error.to_string())),
    }
}
