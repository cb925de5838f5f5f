//! The Kustomizations of a teardown: held before the first wave, and removed after the last.
//!
//! A suspended Kustomization prunes nothing, so this deletes what Flux would have. The Kustomizations
//! go last, because their inventories are what a rerun goes by.

use std::collections::BTreeSet;

use anyhow::{Context, bail, ensure};
use futures::{StreamExt, stream};
use helmfence_cluster::ClusterReader;
use helmfence_cluster::actions::idle::{self, Idle};
use helmfence_cluster::actions::{self, MOST_WRITES};
use helmfence_core::flux::HoldNote;
use helmfence_core::forecast::Lookup;
use helmfence_core::graph::goes_with;
use helmfence_core::ordering::hazards::{self, Consent};
use helmfence_core::ordering::{Problem, ProblemKind};
use helmfence_core::prelude::*;
use helmfence_core::rules::advice;
use helmfence_core::steps::{Action, TEARDOWN_HOLD, Terms, holds};
use helmfence_core::text::some_of_any_kind;
use jiff::Timestamp;

use super::namespace::protection;
use super::run::Teardown;
use crate::cli::waves::event::{Deletion, Event, KustomizationPlan, Subject};
use crate::cli::waves::run::Run;

const READS_AT_ONCE: usize = 8;

/// A Kustomization as the person saw it.
pub struct PrunePlan {
    pub object: Object,
    terms: Terms,
    pub deletes: Vec<Object>,
    leaves: Vec<ObjectId>,
    unreadable: Vec<ObjectId>,
}

impl PrunePlan {
    pub async fn make(
        object: Object,
        consent: Consent,
        reader: &ClusterReader<'_>,
        policy: &Policy,
    ) -> Self {
        let prunes = object.means_to_prune() && !consent.abandons(&object);
        let listed = object.entries().filter(|id| id.is_local() && !RECONCILED.contains(&id.kind));
        let read = async |id: ObjectId| (reader.read_metadata(&id).await, id);
        let found: Vec<_> = stream::iter(listed).map(read).buffered(READS_AT_ONCE).collect().await;
        let (mut deletes, mut leaves, mut unreadable) = (Vec::new(), Vec::new(), Vec::new());
        for (live, id) in found {
            match live {
                Lookup::Missing => {}
                Lookup::Found(live) if prunes && goes_with(&live, &object.id) => deletes.push(live),
                Lookup::Unknown if prunes => unreadable.push(id),
                _ => leaves.push(id),
            }
        }
        Self {
            terms: Terms::new(Action::Prune, &object, policy, false),
            object,
            deletes,
            leaves,
            unreadable,
        }
    }

    pub fn shown(&self) -> KustomizationPlan {
        let deletes = self.deletes.iter().map(|it| it.id.clone()).collect();
        KustomizationPlan {
            kustomization: self.object.id.clone(),
            deletes,
            leaves: self.leaves.clone(),
        }
    }

    pub fn problems(&self, consent: Consent, policy: &Policy) -> Vec<Problem> {
        let (object, id) = (&self.object, &self.object.id);
        let mut problems = Vec::from_iter(hazards::suspension(object, consent));
        if policy.protects(object) {
            problems.push(
                Problem::about(id, ProblemKind::Protected, "is protected.")
                    .refusing_unless(consent.unprotect, "Pass --unprotect to lift that."),
            );
        }
        if object.spec.kube_config.is_some() && object.means_to_prune() {
            let remedy = format!("Let Flux prune it: {}", advice::kubectl("delete", id));
            problems.push(
                Problem::about(
                    id,
                    ProblemKind::Remote,
                    "applies to another cluster, which a teardown cannot reach.",
                )
                .refusing(remedy),
            );
        }
        if !self.unreadable.is_empty() {
            let words =
                format!("has objects that cannot be read: {}.", some_of_any_kind(&self.unreadable));
            problems.push(
                Problem::about(id, ProblemKind::Unreadable, words)
                    .refusing("Run this as somebody who may read and delete them."),
            );
        }
        problems
    }

    /// One that is being deleted applies nothing more, and a hold would cut its prune short.
    async fn hold(&self, run: Run<'_>) -> anyhow::Result<()> {
        let (writer, reason) = (run.writer, Some("helmfence teardown".to_owned()));
        let note = HoldNote {
            reason,
            by: Some(writer.user.clone()),
            since: Some(Timestamp::now()),
            ..HoldNote::default()
        };
        let check = |it: &Object| {
            self.terms
                .check(it, &writer.policy)
                .map_err(|why| actions::Error::changed(&it.id, &why))
        };
        let step = |it: &Object| {
            check(it)
                .map(|()| holds::take(it, TEARDOWN_HOLD, &note).filter(|_| !it.is_terminating()))
        };
        let Some(now) = writer.cluster.read(&self.object.id).await? else {
            return Ok(());
        };
        let Some(held) = writer.converge(now, step).await?.filter(|it| !it.is_terminating()) else {
            return Ok(());
        };
        (run.emit)(Event::Held { kustomization: held.id.clone() });
        match idle::wait(writer, held, run.timeout).await? {
            Idle::Reached(last) => Ok(check(&last)?),
            Idle::Gone(_) => Ok(()),
            Idle::TimedOut(_) => bail!("it is still applying after {:?}", run.timeout),
        }
    }

    async fn remove(&self, run: Run<'_>) -> anyhow::Result<Deletion> {
        let (writer, id) = (run.writer, &self.object.id);
        let mut terms = self.terms.clone();
        let step = |it: &Object| {
            terms.step(it, &writer.policy).map_err(|why| actions::Error::changed(id, &why))
        };
        let Some(now) = writer.cluster.read(id).await? else {
            return Ok(Deletion::AlreadyGone);
        };
        writer.converge(now, step).await?;
        run.wait(Subject::Kustomization(id.clone())).until_gone(&self.object).await?;
        Ok(Deletion::Removed)
    }
}

impl Teardown {
    /// Whether all are held.
    pub async fn hold_kustomizations(&self, run: Run<'_>) -> bool {
        for doomed in &self.kustomizations {
            if let Err(error) = doomed.hold(run).await {
                run.failed(Subject::Kustomization(doomed.object.id.clone()), &error);
                return false;
            }
        }
        true
    }

    /// Whether all are gone. As in Flux's prune, namespaces and CRDs follow the other objects.
    pub async fn remove_kustomizations(&self, run: Run<'_>) -> bool {
        let stage = |id: &ObjectId| match id.kind {
            Kind::Namespace
                if self.kustomizations.iter().any(|it| it.object.id.namespace == id.name) =>
            {
                Stage::OwnNamespaces
            }
            Kind::Namespace => Stage::Namespaces,
            Kind::Crd => Stage::Crds,
            _ => Stage::Objects,
        };
        let reader = ClusterReader::new(&run.writer.cluster);
        for now in [
            Stage::Objects,
            Stage::Namespaces,
            Stage::Crds,
            Stage::Kustomizations,
            Stage::OwnNamespaces,
        ] {
            for doomed in self.kustomizations.iter().rev() {
                for planned in doomed.deletes.iter().filter(|it| stage(&it.id) == now) {
                    let deleted = self.prune(run, &reader, &doomed.object.id, planned).await;
                    if !run.report(Subject::Object(format!("{:#}", planned.id)), deleted) {
                        return false;
                    }
                }
                let subject = Subject::Kustomization(doomed.object.id.clone());
                if now == Stage::Kustomizations && !run.report(subject, doomed.remove(run).await) {
                    return false;
                }
            }
        }
        true
    }

    async fn prune(
        &self,
        run: Run<'_>,
        reader: &ClusterReader<'_>,
        by: &ObjectId,
        planned: &Object,
    ) -> anyhow::Result<Deletion> {
        let (id, unreadable) =
            (&planned.id, || format!("it cannot be read: {}", reader.unseen().join("; ")));
        for _ in 0..MOST_WRITES {
            let Some(live) = reader.read_metadata(id).await.known().with_context(unreadable)?
            else {
                return Ok(Deletion::AlreadyGone);
            };
            let is_same = live.uid == planned.uid && goes_with(&live, by);
            ensure!(
                is_same,
                "it was replaced, taken over or marked to be kept after the plan was made"
            );
            if id.kind == Kind::Namespace {
                return self.delete_namespace(run, &id.name).await;
            }
            // No server need be there to refuse.
            if let Some(problem) =
                protection(&live, reader, &run.writer.policy, &BTreeSet::new()).await
            {
                bail!(problem.message);
            }
            let kind = reader
                .kinds()
                .await
                .and_then(|kinds| kinds.get(&id.kind))
                .with_context(unreadable)?;
            match run.writer.cluster.delete_resource(kind, &live).await {
                Err(error) if error.is_lost_race() => {}
                deleted => return Ok(deleted.map(|()| Deletion::Removed)?),
            }
        }
        Err(actions::Error::Contended(id.clone()).into())
    }

    /// For a run that has stopped.
    pub fn held_kustomizations(&self) -> Option<String> {
        (!self.kustomizations.is_empty()).then(|| {
            format!("The Kustomizations that it has held stay so. To go back: helmfence resume -A --kind=kustomization --hold={TEARDOWN_HOLD}")
        })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Objects,
    Namespaces,
    Crds,
    Kustomizations,
    /// Those that the Kustomizations themselves are in.
    OwnNamespaces,
}
