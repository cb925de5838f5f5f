//! `helmfence status`

mod remarks;
mod rows;
mod watch;

use std::io;

use futures::{StreamExt, stream};
use jiff::Timestamp;
use rows::{add_rows, new_table};
use serde::Serialize;

use super::args::{ClusterArgs, ScopeArgs, searched};
use super::exit::Exit;
use super::output;
use super::selection::{CONCURRENCY, hold_name};
use super::volume::remarks::KeptVolumes;
use crate::cluster::{Scope, Surveyor};
use crate::diagnose::conclude::Summary;
use crate::forecast::{Surroundings, source_to_look_up};
use crate::kinds::Kind;
use crate::object::{Object, ResourceId};
use crate::policy::Policy;

/// List what is suspended, fenced, terminating or protected
///
/// Each holder of a suspension gets a row. ON DELETE says what a delete would do to the Helm
/// release now, or is doing: uninstall, uninstall-on-resume, wait (for a decision), orphan, or
/// nothing (it is not installed). TAKES names the stateful objects that an uninstall would delete. STATE also names an action that Flux is running, and a change for
/// which it will reinstall. helmfence need not be installed in the cluster.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Also list the releases that nothing holds
    #[arg(long)]
    all: bool,
    /// Only what has this named hold
    #[arg(long, value_name = "HOLD", conflicts_with = "all", value_parser = hold_name)]
    hold: Option<String>,
    /// Keep running, and print each HelmRelease again when its status changes
    #[arg(short, long)]
    watch: bool,
    #[command(flatten)]
    scope: ScopeArgs,
    #[command(flatten)]
    common: ClusterArgs,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Listing {
    releases: Vec<Summary>,
    kustomizations: Vec<Summary>,
    /// Namespaces and volume claims.
    protected: Vec<ResourceId>,
    /// Only with `--all`.
    #[serde(skip_serializing_if = "Option::is_none")]
    unprotected_stateful: Option<usize>,
    #[serde(flatten)]
    volumes: KeptVolumes,
}

impl Args {
    fn lists(&self, summary: &Summary) -> bool {
        match &self.hold {
            Some(hold) => summary.holders.iter().any(|holder| holder.hold.as_ref() == Some(hold)),
            None => self.all || summary.is_notable(),
        }
    }
}

pub async fn run(args: Args) -> anyhow::Result<Exit> {
    let (cluster, policy) = args.common.open().await?;
    let scope = args.scope.scope(&cluster);
    if args.watch {
        return watch::run(&args, &cluster, &scope, &policy).await;
    }
    let (surveyor, now) = (Surveyor::new(&cluster), Timestamp::now());
    let summarise = |object: Object| {
        let summary = Summary::of(&object, &policy, &Surroundings::default(), now);
        let needs_more = needs_source(&object) || object.kustomization().is_some();
        let is_listed = args.lists(&summary) && (object.is_release() || summary.is_notable());
        is_listed.then(|| (summary, needs_more.then(|| Box::new(object))))
    };
    let releases = cluster.select(Kind::HelmRelease, &scope, summarise).await?;
    let kustomizations = surveyor
        .look("Kustomizations".to_owned(), cluster.select(Kind::Kustomization, &scope, summarise))
        .await;
    if releases.iter().filter(|(_, object)| object.is_some()).count() > CONCURRENCY {
        // One listing in place of a read for each.
        surveyor.guarded(&[Kind::Kustomization], "").await;
    }
    let complete = async |(summary, object): (Summary, Option<Box<Object>>)| {
        let Some(object) = object else { return summary };
        let summary = match needs_source(&object) {
            true => Summary::of(&object, &policy, &surveyor.chart(&object, &object).await, now),
            false => summary,
        };
        summary.under(&object, &surveyor.kustomization_of(&object).await)
    };
    let mut listing = Listing::default();
    for (listed, into) in [
        (releases, &mut listing.releases),
        (kustomizations.unwrap_or_default(), &mut listing.kustomizations),
    ] {
        *into = stream::iter(listed).map(&complete).buffered(CONCURRENCY).collect().await;
        into.sort_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
    }
    if args.hold.is_none() && scope.labels.is_none() {
        listing.protected = labelled(&surveyor, scope.namespace.as_deref(), &policy).await;
        listing.volumes = KeptVolumes::of(&cluster, scope.namespace.as_deref()).await;
    }
    let is_exposed = |it: &&Summary| {
        it.protected.is_none() && !it.stateful.is_empty() && it.deleted_at.is_none()
    };
    listing.unprotected_stateful =
        args.all.then(|| listing.releases.iter().filter(is_exposed).count());
    surveyor.unseen().iter().take(3).for_each(|gap| output::note(format!("Not checked: {gap}")));
    args.common.output.print(&listing, |listing| {
        if listing.releases.is_empty() {
            output::note(nothing_found(&args, &scope));
        }
        print(listing, &policy, now)
    })?;
    Ok(Exit::Success)
}

async fn labelled(
    surveyor: &Surveyor<'_>,
    namespace: Option<&str>,
    policy: &Policy,
) -> Vec<ResourceId> {
    let objects = surveyor
        .guarded(&[Kind::Namespace, Kind::VolumeClaim], namespace.unwrap_or_default())
        .await;
    let ids = objects.iter().filter(|it| policy.protects(it)).map(|it| it.id.resource());
    ids.filter(|id| namespace.is_none_or(|it| it == id.namespace.as_ref().unwrap_or(&id.name)))
        .collect()
}

fn print(listing: &Listing, policy: &Policy, now: Timestamp) -> io::Result<()> {
    for (kind, summaries) in
        [(Kind::HelmRelease, &listing.releases), (Kind::Kustomization, &listing.kustomizations)]
    {
        let mut table = new_table(kind);
        summaries.iter().for_each(|summary| add_rows(&mut table, summary, policy, now));
        if kind == Kind::Kustomization && !summaries.is_empty() && !listing.releases.is_empty() {
            output::line("")?;
        }
        table.print()?;
    }
    remarks::print(listing);
    Ok(())
}

/// Whether only its chart's source can tell if a resume would reinstall it.
fn needs_source(release: &Object) -> bool {
    release.is_release()
        && release.is_suspended()
        && !release.is_terminating()
        && source_to_look_up(release, release).is_some()
}

fn nothing_found(args: &Args, scope: &Scope) -> String {
    let place = searched(scope.namespace.as_deref());
    let which = match &args.hold {
        Some(hold) => format!(" has the hold {hold}"),
        None if args.all => String::new(),
        None => " is suspended, fenced, terminating or protected".to_owned(),
    };
    let matching = if scope.labels.is_some() { " matching" } else { "" };
    format!("No{matching} HelmRelease{which} in {place}.")
}
