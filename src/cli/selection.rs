//! What `suspend`, `resume`, `protect` and `unprotect` share: which objects, a result for each, and a summary.

use std::collections::BTreeMap;

use futures::{Stream, StreamExt};
use helmfence_cluster::Cluster;
use helmfence_core::flux::Hold;
use helmfence_core::graph::Graph;
use helmfence_core::prelude::*;
use serde::Serialize;

use super::args::{ScopeArgs, WriterArgs};
use super::exit::{Exit, bad_input};
use super::names::{KindArgs, Names};
use super::output;

pub const CONCURRENCY: usize = 16;

#[derive(clap::Args)]
pub struct Selection {
    /// HelmReleases as NAME or NAMESPACE/NAME, and Kustomizations as ks/NAME
    #[arg(value_name = "NAME", conflicts_with_all = ["selector", "all_namespaces"])]
    names: Vec<String>,
    /// All in the namespace
    #[arg(long, conflicts_with = "names")]
    all: bool,
    #[command(flatten)]
    scope: ScopeArgs,
    #[command(flatten)]
    kind: KindArgs,
}

impl Selection {
    /// A command that could touch every release never does so by default.
    pub fn require(&self) -> anyhow::Result<()> {
        let is_given = !self.names.is_empty()
            || self.all
            || self.scope.all_namespaces
            || self.scope.selector.is_some();
        if is_given {
            self.scope.refuse_empty_selector()
        } else {
            Err(bad_input("name a release, or choose several with -l, --all or -A"))
        }
    }

    pub fn is_by_name(&self) -> bool {
        !self.names.is_empty()
    }

    /// The named objects, or those in scope that `is_concerned` accepts.
    pub async fn objects(
        &self,
        cluster: &Cluster,
        prefixes: &'static [Kind],
        is_concerned: impl Fn(&Object) -> bool,
    ) -> anyhow::Result<Vec<Object>> {
        if self.is_by_name() {
            let names =
                Names { cluster, namespace: &self.scope.namespace, kind: self.kind, prefixes };
            return names.objects(&self.names).await;
        }
        let (scope, mut objects) = (self.scope.scope(cluster), Vec::new());
        for kind in self.kind.kinds() {
            let keep = |object| Some(object).filter(&is_concerned);
            objects.extend(cluster.select(kind, &scope, keep).await?);
        }
        Ok(objects)
    }
}

/// In groups by their depth below one another, parents first. Kustomizations come before releases
/// that none of them is known to deliver.
pub fn parents_first(objects: Vec<Object>) -> Vec<Vec<Object>> {
    let (graph, mut levels) = (Graph::new(objects.clone()), BTreeMap::<_, Vec<_>>::new());
    for object in objects {
        levels
            .entry((graph.above(&object.id).len(), object.is_release()))
            .or_default()
            .push(object);
    }
    levels.into_values().collect()
}

/// Reads a hold's name, which has to fit into an annotation's key.
pub fn hold_name(name: &str) -> Result<String, String> {
    let is_end = |c: char| c.is_ascii_alphanumeric();
    let fits = name.len() <= 63
        && name.starts_with(is_end)
        && name.ends_with(is_end)
        && name.chars().all(|c| is_end(c) || "-_.".contains(c));
    fits.then(|| name.to_owned()).ok_or_else(|| {
        "use up to 63 letters, digits, '-', '_' and '.', with a letter or digit at each end"
            .to_owned()
    })
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Suspended,
    Resumed,
    Protected,
    Unprotected,
    StillHeld,
    NotHeld,
    ReinstallPending,
    /// Held, and Flux had not stopped when the wait ended.
    StillRunning,
    /// Held, but what Flux had begun removed workloads.
    Lost,
    Terminating,
    Gone,
    Failed,
}

#[derive(Serialize)]
pub struct Row {
    release: ObjectId,
    kind: Kind,
    result: State,
    /// The field managers that hold it now.
    holders: Vec<String>,
    detail: Option<String>,
}

impl Row {
    pub fn new(release: &Object, result: State, detail: Option<String>) -> Self {
        let holders = release.holders().into_iter().map(str::to_owned).collect();
        Self { release: release.id.clone(), kind: release.id.kind.clone(), result, holders, detail }
    }

    fn words(&self) -> String {
        let holders: Vec<_> =
            self.holders.iter().map(|holder| Hold::name_of(holder).unwrap_or(holder)).collect();
        match self.result {
            State::Suspended => "suspended".to_owned(),
            State::Protected => "protected".to_owned(),
            State::Unprotected => "unprotected".to_owned(),
            State::Resumed => "resumed".to_owned(),
            State::StillHeld if holders.is_empty() => "still suspended with no holder".to_owned(),
            State::StillHeld => format!("still held by {}", holders.join(" and ")),
            State::NotHeld => "not held".to_owned(),
            State::ReinstallPending => "left held, because Flux would reinstall it".to_owned(),
            State::StillRunning => "suspended, but Flux has not stopped".to_owned(),
            State::Lost => "suspended too late".to_owned(),
            State::Terminating => "terminating and left alone".to_owned(),
            State::Gone => "gone".to_owned(),
            State::Failed => "failed".to_owned(),
        }
    }
}

/// Handles each object, a few at a time, and prints its row.
pub async fn each<T, F: Future<Output = Row>>(
    objects: impl Stream<Item = T>,
    handle: impl FnMut(T) -> F,
    format: &WriterArgs,
) -> Vec<Row> {
    let print = |row: &Row| {
        if !format.is_json() {
            output::say(format!("{} {}", row.release.label(), row.words()));
            let lines = row.detail.iter().flat_map(|detail| detail.lines());
            lines.for_each(|line| output::say(format!("  {line}")));
        }
    };
    objects.map(handle).buffered(CONCURRENCY).inspect(print).collect().await
}

/// Prints the summary. Exit 1 if a row needs attention.
pub fn conclude(rows: &[Row], format: &WriterArgs, warnings: &[String]) -> anyhow::Result<Exit> {
    let (summary, dry_run) = (summary(rows), format.dry_run);
    if format.is_json() {
        let (releases, others): (Vec<_>, Vec<_>) =
            rows.iter().partition(|row| row.kind == Kind::HelmRelease);
        let (kustomizations, others): (Vec<&Row>, Vec<_>) =
            others.into_iter().partition(|row| row.kind == Kind::Kustomization);
        output::json(&serde_json::json!({
            "releases": releases, "kustomizations": kustomizations, "others": others,
            "warnings": warnings, "summary": summary, "dryRun": dry_run,
        }))?;
    } else {
        output::say(if dry_run { format!("{summary} (dry run)") } else { summary });
        warnings.iter().for_each(|warning| output::note(format!("Warning: {warning}")));
    }
    use State::{Gone, NotHeld, Protected, Resumed, StillHeld, Suspended, Unprotected};
    let is_fine = |row: &Row| {
        matches!(
            row.result,
            Suspended | Resumed | Protected | Unprotected | StillHeld | NotHeld | Gone
        )
    };
    Ok(Exit::success_if(rows.iter().all(is_fine)))
}

fn summary(rows: &[Row]) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    rows.iter().for_each(|row| *counts.entry((row.result, row.words())).or_default() += 1);
    let parts: Vec<_> =
        counts.iter().map(|((_, words), count)| format!("{count} {words}")).collect();
    if parts.is_empty() { "no release matched".to_owned() } else { parts.join(", ") }
}
