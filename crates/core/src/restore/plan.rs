//! What a restore will do, worked out before anything is changed. The person confirms this.

use std::collections::BTreeSet;

use super::{Binding, Obstacle, Snapshot};
use crate::prelude::*;
use crate::secrets::{KeptSecret, SavedSecret, Secret};
use crate::volumes::marks::{self, Reservation};
use crate::volumes::{Claim, Member, NoLoss, Surroundings, operator_among, owner_id};

/// What a command asks for.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// What finishes the work if it is interrupted.
    pub command: String,
    /// Each volume, with the claim that is to get it.
    pub pairs: Vec<(String, ObjectId)>,
    /// The volumes are all that a set is to have, so its other members make way.
    pub is_whole_set: bool,
    /// The candidates that were not chosen.
    pub other_volumes: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    pub command: String,
    pub bindings: Vec<Binding>,
    /// The uids of the claims that are deleted. Their volumes are kept, or bound again.
    pub deletes: BTreeSet<String>,
    /// The uids of the pods that use those.
    pub pods: BTreeSet<String>,
    /// The database objects and StatefulSets that Flux must create again, and a release that moves.
    pub objects: Vec<ObjectId>,
    /// Their uids.
    pub object_uids: BTreeSet<String>,
    pub secrets: Vec<SecretBack>,
    /// The live Secrets that go with a release that moves.
    pub taken_secrets: Vec<ObjectId>,
    pub other_volumes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SecretBack {
    /// The copy that it comes from. One of a live Secret is stored before that is deleted.
    pub copy: KeptSecret,
    pub data: Secret,
    /// The Secret to write.
    pub into: SavedSecret,
}

impl SecretBack {
    pub fn new(copy: KeptSecret, data: Secret) -> Self {
        Self { into: copy.saved.clone(), copy, data }
    }

    pub fn differs_from(&self, live: Option<&Secret>) -> bool {
        live.is_none_or(|live| !self.data.differing_keys(live).is_empty())
    }
}

impl Plan {
    /// `source` and `target` are the namespaces that the volumes come from and go to.
    pub fn new(
        request: &Request,
        source: &Surroundings,
        target: &Surroundings,
        now: Timestamp,
    ) -> Result<Self, Obstacle> {
        let mut plan = Self { command: request.command.clone(), ..Self::default() };
        for (name, into) in &request.pairs {
            let volume = source.volumes.get(name).ok_or_else(|| Obstacle::Erased(name.clone()))?;
            let present = target.claims.get(&into.name);
            plan.bindings.push(Binding::new(volume, into, source, present, now));
        }
        plan.other_volumes =
            [plan.losses_overtaken(target), request.other_volumes.clone()].concat();

        for volume in plan.other_volumes.iter().filter_map(|name| target.volumes.get(name)) {
            if let Some(Reservation { command, .. }) = marks::reservation(volume) {
                return Err(Obstacle::Reserved { volume: volume.name().to_owned(), command });
            }
        }

        let mut seen = Snapshot::default();
        for namespace in [source, target] {
            seen.volumes.extend(namespace.volumes.clone());
            seen.claims.extend(namespace.claims.values().map(|claim| (claim.id(), claim.clone())));
        }
        let mut deleted = plan.old_claims(&seen);
        if request.is_whole_set {
            deleted.extend(target.claims.values().filter(|it| plan.is_new_member(it, target)));
        }
        plan.deletes.extend(deleted.iter().map(|claim| claim.own_uid().to_owned()));

        // Replaced one by one, an operator's claims would make it fail over to an empty replica.
        for claim in deleted {
            if let Some(operator) = claim.operator() {
                plan.delete_object(owner_id(&claim.id().namespace, operator), &operator.uid);
            }
        }
        for namespace in [source, target] {
            plan.bind_other_members_again(namespace, now);
        }
        Ok(plan)
    }

    pub fn delete_object(&mut self, id: ObjectId, uid: &str) {
        if self.object_uids.insert(uid.to_owned()) {
            self.objects.push(id);
        }
    }

    /// The volumes that the wanted claims lost earlier. Restoring one afterwards would undo this.
    fn losses_overtaken(&self, target: &Surroundings) -> Vec<String> {
        let is_wanted = |id: ObjectId| self.bindings.iter().any(|it| it.into.id() == id);
        let earlier = target.volumes.values().filter(|volume| {
            let holder = volume.claim_id().and_then(|id| target.claims.get(&id.name));
            volume.claim_id().is_some_and(is_wanted)
                && holder.is_none_or(|claim| Some(claim.own_uid()) != volume.claim_uid())
                && !self.bindings.iter().any(|it| it.volume == volume.name())
        });
        earlier.map(|volume| volume.name().to_owned()).collect()
    }

    /// Whether the claim has joined one of the sets since the loss, under a name that is not restored.
    fn is_new_member(&self, claim: &Claim, target: &Surroundings) -> bool {
        let Some(member) = target.member_of_live(claim) else { return false };
        if self.bindings.iter().any(|it| it.into.id() == claim.id()) {
            return false;
        }
        let restored_at = target.volume_of(claim).and_then(marks::restored).map(|it| it.at);
        self.bindings.iter().filter(|it| stands_for_its_set(it, target)).any(
            |Binding { from, into, .. }| {
                let is_back_already = from.replaced_by.is_none() && restored_at >= from.deleted_at;
                let own = target.member_of(if from.id() == into.id() { from } else { into });
                let is_same_set = |own: &Member| own.set("") == member.set("");
                let operators = operator_among(&from.owner_references).zip(claim.operator());
                let has_new_operator = operators.is_some_and(|(old, new)| old.uid != new.uid);
                !is_back_already
                    && own.is_some_and(|own| own == member || is_same_set(&own) && has_new_operator)
            },
        )
    }

    /// A database object takes all its claims with it, also those of members that were never lost.
    fn bind_other_members_again(&mut self, namespace: &Surroundings, now: Timestamp) {
        for claim in namespace.claims.values() {
            let is_bound_anyway = self.bindings.iter().any(|it| it.into.id() == claim.id());
            if is_bound_anyway || !self.is_owned_by_deleted(claim.owners()) {
                continue;
            }
            let is_new = self.deletes.insert(claim.own_uid().to_owned());
            if let Some(volume) = namespace.volume_of(claim).filter(|_| is_new) {
                self.bindings.push(Binding::new(volume, &claim.id(), namespace, None, now));
            }
        }
    }

    /// Stops a command whose claims have changed while the person was reading the plan.
    pub fn check_unchanged(&self, seen: &Snapshot) -> Result<(), Obstacle> {
        let is_new = |claim: &&Claim| {
            claim.volume_name().is_some() && !self.deletes.contains(claim.own_uid())
        };
        match self.old_claims(seen).into_iter().find(is_new) {
            Some(claim) => Err(Obstacle::NewClaim(claim.id())),
            None => Ok(()),
        }
    }

    /// Why a copy is no loss once the plan has been carried out. `others` are those that were not chosen.
    pub fn settles(&self, copy: &KeptSecret, others: &[KeptSecret]) -> Option<NoLoss> {
        let id = copy.saved.id();
        let chosen = self.secrets.iter().find(|back| back.copy.saved.id() == id);
        if chosen.is_some_and(|back| back.copy.name == copy.name) {
            return Some(NoLoss::Restored);
        }
        let is_passed_over = chosen.is_some()
            || self.taken_secrets.contains(&id)
            || others.iter().any(|other| other.name == copy.name);
        (is_passed_over && copy.no_loss.is_none()).then_some(NoLoss::Superseded)
    }

    pub fn namespaces(&self) -> BTreeSet<&str> {
        let claims = self.bindings.iter().flat_map(|it| [&*it.from.namespace, &it.into.namespace]);
        claims.chain(self.secrets.iter().map(|it| &*it.into.namespace)).collect()
    }
}

/// A rerun finds among its volumes those that are only bound again, or were chosen by hand. Their peers have data.
fn stands_for_its_set(Binding { volume, from, into }: &Binding, target: &Surroundings) -> bool {
    let is_in_place = target.claims.get(&into.name).is_some_and(|it| it.own_uid() == from.uid);
    let reason = target.volumes.get(volume).and_then(|volume| target.no_loss(volume, from));
    !is_in_place && !matches!(reason, Some(NoLoss::Rebuilt | NoLoss::ScaledDown))
}
