//! `helmfence status`

mod rows;
mod watch;

use jiff::Timestamp;
use serde::Serialize;

use super::args::{InstalledPolicyArgs, OutputArgs, ScopeArgs, connect, searched};
use super::exit::Exit;
use super::output;
use crate::cluster::{Connection, Scope, retried};
use crate::diagnosis::Summary;
use crate::helmrelease::Release;
use rows::{add_rows, new_table};

/// List the releases that are suspended, fenced or terminating
///
/// Each holder of a suspension gets a row. ON DELETE says what a delete would do to the Helm
/// release now, or is doing: uninstall, uninstall-on-resume, wait (for a decision), orphan, or
/// nothing (it is not installed). helmfence need not be installed in the cluster.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Also list the releases that nothing holds
    #[arg(long)]
    all: bool,
    /// Keep running, and print each release again when its status changes
    #[arg(short, long)]
    watch: bool,
    #[command(flatten)]
    scope: ScopeArgs,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    policy: InstalledPolicyArgs,
}

#[derive(Serialize)]
struct Listing {
    releases: Vec<Summary>,
}

pub async fn run(args: Args) -> anyhow::Result<Exit> {
    let cluster = connect(&args.connection).await?;
    let (policy, scope) = (args.policy.load(&cluster).await?, args.scope.scope(&cluster));
    if args.watch {
        return watch::run(&args, &cluster, &scope, &policy).await;
    }
    let now = Timestamp::now();
    let summarise = |release: Release| {
        Some(Summary::of(&release, &policy, now)).filter(|summary| args.all || summary.is_notable())
    };
    let mut releases = retried(|| cluster.map_releases(&scope, summarise)).await?;
    releases.sort_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
    if args.output.is_json() {
        output::json(&Listing { releases })?;
    } else if releases.is_empty() {
        output::note(nothing_found(&args, &scope));
    } else {
        let mut table = new_table();
        releases.into_iter().for_each(|summary| add_rows(&mut table, &summary, &policy, now));
        table.print()?;
    }
    Ok(Exit::Success)
}

fn nothing_found(args: &Args, scope: &Scope) -> String {
    let place = searched(scope.namespace.as_deref());
    let which = if args.all { "" } else { " is suspended, fenced or terminating" };
    let matching = if scope.labels.is_some() { " matching" } else { "" };
    format!("No{matching} HelmRelease{which} in {place}.")
}
