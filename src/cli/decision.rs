//! What `uninstall` and `abandon` share: saying what will happen, asking, and reporting.

use serde::Serialize;

use super::args::{NamespaceArgs, WriterArgs};
use super::output;
use crate::actions::{Action, Plan, Writer};
use crate::cluster::{self, Surveyor, retried};
use crate::kinds::helmrelease::HelmTarget;
use crate::object::{Object, ObjectId};
use crate::rules::advice;

const LONGEST_REASON: usize = 1000;

/// Reads `--reason`, which goes into annotations, records and refusals.
pub fn reason(text: &str) -> Result<String, String> {
    match text.trim() {
        "" => Err("say why in a few words".to_owned()),
        text if text.len() > LONGEST_REASON => {
            Err(format!("keep it within {LONGEST_REASON} bytes"))
        }
        text => Ok(text.to_owned()),
    }
}

#[derive(clap::Args)]
pub struct Decision {
    /// The HelmRelease, as NAME or NAMESPACE/NAME
    name: String,
    #[command(flatten)]
    namespace: NamespaceArgs,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    writer: WriterArgs,
}

#[derive(Serialize)]
struct Report<'a> {
    release: &'a ObjectId,
    outcome: &'a str,
    message: &'a str,
    #[serde(flatten)]
    target: HelmTarget,
    /// The holders whose suspension this ends.
    holders: Vec<&'a str>,
    /// The finalizers that still keep the HelmRelease.
    finalizers: &'a [String],
}

impl Decision {
    /// Gives the plan, and what could not be read for it.
    pub async fn open(&self, action: Action) -> anyhow::Result<(Writer, Plan, Vec<String>)> {
        let writer = self.writer.connect().await?;
        let release = self.namespace.release(&writer.cluster, &self.name).await?;
        let surveyor = Surveyor::new(&writer.cluster);
        let plan = Plan::make(action, release, &writer.policy, &surveyor).await;
        let unseen = surveyor.unseen();
        Ok((writer, plan, unseen))
    }

    /// Shows what will happen and asks. `false` for a dry run, which ends here.
    pub async fn confirm(
        &self,
        writer: &Writer,
        plan: &Plan,
        lines: &[String],
        question: &str,
    ) -> anyhow::Result<bool> {
        let release = &plan.release;
        lines.iter().for_each(|line| self.say(line));
        plan.forecast.running.iter().for_each(|running| self.say(&running.describe()));
        if release.is_suspended() {
            self.say(&format!("This ends the suspension by {}.", release.describe_holders()));
        }
        if let Some(parent) = release.kustomization().filter(ObjectId::is_well_formed) {
            let found = retried(|| writer.cluster.read(&parent)).await;
            self.say(&format!("The Kustomization {parent} {}", recreation(release, found)));
        }
        if self.writer.dry_run {
            self.report(release, "dry-run", "Nothing was changed (dry run).", &[])?;
            return Ok(false);
        }
        output::confirm(question, self.yes).map(|()| true)
    }

    /// Text from the cluster in `message` must be cleaned, because its lines are printed as lines.
    pub fn report(
        &self,
        release: &Object,
        outcome: &str,
        message: &str,
        finalizers: &[String],
    ) -> std::io::Result<()> {
        if self.writer.is_json() {
            let (target, holders) = (release.target(), release.holders().into_iter().collect());
            let release = &release.id;
            return output::json(&Report {
                release,
                outcome,
                message,
                target,
                holders,
                finalizers,
            });
        }
        message.lines().for_each(output::say);
        if !finalizers.is_empty() {
            output::say(format!("The HelmRelease is still kept by {}.", finalizers.join(", ")));
            output::say(advice::explain(&release.id));
        }
        Ok(())
    }

    /// Words for a person, kept off stdout where that carries JSON.
    pub fn say(&self, line: &str) {
        if self.writer.is_json() { output::note(line) } else { output::say(line) }
    }
}

fn recreation(release: &Object, parent: Result<Option<Object>, cluster::Error>) -> &'static str {
    match parent {
        Err(_) => "could not be read, and may create it again.",
        Ok(None) => "no longer exists, and will not create it again.",
        Ok(Some(parent)) if parent.is_terminating() => {
            "is being deleted, and will not create it again."
        }
        Ok(Some(parent))
            if parent.status.inventory.as_ref().is_some_and(|it| !it.lists(&release.id)) =>
        {
            "no longer applies it, and will not create it again."
        }
        Ok(Some(parent)) if parent.is_suspended() => {
            "is suspended. Once it is resumed it creates it again, unless it is gone from its source."
        }
        Ok(Some(_)) => "will create it again, unless it is gone from its source.",
    }
}
