//! `helmfence abandon`: the decision that keeps the workloads.

use std::time::Duration;

use helmfence_cluster::actions::Plan;
use helmfence_cluster::actions::abandon::{self, Outcome};
use helmfence_core::forecast;
use helmfence_core::policy::parse_duration;
use helmfence_core::steps::Action;

use crate::cli::decision::{self, Decision};
use crate::prelude::*;

/// Remove HelmReleases or Kustomizations, and keep their workloads
///
/// It works on a live or protected release, a held delete and a failing uninstall, and prints the names that
/// adopt the workloads again. Where Flux may be at work on the release, it waits until that is over
/// and checks what is left. It needs the override verb.
#[derive(clap::Args)]
pub struct Args {
    /// HelmReleases as NAME or NAMESPACE/NAME, and Kustomizations as ks/NAME
    #[arg(value_name = "NAME", required = true)]
    names: Vec<String>,
    #[command(flatten)]
    decision: Decision,
    /// Why, for the audit record
    #[arg(long, value_name = "TEXT", value_parser = decision::reason)]
    reason: String,
    /// How long to wait for Flux to stop
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = parse_duration)]
    timeout: Duration,
    /// Do not wait, because helm-controller is not running
    #[arg(long, conflicts_with = "timeout")]
    no_wait: bool,
}

pub async fn run(args: Args) -> Result<Exit> {
    let Args { names, decision, reason, .. } = &args;
    let (writer, mut plans, _) = decision.open(Action::Abandon(reason.clone()), names).await?;
    // A parent that stayed a moment longer could create its child again.
    let graph = Graph::new(plans.iter().map(|plan| plan.release.clone()));
    plans.sort_by_cached_key(|plan| graph.above(&plan.release.id).len());
    for plan in &plans {
        let mut lines = vec![format!("{:#} will be removed. {}", plan.release.id, kept(plan))];
        lines.extend(
            (Graph::unknown().protects(&plan.release, &writer.policy) && !plan.is_waived)
                .then(|| "This lifts its protection.".to_owned()),
        );
        decision.show(&writer, plan, &lines).await?;
    }
    let all = plans.iter().map(|plan| plan.release.id.label()).join(", ");
    if !decision.confirm(&format!("Abandon {all}?"))? {
        return Ok(Exit::Success);
    }
    for plan in &plans {
        writer.require_override(&plan.release.id).await?;
    }
    let mut is_done = true;
    for plan in &plans {
        is_done &= abandon_one(&args, &writer, plan).await?;
    }
    Ok(Exit::success_if(is_done))
}

async fn abandon_one(args: &Args, writer: &Writer, plan: &Plan) -> Result<bool> {
    let Args { decision, timeout, no_wait, .. } = args;
    let (release, target) = (&plan.release, &plan.forecast.target);
    let is_installed = release.is_release() && plan.forecast.outcome != forecast::Outcome::Nothing;
    let report = abandon::run(writer, plan.clone(), (!no_wait).then_some(*timeout)).await?;
    let (outcome, message) = match &report.outcome {
        Outcome::Abandoned => ("abandoned", format!("Abandoned {}.", release.id.label())),
        Outcome::Lost(loss) => ("lost", format!("NOT kept: {loss}")),
        Outcome::StillActing => ("timed-out", still_acting(release, &writer.policy, *timeout)),
    };
    decision.report(release, outcome, &message, &report.finalizers)?;
    if is_installed && report.outcome == Outcome::Abandoned && plan.state.claimant().is_none() {
        decision.say("A HelmRelease with these in its spec adopts the workloads again:");
        target.fields().iter().for_each(|field| decision.say(&format!("  {field}")));
    }
    Ok(report.outcome == Outcome::Abandoned)
}

fn kept(Plan { release, state, forecast, .. }: &Plan) -> String {
    let target = release.target();
    let namespace = &target.target_namespace;
    if !release.is_release() {
        "What it has applied and not yet pruned stays, with no owner.".to_owned()
    } else if forecast.outcome == forecast::Outcome::Nothing {
        "It has nothing installed.".to_owned()
    } else if state.terminating_namespaces.contains(namespace) && release.is_installed_in(namespace)
    {
        format!(
            "Namespace {namespace} is being deleted, and destroys the workloads and volume claims of Helm release {target} in it all the same."
        )
    } else if let Some(other) = state.claimant() {
        format!("Helm release {target} stays, and HelmRelease {other} goes on managing it.")
    } else if release.is_terminating() && !release.is_suspended() && !release.flux_finished_delete()
    {
        format!(
            "Its uninstall has begun; what is left of Helm release {target} stays, with no owner."
        )
    } else {
        format!("Helm release {target} stays, with no owner.")
    }
}

fn still_acting(release: &Object, policy: &Policy, timeout: Duration) -> String {
    format!(
        "NOT abandoned yet: Flux has not been seen to stop within {timeout:?}, and an action that it \
         has begun can still remove the workloads. The hold stays. Run this again to go on waiting.{}",
        abandon::remedies_while_acting(release, policy)
    )
}
