//! `helmfence uninstall`: the decision that destroys the workloads.

use std::time::Duration;

use anyhow::{Context, bail};

use super::decision::Decision;
use super::exit::Exit;
use crate::cluster::{Scope, Surveyor, retried};
use crate::fence::Author;
use crate::fence::uninstall::{self, Outcome};
use crate::forecast::{self, Event, forecast};
use crate::helmrelease::Release;
use crate::policy::parse_duration;
use crate::rules::advice;
use crate::text::clean;

/// Delete a release, suspended or not, and have Flux uninstall it
///
/// It waits for the uninstall, and looks at the objects to report what really happened. It refuses
/// where Flux would destroy what others have, or would uninstall in the wrong namespace. A suspended release needs the
/// override verb.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    decision: Decision,
    /// How long to wait for Flux
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = parse_duration)]
    timeout: Duration,
}

pub async fn run(Args { decision, timeout }: Args) -> anyhow::Result<Exit> {
    let (author, release) = decision.open().await?;
    let (id, target) = (&release.id, release.target());
    let surveyor = Surveyor::new(&author.cluster);
    let around = surveyor.around(&release).await;
    let forecast = forecast(&release, Event::Uninstall, &author.policy, &around);
    if release.is_installed() {
        refuse_if_claimed(&author, &release, &decision).await?;
    }
    if let Some((why, advice)) = uninstall::refusal(&release, &forecast) {
        bail!("HelmRelease {id} {} Nothing was changed.\n{advice}", clean(&why));
    }
    let why_skipped = forecast.skip(&around);
    let mut plan = vec![match &why_skipped {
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
    plan.extend(forecast.objects_in_words());
    plan.extend(forecast.running.map(|running| running.describe()));
    plan.extend(surveyor.unseen().iter().map(|gap| format!("Not checked: {gap}")));
    if !decision.confirm(&release, &plan, &format!("Uninstall {id}?"))? {
        return Ok(Exit::Success);
    }
    let report = uninstall::run(&author, &release, &forecast, timeout).await?;
    let leftovers = advice::find_orphans(&target);
    let (outcome, message) = match &report.outcome {
        Outcome::Uninstalled => ("uninstalled", format!("Uninstalled Helm release {target}.")),
        Outcome::NothingInstalled => ("nothing-installed", format!("Deleted {id}.")),
        Outcome::StorageWasGone => (
            "storage-gone",
            format!(
                "NOT uninstalled: Helm's record of {target} was gone, so Flux removed nothing. {leftovers}"
            ),
        ),
        Outcome::Skipped => {
            let why = why_skipped
                .as_deref()
                .unwrap_or("a kubeconfig or a ServiceAccount was missing, as far as can be told");
            (
                "skipped",
                format!("NOT uninstalled: Flux skipped {target}, because {why}. {leftovers}"),
            )
        }
        Outcome::Incomplete(left) => (
            "incomplete",
            format!(
                "Flux reports that it has uninstalled {target}, but left {}. {leftovers}",
                forecast::list(left)
            ),
        ),
        Outcome::Unknown => (
            "unknown",
            format!(
                "{id} is gone, but whether {target} was uninstalled could not be seen. {leftovers}"
            ),
        ),
        Outcome::Failed(failure) => (
            "failed",
            format!(
                "The uninstall has not finished: {}. {} Flux keeps trying. {}",
                failure.message,
                failure.objects_in_words(),
                advice::explain(id)
            ),
        ),
        Outcome::TimedOut => (
            "timed-out",
            format!("Flux has not finished within {timeout:?}. Run this again to go on waiting."),
        ),
    };
    decision.report(&release, outcome, &clean(&message), &report.finalizers)?;
    Ok(Exit::success_if(matches!(report.outcome, Outcome::Uninstalled | Outcome::NothingInstalled)))
}

/// Flux uninstalls by name, so it would destroy what another HelmRelease has adopted.
async fn refuse_if_claimed(
    author: &Author,
    release: &Release,
    decision: &Decision,
) -> anyhow::Result<()> {
    let claimants = async |scope: Scope| {
        retried(|| author.cluster.releases(&scope, |other| release.shares_helm_release_with(other)))
            .await
    };
    let claimants = match claimants(Scope::default()).await {
        Err(error) if error.is_forbidden() => {
            let namespace = &release.id.namespace;
            decision.say(&format!("You may not list all namespaces, so only {namespace} was searched for another claim to this Helm release."));
            claimants(Scope { namespace: Some(namespace.clone()), ..Scope::default() }).await
        }
        listed => listed,
    };
    if let Some(other) =
        claimants.context("cannot tell whether another HelmRelease claims it")?.first()
    {
        bail!(
            "HelmRelease {} claims Helm release {} too, and would lose it. Nothing was changed.\n{}",
            other.id,
            release.target(),
            advice::abandon(&release.id)
        );
    }
    Ok(())
}
