//! `helmfence resume`: gives up one share of a suspension.

use super::args::{AuthorArgs, OutputArgs};
use super::exit::Exit;
use super::selection::{self, Row, Selection, State};
use crate::fence::{self, Author, Edit, holds};
use crate::helmrelease::{Hold, Release};
use crate::rules::advice;

/// Give up a hold, or remove a dead holder's share
///
/// A release resumes when its last holder goes. This never starts an uninstall: terminating
/// releases are named and left alone.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    share: Share,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    author: AuthorArgs,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Share {
    /// The hold to give up
    #[arg(long)]
    hold: Option<String>,
    /// The field manager whose share to remove. Audited; needs the override verb
    #[arg(long, value_name = "MANAGER")]
    holder: Option<String>,
}

impl Share {
    fn step(&self, release: &Release) -> Option<Edit> {
        match (&self.hold, &self.holder) {
            (Some(hold), _) => holds::give_up(release, hold),
            (None, holder) => holds::remove_holder(release, holder.as_deref()?),
        }
    }

    fn concerns(&self, release: &Release) -> bool {
        let manager = self.hold.as_deref().map(Hold::manager_of).or_else(|| self.holder.clone());
        manager.is_some_and(|manager| release.holders().contains(manager.as_str()))
            || self.step(release).is_some()
    }
}

pub async fn run(args: Args) -> anyhow::Result<Exit> {
    args.selection.require()?;
    let author = args.author.connect().await?;
    let releases =
        args.selection.releases(&author.cluster, |release| args.share.concerns(release)).await?;
    let handle = async |release: Release| {
        let resumed = resume(&author, &release, &args.share).await;
        resumed.unwrap_or_else(|error| Row::new(&release, State::Failed, Some(error.to_string())))
    };
    selection::report(releases, handle, author.dry_run, args.output).await
}

async fn resume(author: &Author, release: &Release, share: &Share) -> Result<Row, fence::Error> {
    if !share.concerns(release) {
        let holders = release
            .is_suspended()
            .then(|| format!("It is suspended by {}.", release.describe_holders()));
        return Ok(Row::new(release, State::NotHeld, holders));
    }
    if share.holder.is_some() && !release.is_terminating() {
        author.require_override(&release.id).await?;
    }
    Ok(match author.converge(release.clone(), |release| share.step(release)).await? {
        None => Row::new(release, State::Gone, None),
        Some(after) if after.is_terminating() => {
            let ways: Vec<_> =
                advice::decisions(&after.id).iter().map(ToString::to_string).collect();
            Row::new(&after, State::Terminating, Some(ways.join("\n")))
        }
        Some(after) if after.is_suspended() => Row::new(&after, State::StillHeld, None),
        Some(after) => Row::new(&after, State::Resumed, None),
    })
}
