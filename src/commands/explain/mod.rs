//! `helmfence explain`

mod context;
mod explanation;
mod object;

use std::io;

use context::ContextReader;
use explanation::{Explanation, ON_DELETE, explain};
use helmfence_cluster::left_in;
use serde::Serialize;

use super::volume::losses::LossReport;
use crate::cli::args::{ClusterArgs, NamespaceArgs};
use crate::cli::names::{KindArgs, Names};
use crate::cli::table;
use crate::prelude::*;

/// Say why a release or another object is where it is, and how to go on
///
/// Prints what the release waits for, and each way forward with its command and what it would
/// keep or destroy. With namespace/NAME, does so for every release that keeps that namespace
/// Terminating. It changes nothing, and helmfence need not be installed in the cluster.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// A HelmRelease as NAME or NAMESPACE/NAME, or anything as KIND/NAME, such as ks/apps, ns/apps or pvc/data
    name: String,
    #[command(flatten)]
    namespace: NamespaceArgs,
    #[command(flatten)]
    kind: KindArgs,
    #[command(flatten)]
    common: ClusterArgs,
}

#[derive(Serialize)]
struct ExplainReport<T> {
    #[serde(flatten)]
    explanation: T,
    #[serde(flatten)]
    volumes: LossReport,
    unseen: Vec<String>,
}

#[derive(Serialize)]
struct NamespaceReport<'a> {
    namespace: &'a str,
    /// `None` where the caller may not read the namespace.
    terminating: Option<bool>,
    /// What the namespace controller says is left.
    remaining: Vec<String>,
    /// What protects it, unless it is terminating.
    protection: Option<object::ObjectExplanation>,
    releases: Vec<Explanation>,
    kustomizations: Vec<Explanation>,
    #[serde(flatten)]
    volumes: LossReport,
    unseen: Vec<String>,
}

pub async fn run(args: Args) -> Result<Exit> {
    let (cluster, policy) = args.common.open().await?;
    let home = &args.common.policy.helmfence_namespace;
    let mut contexts = ContextReader::new(&cluster, &policy, home);
    if let Some(("namespace" | "ns", name)) = args.name.split_once('/') {
        let report = explain_namespace(&cluster, &policy, contexts, home, name).await?;
        args.common.output.print(&report, print_namespace)?;
        return Ok(Exit::Success);
    }
    let names = Names { kind: args.kind, ..Names::of_any_kind(&cluster, &args.namespace) };
    let release = names.object(&args.name).await?;
    if !RECONCILED.contains(&release.id.kind) {
        let explanation = object::explain(&release, &policy, &contexts.reader).await;
        let report = ExplainReport {
            explanation,
            volumes: LossReport::read(&cluster, home, Some(release.id.place())).await,
            unseen: contexts.unseen(),
        };
        args.common.output.print(&report, |it| {
            print_object(&it.explanation)?;
            print_remarks(&it.volumes, &it.unseen)
        })?;
        return Ok(Exit::Success);
    }
    let explanation =
        explain(&release, &policy, &contexts.context(&release).await, Timestamp::now());
    let volumes = match release.spec.kube_config {
        Some(_) => LossReport::default(),
        None => LossReport::read(&cluster, home, Some(&release.target().target_namespace)).await,
    };
    let report = ExplainReport { explanation, volumes, unseen: contexts.unseen() };
    args.common.output.print(&report, |it| {
        print(&it.explanation)?;
        print_remarks(&it.volumes, &it.unseen)
    })?;
    Ok(Exit::Success)
}

async fn explain_namespace<'a>(
    cluster: &Cluster,
    policy: &Policy,
    mut contexts: ContextReader<'_>,
    home: &str,
    name: &'a str,
) -> Result<NamespaceReport<'a>> {
    crate::cli::args::namespace_name(name).map_err(bad_input)?;
    let namespace = contexts.namespace(name).await;
    let namespace = namespace.map(|found| found.context(format!("there is no namespace {name}")));
    let namespace = namespace.transpose()?;
    let terminating = namespace.as_ref().map(|it| it.metadata.deletion_timestamp.is_some());
    let scope = Scope::namespace(Some(name));
    let is_in_the_way = |release: &&Object| terminating == Some(true) || release.is_terminating();
    let mut explained = Vec::new();
    let objects =
        [cluster.releases(&scope).await?, contexts.list(&Kind::Kustomization, &scope).await];
    for object in objects.iter().flatten().filter(is_in_the_way) {
        explained.push(explain(object, policy, &contexts.context(object).await, Timestamp::now()));
    }
    let (releases, kustomizations) =
        explained.into_iter().partition(|it| it.kind == Kind::HelmRelease);
    let remaining = namespace.into_iter().flat_map(left_in).collect();
    let mut protection = None;
    if terminating == Some(false)
        && let Lookup::Found(own) = contexts.reader.read(&ObjectId::of_namespace(name)).await
    {
        protection = Some(object::explain(&own, policy, &contexts.reader).await);
    }
    let unseen = contexts.unseen();
    Ok(NamespaceReport {
        namespace: name,
        terminating,
        remaining,
        protection,
        releases,
        kustomizations,
        volumes: LossReport::read(cluster, home, Some(name)).await,
        unseen,
    })
}

fn print_namespace(report: &NamespaceReport) -> io::Result<()> {
    let (name, count) = (report.namespace, report.releases.len());
    let releases = match count {
        0 => "no HelmRelease".to_owned(),
        _ => counted(count, "HelmRelease"),
    };
    let headline = match report.terminating {
        Some(true) => format!(
            "Namespace {name} is Terminating, and waits for {releases}. It destroys every workload \
             and volume claim in it, and Helm's storage."
        ),
        Some(false) => {
            format!("Namespace {name} is not Terminating, and has {releases} being deleted.")
        }
        None => format!("Namespace {name} has {releases} being deleted."),
    };
    table::prose(0, &headline)?;
    report.protection.iter().try_for_each(print_object)?;
    for message in &report.remaining {
        table::prose(2, message)?;
    }
    for explanation in report.releases.iter().chain(&report.kustomizations) {
        output::line("")?;
        print(explanation)?;
    }
    print_remarks(&report.volumes, &report.unseen)
}

fn print(explanation: &Explanation) -> io::Result<()> {
    let (fate, causes): (Vec<_>, Vec<_>) =
        explanation.causes.iter().partition(|cause| cause.id == ON_DELETE);
    causes.iter().try_for_each(|cause| table::prose(0, &cause.text))?;
    let is_said = |words: &String| causes.iter().any(|cause| cause.text.contains(words));
    let wait = explanation.waits_for.as_ref().map(|what| format!("waits for {what}."));
    if let Some(words) = wait.filter(|words| !is_said(words)) {
        table::prose(0, &format!("It {words}"))?;
    }
    fate.iter().try_for_each(|cause| table::prose(0, &cause.text))?;
    for remedy in &explanation.remedies {
        output::line("")?;
        table::remedy(remedy)?;
    }
    Ok(())
}

fn print_object(explanation: &object::ObjectExplanation) -> io::Result<()> {
    explanation.causes.iter().try_for_each(|cause| table::prose(0, &cause.text))?;
    explanation
        .summary
        .remedies
        .iter()
        .try_for_each(|remedy| output::line("").and(table::remedy(remedy)))
}

fn print_remarks(volumes: &LossReport, unseen: &[String]) -> io::Result<()> {
    for line in volumes.lines() {
        if !line.starts_with(' ') {
            output::line("")?;
        }
        output::line(line)?;
    }
    unseen.iter().for_each(|gap| output::note(format!("Not checked: {gap}")));
    Ok(())
}
