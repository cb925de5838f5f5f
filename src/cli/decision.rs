//! What `uninstall` and `abandon` share: saying what will happen, asking, and reporting.

use helmfence_cluster::actions::Plan;
use helmfence_core::steps::Action;
use serde_json::json;

use super::args::{NamespaceArgs, WriterArgs};
use super::names::Names;
use super::output;
use crate::prelude::*;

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
    #[command(flatten)]
    namespace: NamespaceArgs,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    writer: WriterArgs,
}

impl Decision {
    /// Gives a plan for each object, and what could not be read for them.
    pub async fn open(
        &self,
        action: Action,
        names: &[String],
    ) -> Result<(Writer, Vec<Plan>, Vec<String>)> {
        let writer = self.writer.connect().await?;
        let objects =
            Names::new(&writer.cluster, &self.namespace, RECONCILED).objects(names).await?;
        let (reader, mut plans) = (writer.reader(), Vec::new());
        for object in objects {
            plans.push(Plan::make(action.clone(), object, &writer.policy, &reader).await);
        }
        let unseen = reader.unseen();
        drop(reader);
        Ok((writer, plans, unseen))
    }

    /// Shows what will happen to one object.
    pub async fn show(
        &self,
        writer: &Writer,
        plan: &Plan,
        lines: &[String],
    ) -> std::io::Result<()> {
        let release = &plan.release;
        lines.iter().for_each(|line| self.say(line));
        plan.forecast.running.iter().for_each(|running| self.say(&running.describe()));
        if release.is_suspended() {
            self.say(&format!("This ends the suspension by {}.", release.describe_holders()));
        }
        if let Some(id) = release.parent() {
            let parent = writer.cluster.read(&id).await;
            let (words, comes_back) = recreation(release, parent);
            self.say(&format!("The {id:#} {words}"));
            // A held delete that Git has again is being undone, which is what the person wants.
            if comes_back && plan.terms.action != Action::Uninstall && !release.is_terminating() {
                order_that_keeps(&release.id).iter().for_each(|line| self.say(line));
            }
        }
        if self.writer.dry_run {
            self.report(release, "dry-run", "Nothing was changed (dry run).", &[])?;
        }
        Ok(())
    }

    /// `false` for a dry run, which ends here.
    pub fn confirm(&self, question: &str) -> Result<bool> {
        if self.writer.dry_run {
            Ok(false)
        } else {
            output::confirm(question, self.yes).map(|()| true)
        }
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
            // `holders` are those whose suspension this ends, and `finalizers` those that still keep it.
            let mut report = json!({
                "release": release.id, "kind": release.id.kind, "outcome": outcome,
                "message": message, "holders": release.holders(), "finalizers": finalizers,
            });
            if release.is_release() {
                json_patch::merge(&mut report, &json!(release.target()));
            }
            return output::json(&report);
        }
        message.lines().for_each(output::say);
        if !finalizers.is_empty() {
            output::say(format!(
                "The {} is still kept by {}.",
                release.id.kind,
                finalizers.join(", ")
            ));
            output::say(advice::explain(&release.id));
        }
        Ok(())
    }

    pub fn say(&self, line: &str) {
        self.writer.common.output.say(line);
    }
}

/// The words that follow the parent's name, and whether it may create the object again.
fn recreation(
    child: &Object,
    parent: Result<Option<Object>, helmfence_cluster::Error>,
) -> (&'static str, bool) {
    let parent = match parent {
        Err(_) => return ("could not be read, and may create it again.", true),
        Ok(None) => return ("no longer exists, and will not create it again.", false),
        Ok(Some(parent)) => parent,
    };
    let is_dropped = parent.status.inventory.as_ref().is_some_and(|it| !it.lists(&child.id))
        || child.is_prune_refused_for(&parent);
    if parent.is_terminating() {
        ("is being deleted, and will not create it again.", false)
    } else if is_dropped {
        ("no longer applies it, and will not create it again.", false)
    } else if parent.is_suspended() {
        (
            "is suspended. Once it is resumed it creates it again, unless it is gone from its source.",
            true,
        )
    } else if parent.is_release() {
        ("has it in its chart, and will create it again at its next upgrade.", true)
    } else {
        ("will create it again, unless it is gone from its source.", true)
    }
}

fn order_that_keeps(id: &ObjectId) -> [String; 3] {
    // A Kustomization gets no fence, and its hold alone makes the prune leave its objects.
    let (effect, last) = match id.kind {
        Kind::HelmRelease => ("uninstall it", "run this command again"),
        _ => ("prune them", "its prune will leave its objects"),
    };
    [
        format!(
            "The new one takes the workloads over, so removing it from Git afterwards will {effect}."
        ),
        format!("To keep them, hold it, commit the removal, and then {last}:"),
        format!("  helmfence suspend {} --hold=leaving-git", id.as_own_arguments()),
    ]
}
