//! What `suspend`, `resume`, `protect` and `unprotect` share: which objects, a result for each, and a summary.

use std::collections::BTreeMap;

use futures::StreamExt;
use helmfence_cluster::CONCURRENCY;
use serde::Serialize;

use super::args::{ScopeArgs, WriterArgs};
use super::names::{KindArgs, Names};
use super::output;
use crate::prelude::*;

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
    pub fn require(&self) -> Result<()> {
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
        takes_any_kind: bool,
        is_concerned: impl Fn(&Object) -> bool,
    ) -> Result<Vec<Object>> {
        if self.is_by_name() {
            let prefixes = if takes_any_kind { CACHED } else { RECONCILED };
            let names = Names {
                cluster,
                namespace: &self.scope.namespace,
                kind: self.kind,
                prefixes,
                takes_any_kind,
            };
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

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, derive_more::Display)]
#[serde(rename_all = "kebab-case")]
#[display(rename_all = "lowercase")]
pub enum State {
    Suspended,
    Resumed,
    Protected,
    Unprotected,
    #[display("still suspended with no holder")]
    StillHeld,
    #[display("not held")]
    NotHeld,
    #[display("left held, because Flux would reinstall it")]
    ReinstallPending,
    #[display("suspended, but Flux has not stopped")]
    StillRunning,
    /// What Flux had begun removed workloads.
    #[display("suspended too late")]
    Lost,
    #[display("terminating and left alone")]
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

    pub fn failed(release: &Object, error: impl ToString) -> Self {
        Self::new(release, State::Failed, Some(error.to_string()))
    }

    fn words(&self) -> String {
        let mut holders = self.holders.iter().map(|it| Hold::name_of(it).unwrap_or(it));
        match self.result {
            State::StillHeld if !self.holders.is_empty() => {
                format!("still held by {}", holders.join(" and "))
            }
            result => result.to_string(),
        }
    }
}

/// Handles each object, a few at a time, and prints its row.
pub async fn each<T, F: Future<Output = Row>>(
    objects: Vec<T>,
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
    futures::stream::iter(objects).map(handle).buffered(CONCURRENCY).inspect(print).collect().await
}

/// Prints the summary. Exit 1 if a row needs attention.
pub fn conclude(rows: &[Row], format: &WriterArgs, warnings: &[String]) -> Result<Exit> {
    let (summary, dry_run) = (summary(rows), format.dry_run);
    if format.is_json() {
        let of = |kind: Kind| Vec::from_iter(rows.iter().filter(|row| row.kind == kind));
        let (releases, kustomizations) = (of(Kind::HelmRelease), of(Kind::Kustomization));
        let others = Vec::from_iter(rows.iter().filter(|row| !RECONCILED.contains(&row.kind)));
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
    let results = rows.iter().map(|row| (row.result, row.words())).sorted();
    if rows.is_empty() { "no release matched".to_owned() } else { tally(results.map(|it| it.1)) }
}
