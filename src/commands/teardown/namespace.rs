//! Deletes a namespace at the end of a teardown.

use std::collections::BTreeSet;
use std::time::Duration;

use helmfence_cluster::left_in;
use helmfence_core::ordering::{Problem, ProblemKind, hazards};
use k8s_openapi::api::core::v1::Namespace;

use super::run::Teardown;
use crate::cli::waves::event::{Deletion, Subject};
use crate::cli::waves::run::Run;
use crate::prelude::*;

const POLL_INTERVAL: Duration = Duration::from_millis(500);

impl Teardown {
    pub async fn delete_namespace(&self, run: Run<'_>, name: &str) -> Result<Deletion> {
        let cluster = &run.writer.cluster;
        let read = || cluster.get::<Namespace>(None, name);
        match read().await? {
            None => return Ok(Deletion::AlreadyGone),
            Some(namespace) if namespace.metadata.deletion_timestamp.is_some() => {}
            Some(namespace) => {
                self.check_unused(run, name).await?;
                cluster.delete_typed(&namespace, false).await?;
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

    /// What `--unprotect` covers besides releases: the objects in the plan that only the policy protects.
    pub fn unprotected_objects(&self) -> impl Iterator<Item = ObjectId> {
        let planned = self.kustomizations.iter().flat_map(|it| &it.deletes);
        planned
            .filter(|it| self.consent.unprotect && it.protect_label().is_none())
            .map(|it| it.id.clone())
    }

    /// A release may have arrived while the waves ran.
    async fn check_unused(&self, run: Run<'_>, name: &str) -> Result<()> {
        let (reader, policy) = (run.writer.reader(), &run.writer.policy);
        let id = ObjectId::of_namespace(name);
        let graph = reader.graph(&id).await;
        let graph = graph.with_context(|| format!("cannot read {}", reader.unseen().join("; ")))?;
        let own = reader.read(&id).await.known().flatten().unwrap_or(id.into());
        let in_use = hazards::of_namespace(name, &BTreeSet::new(), &graph, policy, self.consent);
        let mut problems =
            protection(&own, &reader, policy, &BTreeSet::new()).await.into_iter().chain(in_use);
        problems.find(|it| it.blocking).map_or(Ok(()), |it| bail!(it.message))
    }
}

/// For an object that is protected, or would take something protected that is not `planned`.
pub async fn protection(
    object: &Object,
    reader: &ClusterReader<'_>,
    policy: &Policy,
    planned: &BTreeSet<ObjectId>,
) -> Option<Problem> {
    let problem = |words| ProblemKind::Protected.about(&object.id, words);
    if (object.protect_label().is_some() || !planned.contains(&object.id))
        && reader.protects(object, policy).await
    {
        let remedy = match object.protect_label() {
            Some(_) => advice::unprotect(&object.id).to_string(),
            None => "Pass --unprotect to lift that.".to_owned(),
        };
        return Some(problem("is protected.".to_owned()).refusing(remedy));
    }
    let Some(mut impact) = reader.impact(object, policy).await else {
        let words =
            format!("may have something protected. Not checked: {}.", reader.unseen().join("; "));
        return Some(problem(words).refusing("Run this again as somebody who may list that."));
    };
    impact.losses.retain(|it| it.protected_by.as_ref().is_some_and(|by| !planned.contains(by)));
    let advice = advice::unprotect(impact.protectors().next()?).to_string();
    Some(
        problem(format!("has what is protected: {}.", some_of(&impact.protected())))
            .refusing(advice),
    )
}
