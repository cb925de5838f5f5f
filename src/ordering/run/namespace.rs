//! The last act of a teardown: deleting the namespace.

use std::time::Duration;

use anyhow::{bail, ensure};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Namespace;

use super::{Deletion, Event, Run, Subject, Teardown};
use crate::cluster::{left_in, retried};
use crate::kinds::Kind;
use crate::object::{Object, ObjectId};
use crate::ordering::plan::{Plan, hazards};
use crate::rules::{Case, Facts, Identity, Phase, Write, judge};

const POLL_INTERVAL: Duration = Duration::from_millis(500);

impl Teardown {
    /// Whether it is gone.
    pub(super) async fn remove_namespace(&self, run: Run<'_>, name: &str) -> bool {
        let subject = Subject::Namespace(name.to_owned());
        let deleted = self.delete_and_wait(run, name).await;
        let deleted = deleted.map_err(|error| run.failed(subject.clone(), &error));
        deleted.map(|outcome| (run.emit)(Event::Deleted { subject, outcome })).is_ok()
    }

    async fn delete_and_wait(&self, run: Run<'_>, name: &str) -> anyhow::Result<Deletion> {
        let cluster = &run.writer.cluster;
        let read = || retried(|| cluster.get::<Namespace>(None, name));
        match read().await? {
            None => return Ok(Deletion::AlreadyGone),
            Some(namespace) if namespace.metadata.deletion_timestamp.is_some() => {}
            Some(_) => {
                self.check_unused(run, name).await?;
                retried(|| cluster.delete_namespace(name)).await?;
            }
        }
        let mut wait = run.wait(Subject::Namespace(name.to_owned()));
        while let Some(namespace) = read().await? {
            wait.because(
                left_in(namespace).fold("is terminating".into(), |a, b| format!("{a}: {b}")),
            );
            ensure!(!wait.time_left().is_zero(), wait.timed_out());
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        Ok(Deletion::Removed)
    }

    /// A release may have arrived while the waves ran.
    async fn check_unused(&self, run: Run<'_>, name: &str) -> anyhow::Result<()> {
        let live = self.survey.read_again(&run.writer.cluster).await?;
        let mut problems = hazards::of_namespace(name, &Plan::default(), &live, self.consent);
        problems.retain(|problem| problem.blocking);
        let dependents = problems.iter().filter_map(|problem| problem.release.clone()).collect();
        let case = Case {
            policy: &run.writer.policy,
            write: Write::Delete(&Object {
                id: ObjectId::new(Kind::Namespace, "", name),
                ..Object::default()
            }),
            writer: Identity { user: &run.writer.user, field_manager: None },
            now: Timestamp::now(),
            facts: &Facts { dependents, ..Facts::default() },
        };
        // Where the rules would only warn, a teardown stops all the same.
        let refusal = judge(Phase::Validate, &case).refusal;
        refusal.or(problems.pop().map(|problem| problem.message)).map_or(Ok(()), |why| bail!(why))
    }
}
