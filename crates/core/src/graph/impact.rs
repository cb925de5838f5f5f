//! Follows a delete through the graph.

use std::collections::{HashSet, VecDeque};
use std::fmt;
use std::sync::Arc;

use super::{Edge, Graph};
use crate::forecast::{ClusterState, Event, forecast};
use crate::prelude::*;

/// What goes with a deleted object. It has no default: where nobody has looked, there is none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Impact {
    /// Each comes after its cause.
    pub losses: Vec<Loss>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Loss {
    pub id: ObjectId,
    /// The object whose delete leads to this one.
    pub cause: ObjectId,
    pub edge: Edge,
    /// False where something on its path was not seen, and may be marked to be kept.
    pub is_certain: bool,
    /// It holds data, or is a release whose uninstall deletes some.
    pub is_stateful: bool,
    /// The object itself, or the release that has installed it. Nothing is followed beyond it.
    pub protected_by: Option<ObjectId>,
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.protected_by.as_ref().filter(|by| **by != self.id) {
            Some(release) => write!(f, "{:#} (of {release:#})", self.id),
            None => write!(f, "{:#}", self.id),
        }
    }
}

/// Whether deleting it now would delete what is below it.
pub fn removes_contents(object: &Object, policy: &Policy) -> bool {
    let uninstalls =
        || forecast(object, Event::Delete, policy, &ClusterState::UNKNOWN).outcome.uninstalls();
    !object.is_terminating()
        && match object.id.kind {
            Kind::Kustomization => object.means_to_prune() && !object.is_suspended(),
            Kind::HelmRelease => uninstalls(),
            _ => true,
        }
}

impl Graph {
    /// Of a delete of the object as it is.
    pub fn impact(&self, deleted: &Object, policy: &Policy) -> Impact {
        match removes_contents(deleted, policy) {
            true => self.impact_once_resumed(deleted, policy),
            false => Impact { losses: Vec::new() },
        }
    }

    /// Of its uninstall or its prune, whatever keeps that from starting now.
    pub fn impact_once_resumed(&self, deleted: &Object, policy: &Policy) -> Impact {
        let (mut losses, mut seen) = (Vec::new(), HashSet::new());
        let is_kept = deleted.id.kind == Kind::Kustomization && !deleted.means_to_prune();
        let mut open =
            VecDeque::from_iter((!is_kept).then(|| (Arc::new(deleted.clone()), true, false)));
        while let Some((cause, is_cause_certain, is_let_go)) = open.pop_front() {
            for (edge, id) in self.edges(&cause, policy) {
                if id == deleted.id || !seen.insert((id.clone(), edge == Edge::Hosts)) {
                    continue;
                }
                let object = self.get_or_bare(&id);
                let protected_by = self.protector(&object, edge, &deleted.id, policy);
                let goes = protected_by.is_none()
                    && edge != Edge::Hosts
                    && removes_contents(&object, policy);
                let is_swept = matches!(edge, Edge::Contains | Edge::Defines);
                let is_seen =
                    self.get(&id).is_some() || !matches!(edge, Edge::Prunes | Edge::Uninstalls);
                let is_certain = is_cause_certain && is_seen;
                if goes {
                    // A Kustomization's prune is refused at the leaf, and the keeper then lets it go
                    // with its namespace or its CRD.
                    let is_let_go = is_let_go || (is_swept && id.kind == Kind::Kustomization);
                    open.push_back((object.clone(), is_certain, is_let_go));
                }
                let is_stateful = match RECONCILED.contains(&id.kind) {
                    true => goes && object.is_release() && policy.installs_state(&object),
                    false => policy.is_stateful_kind(&id.kind),
                };
                if !(is_let_go && protected_by.is_some()) {
                    let cause = cause.id.clone();
                    losses.push(Loss { id, cause, edge, is_certain, is_stateful, protected_by });
                }
            }
        }
        Impact { losses }
    }
}

impl Impact {
    /// One loss for each protected object.
    pub fn protected(&self) -> Vec<&Loss> {
        let mut seen = HashSet::new();
        self.losses
            .iter()
            .filter(|it| it.protected_by.as_ref().is_some_and(|by| seen.insert(by)))
            .collect()
    }

    /// Leaves out what these protectors protect.
    pub fn disregard(&mut self, is_lifted: impl Fn(&ObjectId) -> bool) {
        self.losses.retain(|loss| !loss.protected_by.as_ref().is_some_and(&is_lifted));
    }

    /// The objects whose protection stands in the way.
    pub fn protectors(&self) -> impl Iterator<Item = &ObjectId> {
        self.protected().into_iter().flat_map(|it| &it.protected_by)
    }

    pub fn stateful(&self) -> impl Iterator<Item = &Loss> {
        self.losses.iter().filter(|it| it.is_stateful && it.protected_by.is_none())
    }

    /// Without the unprotected losses that follow from these objects, which are known to stay.
    pub fn sparing(mut self, mut kept: HashSet<ObjectId>) -> Self {
        self.losses.retain(|it| {
            let stays = kept.contains(&it.id) || kept.contains(&it.cause);
            kept.extend(stays.then(|| it.id.clone()));
            !stays || it.protected_by.is_some()
        });
        self
    }

    /// The sentences that name the unprotected data below it, apart from a release's own objects.
    pub fn stateful_in_words(&self) -> impl Iterator<Item = String> + use<> {
        let (releases, objects): (Vec<_>, Vec<_>) =
            self.stateful().partition(|it| it.id.kind == Kind::HelmRelease);
        let (certain, possible) = objects
            .into_iter()
            .filter(|it| it.edge != Edge::Uninstalls)
            .partition(|it| it.is_certain || it.edge == Edge::Owns);
        let sentence = |words, losses: Vec<_>| {
            (!losses.is_empty()).then(|| format!("{words} {}.", some_of(&losses)))
        };
        [
            sentence("Flux uninstalls the stateful releases below it, with their data:", releases),
            sentence("That also deletes", certain),
            sentence("Unless they are marked to be kept, that also deletes", possible),
        ]
        .into_iter()
        .flatten()
    }

    /// A sentence, after a space, on how a release can be uninstalled and leave its protected claims.
    pub fn how_to_keep(&self) -> &'static str {
        match self
            .protected()
            .iter()
            .any(|it| it.edge == Edge::Uninstalls && it.id.kind.is_volume())
        {
            true => {
                " An uninstall leaves a claim only if the chart's template has the annotation \
                 helm.sh/resource-policy: keep, which the values or a post-renderer can add. On the \
                 live claim alone it does not count."
            }
            false => "",
        }
    }
}
