//! `helmfence resume`: gives up one share of a suspension.

use super::args::{AuthorArgs, OutputArgs};
use super::exit::Exit;
use super::selection::{self, Row, Selection, State};
use crate::fence::resume::{self, Outcome, Share};
use crate::fence::{self, Author};
use crate::helmrelease::Release;
use crate::rules::advice;
use crate::text::clean;

/// Give up a hold, or remove a dead holder's share
///
/// A release resumes when its last holder goes. Terminating releases are named and left alone. So
/// is one that Flux would uninstall and install anew, because its target or chart name has changed.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    share: ShareArgs,
    /// Also resume releases that Flux would then uninstall, with their volumes, and install anew
    #[arg(long)]
    reinstall: bool,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    author: AuthorArgs,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct ShareArgs {
    /// The hold to give up
    #[arg(long)]
    hold: Option<String>,
    /// The field manager whose share to remove. Audited; needs the override verb
    #[arg(long, value_name = "MANAGER")]
    holder: Option<String>,
}

pub async fn run(args: Args) -> anyhow::Result<Exit> {
    args.selection.require()?;
    let share = match args.share {
        ShareArgs { hold: Some(hold), .. } => Share::Hold(hold),
        ShareArgs { holder, .. } => Share::Holder(holder.unwrap_or_default()),
    };
    let author = args.author.connect().await?;
    let releases =
        args.selection.releases(&author.cluster, |release| share.concerns(release)).await?;
    let handle = async |release: Release| {
        let resumed = resume(&author, &release, &share, args.reinstall).await;
        resumed.unwrap_or_else(|error| Row::new(&release, State::Failed, Some(error.to_string())))
    };
    selection::report(futures::stream::iter(releases), handle, author.dry_run, args.output).await
}

async fn resume(
    author: &Author,
    release: &Release,
    share: &Share,
    may_reinstall: bool,
) -> Result<Row, fence::Error> {
    if !share.concerns(release) {
        let holders = release
            .is_suspended()
            .then(|| format!("It is suspended by {}.", release.describe_holders()));
        return Ok(Row::new(release, State::NotHeld, holders));
    }
    Ok(match resume::run(author, release, share, may_reinstall).await? {
        Outcome::Gone => Row::new(release, State::Gone, None),
        Outcome::Kept(after, pending) => {
            let ways = advice::before_reinstall(&after, &share.manager()).into_iter();
            let lines =
                [clean(&pending).into_owned()].into_iter().chain(ways.map(|way| way.to_string()));
            Row::new(&after, State::ReinstallPending, Some(Vec::from_iter(lines).join("\n")))
        }
        Outcome::Done(after, _) if after.is_terminating() => {
            let ways: Vec<_> =
                advice::decisions(&after.id).iter().map(ToString::to_string).collect();
            Row::new(&after, State::Terminating, Some(ways.join("\n")))
        }
        Outcome::Done(after, _) if after.is_suspended() => Row::new(&after, State::StillHeld, None),
        Outcome::Done(after, reinstall) => {
            Row::new(&after, State::Resumed, reinstall.map(|it| clean(&it).into_owned()))
        }
    })
}
