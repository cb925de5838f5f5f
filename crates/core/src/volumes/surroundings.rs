//! Whether a kept volume is a loss, going by what else is in its namespace.
//!
//! The keeper saves each answer on the volume once it is final, because a week later the cluster no
//! longer shows it. Until then, and with the server down, commands work it out in the same way.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use k8s_openapi::api::core::v1::Namespace;
use serde::{Deserialize, Serialize};

use super::member::operator_among;
use super::{Claim, Member, SavedClaim, StatefulSetView, Volume, marks};
use crate::flux::helmrelease::storage::{Strings, labelled_owner};
use crate::kind::KUSTOMIZE_GROUP;
use crate::prelude::*;

/// A member whose peers go within this time is part of their loss.
pub const TOGETHER: SignedDuration = SignedDuration::from_hours(1);
const MOST_PEERS_SAVED: usize = 8;

/// Why nothing advises restoring a kept volume or Secret.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::IntoStaticStr,
    strum::EnumString,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum NoLoss {
    /// A command put another in its place.
    Replaced,
    /// Another has the data: an older one is in use, or a restore chose another.
    Superseded,
    /// Its replica got a new claim while a peer from before was still bound.
    Rebuilt,
    /// It went while its peers stay.
    ScaledDown,
    /// Its removal was accepted, and the application has not come back.
    Accepted,
    /// Another Kustomization has created its namespace anew.
    NewOwner,
    /// A Secret that was deleted alone.
    Rotated,
    /// A Secret that has been put back.
    Restored,
    /// Also any reason of a later release.
    #[serde(other)]
    Dismissed,
}

impl NoLoss {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Replaced => "replaced by a restore",
            Self::Superseded => "another has the data",
            Self::Rebuilt => "its replica was rebuilt",
            Self::ScaledDown => "its peers stayed",
            Self::Accepted => "removed on purpose",
            Self::NewOwner => "from an earlier namespace",
            Self::Rotated => "deleted alone",
            Self::Restored => "restored",
            Self::Dismissed => "dismissed",
        }
    }
}

/// One namespace as it is now.
#[derive(Clone, Debug, Default)]
pub struct Surroundings {
    /// `None` where it is gone, or cannot be read.
    pub namespace: Option<Namespace>,
    /// Those whose claim is or was here, by name.
    pub volumes: BTreeMap<String, Volume>,
    /// By name.
    pub claims: BTreeMap<String, Claim>,
    pub stateful_sets: Vec<StatefulSetView>,
}

/// The Kustomization in a namespace's labels, as `NAMESPACE/NAME`.
pub fn applier_of(namespace: &Namespace) -> Option<String> {
    let label = |key| namespace.label(&format!("{KUSTOMIZE_GROUP}/{key}"));
    Some(format!("{}/{}", label("namespace")?, label("name")?))
}

impl Surroundings {
    pub fn member_of_live(&self, claim: &Claim) -> Option<Member> {
        let none = Strings::new();
        let labels = claim.metadata.labels.as_ref().unwrap_or(&none);
        Member::of(claim.name(), labels, claim.owners(), &self.stateful_sets)
    }

    pub fn release_of_live(&self, claim: &Claim) -> Option<ObjectId> {
        let labelled = claim.metadata.labels.as_ref().and_then(labelled_owner);
        labelled.or_else(|| self.release_of_stateful_set(claim.name()))
    }

    /// What was saved comes first. For a claim that was never seen, the next of its name stands in.
    pub fn member_of(&self, saved: &SavedClaim) -> Option<Member> {
        let SavedClaim { name, labels, owner_references, .. } = saved;
        (saved.member.clone())
            .or_else(|| Member::of(name, labels, owner_references, &self.stateful_sets))
            .or_else(|| self.member_of_live(self.stand_in(saved)?))
    }

    pub fn release_of(&self, saved: &SavedClaim) -> Option<ObjectId> {
        let noted = saved.release.as_ref();
        (noted.and_then(|text| ObjectId::parse(Kind::HelmRelease, text, "")))
            .or_else(|| labelled_owner(&saved.labels))
            .or_else(|| self.release_of_stateful_set(&saved.name))
            .or_else(|| self.release_of_live(self.stand_in(saved)?))
    }

    fn stand_in(&self, saved: &SavedClaim) -> Option<&Claim> {
        if saved.spec.is_some() { None } else { self.claims.get(&saved.name) }
    }

    fn release_of_stateful_set(&self, claim: &str) -> Option<ObjectId> {
        self.stateful_sets.iter().find(|set| set.template_of(claim).is_some())?.release.clone()
    }

    pub fn volume_of(&self, claim: &Claim) -> Option<&Volume> {
        self.volumes.get(claim.volume_name()?)
    }

    /// `None` for a loss. The cases are those of the manual, in its order.
    pub fn no_loss(&self, volume: &Volume, saved: &SavedClaim) -> Option<NoLoss> {
        if saved.replaced_by.is_some() {
            return Some(NoLoss::Replaced);
        }
        if saved.no_loss.is_some_and(|reason| reason != NoLoss::Accepted) {
            return saved.no_loss;
        }
        let present = self.claims.get(&saved.name).and_then(|claim| self.volume_of(claim));
        if present.is_some_and(|present| present.created() < volume.created()) {
            return Some(NoLoss::Superseded);
        }
        let peers = self.peers_from_before(saved);
        if !peers.is_empty() {
            let is_new = |claim: &Claim| !peers.iter().any(|peer| peer.name() == claim.name());
            let is_rebuilt = self.bound_members(saved).any(|claim| {
                claim.name() == saved.name || is_new(claim) && !existed_before(claim, saved)
            });
            return Some(if is_rebuilt { NoLoss::Rebuilt } else { NoLoss::ScaledDown });
        }
        if self.was_accepted(saved) && !self.has_come_back(saved) {
            return Some(NoLoss::Accepted);
        }
        if self.has_new_owner(saved.namespace_uid.as_ref(), saved.namespace_applied_by.as_ref()) {
            return Some(NoLoss::NewOwner);
        }
        None
    }

    /// The saved claim with all that is certain by now.
    pub fn settled(&self, volume: &Volume, saved: &SavedClaim, now: Timestamp) -> SavedClaim {
        let mut settled = saved.clone();
        settled.member = self.member_of(saved);
        settled.release = self.release_of(saved).map(|release| release.to_string());
        if settled.member.is_some() && settled.peers.is_none() {
            let peers = self.peers_from_before(saved).into_iter().take(MOST_PEERS_SAVED);
            settled.peers = Some(peers.map(|peer| peer.own_uid().to_owned()).collect());
        }
        let is_recent = saved.deleted_at.is_some_and(|time| now.duration_since(time) < TOGETHER);
        settled.no_loss = match self.no_loss(volume, &settled) {
            Some(NoLoss::ScaledDown) if is_recent => saved.no_loss,
            Some(NoLoss::Replaced) => saved.no_loss,
            reason => reason,
        };
        settled
    }

    pub fn has_new_owner(&self, uid: Option<&String>, applied_by: Option<&String>) -> bool {
        let Some(namespace) = &self.namespace else { return false };
        let (Some(uid), Some(before), Some(now)) = (uid, applied_by, applier_of(namespace)) else {
            return false;
        };
        uid != namespace.own_uid() && *before != now
    }

    /// Whether the namespace is another than the one that the volume was lost from.
    pub fn is_namespace_new(&self, volume: &Volume, saved: &SavedClaim) -> bool {
        let Some(namespace) = &self.namespace else { return false };
        match &saved.namespace_uid {
            Some(uid) => uid != namespace.own_uid(),
            None => namespace.metadata.creation_timestamp > volume.metadata.creation_timestamp,
        }
    }

    /// Its own removal, or that of the peers which followed it.
    fn was_accepted(&self, saved: &SavedClaim) -> bool {
        let is_accepted = |claim: &SavedClaim| claim.no_loss == Some(NoLoss::Accepted);
        let has_accepted_peer = |uid: &String| {
            let volume = self.volumes.values().find(|volume| volume.claim_uid() == Some(uid));
            volume.and_then(marks::saved_claim).is_some_and(|peer| is_accepted(&peer))
        };
        is_accepted(saved) || saved.peers.iter().flatten().any(has_accepted_peer)
    }

    fn has_come_back(&self, saved: &SavedClaim) -> bool {
        let set = |member: Option<Member>| Some(member?.set(&saved.namespace));
        let own_set = set(self.member_of(saved));
        self.claims.values().filter(|claim| !claim.is_terminating()).any(|claim| {
            let is_in_set = own_set.is_some() && set(self.member_of_live(claim)) == own_set;
            claim.name() == saved.name || is_in_set && !existed_before(claim, saved)
        })
    }

    /// The bound claims from the same template, which are not being deleted.
    fn bound_members(&self, saved: &SavedClaim) -> impl Iterator<Item = &Claim> {
        let member = self.member_of(saved);
        self.claims.values().filter(move |claim| {
            member.is_some()
                && claim.is_bound()
                && !claim.is_terminating()
                && self.member_of_live(claim) == member
        })
    }

    /// The other members that were there when this one went, and still are.
    fn peers_from_before(&self, saved: &SavedClaim) -> Vec<&Claim> {
        let others = self.bound_members(saved).filter(|claim| claim.name() != saved.name);
        if let Some(uids) = &saved.peers {
            return others.filter(|claim| uids.iter().any(|uid| uid == claim.own_uid())).collect();
        }
        // The time of a delete is when the keeper learned of it, which may be long after. A claim
        // that has itself taken the place of a lost one is new whatever that time says.
        let operator = operator_among(&saved.owner_references).map(|owner| &owner.uid);
        let was_there = |claim: &&Claim| {
            let has_same_operator = claim.operator().map(|owner| &owner.uid) == operator;
            has_same_operator && existed_before(claim, saved) && !self.replaces_a_loss(claim)
        };
        others.filter(was_there).collect()
    }

    fn replaces_a_loss(&self, claim: &Claim) -> bool {
        self.volumes.values().any(|volume| {
            let is_former = volume.claim_ref().and_then(|it| it.name.as_deref())
                == Some(claim.name())
                && volume.claim_uid() != Some(claim.own_uid());
            let is_settled = |it: SavedClaim| it.no_loss.is_some() || it.replaced_by.is_some();
            is_former
                && (volume.is_exposed() || marks::is_kept(volume))
                && !marks::saved_claim(volume).is_some_and(is_settled)
        })
    }
}

fn existed_before(claim: &Claim, saved: &SavedClaim) -> bool {
    saved.deleted_at.is_none_or(|deleted| claim.created() <= Some(deleted))
}
