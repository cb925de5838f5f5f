//! Stops the controller, so that it sets no fence behind the sweep.

use std::time::Duration;

use helmfence_cluster::deployments::Workload;
use tokio::time::{Instant, sleep_until};

use super::Hook;
use super::schedule::{SHORTEST_CALL, next_look};
use crate::prelude::*;

/// What the kubelet may take, beyond the grace period, to kill a pod and say so.
const KILL_MARGIN: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Controller {
    Gone,
    MayStillRun,
}

impl Hook<'_> {
    pub(super) async fn stop(&self, id: &ObjectId) -> Result<Controller, String> {
        let (cluster, ObjectId { namespace, name, .. }) = (&self.writer.cluster, id);
        let could_not = |verb| {
            move |error| format!("could not {verb} the {name} Deployment in {namespace}: {error}")
        };
        let absent = || {
            self.report.say(format!("no {name} Deployment in {namespace}; nothing to stop"));
            Ok(Controller::Gone)
        };
        let read = self.schedule.retry(|| cluster.workload(id)).await;
        let Some(workload) = read.map_err(could_not("read"))? else { return absent() };
        if self.writer.dry_run {
            self.report.scaled(id, workload.replicas);
            return Ok(Controller::Gone);
        }
        if !self.schedule.retry(|| cluster.scale_to_zero(id)).await.map_err(could_not("scale"))? {
            return absent();
        }
        self.report.scaled(id, workload.replicas);
        Ok(self.wait_for_pods(name, &workload).await)
    }

    async fn wait_for_pods(&self, name: &str, workload: &Workload) -> Controller {
        let wait = self.pod_wait.unwrap_or(workload.grace_period.saturating_add(KILL_MARGIN));
        let now = Instant::now();
        let end = now + wait.min(self.schedule.window_end.saturating_duration_since(now));
        let mut has_failed = false;
        let last_look = loop {
            let left = end.saturating_duration_since(Instant::now()).max(SHORTEST_CALL);
            let cluster = self.writer.cluster.with_timeout(left.min(self.schedule.call_timeout()));
            let look = cluster.pods_of(workload).await;
            if look.as_ref().is_ok_and(Vec::is_empty) || Instant::now() >= end {
                break look;
            }
            let failure = look.as_ref().err();
            has_failed |= failure.is_some();
            let is_too_soon = next_look(Duration::ZERO, failure) > end;
            sleep_until(next_look(self.schedule.poll_interval(), failure).min(end)).await;
            if is_too_soon {
                break look;
            }
        };
        match last_look {
            Ok(pods) if pods.is_empty() => {
                if has_failed {
                    self.report
                        .say(format!("the wait for {name} pods to go failed, but none is left"));
                }
                return Controller::Gone;
            }
            Ok(pods) => self.report.say(format!(
                "{name} pods are still running, sweeping anyway: pod/{}",
                pods.join(" pod/")
            )),
            Err(error) => {
                self.report.explain(format!("listing {name} pods: {error}"));
                self.report.say(format!(
                    "could not tell whether {name} pods are still running; sweeping anyway"
                ));
            }
        }
        Controller::MayStillRun
    }
}
