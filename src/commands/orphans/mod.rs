//! `helmfence orphans`

mod objects;
mod orphan;
mod search;
mod unmanaged;

use std::collections::HashSet;
use std::io;

use orphan::{Claims, ObjectState, Orphan};
use search::{OrphanReport, Search};
use unmanaged::unmanaged;

use crate::cli::args::{ClusterArgs, Connection, NamespaceArgs, searched};
use crate::cli::table::{self, Table, Text};
use crate::prelude::*;

/// Find what Flux installed and no HelmRelease claims any more
///
/// Looks at Helm's storage, and at objects with Flux's labels whose HelmRelease and storage are
/// both gone. Also finds HelmReleases and Kustomizations that Git no longer has. Says how to adopt or remove each, and what it was not allowed to see. It changes
/// nothing and prints no values. Exit 1 if it finds any, or cannot read enough to tell.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    namespace: NamespaceArgs,
    /// Every namespace, and objects that have none
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// The kubeconfig context of a cluster whose Flux installs onto this one. May be repeated
    #[arg(long, value_name = "CONTEXT")]
    managed_from: Vec<String>,
    #[command(flatten)]
    common: ClusterArgs,
}

pub async fn run(args: Args) -> Result<Exit> {
    let (cluster, policy) = args.common.open().await?;
    let namespace = (!args.all_namespaces).then(|| args.namespace.or_default(&cluster));
    let (claims, kustomizations) = remote_claims(&args).await?;
    let mut findings = Search::new(&cluster, namespace, claims).await?.run().await?;
    let unseen;
    (findings.unmanaged, unseen) = unmanaged(&cluster, namespace, &policy, &kustomizations).await;
    findings.unseen.extend(unseen);
    match args.common.output.print(&findings, |findings| print(findings, namespace)) {
        // A reader that has seen enough does not undo the finding.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(Exit::success_if(
            findings.orphans.is_empty() && findings.unmanaged.is_empty() && findings.conclusive,
        )),
    }
}

/// What the other clusters' HelmReleases claim through a kubeconfig, if any cluster was named, and
/// their Kustomizations that have one.
async fn remote_claims(args: &Args) -> Result<(Option<Claims>, HashSet<ObjectId>)> {
    let (mut claims, mut kustomizations) = (Claims::default(), HashSet::new());
    for (context, kind) in args.managed_from.iter().cartesian_product(RECONCILED) {
        let hub = Connection { context: Some(context.clone()), ..args.common.connection.clone() };
        let remote = |it: Object| Some(it).filter(|it| it.spec.kube_config.is_some());
        let listed = hub.open().await?.select(kind, &Scope::default(), remote).await;
        for it in listed.with_context(|| format!("cannot list the {kind}s of context {context}"))? {
            if it.is_release() { claims.add(&it) } else { _ = kustomizations.insert(it.id) }
        }
    }
    Ok(((!args.managed_from.is_empty()).then_some(claims), kustomizations))
}

fn print(findings: &OrphanReport, namespace: Option<&str>) -> io::Result<()> {
    let titles = ["ORPHAN", "STORAGE", "CHART", "AGE", "STILL THERE"];
    let (mut table, now) = (Table::new(&titles, &["STILL THERE", "CHART"]), Timestamp::now());
    for orphan in &findings.orphans {
        table.add([
            Text::plain(name(orphan)),
            Text::plain(orphan.storage_namespace.as_deref().unwrap_or("none found")),
            Text::plain(orphan.chart.as_deref().unwrap_or_default()),
            Text::plain(orphan.installed_at.map(|at| table::age(at, now)).unwrap_or_default()),
            Text::plain(still_there(orphan)),
        ]);
    }
    table.flush()?;
    findings.orphans.iter().try_for_each(print_advice)?;
    for unmanaged in &findings.unmanaged {
        output::line("")?;
        table::prose(0, &unmanaged.describe())?;
        unmanaged.remedies.iter().try_for_each(table::remedy)?;
    }
    if findings.orphans.is_empty() && findings.unmanaged.is_empty() {
        let place = searched(namespace);
        let caveat = if findings.conclusive { "" } else { ", but too much was hidden to be sure" };
        output::note(format!("No orphan found in {place}{caveat}."));
    }
    findings.unseen.iter().for_each(|gap| output::note(format!("Not checked: {gap}")));
    Ok(())
}

fn name(orphan: &Orphan) -> String {
    match (&orphan.target_namespace, &orphan.release_name) {
        (Some(namespace), Some(name)) => format!("{namespace}/{name}"),
        _ => orphan.helm_release.to_string(),
    }
}

fn still_there(orphan: &Orphan) -> String {
    let kinds = orphan.objects.iter().map(|object| match object.state {
        ObjectState::Present | ObjectState::Kept => object.id.kind.name(),
        ObjectState::TakenOver => "taken over",
        ObjectState::Unknown => "unreadable",
    });
    if orphan.objects.is_empty() { "only Helm's record".to_owned() } else { tally(kinds.sorted()) }
}

fn print_advice(orphan: &Orphan) -> io::Result<()> {
    let (name, owner) = (name(orphan), &orphan.helm_release);
    let fate = match orphan.helm_release_exists {
        true => "now stands for another Helm release",
        false => "does not exist",
    };
    output::line("")?;
    table::prose(0, &format!("{name} was installed for HelmRelease {owner}, which {fate}."))?;
    orphan.doubts.iter().try_for_each(|doubt| table::prose(0, doubt.describe()))?;
    table::prose(0, "To adopt it:")?;
    table::prose(2, &orphan.adopt)?;
    orphan.remedies.iter().try_for_each(table::remedy)
}
