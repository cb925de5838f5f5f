//! Deletes a namespace at the end of a teardown.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{bail, ensure};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Namespace;

use super::{Deletion, Run, Subject, Teardown};
use crate::cluster::{Surveyor, left_in};
use crate::kinds::Kind;
use crate::object::{Object, ObjectId};
use crate::ordering::plan::{Plan, Problem, ProblemKind, hazards};
use crate::policy::Policy;
use crate::rules::{Case, Facts, Identity, Phase, Write, advice, judge, some_of_any_kind};

const POLL_INTERVAL: Duration = Duration::from_millis(500);

impl Teardown {
    pub(super) async fn delete_namespace(
        &self,
        run: Run<'_>,
        name: &str,
    ) -> anyhow::Result<Deletion> {
        let cluster = &run.writer.cluster;
        let read = || cluster.get::<Namespace>(None, name);
        match read().await? {
            None => return Ok(Deletion::AlreadyGone),
            Some(namespace) if namespace.metadata.deletion_timestamp.is_some() => {}
            Some(_) => {
                self.check_unused(run, name).await?;
                cluster.delete_namespace(name).await?;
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
        let id = ObjectId::new(Kind::Namespace, "", name);
        let protection = protection(
            &id,
            &Surveyor::new(&run.writer.cluster),
            &run.writer.policy,
            &BTreeSet::new(),
        )
        .await;
        let dependents = problems.iter().filter_map(|problem| problem.release.clone()).collect();
        let case = Case {
            policy: &run.writer.policy,
            write: Write::Delete(&Object { id, ..Object::default() }),
            writer: Identity { user: &run.writer.user, field_manager: None },
            now: Timestamp::now(),
            facts: &Facts { dependents, ..Facts::default() },
        };
        // Where the rules would only warn, a teardown stops all the same.
        let refusal = judge(Phase::Validate, &case).refusal;
        refusal
            .or(protection.or(problems.pop()).map(|problem| problem.message))
            .map_or(Ok(()), |why| bail!(why))
    }
}

/// For a namespace, a claim or a CRD that is protected, or has something protected that is not `planned`.
pub(super) async fn protection(
    id: &ObjectId,
    surveyor: &Surveyor<'_>,
    policy: &Policy,
    planned: &BTreeSet<ObjectId>,
) -> Option<Problem> {
    let seen = surveyor.read(id).await;
    let object =
        seen.found().map_or(Object { id: id.clone(), ..Object::default() }, |it| (**it).clone());
    let mut protected = surveyor.losses(&object, policy).await.protected;
    protected.retain(|it| !planned.contains(it));
    let (words, first) = match protected.first() {
        _ if policy.protects(&object) => ("is protected.".to_owned(), id),
        first => (format!("has what is protected: {}.", some_of_any_kind(&protected)), first?),
    };
    Some(
        Problem::about(id, ProblemKind::Protected, words)
            .refusing(advice::unprotect(first).to_string()),
    )
}
