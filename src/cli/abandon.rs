//! `helmfence abandon`: the decision that keeps the workloads.

use std::time::Duration;

use super::decision::{self, Decision};
use super::exit::Exit;
use crate::actions::Action;
use crate::actions::abandon::{self, Outcome};
use crate::forecast::{self, Surroundings};
use crate::object::Object;
use crate::policy::{Policy, parse_duration};

/// Remove a HelmRelease and keep its workloads
///
/// It works on a live release, a held delete and a failing uninstall, and prints the names that
/// adopt the workloads again. Where Flux may be at work on the release, it waits until that is over
/// and checks what is left. It needs the override verb.
#[derive(clap::Args)]
pub struct Args {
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

pub async fn run(Args { decision, reason, timeout, no_wait }: Args) -> anyhow::Result<Exit> {
    let (writer, plan, _) = decision.open(Action::Abandon(reason)).await?;
    let (release, id, target) = (&plan.release, &plan.release.id, &plan.forecast.target);
    let is_installed = plan.forecast.outcome != forecast::Outcome::Nothing;
    let kept = if is_installed {
        kept(release, &plan.around)
    } else {
        "It has nothing installed.".to_owned()
    };
    let lines = [format!("HelmRelease {id} will be removed. {kept}")];
    if !decision.confirm(&writer, &plan, &lines, &format!("Abandon {id}?")).await? {
        return Ok(Exit::Success);
    }
    let report = abandon::run(&writer, plan.clone(), (!no_wait).then_some(timeout)).await?;
    let (outcome, message) = match &report.outcome {
        Outcome::Abandoned => ("abandoned", format!("Abandoned {id}.")),
        Outcome::Lost(loss) => ("lost", format!("NOT kept: {loss}")),
        Outcome::StillActing => ("timed-out", still_acting(release, &writer.policy, timeout)),
    };
    decision.report(release, outcome, &message, &report.finalizers)?;
    if is_installed && report.outcome == Outcome::Abandoned {
        decision.say("A HelmRelease with these in its spec adopts the workloads again:");
        decision.say(&format!("  releaseName: {}", target.release_name));
        decision.say(&format!("  targetNamespace: {}", target.target_namespace));
        decision.say(&format!("  storageNamespace: {}", target.storage_namespace));
    }
    Ok(Exit::success_if(report.outcome == Outcome::Abandoned))
}

fn kept(release: &Object, around: &Surroundings) -> String {
    let target = release.target();
    let namespace = &target.target_namespace;
    if around.terminating_namespaces.contains(namespace) && release.is_installed_in(namespace) {
        format!(
            "Namespace {namespace} is being deleted, and destroys the workloads and volume claims of Helm release {target} in it all the same."
        )
    } else if release.is_terminating() && !release.is_suspended() && !release.is_handled() {
        format!(
            "Its uninstall has begun; what is left of Helm release {target} stays, with no owner."
        )
    } else {
        format!("Helm release {target} stays, with no owner.")
    }
}

fn still_acting(release: &Object, policy: &Policy, timeout: Duration) -> String {
    let headline = format!(
        "NOT abandoned yet: Flux has not been seen to stop within {timeout:?}, and an action that it \
         has begun can still remove the workloads. The hold stays. Run this again to go on waiting."
    );
    let remedies = abandon::remedies_while_acting(release, policy)
        .into_iter()
        .map(|remedy| format!("\n{remedy}"));
    [headline].into_iter().chain(remedies).collect()
}
