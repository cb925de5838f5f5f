//! The step function. Its stages are those of the manual, in order, and each begins only when those
//! before it have nothing left to do.

use jiff::SignedDuration;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use super::{Binding, DRIFT_DETECTION, Plan, PodView, SecretBack, Snapshot, finalizer};
use crate::prelude::*;
use crate::secrets::Secret;
use crate::volumes::marks::{self, KeepUntil, Reservation};
use crate::volumes::{Claim, NoLoss, Replacement, SavedClaim, Volume, stateful_set_kind};

/// The keeper undoes what is an hour old, so a command renews its marks well before.
const RENEW_AFTER: SignedDuration = SignedDuration::from_mins(30);

/// Each write is sent only if its object is still as it was read.
#[derive(Debug, PartialEq)]
pub enum RestoreStep {
    /// As it was read, and as it should be.
    WriteVolume(Box<[Volume; 2]>),
    WriteClaim(Box<[Claim; 2]>),
    /// Stores a copy of a live Secret. One that is replaced is no loss.
    CopySecret {
        secret: Box<Secret>,
        is_replaced: bool,
    },
    Unprotect(ObjectId),
    DeleteObject(Box<Object>),
    DeleteClaim(Box<Claim>),
    DeletePod(Box<PodView>),
    DeleteSecret(Box<Secret>),
    /// Creates or overwrites it.
    PutSecret(Box<Secret>),
    CreateClaim(Box<Claim>),
    Wait(Wait),
}

#[derive(Debug, PartialEq, derive_more::Display)]
pub enum Wait {
    #[display("claim {_0} to go")]
    ClaimToGo(ObjectId),
    #[display("{_0:#} to go")]
    ToGo(ObjectId),
    #[display("Kubernetes to bind claim {_0}")]
    Binding(ObjectId),
}

/// Why the plan cannot go on.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Obstacle {
    #[error("volume {0} has expired or is being deleted, and can no longer be bound")]
    Erased(String),
    #[error("somebody has given volume {0} to another claim")]
    Taken(String),
    #[error("claim {0} has been created since the plan was made")]
    NewClaim(ObjectId),
    #[error(
        "another restore is at work: volume {volume} is reserved for that claim\nTo finish that first: {command}"
    )]
    Reserved { volume: String, command: String },
    #[error("pod {0} has begun to use a claim since the plan was made")]
    NewPod(ObjectId),
    #[error(
        "claim {claim} cannot get volume {volume}: the claim asks for {wanted}, and the volume has {offered}"
    )]
    Mismatch { claim: String, volume: String, wanted: String, offered: String },
}

type Steps = Vec<RestoreStep>;

/// One look at the cluster.
struct Look<'a> {
    plan: &'a Plan,
    seen: &'a Snapshot,
    now: Timestamp,
    /// The bindings whose new claim does not have its volume yet.
    open: Vec<(&'a Binding, &'a Volume)>,
    old_claims: Vec<&'a Claim>,
}

impl Plan {
    /// The steps that can be taken now, in any order. There are none when the work is done.
    pub fn next_steps(&self, seen: &Snapshot, now: Timestamp) -> Result<Steps, Obstacle> {
        let mut open = Vec::new();
        for binding in &self.bindings {
            let volume = binding.check(seen)?;
            open.extend((!binding.is_bound(seen)).then_some((binding, volume)));
        }
        let look = Look { plan: self, seen, now, open, old_claims: self.old_claims(seen) };
        look.check_claims()?;
        look.check_pods()?;
        let stages = [
            Look::note_reservations,
            Look::keep_what_is_replaced,
            Look::add_finalizers,
            Look::reserve_taken_names,
            Look::unprotect,
            Look::delete_objects,
            Look::delete_claims,
            Look::stop_pods,
            Look::put_secrets_back,
            Look::reserve_all_names,
            Look::let_old_claims_go,
            Look::bind,
        ];
        let mut steps = stages.into_iter().map(|stage| stage(&look));
        Ok(steps.find(|steps| !steps.is_empty()).unwrap_or_default())
    }

    /// The claims that have to go: those that have a volume of the plan or a wanted name, those that
    /// make way, and those that a deleted object takes with it.
    pub fn old_claims<'a>(&self, seen: &'a Snapshot) -> Vec<&'a Claim> {
        let has_to_go = |(id, claim): &(&ObjectId, &Claim)| {
            if self.bindings.iter().any(|it| it.from.uid == claim.own_uid()) {
                return true;
            }
            let is_planned = self.deletes.contains(claim.own_uid());
            let Some(binding) = self.bindings.iter().find(|it| it.into.id() == **id) else {
                return is_planned || self.is_owned_by_deleted(claim.owners());
            };
            // A StatefulSet usually creates the claim first, and Kubernetes gives it the reserved volume.
            let is_about_to_get_it = !is_planned
                && !claim.is_terminating()
                && claim.volume_name().is_none()
                && seen.volumes.get(&binding.volume).is_some_and(|it| binding.is_reserved(it));
            binding.new_claim(seen).is_none() && !is_about_to_get_it
        };
        seen.claims.iter().filter(has_to_go).map(|(_, claim)| claim).collect()
    }

    /// A StatefulSet is deleted without what it owns.
    pub fn is_owned_by_deleted(&self, owners: &[OwnerReference]) -> bool {
        let stateful_set = stateful_set_kind();
        owners.iter().any(|it| it.kind != stateful_set.name() && self.object_uids.contains(&it.uid))
    }

    /// Whether something could start too early if a claim went at once.
    fn needs_finalizers(&self) -> bool {
        self.bindings.len() > 1 || self.deletes.len() > 1 || !self.secrets.is_empty()
    }
}

impl Look<'_> {
    /// Retains each volume of the plan, and notes on it what a rerun needs to know.
    fn note_reservations(&self) -> Steps {
        let note = |(binding, volume): &(&Binding, &Volume)| {
            let earlier = marks::reservation(volume);
            let wanted = self.reservation(binding, earlier.as_ref());
            let is_noted = earlier.is_some_and(|earlier| {
                self.is_fresh(Some(earlier.since))
                    && Reservation { since: self.now, ..earlier } == wanted
            });
            let is_saved = marks::saved_claim(volume).is_some_and(|it| it.uid == binding.from.uid);
            let retained = match is_saved && !volume.is_erased_on_release() {
                true if is_noted => return None,
                // It keeps the time that it has.
                true => (*volume).clone(),
                false => marks::retained(volume, &binding.from, KeepUntil::Pending),
            };
            Some(write(volume, marks::with_reservation(&retained, &wanted, &binding.from.id())))
        };
        self.open.iter().filter_map(note).collect()
    }

    fn reservation(&self, binding: &Binding, earlier: Option<&Reservation>) -> Reservation {
        let mut deletes = earlier.map(|it| it.deletes.clone()).unwrap_or_default();
        if self.plan.bindings.len() > 1 {
            deletes.extend(self.plan.deletes.iter().cloned());
        }
        let command = self.plan.command.clone();
        Reservation { since: self.now, claim: binding.into.clone(), command, deletes }
    }

    /// Retains every other volume and copies every Secret that the plan touches.
    fn keep_what_is_replaced(&self) -> Steps {
        let replaced = self.old_claims.iter().filter_map(|claim| self.retain(claim));
        let others = self.plan.other_volumes.iter().filter_map(|name| {
            let volume = self.seen.volumes.get(name)?;
            let saved = SavedClaim::last_of(volume);
            let is_loss = saved.replaced_by.is_none()
                && saved.no_loss.is_none_or(|reason| reason == NoLoss::Accepted)
                && marks::reservation(volume).is_none();
            let is_kept = marks::is_kept(volume) || volume.is_exposed();
            let superseded = || marks::with_no_loss(volume, NoLoss::Superseded, self.now);
            (is_loss && is_kept).then(|| write(volume, superseded()))
        });
        let copies = self.seen.secrets.values().filter_map(|live| self.copy(live));
        replaced.chain(others).chain(copies).collect()
    }

    /// So that the volume outlasts a delete of its claim, whatever the keeper does meanwhile.
    fn retain(&self, claim: &Claim) -> Option<RestoreStep> {
        let volume = self.seen.volume_of(claim)?;
        let is_bound_again = self.plan.bindings.iter().any(|it| it.volume == volume.name());
        let is_somebodys = !volume.is_erased_on_release() && !marks::is_kept(volume);
        if is_bound_again || is_somebodys || volume.claim_uid() != Some(claim.own_uid()) {
            return None;
        }
        let is_retained = marks::saved_claim(volume).is_some_and(|saved| {
            saved.uid == claim.own_uid()
                && saved.replaced_by.is_some()
                && self.is_fresh(saved.deleted_at)
        });
        if is_retained && !volume.is_erased_on_release() {
            return None;
        }
        let bindings = &self.plan.bindings;
        let successor =
            bindings.iter().find(|it| it.into.id() == claim.id()).or(bindings.first())?;
        let mut saved = SavedClaim::of_volume(volume, Some(claim), self.now);
        let from = successor.from.id().to_string();
        saved.replaced_by = Some(Replacement { volume: successor.volume.clone(), from });
        Some(write(volume, marks::retained(volume, &saved, KeepUntil::Pending)))
    }

    fn copy(&self, live: &Secret) -> Option<RestoreStep> {
        let is_replaced = self
            .plan
            .secrets
            .iter()
            .any(|it| it.into.id() == live.id() && it.differs_from(Some(live)));
        let is_source = self.plan.taken_secrets.contains(&live.id())
            || self.plan.is_owned_by_deleted(live.owners());
        let is_copied = self.seen.copied.contains(&Snapshot::version_of(live));
        let step = || RestoreStep::CopySecret { secret: live.clone().into(), is_replaced };
        (!is_copied && (is_replaced || is_source)).then(step)
    }

    /// A claim whose volume moves has to go first, and nothing creates a deleted object's claims again.
    fn add_finalizers(&self) -> Steps {
        let needs_one = |claim: &&&Claim| {
            let is_holder = self.plan.bindings.iter().any(|it| it.from.uid == claim.own_uid());
            match finalizer::is_on(claim) {
                true => !self.is_fresh(finalizer::since(claim)),
                false => {
                    self.plan.needs_finalizers()
                        && !is_holder
                        && !claim.is_terminating()
                        && !self.plan.is_owned_by_deleted(claim.owners())
                }
            }
        };
        let add = |claim: &&Claim| write_claim(claim, finalizer::added(claim, self.now));
        self.old_claims.iter().filter(needs_one).map(add).collect()
    }

    /// Before the first delete, so that the set comes back together even if the command is abandoned.
    /// A name that is free waits: its member could start at once, beside an empty one.
    fn reserve_taken_names(&self) -> Steps {
        self.reserve(|binding| {
            let present = self.seen.claims.get(&binding.into.id());
            !self.plan.needs_finalizers() || present.is_some_and(|it| it.volume_name().is_some())
        })
    }

    fn reserve_all_names(&self) -> Steps {
        let holders = self.open.iter().filter_map(|(binding, _)| binding.holder(self.seen));
        let waits = Vec::from_iter(holders.map(wait_to_go));
        if waits.is_empty() { self.reserve(|_| true) } else { waits }
    }

    fn reserve(&self, is_due: impl Fn(&Binding) -> bool) -> Steps {
        let is_in_use = |volume: &Volume| {
            self.old_claims.iter().any(|claim| Some(claim.own_uid()) == volume.claim_uid())
        };
        let due = self.open.iter().filter(|(binding, volume)| {
            is_due(binding) && !binding.is_reserved(volume) && !is_in_use(volume)
        });
        due.map(|(binding, volume)| write(volume, marks::reserved(volume, binding.into.id())))
            .collect()
    }

    /// What comes back in their place gets the label again.
    fn unprotect(&self) -> Steps {
        let claims = self.old_claims.iter().filter(|it| it.is_protected() && !it.is_terminating());
        let objects = self.seen.objects.iter().filter(|object| {
            object.protect_label() == Some(true) && !object.is_terminating() && !object.is_release()
        });
        let secrets = self.seen.secrets.values().filter(|secret| {
            secret.is_protected() && self.plan.is_owned_by_deleted(secret.owners())
        });
        let ids = claims.map(|claim| claim.id()).chain(objects.map(|object| object.id.clone()));
        ids.chain(secrets.map(Secret::id)).map(RestoreStep::Unprotect).collect()
    }

    fn delete_objects(&self) -> Steps {
        // A release is gone only when Flux has uninstalled it, and the command sees that through.
        let live = self.seen.objects.iter().filter(|it| !it.is_terminating() || it.is_release());
        live.map(|object| RestoreStep::DeleteObject(object.clone().into())).collect()
    }

    fn delete_claims(&self) -> Steps {
        let live = self.old_claims.iter().filter(|claim| !claim.is_terminating());
        live.map(|claim| RestoreStep::DeleteClaim((*claim).clone().into())).collect()
    }

    /// A claim that has appeared meanwhile is empty, unless another restore has made it.
    fn check_claims(&self) -> Result<(), Obstacle> {
        for claim in self.old_claims.iter().filter(|it| !self.plan.deletes.contains(it.own_uid())) {
            let Some(volume) = self.seen.volume_of(claim) else { continue };
            let is_ours = self.plan.bindings.iter().any(|it| it.volume == volume.name());
            if !is_ours && marks::restored(volume).is_some() {
                return Err(Obstacle::NewClaim(claim.id()));
            }
        }
        Ok(())
    }

    /// A pod that nothing creates again is deleted only if the person was shown it.
    fn check_pods(&self) -> Result<(), Obstacle> {
        let pods = self.seen.pods_using(&self.old_claims);
        let is_new = |pod: &&PodView| {
            let is_planned = self.plan.pods.contains(&pod.uid) || pod.controller.is_some();
            pod.is_scheduled && !pod.is_terminating && !is_planned
        };
        pods.into_iter().find(is_new).map_or(Ok(()), |pod| Err(Obstacle::NewPod(pod.id.clone())))
    }

    /// A new pod gets no node while its claim is being deleted, so it can be left to wait.
    fn stop_pods(&self) -> Steps {
        let pods = self.seen.pods_using(&self.old_claims).into_iter();
        let old = pods.filter(|pod| pod.is_scheduled || self.plan.pods.contains(&pod.uid));
        let stop = |pod: &PodView| match pod.is_terminating {
            true => RestoreStep::Wait(Wait::ToGo(pod.id.clone())),
            false => RestoreStep::DeletePod(pod.clone().into()),
        };
        old.map(stop).collect()
    }

    fn put_secrets_back(&self) -> Steps {
        // An earlier run may have put a finalizer on a claim that the object waits for.
        let owned = self.old_claims.iter().filter(|it| self.plan.is_owned_by_deleted(it.owners()));
        let held = owned.filter(|claim| finalizer::is_on(claim));
        let mut steps = Vec::from_iter(held.map(|it| write_claim(it, finalizer::removed(it))));
        steps.extend(
            self.seen.objects.iter().map(|it| RestoreStep::Wait(Wait::ToGo(it.id.clone()))),
        );
        if !steps.is_empty() {
            return steps;
        }
        let steps = self.plan.secrets.iter().filter_map(|back| {
            let Some(live) = self.seen.secrets.get(&back.into.id()) else {
                return Some(put(back, back.into.to_secret(&back.data)));
            };
            if live.is_terminating() || self.plan.is_owned_by_deleted(live.owners()) {
                return Some(RestoreStep::Wait(Wait::ToGo(live.id())));
            }
            if !back.differs_from(Some(live)) {
                return None;
            }
            Some(match back.into.put_into(live, &back.data) {
                Some(new) => put(back, new),
                None if live.is_protected() => RestoreStep::Unprotect(live.id()),
                None => RestoreStep::DeleteSecret(live.clone().into()),
            })
        });
        steps.collect()
    }

    fn let_old_claims_go(&self) -> Steps {
        let release = |claim: &&Claim| match finalizer::is_on(claim) {
            true => write_claim(claim, finalizer::removed(claim)),
            false => wait_to_go(claim),
        };
        self.old_claims.iter().map(release).collect()
    }

    fn bind(&self) -> Steps {
        let step = |binding: &Binding| {
            let volume = self.seen.volumes.get(&binding.volume)?;
            let Some(claim) = self.seen.claims.get(&binding.into.id()) else {
                return Some(RestoreStep::CreateClaim(binding.claim(volume).into()));
            };
            // Until the phase is `Bound`, `Delete` would erase the disk.
            if !binding.is_bound(self.seen) || !claim.is_bound() || volume.phase() != "Bound" {
                return Some(RestoreStep::Wait(Wait::Binding(claim.id())));
            }
            let mut repaired = finalizer::removed(claim);
            if let Some(value) = binding.into.labels.get(PROTECT_LABEL) {
                repaired.labels_mut().insert(PROTECT_LABEL.into(), value.clone());
            }
            if repaired != *claim {
                return Some(write_claim(claim, repaired));
            }
            let has_marks = marks::saved_claim(volume).is_some_and(|it| it.uid != claim.own_uid());
            has_marks.then(|| write(volume, marks::handed_back(volume)))
        };
        self.plan.bindings.iter().filter_map(step).collect()
    }

    fn is_fresh(&self, since: Option<Timestamp>) -> bool {
        since.is_some_and(|since| self.now.duration_since(since) < RENEW_AFTER)
    }
}

fn write(old: &Volume, new: Volume) -> RestoreStep {
    RestoreStep::WriteVolume([old.clone(), new].into())
}

fn put(back: &SecretBack, mut secret: Secret) -> RestoreStep {
    if back.into.release().is_some() {
        secret.annotations_mut().insert(DRIFT_DETECTION.into(), "disabled".into());
    }
    RestoreStep::PutSecret(secret.into())
}

fn write_claim(old: &Claim, new: Claim) -> RestoreStep {
    RestoreStep::WriteClaim([old.clone(), new].into())
}

fn wait_to_go(claim: &Claim) -> RestoreStep {
    RestoreStep::Wait(Wait::ClaimToGo(claim.id()))
}
