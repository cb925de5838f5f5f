//! The Kustomizations of a teardown: held before the first wave, and removed after the last.
//!
//! A suspended Kustomization prunes nothing, so this deletes what Flux would have. The Kustomizations
//! go last, because their inventories are what a rerun goes by.

use helmfence_cluster::actions::idle::{self, Idle};
use helmfence_cluster::actions::{self, MOST_WRITES};
use helmfence_core::flux::HoldNote;
use helmfence_core::graph::goes_with;
use helmfence_core::ordering::hazards::{self, Consent};
use helmfence_core::ordering::{Problem, ProblemKind};
use helmfence_core::steps::{Action, TEARDOWN_HOLD, Terms, holds};
use strum::VariantArray;

use super::namespace::protection;
use super::run::Teardown;
use crate::cli::waves::event::{Deletion, Event, KustomizationPlan, Subject};
use crate::cli::waves::run::Run;
use crate::prelude::*;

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
        let read = async |id: ObjectId| (reader.read_live(&id).await, id);

        let (mut deletes, mut leaves, mut unreadable) = (Vec::new(), Vec::new(), Vec::new());
        for (live, id) in concurrently(listed, read).await {
            match live {
                Lookup::Missing => {}
                Lookup::Found(live) if prunes && goes_with(&live, &object.id) => deletes.push(live),
                Lookup::Unknown if prunes => unreadable.push(id),
                _ => leaves.push(id),
            }
        }
        let terms = Terms::new(Action::Prune, &object, policy, false);
        Self { terms, object, deletes, leaves, unreadable }
    }

    pub fn shown(&self) -> KustomizationPlan {
        let (kustomization, leaves) = (self.object.id.clone(), self.leaves.clone());
        KustomizationPlan {
            kustomization,
            deletes: self.deletes.iter().map(|it| it.id.clone()).collect(),
            leaves,
        }
    }

    pub fn problems(&self, consent: Consent, policy: &Policy) -> impl Iterator<Item = Problem> {
        let (object, id) = (&self.object, &self.object.id);
        let protected = Graph::unknown().protects(object, policy).then(|| {
            let problem = ProblemKind::Protected.about(id, "is protected.");
            problem.refusing_unless(consent.unprotect, "Pass --unprotect to lift that.")
        });
        let remote = (object.spec.kube_config.is_some() && object.means_to_prune()).then(|| {
            let words = "applies to another cluster, which a teardown cannot reach.";
            let remedy = format!("Let Flux prune it: {}", advice::kubectl("delete", id));
            ProblemKind::Remote.about(id, words).refusing(remedy)
        });
        let unreadable = (!self.unreadable.is_empty()).then(|| {
            let words =
                format!("has objects that cannot be read: {}.", some_of_any_kind(&self.unreadable));
            let remedy = "Run this as somebody who may read and delete them.";
            ProblemKind::Unreadable.about(id, words).refusing(remedy)
        });
        [hazards::suspension(object, consent), protected, remote, unreadable].into_iter().flatten()
    }

    /// One that is being deleted applies nothing more, and a hold would cut its prune short.
    async fn hold(&self, run: Run<'_>) -> Result<()> {
        let (writer, reason) = (run.writer, Some("helmfence teardown".to_owned()));
        let (by, since) = (Some(writer.user.clone()), Some(Timestamp::now()));
        let note = HoldNote { reason, by, since, ..HoldNote::default() };
        let step = |it: &Object| {
            writer.check(&self.terms, it)?;
            Ok(holds::take(it, TEARDOWN_HOLD, &note).filter(|_| !it.is_terminating()))
        };
        let Some(now) = writer.cluster.read(&self.object.id).await? else { return Ok(()) };
        let Some(held) = writer.converge(now, step).await?.filter(|it| !it.is_terminating()) else {
            return Ok(());
        };
        (run.emit)(Event::Held { kustomization: held.id.clone() });
        match idle::wait(writer, held, run.timeout).await? {
            Idle::Reached(last) => Ok(writer.check(&self.terms, &last)?),
            Idle::Gone(_) => Ok(()),
            Idle::TimedOut(_) => bail!("it is still applying after {:?}", run.timeout),
        }
    }

    async fn remove(&self, run: Run<'_>) -> Result<Deletion> {
        let (writer, id) = (run.writer, &self.object.id);
        let mut terms = self.terms.clone();
        let Some(now) = writer.cluster.read(id).await? else { return Ok(Deletion::AlreadyGone) };
        writer.converge(now, |it| writer.step(&mut terms, it)).await?;
        run.wait(Subject::Kustomization(id.clone())).until_gone(&self.object).await?;
        Ok(Deletion::Removed)
    }
}

impl Teardown {
    /// Whether all are held.
    pub async fn hold_kustomizations(&self, run: Run<'_>) -> bool {
        for prune in &self.kustomizations {
            if let Err(error) = prune.hold(run).await {
                run.failed(Subject::Kustomization(prune.object.id.clone()), &error);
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
        let reader = run.writer.reader();
        for &now in Stage::VARIANTS {
            for prune in self.kustomizations.iter().rev() {
                for planned in prune.deletes.iter().filter(|it| stage(&it.id) == now) {
                    let deleted = self.prune(run, &reader, &prune.object.id, planned).await;
                    if !run.report(Subject::Object(format!("{:#}", planned.id)), deleted) {
                        return false;
                    }
                }
                let subject = Subject::Kustomization(prune.object.id.clone());
                if now == Stage::Kustomizations && !run.report(subject, prune.remove(run).await) {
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
    ) -> Result<Deletion> {
        let (id, unreadable) =
            (&planned.id, || format!("it cannot be read: {}", reader.unseen().join("; ")));
        for _ in 0..MOST_WRITES {
            let Some(live) = reader.read_live(id).await.known().with_context(unreadable)? else {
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
                protection(&live, reader, &run.writer.policy, &self.unprotected_objects().collect())
                    .await
            {
                bail!(problem.message);
            }
            match reader.cluster.delete(&live).await {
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

#[derive(Clone, Copy, PartialEq, Eq, VariantArray)]
enum Stage {
    Objects,
    Namespaces,
    Crds,
    Kustomizations,
    /// Those that the Kustomizations themselves are in.
    OwnNamespaces,
}
