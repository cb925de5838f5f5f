//! `helmfence status`

mod rows;
mod watch;

use futures::{StreamExt, stream};
use jiff::Timestamp;
use serde::Serialize;

use super::args::{ClusterArgs, ScopeArgs, searched};
use super::exit::Exit;
use super::output;
use super::selection::CONCURRENCY;
use crate::cluster::{Scope, Surveyor, retried};
use crate::diagnose::conclude::Summary;
use crate::forecast::{Surroundings, source_to_look_up};
use crate::kinds::Kind;
use crate::object::Object;
use rows::{add_rows, new_table};

/// List the releases that are suspended, fenced or terminating
///
/// Each holder of a suspension gets a row. ON DELETE says what a delete would do to the Helm
/// release now, or is doing: uninstall, uninstall-on-resume, wait (for a decision), orphan, or
/// nothing (it is not installed). STATE also names an action that Flux is running, and a change for
/// which it will reinstall. helmfence need not be installed in the cluster.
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
    common: ClusterArgs,
}

#[derive(Serialize)]
struct Listing {
    releases: Vec<Summary>,
}

pub async fn run(args: Args) -> anyhow::Result<Exit> {
    let (cluster, policy) = args.common.open().await?;
    let scope = args.scope.scope(&cluster);
    if args.watch {
        return watch::run(&args, &cluster, &scope, &policy).await;
    }
    let now = Timestamp::now();
    let summarise = |release: Object| {
        let summary = Summary::of(&release, &policy, &Surroundings::default(), now);
        (args.all || summary.is_notable())
            .then(|| (summary, needs_source(&release).then(|| Box::new(release))))
    };
    let listed = retried(|| cluster.select(Kind::HelmRelease, &scope, summarise)).await?;
    let surveyor = Surveyor::new(&cluster);
    let complete = async |(summary, release): (Summary, Option<Box<Object>>)| match release {
        Some(release) => {
            Summary::of(&release, &policy, &surveyor.chart(&release, &release).await, now)
        }
        None => summary,
    };
    let mut releases: Vec<_> =
        stream::iter(listed).map(complete).buffered(CONCURRENCY).collect().await;
    surveyor.unseen().iter().take(1).for_each(|gap| output::note(format!("Not checked: {gap}")));
    releases.sort_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
    if args.common.output.is_json() {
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

/// Whether only its chart's source can tell if a resume would reinstall it.
fn needs_source(release: &Object) -> bool {
    release.is_suspended()
        && !release.is_terminating()
        && source_to_look_up(release, release).is_some()
}

fn nothing_found(args: &Args, scope: &Scope) -> String {
    let place = searched(scope.namespace.as_deref());
    let which = if args.all { "" } else { " is suspended, fenced or terminating" };
    let matching = if scope.labels.is_some() { " matching" } else { "" };
    format!("No{matching} HelmRelease{which} in {place}.")
}
