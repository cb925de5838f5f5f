//! The Kustomizations of a teardown: held before the first wave, and removed after the last.
//!
//! A suspended Kustomization prunes nothing, so this deletes what Flux would have. The Kustomizations
//! go last, because their inventories are what a rerun goes by.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Context, bail, ensure};
use futures::{StreamExt, stream};
use jiff::Timestamp;
use kube::api::ObjectMeta;

use super::{Deletion, Event, KustomizationPlan, Run, Subject, Teardown};
use crate::actions::idle::{self, Idle};
use crate::actions::{self, Edit, holds, protect};
use crate::cluster::Surveyor;
use crate::kinds::kustomization::{DeletionPolicy, is_pruned_by};
use crate::kinds::{Kind, RECONCILED};
use crate::object::inventory::Entry;
use crate::object::{Hold, HoldNote, Object, ObjectId, ResourceId};
use crate::ordering::plan::hazards::{self, Consent, HOLD};
use crate::ordering::plan::{Problem, ProblemKind, Progress};
use crate::policy::Policy;
use crate::rules::advice;

const READS_AT_ONCE: usize = 8;

/// A Kustomization as the person saw it.
pub struct Doomed {
    pub object: Object,
    /// With their uids.
    pub deletes: Vec<(ResourceId, String)>,
    leaves: Vec<ResourceId>,
    unreadable: Vec<ResourceId>,
}

fn is_pruned(live: &ObjectMeta, by: &ObjectId) -> bool {
    let none = BTreeMap::new();
    is_pruned_by(
        live.labels.as_ref().unwrap_or(&none),
        live.annotations.as_ref().unwrap_or(&none),
        by,
    )
}

impl Doomed {
    pub async fn survey(object: Object, consent: Consent, surveyor: &Surveyor<'_>) -> Self {
        let prunes = object.means_to_prune() && !consent.abandons(&object);
        let is_plain = |entry: &Entry| entry.id().is_none_or(|id| !RECONCILED.contains(&id.kind));
        let listed = object
            .entries()
            .filter(|it| is_plain(it) && object.spec.kube_config.is_none())
            .map(|it| it.resource());
        let read = async |id: ResourceId| (surveyor.metadata(&id).await, id);
        let found: Vec<_> = stream::iter(listed).map(read).buffered(READS_AT_ONCE).collect().await;
        let mut doomed =
            Self { object, deletes: Vec::new(), leaves: Vec::new(), unreadable: Vec::new() };
        for (seen, id) in found {
            match seen {
                Some(None) => {}
                Some(Some(live)) if prunes && is_pruned(&live, &doomed.object.id) => {
                    doomed.deletes.push((id, live.uid.unwrap_or_default()))
                }
                None if prunes => doomed.unreadable.push(id),
                _ => doomed.leaves.push(id),
            }
        }
        doomed
    }

    pub fn shown(&self) -> KustomizationPlan {
        let deletes = self.deletes.iter().map(|(id, _)| id.clone()).collect();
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
            let words = format!(
                "has objects that cannot be read: {}.",
                crate::rules::some_of(&self.unreadable)
            );
            problems.push(
                Problem::about(id, ProblemKind::Unreadable, words)
                    .refusing("Run this as somebody who may read and delete them."),
            );
        }
        problems
    }

    /// Every write is checked against what was confirmed.
    fn check(&self, now: &Object, policy: &Policy) -> Result<(), actions::Error> {
        let (seen, own) = (&self.object, Hold::manager_of(HOLD));
        let listed = HashSet::<_>::from_iter(seen.entries());
        let why = if now.uid != seen.uid {
            "was created after the plan was made.".to_owned()
        } else if now.holders().iter().any(|it| *it != own && !seen.holders().contains(it)) {
            format!("was suspended by {} after the plan was made.", now.describe_holders())
        } else if policy.protects(now) && !policy.protects(seen) {
            "was protected after the plan was made.".to_owned()
        } else if let Some(new) = now.entries().find(|entry| !listed.contains(entry)) {
            format!("has applied {} since the plan was made.", new.resource())
        } else {
            return Ok(());
        };
        Err(actions::Error::Changed {
            id: seen.id.clone(),
            why: crate::text::clean(&why).into_owned(),
        })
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
        let step = |it: &Object| {
            self.check(it, &writer.policy)
                .map(|()| holds::take(it, HOLD, &note).filter(|_| !it.is_terminating()))
        };
        let Some(now) = writer.cluster.read(&self.object.id).await? else {
            return Ok(());
        };
        let Some(held) = writer.converge(now, step).await?.filter(|it| !it.is_terminating()) else {
            return Ok(());
        };
        (run.emit)(Event::Held { kustomization: held.id.clone() });
        match idle::wait(writer, held, run.timeout).await? {
            Idle::Reached(last) => Ok(self.check(&last, &writer.policy)?),
            Idle::Gone(_) => Ok(()),
            Idle::TimedOut(_) => bail!("it is still applying after {:?}", run.timeout),
        }
    }

    async fn remove(&self, run: Run<'_>) -> anyhow::Result<Deletion> {
        let (writer, id) = (run.writer, &self.object.id);
        let step =
            |it: &Object| self.check(it, &writer.policy).map(|()| removal(it, &writer.policy));
        let Some(now) = writer.cluster.read(id).await? else {
            return Ok(Deletion::AlreadyGone);
        };
        writer.converge(now, step).await?;
        let is_gone = |now: Option<&Object>| match now.filter(|now| now.uid == self.object.uid) {
            Some(now) => Progress::Waiting(format!("is kept by {}", now.finalizers.join(", "))),
            None => Progress::Done,
        };
        run.wait(Subject::Kustomization(id.clone())).until(id, is_gone).await?;
        Ok(Deletion::Removed)
    }
}

/// Its prune is done, and saying so keeps its delete from being recorded as a loss.
fn removal(object: &Object, policy: &Policy) -> Option<Edit> {
    if object.is_terminating() {
        None
    } else if policy.protects(object) {
        protect::step(object, false)
    } else if object.means_to_prune() {
        Some(Edit::patch(object, |wanted| {
            wanted.spec.prune = false;
            wanted.spec.deletion_policy =
                wanted.spec.deletion_policy.and(Some(DeletionPolicy::Orphan));
        }))
    } else {
        Some(Edit::delete(object))
    }
}

impl Teardown {
    /// Whether all are held.
    pub(super) async fn hold_kustomizations(&self, run: Run<'_>) -> bool {
        for doomed in &self.kustomizations {
            if let Err(error) = doomed.hold(run).await {
                run.failed(Subject::Kustomization(doomed.object.id.clone()), &error);
                return false;
            }
        }
        true
    }

    /// Whether all are gone. As in Flux's prune, namespaces and CRDs follow the other objects.
    pub(super) async fn remove_kustomizations(&self, run: Run<'_>) -> bool {
        let stage = |id: &ResourceId| match Kind::of(&id.group, &id.kind) {
            Some(Kind::Namespace)
                if self.kustomizations.iter().any(|it| it.object.id.namespace == id.name) =>
            {
                Stage::OwnNamespaces
            }
            Some(Kind::Namespace) => Stage::Namespaces,
            Some(Kind::Crd) => Stage::Crds,
            _ => Stage::Objects,
        };
        let surveyor = Surveyor::new(&run.writer.cluster);
        for now in [
            Stage::Objects,
            Stage::Namespaces,
            Stage::Crds,
            Stage::Kustomizations,
            Stage::OwnNamespaces,
        ] {
            for doomed in self.kustomizations.iter().rev() {
                for (id, uid) in doomed.deletes.iter().filter(|(id, _)| stage(id) == now) {
                    let deleted = self.prune(run, &surveyor, doomed, id, uid).await;
                    if !run.report(Subject::Object(id.to_string()), deleted) {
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
        surveyor: &Surveyor<'_>,
        by: &Doomed,
        id: &ResourceId,
        uid: &str,
    ) -> anyhow::Result<Deletion> {
        let unreadable = || format!("it cannot be read: {}", surveyor.unseen().join("; "));
        let Some(live) = surveyor.metadata(id).await.with_context(unreadable)? else {
            return Ok(Deletion::AlreadyGone);
        };
        let is_same = live.uid.as_deref() == Some(uid) && is_pruned(&live, &by.object.id);
        ensure!(
            is_same,
            "it was replaced, taken over or marked to be kept after the plan was made"
        );
        if Kind::of(&id.group, &id.kind) == Some(Kind::Namespace) {
            return self.delete_namespace(run, &id.name).await;
        }
        let kind =
            surveyor.kinds().await.and_then(|kinds| kinds.of(id)).with_context(unreadable)?;
        run.writer.cluster.delete_resource(kind, id, uid).await?;
        Ok(Deletion::Removed)
    }

    /// For a run that has stopped.
    pub fn held_kustomizations(&self) -> Option<String> {
        (!self.kustomizations.is_empty()).then(|| {
            format!("The Kustomizations that it has held stay so. To go back: helmfence resume -A --kind=kustomization --hold={HOLD}")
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
