//! `helmfence preview`: what a change in Git will destroy.

mod files;
mod flux;
mod git;
mod helm;
mod markdown;
mod print;
mod program;
mod render;
mod sides;
mod work;

use std::path::PathBuf;

use futures::StreamExt;
use helm::Helm;
use helmfence_core::kind::SOURCE_GROUP;
use helmfence_core::policy::Mode;
use helmfence_core::preview::resource::is_variable;
use helmfence_core::preview::{Live, Options, PreviewReport};
use k8s_openapi::api::apps::v1::Deployment;
use render::{Renderer, Settings};
use sides::Sides;
use work::Work;

use crate::cli::args::{Connection, InstalledPolicyArgs};
use crate::cli::signals;
use crate::prelude::*;

const SOURCE_KINDS: [&str; 4] = ["GitRepository", "OCIRepository", "Bucket", "ExternalArtifact"];

/// Say what a change in Git will destroy, before it is merged
///
/// Renders both sides with the flux and helm CLIs, and needs no cluster. Exit 1 means that data is at stake,
/// or that it cannot tell.
#[derive(clap::Args)]
pub struct Args {
    /// The cluster's entry folder, as `flux bootstrap --path` has it
    #[arg(value_name = "PATH")]
    path: PathBuf,
    /// The Git revision before the change
    #[arg(long, value_name = "REV", required_unless_present_any = ["old", "new"])]
    base: Option<String>,
    /// The Git revision after the change [default: the working tree]
    #[arg(long, value_name = "REV", requires = "base")]
    head: Option<String>,
    /// The whole repository before the change, in place of --base
    #[arg(long, value_name = "DIR", requires = "new", conflicts_with_all = ["base", "head"])]
    old: Option<PathBuf>,
    /// The whole repository after the change
    #[arg(long, value_name = "DIR", requires = "old", conflicts_with_all = ["base", "head"])]
    new: Option<PathBuf>,
    /// The folder that has another source's files. Repeatable
    #[arg(long, value_name = "KIND/NS/NAME=DIR", value_parser = source)]
    source: Vec<(ObjectId, PathBuf)>,
    /// A variable that substituteFrom reads from outside Git. Repeatable
    #[arg(long, value_name = "NAME=VALUE")]
    var: Vec<String>,
    /// Accept the findings about these objects, where * is any text. Repeatable
    #[arg(long, value_name = "[KIND/]NS/NAME")]
    allow: Vec<String>,
    /// Accept the parts that could not be rendered
    #[arg(long)]
    allow_unknown: bool,
    /// Also fail on findings that put no data at stake
    #[arg(long)]
    strict: bool,
    /// Render no chart, which leaves upgrades unchecked
    #[arg(long)]
    no_charts: bool,
    /// The version of Kubernetes that charts are rendered for
    #[arg(long, value_name = "VERSION", default_value = "1.34.0", value_parser = kube_version)]
    kube_version: String,
    /// More API versions that charts find in the cluster, as GROUP/VERSION or GROUP/VERSION/KIND
    #[arg(long, value_name = "VERSIONS", value_delimiter = ',', value_parser = api_version)]
    api_versions: Vec<String>,
    /// Build every Kustomization, and search every chart for releases that it installs
    #[arg(long)]
    build_all: bool,
    /// Also ask the cluster for volume claims, holds, protection and the installed policy
    #[arg(long)]
    live: bool,
    /// How to print the result
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    installed_policy: InstalledPolicyArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Markdown,
}

fn source(text: &str) -> Result<(ObjectId, PathBuf), String> {
    let (name, folder) = text.split_once('=').unwrap_or((text, ""));
    let [kind, namespace, name] = name.split('/').collect::<Vec<_>>()[..] else {
        return Err("expected the likes of GitRepository/flux-system/apps=../apps".into());
    };
    let kind = SOURCE_KINDS.into_iter().find(|it| it.eq_ignore_ascii_case(kind));
    let kind = kind.ok_or(format!("the kind is one of {}", SOURCE_KINDS.join(", ")))?;
    match folder {
        "" => Err("the folder is missing, after an =".into()),
        _ => Ok((ObjectId::new(Kind::of(SOURCE_GROUP, kind), namespace, name), folder.into())),
    }
}

fn kube_version(text: &str) -> Result<String, &'static str> {
    let mut numbers = text.trim_start_matches('v').split(['.', '-', '+']).map(str::parse::<u32>);
    let is_version = matches!(numbers.next_tuple(), Some((Ok(1), Ok(_))));
    is_version.then(|| text.to_owned()).ok_or("expected the likes of 1.33.2")
}

fn api_version(text: &str) -> Result<String, &'static str> {
    let is_version = !text.is_empty() && helm::api_versions::is_plain(text);
    is_version.then(|| text.to_owned()).ok_or("expected the likes of example.com/v1")
}

/// Not clap's to parse, because its message would repeat the value.
fn variable(text: &str) -> Result<(String, String)> {
    let parts = text.split_once('=').filter(|(name, _)| is_variable(name));
    let complaint = "--var takes NAME=VALUE, where NAME has letters, digits and underscores";
    parts.map(|(name, value)| (name.into(), value.into())).ok_or_else(|| bad_input(complaint))
}

pub async fn run(args: Args) -> Result<Exit> {
    let mut stop = signals::listen()?;
    // Dropping the work removes the copies of the repository, which may hold Secrets.
    let report = tokio::select! {
        report = report(&args) => report?,
        _ = stop.next() => bail!("interrupted"),
    };
    match args.output {
        Format::Json => output::json(&report)?,
        Format::Text => print::text(&report).iter().for_each(output::say),
        Format::Markdown => markdown::lines(&report, &args.path).iter().for_each(output::say),
    }
    Ok(Exit::success_if(!report.fails()))
}

async fn report(args: &Args) -> Result<PreviewReport> {
    let variables = args.var.iter().map(|it| variable(it)).collect::<Result<_, _>>()?;
    let sides = Sides::open(args)?;
    let sources = args.source.iter().map(|(key, folder)| Ok((key.clone(), sides.folder(folder)?)));
    let sources = sources.collect::<Result<_>>()?;
    let (policy, live) = policy_and_cluster(args).await?;
    let (cluster, mut live) = live.unzip();
    let settings = Settings { entry: sides.entry.clone(), sources, variables, policy: &policy };
    let renderer = Renderer::new(&settings, &sides)?;
    let helm =
        (!args.no_charts).then(|| Helm::new(&policy, &args.kube_version, &args.api_versions));
    let mut work = Work::start(renderer, helm, &policy, args.build_all).await?;
    let mut report = work.report(&args.options(live.as_ref())).await?;
    if let Some((cluster, live)) = cluster.as_ref().zip(live.as_mut()) {
        let contents = read_contents(cluster, &report, &policy).await?;
        if !contents.is_empty() {
            live.objects.extend(contents);
            report = work.report(&args.options(Some(live))).await?;
        }
    }
    if report.advises_a_move() && sides.is_revert()? {
        report = work.report(&Options { is_revert: true, ..args.options(live.as_ref()) }).await?;
    }
    report.notes.extend(sides.note.clone());
    Ok(report)
}

impl Args {
    fn options<'a>(&'a self, live: Option<&'a Live>) -> Options<'a> {
        Options {
            live,
            allowed: &self.allow,
            allows_unknown: self.allow_unknown,
            is_strict: self.strict,
            is_revert: false,
        }
    }
}

/// What the server too reads of the namespaces and CRDs that the change deletes.
async fn read_contents(
    cluster: &Cluster,
    report: &PreviewReport,
    policy: &Policy,
) -> Result<Vec<Object>> {
    let deleted = report.findings.iter().map(|finding| &finding.key);
    let containers = Vec::from_iter(deleted.filter(|id| id.kind.is_container() && id.is_local()));
    let mut contents = Vec::new();
    if !containers.is_empty() {
        let kinds = cluster.kinds().await.map_err(unreadable)?;
        for id in containers {
            contents.extend(cluster.list_contents(&kinds, id, policy).await.map_err(unreadable)?);
            if id.kind == Kind::Namespace {
                contents.extend(cluster.list_databases(&kinds, &id.name, policy).await);
            }
        }
    }
    Ok(contents)
}

/// Exit 1 would pass for a finding.
fn unreadable(error: helmfence_cluster::Error) -> anyhow::Error {
    bad_input(format!("--live cannot read the cluster: {error}"))
}

async fn policy_and_cluster(args: &Args) -> Result<(Policy, Option<(Cluster, Live)>)> {
    if !args.live {
        return Ok((args.installed_policy.given.load()?, None));
    }
    let cluster = args.connection.open().await?;
    let (everywhere, mut objects) = (Scope::default(), Vec::new());
    for kind in CACHED {
        objects.extend(cluster.select(kind, &everywhere, Some).await.map_err(unreadable)?);
    }
    let policy = args.installed_policy.load(&cluster).await;
    let policy = policy.map_err(|error| bad_input(format!("{error:#}")))?;
    // What may not be read shows nothing: neither that helmfence is there, nor that Flux is old.
    let installed = args.installed_policy.installed(&cluster).await.ok().flatten();
    let is_enforcing = installed.is_some_and(|it| it.mode == Mode::Enforce);
    let flux_images = flux_images(&cluster).await.unwrap_or_default();
    let classes = cluster.list_classes().await.unwrap_or_default();
    Ok((policy, Some((cluster, Live { objects, classes, is_enforcing, flux_images }))))
}

async fn flux_images(cluster: &Cluster) -> Result<Vec<String>> {
    let of_flux = Scope::default().labelled("app.kubernetes.io/part-of=flux");
    let pods = cluster.list_typed(&of_flux, |it: Deployment| it.spec?.template.spec).await?;
    Ok(pods.into_iter().flat_map(|pod| pod.containers).filter_map(|it| it.image).collect())
}
