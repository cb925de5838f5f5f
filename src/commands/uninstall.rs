//! `helmfence uninstall`: the decision that destroys the workloads.

use std::time::Duration;

use helmfence_cluster::actions::uninstall::{self, Outcome};
use helmfence_cluster::actions::{Ended, Plan, Refusal};
use helmfence_core::forecast;
use helmfence_core::graph::Impact;
use helmfence_core::policy::parse_duration;
use helmfence_core::steps::Action;

use super::volume::remarks::{accept_removal, before_deleting};
use crate::cli::decision::Decision;
use crate::prelude::*;

/// Delete a release, suspended or not, and have Flux uninstall it
///
/// It waits for the uninstall, and looks at the objects to report what really happened. It refuses
/// a protected release, and where Flux would destroy what others have, or would uninstall in the wrong namespace. A suspended release needs the
/// override verb.
#[derive(clap::Args)]
pub struct Args {
    /// The HelmRelease, as NAME or NAMESPACE/NAME
    name: String,
    /// Lift its protection first, instead of refusing
    #[arg(long)]
    unprotect: bool,
    #[command(flatten)]
    decision: Decision,
    /// How long to wait for Flux
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = parse_duration)]
    timeout: Duration,
}

pub async fn run(Args { name, unprotect, decision, timeout }: Args) -> Result<Exit> {
    let (writer, mut plans, unseen) = decision.open(Action::Uninstall, &[name]).await?;
    let plan = plans.remove(0).unprotecting(unprotect, &writer.policy);
    if !plan.release.is_release() {
        return Err(bad_input(format!(
            "uninstall takes a HelmRelease. {}",
            advice::uninstall(&plan.release.id)
        )));
    }
    let Plan { release, forecast, state, .. } = &plan;
    let (id, target) = (&release.id, &forecast.target);
    if let Some(Refusal { why, advice, .. }) = plan.refusal(&writer.policy) {
        bail!("HelmRelease {id} {} Nothing was changed.\n{advice}", clean(&why));
    }
    let why_skipped = forecast.skip(state);
    let mut lines = vec![match &why_skipped {
        _ if forecast.outcome == forecast::Outcome::Nothing => {
            format!("HelmRelease {id} will be deleted. It has nothing installed.")
        }
        Some(why) => format!(
            "HelmRelease {id} will be deleted, but Flux will NOT uninstall Helm release {target}, because {why}."
        ),
        None => format!(
            "HelmRelease {id} will be deleted, and Helm release {target} uninstalled with its workloads. That cannot be undone."
        ),
    }];
    lines.extend(forecast.objects_in_words());
    lines.extend(plan.impact.iter().flat_map(Impact::stateful_in_words));
    lines.extend(before_deleting(&writer.cluster, &writer.policy, plan.objects_at_risk()).await);
    lines.extend(plan.lifts_protection().then(|| "This lifts its protection.".to_owned()));
    lines.extend(unseen.iter().map(|gap| format!("Not checked: {gap}")));
    decision.show(&writer, &plan, &lines).await?;
    if !decision.confirm(&format!("Uninstall {id}?"))? {
        return Ok(Exit::Success);
    }
    let report = match plan.renew(&writer, &writer.reader()).await? {
        Some(renewed) => {
            accept_removal(&writer.cluster, plan.objects_at_risk()).await;
            uninstall::run(&writer, renewed, timeout).await?
        }
        None => Ended { outcome: Outcome::Unknown, finalizers: Vec::new() },
    };
    let leftovers = advice::find_orphans(target);
    let message = match &report.outcome {
        Outcome::Uninstalled => format!("Uninstalled Helm release {target}."),
        Outcome::NothingInstalled => format!("Deleted {id}."),
        Outcome::StorageGone => format!(
            "NOT uninstalled: Helm's record of {target} was gone, so Flux removed nothing. {leftovers}"
        ),
        Outcome::Skipped => {
            let why = why_skipped.as_deref().unwrap_or(match release.status.latest {
                Some(_) => "a kubeconfig or a ServiceAccount was missing, as far as can be told",
                None => "its status had no history",
            });
            format!("NOT uninstalled: Flux skipped {target}, because {why}. {leftovers}")
        }
        Outcome::Incomplete(left) => {
            let left = forecast::list(left);
            format!("Flux reports that it has uninstalled {target}, but left {left}. {leftovers}")
        }
        Outcome::Unknown => format!(
            "{id} is gone, but whether {target} was uninstalled could not be seen. {leftovers}"
        ),
        Outcome::Failed(why) => format!(
            "The uninstall has not finished: {why} Flux keeps trying. {}",
            advice::explain(id)
        ),
        Outcome::TimedOut => {
            format!("Flux has not finished within {timeout:?}. Run this again to go on waiting.")
        }
    };
    decision.report(release, (&report.outcome).into(), &clean(&message), &report.finalizers)?;
    Ok(Exit::success_if(matches!(report.outcome, Outcome::Uninstalled | Outcome::NothingInstalled)))
}
