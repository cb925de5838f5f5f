//! Removes a HelmRelease or a Kustomization, and keeps its workloads.

use std::time::Duration;

use helmfence_core::forecast::{self, ClusterState, Event, Forecast, Lookup, forecast};
use helmfence_core::prelude::*;
use helmfence_core::rules::advice::{self};
use helmfence_core::steps::abandon::is_held;

use super::idle::{self, Idle};
use super::{Error, Plan, Writer};
use crate::ClusterReader;
use crate::actions::Ended;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Abandoned,
    /// Flux removed workloads before it stopped, or may have. This says what is known.
    Lost(String),
    /// Flux had not been seen to stop within the time. The hold stays.
    StillActing,
}

/// Takes the hold, waits up to `limit` until Flux has stopped, checks what is left, and only then
/// removes the HelmRelease. With no limit it does not wait.
pub async fn run(
    writer: &Writer,
    mut plan: Plan,
    limit: Option<Duration>,
) -> Result<Ended<Outcome>, Error> {
    let (release, before) = (&plan.release.clone(), &plan.state.clone());
    writer.require_override(&release.id).await?;
    let hold =
        |release: &Object| Ok(writer.step(&mut plan.terms, release)?.filter(|_| !is_held(release)));
    let idle = match (writer.converge(release.clone(), hold).await?, limit) {
        (Some(held), Some(limit)) => idle::wait(writer, held, limit).await?,
        (Some(held), None) => Idle::Reached(held.into()),
        (None, _) => Idle::Gone(None),
    };
    let (last, is_gone) = match idle {
        Idle::Reached(last) => (Some(last), false),
        Idle::Gone(last) => (last, true),
        Idle::TimedOut(last) => {
            return Ok(Ended { outcome: Outcome::StillActing, finalizers: last.finalizers });
        }
    };
    let loss = loss(writer, release, before, last.as_deref()).await;
    let last = last.filter(|_| !is_gone).map(|last| *last);
    // A live release that Flux has just uninstalled stays held: resuming it installs it again.
    let left = match last {
        Some(last) if loss.is_none() || last.is_terminating() => {
            writer.converge(last, |release| writer.step(&mut plan.terms, release)).await?
        }
        last => last,
    };
    let finalizers = left.map(|release| release.finalizers).unwrap_or_default();
    Ok(Ended { outcome: loss.map_or(Outcome::Abandoned, Outcome::Lost), finalizers })
}

/// What Flux has removed of a release since `before`, in a sentence. `now` is `None` if the
/// HelmRelease went unseen.
pub async fn loss(
    writer: &Writer,
    release: &Object,
    before: &ClusterState,
    now: Option<&Object>,
) -> Option<String> {
    let Forecast { outcome, objects, target, .. } =
        forecast(release, Event::Uninstall, &writer.policy, before);
    if outcome == forecast::Outcome::Nothing || !release.is_release() {
        return None;
    }
    let reader = ClusterReader::new(&writer.cluster);
    let (left, mut gone) = reader.look_again(objects.iter().flatten()).await;
    let is_nothing = |now| {
        forecast(now, Event::Uninstall, &writer.policy, before).outcome
            == forecast::Outcome::Nothing
    };
    let is_uninstalled = now.is_some_and(is_nothing)
        || (before.record.found().is_some() && reader.record(release).await == Lookup::Missing);
    // An upgrade that has run to its end removes what its chart no longer has.
    gone.retain(|object| is_uninstalled || release.is_terminating() || object.id.kind.is_volume());
    if !gone.is_empty() {
        let gone = forecast::list(&gone);
        Some(format!("Flux has removed {} of Helm release {target}.", clean(&gone)))
    } else if is_uninstalled {
        Some(format!("Flux has uninstalled Helm release {target}."))
    } else {
        let words =
            format!("The HelmRelease went meanwhile, so the workloads of {target} may be gone.");
        (now.is_none() && left.is_empty()).then_some(words)
    }
}

/// For [`Outcome::StillActing`], each after a line break.
pub fn remedies_while_acting(release: &Object, policy: &Policy) -> String {
    let restart = policy.helm_controllers.first().filter(|_| release.is_release()).map(|account| {
        let command = format!("kubectl delete pod -n {} -l app=helm-controller", account.namespace);
        format!("\nTo stop the attempt, by restarting helm-controller: {command}")
    });
    let controller = if release.is_release() { "helm" } else { "kustomize" };
    format!(
        "{}\nTo go on without waiting, if you know that {controller}-controller is not running: {} --no-wait",
        restart.unwrap_or_default(),
        advice::abandon(&release.id).command
    )
}
