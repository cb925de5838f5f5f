//! What `suspend` and `resume` share: which releases, a result for each, and a summary.

use std::collections::BTreeMap;

use futures::{Stream, StreamExt};
use serde::Serialize;

use super::args::{ScopeArgs, WriterArgs};
use super::exit::{Exit, bad_input};
use super::output;
use crate::cluster::{Cluster, retried};
use crate::kinds::Kind;
use crate::object::{Hold, Object, ObjectId};

pub const CONCURRENCY: usize = 16;

#[derive(clap::Args)]
pub struct Selection {
    /// The HelmReleases, as NAME or NAMESPACE/NAME
    #[arg(value_name = "NAME", conflicts_with_all = ["selector", "all_namespaces"])]
    names: Vec<String>,
    /// Every release in the namespace
    #[arg(long, conflicts_with = "names")]
    all: bool,
    #[command(flatten)]
    scope: ScopeArgs,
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

    /// The named releases, or those in scope that `is_concerned` accepts.
    pub async fn releases(
        &self,
        cluster: &Cluster,
        is_concerned: impl Fn(&Object) -> bool,
    ) -> anyhow::Result<Vec<Object>> {
        if self.names.is_empty() {
            let scope = self.scope.scope(cluster);
            let keep = |object| Some(object).filter(&is_concerned);
            return Ok(retried(|| cluster.select(Kind::HelmRelease, &scope, keep)).await?);
        }
        let mut releases = Vec::new();
        for name in &self.names {
            releases.push(self.scope.namespace.release(cluster, name).await?);
        }
        Ok(releases)
    }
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
    result: State,
    /// The field managers that hold it now.
    holders: Vec<String>,
    detail: Option<String>,
}

impl Row {
    pub fn new(release: &Object, result: State, detail: Option<String>) -> Self {
        let holders = release.holders().into_iter().map(str::to_owned).collect();
        Self { release: release.id.clone(), result, holders, detail }
    }

    fn words(&self) -> String {
        let holders: Vec<_> =
            self.holders.iter().map(|holder| Hold::name_of(holder).unwrap_or(holder)).collect();
        match self.result {
            State::Suspended => "suspended".to_owned(),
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

/// Handles each release, a few at a time, and reports. Exit 1 if one needs attention.
pub async fn report<T, F: Future<Output = Row>>(
    releases: impl Stream<Item = T>,
    handle: impl FnMut(T) -> F,
    format: &WriterArgs,
) -> anyhow::Result<Exit> {
    let rows = releases.map(handle).buffered(CONCURRENCY).inspect(|row| {
        if !format.is_json() {
            output::say(format!("{} {}", row.release, row.words()));
            let lines = row.detail.iter().flat_map(|detail| detail.lines());
            lines.for_each(|line| output::say(format!("  {line}")));
        }
    });
    let rows: Vec<Row> = rows.collect().await;
    let (summary, dry_run) = (summary(&rows), format.dry_run);
    if format.is_json() {
        output::json(
            &serde_json::json!({"releases": rows, "summary": summary, "dryRun": dry_run}),
        )?;
    } else {
        output::say(if dry_run { format!("{summary} (dry run)") } else { summary });
    }
    use State::{Gone, NotHeld, Resumed, StillHeld, Suspended};
    let is_fine =
        |row: &Row| matches!(row.result, Suspended | Resumed | StillHeld | NotHeld | Gone);
    Ok(Exit::success_if(rows.iter().all(is_fine)))
}

fn summary(rows: &[Row]) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    rows.iter().for_each(|row| *counts.entry((row.result, row.words())).or_default() += 1);
    let parts: Vec<_> =
        counts.iter().map(|((_, words), count)| format!("{count} {words}")).collect();
    if parts.is_empty() { "no release matched".to_owned() } else { parts.join(", ") }
}
