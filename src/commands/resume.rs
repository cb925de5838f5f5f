//! `helmfence resume`: gives up one share of a suspension.

use std::cell::RefCell;
use std::collections::BTreeSet;

use helmfence_cluster::actions::resume::{self, Outcome, Share};
use helmfence_cluster::actions::{self};

use crate::cli::args::WriterArgs;
use crate::cli::selection::{self, Row, Selection, State};
use crate::prelude::*;

/// Give up a hold, or remove a holder that is gone
///
/// Children go before their parents. A release resumes when its last holder goes. Terminating releases are named and left alone. So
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
    writer: WriterArgs,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct ShareArgs {
    /// The hold to give up
    #[arg(long)]
    hold: Option<String>,
    /// The field manager to remove as a holder. Audited; needs the override verb
    #[arg(long, value_name = "MANAGER")]
    holder: Option<String>,
}

pub async fn run(args: Args) -> Result<Exit> {
    args.selection.require()?;
    let share = match args.share {
        ShareArgs { hold: Some(hold), .. } => Share::Hold(hold),
        ShareArgs { holder, .. } => Share::Holder(holder.unwrap_or_default()),
    };
    let writer = args.writer.connect_leniently().await?;
    let holders = RefCell::new(BTreeSet::new());
    let is_concerned = |release: &Object| {
        holders.borrow_mut().extend(release.holders().into_iter().map(str::to_owned));
        share.concerns(release)
    };
    let releases = args.selection.objects(&writer.cluster, false, is_concerned).await?;
    if releases.is_empty() {
        output::note(other_holders(&holders.into_inner()));
    }
    let handle = async |release: Object| {
        let resumed = resume(&writer, &release, &share, args.reinstall).await;
        resumed.unwrap_or_else(|error| Row::failed(&release, error))
    };
    let mut rows = Vec::new();
    // A parent that waits for its children then finds them at work.
    for level in selection::parents_first(releases).into_iter().rev() {
        rows.extend(selection::each(level, &handle, &args.writer).await);
    }
    selection::conclude(&rows, &args.writer, &[])
}

async fn resume(
    writer: &Writer,
    release: &Object,
    share: &Share,
    may_reinstall: bool,
) -> Result<Row, actions::Error> {
    if !share.concerns(release) {
        let holders = release
            .is_suspended()
            .then(|| format!("It is suspended by {}.", release.describe_holders()));
        return Ok(Row::new(release, State::NotHeld, holders));
    }
    Ok(match resume::run(writer, release, share, may_reinstall).await? {
        Outcome::Gone => Row::new(release, State::Gone, None),
        Outcome::Kept(after, pending) => {
            let is_protected = writer.reader().protects(&after, &writer.policy).await;
            let remedies = advice::before_reinstall(&after, &share.manager(), is_protected);
            let detail = format!("{}\n{}", clean(&pending), remedies.iter().join("\n"));
            Row::new(&after, State::ReinstallPending, Some(detail))
        }
        Outcome::Done(after, _) if after.is_terminating() => Row::new(
            &after,
            State::Terminating,
            Some(advice::decisions(&after.id).iter().join("\n")),
        ),
        Outcome::Done(after, _) if after.is_suspended() => Row::new(&after, State::StillHeld, None),
        Outcome::Done(after, reinstall) => {
            Row::new(&after, State::Resumed, reinstall.map(|it| clean(&it).into_owned()))
        }
    })
}

/// For somebody who has mistyped a name.
fn other_holders(holders: &BTreeSet<String>) -> String {
    let flag = |holder: &String| match Hold::name_of(holder) {
        Some(hold) => format!("--hold={}", shell_word(hold)),
        None => format!("--holder={}", shell_word(holder)),
    };
    match holders.iter().map(flag).join(", ") {
        flags if flags.is_empty() => "None of the selected releases is held.".to_owned(),
        flags => format!("The selected releases are held by: {flags}"),
    }
}
