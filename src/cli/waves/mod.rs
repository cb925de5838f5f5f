//! What `teardown` and `rollout` share: their flags, and the course from plan to summary.

pub mod event;
mod files;
mod progress;
pub mod run;
pub mod targets;
pub mod wait;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use event::{Event, KustomizationPlan, Summary};
use helmfence_core::ordering::{Plan, PlanError, Problem, Steps};
use helmfence_core::policy::parse_duration;
use progress::Progress;
use run::Run;
use targets::{Selection, Targets};

use super::args::{ScopeArgs, WriterArgs};
use super::names::Names;
use super::{input, output};
use crate::prelude::*;

#[derive(Debug, clap::Args)]
pub struct WaveArgs {
    /// HelmReleases, as NAME or NAMESPACE/NAME. A teardown also takes Kustomizations, as ks/NAME
    #[arg(
        value_name = "NAME",
        value_parser = NonEmptyStringValueParser::new(),
        conflicts_with_all = ["all_namespaces", "selector", "filename"]
    )]
    names: Vec<String>,
    #[command(flatten)]
    pub scope: ScopeArgs,
    /// The HelmReleases in a file, in a directory's files, or in standard input for -
    #[arg(short, long, value_name = "PATH", conflicts_with_all = ["all_namespaces", "selector"])]
    filename: Vec<PathBuf>,
    /// Group releases by label, as the rollingSync steps of an Argo CD ApplicationSet do
    #[arg(long, value_name = "FILE")]
    steps: Option<PathBuf>,
    /// How long to wait for each release
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = parse_timeout)]
    timeout: Duration,
    /// Print the plan as a Mermaid flowchart, and change nothing
    #[arg(long, conflicts_with = "output")]
    graph: bool,
    #[command(flatten)]
    writer: WriterArgs,
}

fn parse_timeout(text: &str) -> Result<Duration, String> {
    Some(parse_duration(text)?).filter(|it| !it.is_zero()).ok_or("it must be more than 0".into())
}

/// What was read before planning.
pub struct Inputs {
    pub writer: Writer,
    pub steps: Option<Steps>,
    /// About the files.
    notes: Vec<Problem>,
}

/// What only one of the two commands has.
#[derive(Default)]
pub struct Extras {
    pub delete_namespace: Option<String>,
    pub kustomizations: Vec<KustomizationPlan>,
    /// Printed after the plan.
    pub remarks: Vec<String>,
    pub keeps_going: bool,
}

impl WaveArgs {
    pub async fn read(&self) -> Result<(Inputs, Targets)> {
        self.scope.refuse_empty_selector()?;
        let namespace = &self.scope.namespace;
        let read_steps = |path: &PathBuf| {
            Steps::parse(&input::text(path)?).map_err(|cause| input::bad_file(path, cause))
        };
        let steps = self.steps.as_ref().map(read_steps).transpose()?;
        let mut notes = Vec::new();
        let documents = files::read(&self.filename, &mut notes)?;
        let writer = self.writer.connect().await?;
        let selection = if self.filename.is_empty() {
            self.selection(&writer.cluster).await?
        } else {
            let default = namespace.or_default(&writer.cluster);
            let is_given = namespace.namespace.is_some();
            Selection::Manifests(files::manifests(documents, default, is_given, &mut notes)?)
        };
        let targets =
            Targets::take(&writer.cluster, selection).await.map_err(|error| {
                match error.code() {
                    Some(http::StatusCode::BAD_REQUEST) => bad_input(error),
                    _ => error.into(),
                }
            })?;
        Ok((Inputs { writer, steps, notes }, targets))
    }

    async fn selection(&self, cluster: &Cluster) -> Result<Selection> {
        if self.names.is_empty() {
            return Ok(Selection::Scope(self.scope.scope(cluster)));
        }
        let (names, mut ids) =
            (Names::new(cluster, &self.scope.namespace, RECONCILED), BTreeSet::new());
        for name in &self.names {
            ids.extend(names.ids(name)?);
        }
        Ok(Selection::Names(ids))
    }

    /// Shows the plan and, unless that is all, has `work` run it and ends with the summary.
    pub async fn carry_out(
        &self,
        inputs: &Inputs,
        plan: Result<Plan>,
        extras: Extras,
        work: impl AsyncFnOnce(Run<'_>, &Plan, &mut Summary) -> Result<bool>,
    ) -> Result<Exit> {
        let mut plan = plan.map_err(|it| if it.is::<PlanError>() { bad_input(it) } else { it })?;
        plan.problems.extend_from_slice(&inputs.notes);
        plan.problems.sort_by_key(|problem| problem.blocking);
        if self.graph {
            plan.mermaid().into_iter().for_each(output::say);
            plan.problems.iter().map(progress::problem_line).for_each(output::note);
            return Ok(Exit::success_if(!plan.is_refused()));
        }
        let progress = Progress::new(self.writer.is_json());
        let waves = plan.waves.iter().map(|wave| wave.releases.clone()).collect();
        let Extras { delete_namespace, kustomizations, remarks, keeps_going } = extras;
        let problems = plan.problems.clone();
        progress.show(Event::Plan { waves, problems, delete_namespace, kustomizations });
        remarks.iter().for_each(|line| self.writer.common.output.say(line));
        if self.writer.dry_run {
            return Ok(Exit::success_if(!plan.is_refused()));
        }
        let mut summary = Summary::before(&plan);
        let result = if plan.is_refused() {
            Err(anyhow::anyhow!("the plan is refused, and nothing was changed"))
        } else {
            let emit = &|event| progress.show(event);
            let run = Run { writer: &inputs.writer, timeout: self.timeout, keeps_going, emit };
            work(run, &plan, &mut summary).await
        };
        summary.ok = matches!(result, Ok(true));
        progress.show(Event::Summary(summary));
        result.map(Exit::success_if)
    }
}
