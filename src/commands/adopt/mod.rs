//! `helmfence adopt`

mod manifests;

use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use helmfence_core::flux::helmrelease::storage::{self, Record, Revision};
use helmfence_core::text::clean_json;
use manifests::{Adoption, Source};
use serde_json::Value;

use crate::cli::args::{Connection, NamespaceArgs, OutputArgs};
use crate::cli::input;
use crate::prelude::*;

/// Print the HelmRelease that takes over an orphan as it is installed
///
/// It has the orphan's three names, its chart and its version. It changes nothing in the cluster,
/// and prints no values: they go to a Secret in the file that --values-file names.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The Helm release, as NAME or NAMESPACE/NAME, which is how `helmfence orphans` lists it
    name: String,
    /// Where its chart comes from, such as HelmRepository/flux-system/charts or OCIRepository/db
    #[arg(long, value_name = "KIND/[NAMESPACE/]NAME")]
    source: Source,
    /// The chart's path, for a GitRepository or a Bucket
    #[arg(long, value_name = "PATH")]
    chart: Option<String>,
    /// A new file for the Secret with its values
    #[arg(long, value_name = "FILE")]
    values_file: Option<PathBuf>,
    #[command(flatten)]
    namespace: NamespaceArgs,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: Args) -> Result<Exit> {
    if args.source.needs_path() && args.chart.is_none() {
        return Err(bad_input("pass --chart with the chart's path in that source"));
    }
    if args.values_file.as_deref() == Some(Path::new("-")) {
        return Err(bad_input("--values-file takes a file: values are never printed"));
    }
    let cluster = args.connection.open().await?;
    let id = ObjectId::parse(Kind::HelmRelease, &args.name, args.namespace.or_default(&cluster));
    let id =
        id.ok_or_else(|| bad_input(format!("{} is not the name of a Helm release", args.name)))?;
    let (record, revision, data) = find(&cluster, &id.namespace, &id.name).await?;
    let adoption = Adoption {
        id: free_name(&cluster, &record, &revision).await?,
        record: &record,
        revision: &revision,
    };
    let values = storage::values(&data)?;
    match (&values, &args.values_file) {
        (Some(values), Some(path)) => {
            write_private(path, &yaml(&adoption.secret(values.get()))?)
                .map_err(|error| input::bad_file(path, error))?;
            let path = shell_word(&path.to_string_lossy());
            output::note(format!(
                "Its values are in {path}, unencrypted. To create that Secret: kubectl create -f {path}"
            ));
        }
        (Some(_), None) => output::note(format!(
            "It has values, and Flux will wait for them in the Secret {}. Pass --values-file to get that.",
            adoption.secret_name()
        )),
        (None, _) => output::note("It has no values."),
    }
    if !args.source.takes_version() {
        output::note(format!(
            "Make sure that the source gives {} {}.",
            revision.chart.name,
            adoption.version()
        ));
    }
    if ClusterReader::new(&cluster).blocks_adoption(&record).await {
        output::note(format!(
            "Helm's record is stuck in {}. First follow: helmfence orphans -n {}",
            record.status, record.storage_namespace
        ));
    }
    output::note(
        "Helm does not store postRenderers, commonMetadata or serviceAccountName. Add those if it had any.",
    );
    let manifest = adoption.helm_release(&args.source, args.chart.as_deref(), values.is_some());
    let text = yaml(&manifest)?;
    args.output.print(&manifest, |_| write!(std::io::stdout(), "{}", clean_json(&text)))?;
    Ok(Exit::Success)
}

/// The one that is stored in the namespace, or else the one that is installed into it.
async fn find(
    cluster: &Cluster,
    namespace: &str,
    name: &str,
) -> Result<(Record, Revision, Vec<u8>)> {
    for place in [Some(namespace), None] {
        let records = match cluster.helm_releases(place).await {
            Err(error) if error.is_forbidden() && place.is_none() => break,
            records => records?,
        };
        for record in records.into_iter().filter(|record| record.release_name == name) {
            let Some(data) = cluster.helm_data(&record).await? else { continue };
            let secret =
                format!("cannot read the Secret {}/{}", record.storage_namespace, record.secret);
            let revision = storage::decode(&data).context(secret)?;
            if place.is_some() || revision.target_namespace == namespace {
                return Ok((record, revision, data));
            }
        }
    }
    bail!("Helm has no record of {namespace}/{name}. To see the orphans: helmfence orphans -A")
}

/// The name that its objects' labels give, unless another HelmRelease has that now.
async fn free_name(cluster: &Cluster, record: &Record, revision: &Revision) -> Result<ObjectId> {
    let Record { storage_namespace, release_name, .. } = record;
    let own = ObjectId::release(storage_namespace, release_name);
    let first = revision.owner.clone().filter(ObjectId::is_well_formed).unwrap_or(own.clone());
    let graph =
        ClusterReader::new(cluster).graph(&first).await.context("cannot list the HelmReleases")?;
    if let Some(owner) = graph
        .claimants_of(release_name, storage_namespace)
        .iter()
        .find(|it| it.spec.kube_config.is_none())
    {
        bail!("{own} is no orphan: {:#} claims it", owner.id);
    }
    let names =
        [first.clone(), ObjectId::release(&first.namespace, format!("{release_name}-adopted"))];
    let free = names.into_iter().find(|id| graph.get(id).is_none());
    free.with_context(|| {
        format!("HelmReleases called {} and {release_name}-adopted exist already", first.name)
    })
}

fn yaml(manifest: &Value) -> Result<String> {
    Ok(serde_saphyr::to_string(manifest)?)
}

/// It never overwrites, and only its owner may read it.
fn write_private(path: &Path, text: &str) -> std::io::Result<()> {
    OpenOptions::new()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(path)?
        .write_all(text.as_bytes())
}
