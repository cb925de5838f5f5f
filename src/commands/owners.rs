//! `helmfence owners`

use std::io;
use std::path::PathBuf;

use helmfence_core::field_paths::{Ownership, ownership};
use serde::Serialize;
use serde_json::Value;

use crate::cli::args::{Connection, NamespaceArgs, OutputArgs};
use crate::cli::input;
use crate::cli::table::{self, Table, Text};
use crate::prelude::*;

const MOST_ROWS: usize = 20;
const UNSEEN_SCALE: &str =
    "spec.replicas, which nobody holds, so that kubectl scale or an autoscaler leaves no trace";

/// Show the fields that somebody other than the GitOps controller holds
///
/// Works on any Kubernetes object, from the cluster or from a file that was saved with
/// `kubectl get --show-managed-fields`. It prints paths and field managers, never values, and
/// leaves out metadata and status.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The object, with its kind as kubectl names it: deploy/web, hr/db
    #[arg(value_name = "KIND/NAME", required_unless_present = "file", conflicts_with = "file")]
    object: Option<String>,
    /// A YAML or JSON file of objects, or - for standard input
    #[arg(short, long, value_name = "FILE")]
    file: Option<PathBuf>,
    /// The GitOps controller's field manager [default: Flux's or Argo CD's]
    #[arg(long, value_name = "MANAGER")]
    controller: Option<String>,
    /// Print every row, not only the first 20
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    namespace: NamespaceArgs,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Serialize)]
struct OwnersReport {
    /// Only where there are several.
    #[serde(skip_serializing_if = "Option::is_none")]
    object: Option<String>,
    #[serde(flatten)]
    ownership: Ownership,
    note: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unseen: Vec<&'static str>,
}

pub async fn run(args: Args) -> Result<Exit> {
    let objects = match &args.file {
        Some(path) => Some(input::objects(path)?)
            .filter(|objects| !objects.is_empty())
            .ok_or_else(|| input::bad_file(path, "there is no object in it"))?,
        None => vec![fetch(&args).await?],
    };
    for (index, object) in objects.iter().enumerate() {
        let ownership = ownership(object, args.controller.as_deref());
        let note = ownership.fields.is_empty().then(|| why_no_rows(&args, object, &ownership));
        let unseen = Vec::from_iter(ownership.may_be_scaled_unseen.then_some(UNSEEN_SCALE));
        let report = OwnersReport {
            object: (objects.len() > 1).then(|| name(object)),
            ownership,
            note,
            unseen,
        };
        if args.output.is_json() {
            output::json(&report)?;
            continue;
        }
        if index > 0 {
            output::line("")?;
        }
        print(&report, if args.all { usize::MAX } else { MOST_ROWS })?;
        report.unseen.iter().try_for_each(|it| table::prose(0, &format!("Not checked: {it}.")))?;
    }
    Ok(Exit::Success)
}

async fn fetch(args: &Args) -> Result<Value> {
    let given = args.object.as_deref().unwrap_or_default();
    let (kind, name) = given
        .split_once('/')
        .filter(|(_, name)| !name.is_empty() && !name.contains('/'))
        .ok_or_else(|| bad_input(format!("{given:?} is not KIND/NAME, such as deploy/web")))?;
    let cluster = args.connection.open().await?;
    let namespace = args.namespace.or_default(&cluster);
    let kinds = cluster.kinds().await?;
    let kind = kinds.called(kind).ok_or_else(|| {
        bad_input(format!("the cluster has no kind {kind:?}; kubectl api-resources lists them"))
    })?;
    let place = if kind.is_namespaced { format!(" in namespace {namespace}") } else { "".into() };
    cluster
        .metadata_of(kind, namespace, name)
        .await?
        .with_context(|| format!("there is no {} {name}{place}", kind.kind))
}

fn name(object: &Value) -> String {
    let metadata = &object["metadata"];
    let parts = [&object["kind"], &metadata["namespace"], &metadata["name"]];
    parts.into_iter().filter_map(Value::as_str).join("/")
}

fn why_no_rows(args: &Args, object: &Value, ownership: &Ownership) -> String {
    if let Some(controller) = &ownership.controller {
        return format!("Only {controller} holds fields, apart from metadata and status.");
    }
    let hint = match &args.controller {
        _ if args.file.is_some() && object["metadata"]["managedFields"].is_null() => {
            "the object has no managedFields; save it with kubectl get --show-managed-fields".into()
        }
        Some(controller) => format!("{controller} manages nothing here"),
        None => "name one with --controller".to_owned(),
    };
    format!("There is no GitOps manager to compare with: {hint}.")
}

fn print(report: &OwnersReport, most_rows: usize) -> io::Result<()> {
    let Ownership { controller, fields, .. } = &report.ownership;
    let title = report.object.as_ref().map(|name| format!("{name}: ")).unwrap_or_default();
    if let Some(note) = &report.note {
        return table::prose(0, &format!("{title}{note}"));
    }
    let controller = controller.as_deref().unwrap_or_default();
    table::prose(0, &format!("{title}Held by somebody other than {controller}:"))?;
    let mut table = Table::new(&["FIELD", "MANAGER"], &[]);
    for field in fields.iter().take(most_rows) {
        table.add([&field.path, &field.manager].map(Text::plain));
    }
    table.flush()?;
    match fields.len().saturating_sub(most_rows) {
        0 => Ok(()),
        more => output::line(format!("and {more} more (--all shows them)")),
    }
}
