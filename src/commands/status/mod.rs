//! `helmfence status`

pub mod objects;
mod remarks;
mod rows;
pub mod summary;
mod watch;

use std::io;
use std::sync::Arc;

use rows::{add_rows, new_table};
use serde::Serialize;
use summary::Summary;

use super::volume::losses::LossReport;
use crate::cli::args::{ClusterArgs, ScopeArgs, searched};
use crate::cli::names::Names;
use crate::cli::selection::hold_name;
use crate::prelude::*;

/// List what is protected, lost, suspended or being deleted
///
/// TAKES names the stateful objects that an uninstall would delete. ON DELETE says what a delete would
/// do to the Helm release now, or is doing: refused, uninstall, uninstall-on-resume, wait (for a
/// decision), orphan, or nothing (it is not installed). STATE also names an action that Flux is running,
/// and a change for which it will reinstall. helmfence need not be installed in the cluster.
///
/// A release that has a fence is listed too, and each holder of a suspension gets a row.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Only these: a HelmRelease as NAME, or anything as KIND/NAME
    #[arg(value_name = "NAME", conflicts_with_all = ["all", "hold", "watch", "selector", "all_namespaces"])]
    names: Vec<String>,
    /// Also list the releases that nothing holds, and the data that is not protected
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
struct StatusReport {
    releases: Vec<Summary>,
    kustomizations: Vec<Summary>,
    /// Of other kinds.
    objects: Vec<objects::ObjectSummary>,
    /// Those of them that are protected.
    #[serde(serialize_with = "ObjectId::serialize_all")]
    protected: Vec<ObjectId>,
    /// Only with `--all`.
    #[serde(skip_serializing_if = "Option::is_none")]
    unprotected_stateful: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unprotected_objects: Option<usize>,
    /// The entries of `allow-delete` that name an object which Git still has.
    unused_allowances: Vec<String>,
    #[serde(flatten)]
    volumes: LossReport,
}

impl Args {
    fn lists(&self, summary: &Summary) -> bool {
        match &self.hold {
            Some(hold) => summary.holders.iter().any(|holder| holder.hold.as_ref() == Some(hold)),
            None => self.all || !self.names.is_empty() || summary.is_notable(),
        }
    }
}

pub async fn run(args: Args) -> Result<Exit> {
    let (cluster, policy) = args.common.open().await?;
    let scope = args.scope.scope(&cluster);
    if args.watch {
        return watch::run(&args, &cluster, &scope, &policy).await;
    }
    let (reader, now) = (ClusterReader::under(&cluster, &policy), Timestamp::now());
    let named = Names::of_any_kind(&cluster, &args.scope.namespace).objects(&args.names).await?;
    let near =
        named.first().map_or(scope.namespace.as_deref().unwrap_or_default(), |it| it.id.place());
    let everything = reader.graph(&ObjectId::of_namespace(near)).await;
    let (graph, mut listing) = (everything.as_deref(), StatusReport::default());
    let summarise = async |object: &Object| {
        let state = state_for(&reader, object).await;
        let summary = Summary::of(object, &policy, &state, graph, now);
        if !args.lists(&summary)
            || !(object.is_release() || summary.is_notable() || !named.is_empty())
        {
            return None;
        }
        Some(summary.under(object, &reader.kustomization_of(object, graph).await))
    };
    let is_in_scope =
        |it: &&Object| scope.namespace.as_deref().is_none_or(|name| name == it.id.place());
    let in_scope = || graph.iter().flat_map(|it| it.objects()).filter(is_in_scope);
    for (kind, into) in RECONCILED.iter().zip([&mut listing.releases, &mut listing.kustomizations])
    {
        // Only the API server evaluates a selector, and says why it cannot list.
        let selected = match cluster.select(kind, &scope, Some) {
            _ if !named.is_empty() => {
                Some(named.iter().filter(|it| it.id.kind == *kind).cloned().collect())
            }
            _ if graph.is_some() && scope.labels.is_none() => None,
            call if *kind == Kind::HelmRelease => Some(call.await?),
            call => Some(reader.look("Kustomizations".to_owned(), call).await.unwrap_or_default()),
        };
        let mut listed =
            Vec::from_iter(in_scope().filter(|it| selected.is_none() && it.id.kind == *kind));
        listed.extend(selected.iter().flatten());
        into.extend(concurrently(listed, &summarise).await.into_iter().flatten());
        into.sort_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
    }
    let known = graph.unwrap_or(Graph::unknown());
    let mut others = Vec::from_iter(
        named.iter().filter(|it| !RECONCILED.contains(&it.id.kind)).cloned().map(Arc::new),
    );
    if args.hold.is_none() && scope.labels.is_none() && named.is_empty() {
        others = objects::of_interest(known, &policy);
        others.retain(|it| is_in_scope(&&**it));
        listing.volumes = LossReport::read(
            &cluster,
            &args.common.policy.helmfence_namespace,
            scope.namespace.as_deref(),
        )
        .await;
        let remarks = in_scope().flat_map(|object| known.remarks_on_allowances(object, &policy));
        listing.unused_allowances = remarks.unique().collect();
    }
    for object in others {
        let summary = objects::ObjectSummary::of(&object, &policy, &reader, known).await;
        let is_notable = summary.protected.is_some()
            && (object.id.kind != Kind::Crd || summary.detached.is_some());
        let is_listed =
            is_notable || !named.is_empty() || (args.all && object.id.kind != Kind::Crd);
        listing
            .protected
            .extend((is_listed && summary.protected.is_some()).then(|| object.id.clone()));
        listing.objects.extend(is_listed.then_some(summary));
    }
    listing.unprotected_objects = args.all.then(|| listing.objects.len() - listing.protected.len());
    let is_exposed = |it: &&Summary| {
        it.protected.is_none() && !it.stateful.is_empty() && it.deleted_at.is_none()
    };
    listing.unprotected_stateful =
        args.all.then(|| listing.releases.iter().filter(is_exposed).count());
    reader.unseen().iter().take(3).for_each(|gap| output::note(format!("Not checked: {gap}")));
    // The table can then use the memory that the objects had.
    drop((everything, reader));
    args.common.output.print(&listing, |listing| {
        let has_no_rows = listing.releases.is_empty()
            && listing.kustomizations.is_empty()
            && listing.objects.is_empty();
        if has_no_rows && named.is_empty() && listing.volumes.losses.is_empty() {
            output::note(nothing_found(&args, &scope));
        }
        print(listing, &policy, now)
    })?;
    Ok(Exit::Success)
}

fn print(listing: &StatusReport, policy: &Policy, now: Timestamp) -> io::Result<()> {
    listing.volumes.lines().into_iter().for_each(output::note);
    for (kind, summaries) in
        [(Kind::HelmRelease, &listing.releases), (Kind::Kustomization, &listing.kustomizations)]
    {
        let mut table = new_table(&kind);
        summaries.iter().for_each(|summary| add_rows(&mut table, summary, policy, now));
        if kind == Kind::Kustomization && !summaries.is_empty() && !listing.releases.is_empty() {
            output::line("")?;
        }
        table.print()?;
    }
    if !listing.objects.is_empty() && listing.releases.len() + listing.kustomizations.len() > 0 {
        output::line("")?;
    }
    objects::print(&listing.objects)?;
    remarks::print(listing, policy);
    Ok(())
}

/// Only its chart's source can tell whether a resume would reinstall a suspended release.
async fn state_for(reader: &ClusterReader<'_>, release: &Object) -> ClusterState {
    match release.is_release() && release.is_suspended() && !release.is_terminating() {
        true => reader.chart(release, release).await,
        false => ClusterState::UNKNOWN,
    }
}

fn nothing_found(args: &Args, scope: &Scope) -> String {
    let place = searched(scope.namespace.as_deref());
    let which = match &args.hold {
        Some(hold) => format!(" has the hold {hold}"),
        None if args.all => String::new(),
        None => " is protected, suspended or being deleted".to_owned(),
    };
    let matching = if scope.labels.is_some() { " matching" } else { "" };
    format!("No{matching} HelmRelease{which} in {place}.")
}
