//! One volume that is kept, expires, and is restored or moved, while people delete and edit.
//!
//! The controller and a command each decide on what they have read, and write later. The provisioner
//! reads a stale cache, so a disk counts as erased once any version was `Released` with `Delete`.

use jiff::SignedDuration;
use stateright::{Checker, Model, Property};

use super::shared::{Shared, memo};
use crate::prelude::*;
use crate::restore::{self, Plan, RestoreStep, Snapshot, finalizer};
use crate::volumes::fixture::*;
use crate::volumes::{
    Claim, ClaimState, Disks, Origin, Situation, Step, Surroundings, Volume, expire, marks,
    next_step,
};

/// Longer than any volume is kept or reserved.
const LEAP: SignedDuration = SignedDuration::from_hours(8 * 24);
const NAMES: [&str; 2] = ["data", "moved"];
const VOLUMES: [&str; 2] = ["full", "empty"];

/// A write that was decided on, and has not been sent.
#[derive(Clone, Debug, PartialEq, Hash)]
enum Request {
    Volume { index: usize, old: Shared<Volume>, new: Shared<Volume> },
    Claim { old: Shared<Claim>, new: Shared<Claim> },
    Delete(Shared<Claim>),
    Create(Shared<Claim>),
}

#[derive(Clone, Debug, PartialEq, Hash)]
struct Disk {
    volume: Shared<Volume>,
    is_erased: bool,
    /// What the promise allows: the leap of the clock from which it may be erased.
    erasable_from: Option<u8>,
    /// Somebody has retained or reserved it, and it may stay for ever.
    is_claimed: bool,
    is_retained_by_hand: bool,
}

#[derive(Clone, Debug, PartialEq, Hash)]
struct State {
    disks: [Option<Disk>; 2],
    claims: [Option<Shared<Claim>>; 2],
    uids: u8,
    leaps: u8,
    controller: Option<Request>,
    command: Option<(Shared<Plan>, Option<Request>)>,
    left: Budget,
    was_restored: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
struct Budget {
    deletes: u8,
    recreations: u8,
    runs: u8,
    edits: u8,
    leaps: u8,
}

#[derive(Clone, Copy, Hash)]
enum Edit<'a> {
    Phase(&'a str),
    ClaimUid(Option<&'a str>),
    Retain,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Action {
    DeleteClaim,
    RecreateClaim,
    Provision,
    Bind(usize),
    ControllerDecides(usize),
    ControllerWrites,
    /// Also the rerun after a crash at any point.
    StartCommand,
    /// On one of the steps that it may take in any order.
    CommandDecides(usize),
    CommandWrites,
    Crash,
    Leap,
    RetainByHand,
    ReserveByHand,
}

#[derive(Clone, Copy)]
struct Cluster {
    /// The index of the name that the command binds the volume to.
    into: usize,
    opts_out: bool,
    budget: Budget,
    /// The fault that the check must find.
    returns_delete_with_reservation: bool,
}

impl State {
    fn now(&self) -> Timestamp {
        NOW + LEAP * i32::from(self.leaps)
    }

    fn volume(&self, index: usize) -> Option<&Shared<Volume>> {
        self.disks[index].as_ref().filter(|disk| !disk.is_erased).map(|disk| &disk.volume)
    }

    /// What a command can read.
    fn visible(&self) -> impl std::hash::Hash {
        (self.volume(0), self.volume(1), &self.claims, self.leaps)
    }

    fn holder(&self, volume: &Volume) -> Option<&Shared<Claim>> {
        self.claims.iter().flatten().find(|claim| Some(claim.own_uid()) == volume.claim_uid())
    }

    fn store(&mut self, index: usize, volume: Shared<Volume>) {
        let disk = self.disks[index].as_mut().unwrap();
        disk.is_erased |= volume.phase() == "Released" && volume.is_erased_on_release();
        if is_reserved(&volume) {
            (disk.erasable_from, disk.is_claimed) = (None, true);
        }
        disk.volume = volume;
    }

    fn edit(&mut self, index: usize, edit: Edit) {
        let old = self.volume(index).unwrap();
        let new = memo((old, edit), || {
            let mut volume = Volume::clone(old);
            match edit {
                Edit::Phase(phase) => set_phase(&mut volume, phase),
                Edit::ClaimUid(uid) => set_claim_uid(&mut volume, uid),
                // On a kept volume, that takes removing the label.
                Edit::Retain => {
                    volume.labels_mut().remove(marks::KEPT_LABEL);
                    set_policy(&mut volume, "Retain");
                }
            }
            volume.into()
        });
        self.store(index, new);
    }

    /// An opted-out claim's volume may go at once, unless a command has deleted the claim.
    fn remove_claim(&mut self, slot: usize, may_go_at_once: bool) {
        let claim = self.claims[slot].take().unwrap();
        for disk in self.disks.iter_mut().flatten() {
            let is_reserved = is_reserved(&disk.volume);
            if disk.volume.claim_uid() == Some(claim.own_uid()) {
                // No pod has seen a new volume that its claim was never bound to.
                let name = disk.volume.name();
                let has_data = name == VOLUMES[0] || claim.volume_name() == Some(name);
                let from = self.leaps + u8::from(has_data && !may_go_at_once);
                disk.erasable_from = Some(from).filter(|_| !is_reserved || claim.is_bound());
            }
        }
    }

    fn add_claim(&mut self, claim: &Shared<Claim>) -> Option<()> {
        let slot = NAMES.iter().position(|it| *it == claim.name())?;
        self.claims[slot].is_none().then_some(())?;
        self.uids += 1;
        let named =
            || edited(Claim::clone(claim), |it| it.metadata.uid = Some(self.uids.to_string()));
        self.claims[slot] = Some(memo((claim, self.uids), || named().into()));
        Some(())
    }

    fn send(&mut self, request: Request) {
        match request {
            Request::Volume { index, old, new } if self.volume(index) == Some(&old) => {
                self.store(index, new);
            }
            Request::Volume { .. } => {}
            Request::Claim { old, new } => {
                let Some(slot) = self.claims.iter().position(|it| it.as_ref() == Some(&old)) else {
                    return;
                };
                match new.is_terminating() && !finalizer::is_on(&new) {
                    true => self.remove_claim(slot, false),
                    false => self.claims[slot] = Some(new),
                }
            }
            Request::Delete(old) => {
                let deleted =
                    |it: &mut Claim| it.metadata.deletion_timestamp = typed(serde_json::json!(NOW));
                let new = memo(&old, || edited(Claim::clone(&old), deleted).into());
                self.send(Request::Claim { old, new });
            }
            Request::Create(claim) => _ = self.add_claim(&claim),
        }
    }

    /// One write of kube-controller-manager's binder, behind the admission policy.
    fn bind(&mut self, index: usize) -> Option<()> {
        let volume = self.volume(index)?.clone();
        let slot = NAMES.iter().position(|it| *it == volume.claim_id().unwrap().name)?;
        let wants_it =
            |claim: &&Shared<Claim>| claim.volume_name().is_none_or(|it| it == volume.name());
        let named = self.claims[slot].as_ref().filter(wants_it).cloned();
        let is_let_go = marks::is_let_go(&volume);
        match (volume.claim_uid(), self.holder(&volume).cloned(), named) {
            (None, _, Some(claim)) => {
                self.edit(index, Edit::ClaimUid(Some(claim.own_uid())));
            }
            (None, ..) if volume.phase() != "Available" => {
                self.edit(index, Edit::Phase("Available"))
            }
            (None, ..) => return None,
            (_, Some(_), Some(_)) if volume.phase() != "Bound" => {
                self.edit(index, Edit::Phase("Bound"))
            }
            (_, Some(claim), Some(_)) if !claim.is_bound() => {
                let bound =
                    || Claim { metadata: claim.metadata.clone(), ..bound_claim("", volume.name()) };
                self.claims[slot] = Some(memo((&claim, index), || bound().into()));
            }
            (_, Some(_), Some(_)) => return None,
            // Its claim is bound elsewhere.
            (_, Some(_), None) if !volume.is_erased_on_release() => {
                self.edit(index, Edit::ClaimUid(None))
            }
            _ if volume.phase() == "Released" || volume.is_exposed() && !is_let_go => return None,
            (_, holder, _) => {
                if holder.is_some() {
                    self.disks[index].as_mut()?.erasable_from = Some(0);
                }
                self.edit(index, Edit::Phase("Released"));
            }
        }
        Some(())
    }
}

impl Cluster {
    fn claim(&self, name: &str) -> Shared<Claim> {
        let label = self.opts_out.then(|| ("helmfence.dev/keep".into(), "false".into()));
        memo(name, || edited(claim(name, "1"), |it| it.labels_mut().extend(label)).into())
    }

    /// What the controller would write. The outer `None` is where it will never write anything.
    fn controller_step(
        &self,
        state: &State,
        volume: &Shared<Volume>,
    ) -> Option<Option<Shared<Volume>>> {
        let holder = state.holder(volume);
        memo((volume, holder, state.leaps), || {
            let last = self.claim("data");
            let claim = holder.map_or(ClaimState::Gone(None), |it| ClaimState::Live(it));
            let origin = Origin { claim: Some(&last), ..Origin::default() };
            match next_step(&Situation {
                origin,
                ..Situation::alone(volume, claim, &policy(), state.now())
            }) {
                Step::Write(_, new) => Some(Some((*new).into())),
                Step::Expire => Some(Some(expire(volume, &Disks(Vec::new()), NOW).1.into())),
                Step::WaitUntil(_) => Some(None),
                Step::Nothing => None,
            }
        })
    }

    fn surroundings(&self, state: &State) -> Surroundings {
        let volumes = (0..2).filter_map(|index| state.volume(index));
        let claims = state.claims.iter().flatten();
        Surroundings {
            volumes: volumes.map(|it| (it.name().to_owned(), Volume::clone(it))).collect(),
            claims: claims.map(|it| (it.name().to_owned(), Claim::clone(it))).collect(),
            ..Surroundings::default()
        }
    }

    fn plan(&self, state: &State) -> Option<Shared<Plan>> {
        memo(state.visible(), || {
            let (into, now) = (claim(NAMES[self.into], "").id(), self.surroundings(state));
            // The command says that there is nothing to do.
            let present = now.claims.get(&into.name).and_then(|claim| now.volume_of(claim));
            if present.is_some_and(|it| it.name() == VOLUMES[0] && !is_reserved(it)) {
                return None;
            }
            let request =
                restore::Request { pairs: vec![(VOLUMES[0].into(), into)], ..Default::default() };
            let plan = Plan::new(&request, &now, &now, state.now()).ok()?;
            Some(Shared::keyed(plan.clone(), &(plan.bindings, plan.deletes, plan.other_volumes)))
        })
    }

    /// The outer `None` is a command that waits or stops, and the inner one a command that is done.
    fn command_step(
        &self,
        state: &State,
        plan: &Shared<Plan>,
        choice: usize,
    ) -> Option<Option<Request>> {
        memo((state.visible(), plan, choice), || {
            let Surroundings { volumes, claims, .. } = self.surroundings(state);
            let claims = claims.into_values().map(|claim| (claim.id(), claim)).collect();
            let steps = plan
                .next_steps(&Snapshot { volumes, claims, ..Snapshot::default() }, state.now())
                .ok()?;
            if steps.is_empty() {
                return Some(None);
            }
            Some(Some(match steps.into_iter().nth(choice)? {
                RestoreStep::WriteVolume(volumes) => {
                    let [old, mut new] = *volumes;
                    if self.returns_delete_with_reservation && new.claim_uid().is_none() {
                        set_policy(&mut new, "Delete");
                    }
                    let index = VOLUMES.iter().position(|it| *it == old.name())?;
                    Request::Volume { index, old: old.into(), new: new.into() }
                }
                RestoreStep::WriteClaim(claims) => {
                    let [old, new] = claims.map(Shared::from);
                    Request::Claim { old, new }
                }
                RestoreStep::DeleteClaim(claim) => Request::Delete((*claim).into()),
                RestoreStep::CreateClaim(claim) => Request::Create((*claim).into()),
                _ => return None,
            }))
        })
    }
}

fn is_reserved(volume: &Volume) -> bool {
    volume.annotation(marks::RESTORE).is_some()
}

fn spend(budget: &mut u8) -> Option<()> {
    *budget = budget.checked_sub(1)?;
    Some(())
}

impl Model for Cluster {
    type State = State;
    type Action = Action;

    fn init_states(&self) -> Vec<State> {
        let claim =
            Claim { metadata: self.claim("data").metadata.clone(), ..bound_claim("1", VOLUMES[0]) };
        vec![State {
            disks: [Some(disk(bound(VOLUMES[0], "1"))), None],
            claims: [Some(claim.into()), None],
            uids: 1,
            leaps: 0,
            controller: None,
            command: None,
            left: self.budget,
            was_restored: false,
        }]
    }

    fn actions(&self, _: &State, actions: &mut Vec<Action>) {
        use Action::*;
        actions.extend([DeleteClaim, RecreateClaim, Provision, Leap, RetainByHand, ReserveByHand]);
        actions.extend([Bind(0), Bind(1), ControllerDecides(0), ControllerDecides(1)]);
        actions.extend([ControllerWrites, StartCommand, CommandWrites, Crash]);
        actions.extend([CommandDecides(0), CommandDecides(1)]);
    }

    fn next_state(&self, state: &State, action: Action) -> Option<State> {
        let mut next = state.clone();
        match action {
            Action::DeleteClaim => {
                spend(&mut next.left.deletes)?;
                next.remove_claim(state.claims.iter().position(Option::is_some)?, self.opts_out);
            }
            Action::RecreateClaim => {
                spend(&mut next.left.recreations)?;
                next.add_claim(&self.claim(NAMES[self.into]))?;
            }
            // The binder's cache may not show a reservation yet.
            Action::Provision => {
                let claim =
                    state.claims[self.into].as_ref().filter(|it| it.volume_name().is_none())?;
                state.disks[1].is_none().then_some(())?;
                next.disks[1] = Some(memo(claim, || {
                    let mut volume = bound(VOLUMES[1], claim.own_uid());
                    volume.spec.as_mut().unwrap().claim_ref.as_mut().unwrap().name =
                        claim.metadata.name.clone();
                    disk(edited(volume, |it| set_phase(it, "Pending")))
                }));
            }
            Action::Bind(index) => next.bind(index)?,
            Action::ControllerDecides(index) => {
                let old = state.volume(index).filter(|_| state.controller.is_none())?.clone();
                let new = self.controller_step(state, &old)??;
                next.controller = Some(Request::Volume { index, old, new });
            }
            Action::ControllerWrites => {
                let request = next.controller.take()?;
                next.send(request);
            }
            Action::StartCommand => {
                spend(&mut next.left.runs)?;
                next.command = Some((self.plan(state).filter(|_| state.command.is_none())?, None));
            }
            Action::CommandDecides(choice) => {
                let (plan, _) = state.command.clone().filter(|(_, request)| request.is_none())?;
                next.command = self.command_step(state, &plan, choice)?.map(|it| (plan, Some(it)));
                next.was_restored |= next.command.is_none();
            }
            Action::CommandWrites => {
                let request = next.command.as_mut()?.1.take()?;
                next.send(request);
            }
            Action::Crash => _ = next.command.take()?,
            // A call times out long before the keeper would undo what it relies on.
            Action::Leap if matches!(state.command, Some((_, Some(_)))) => return None,
            Action::Leap => {
                spend(&mut next.left.leaps)?;
                next.leaps += 1;
            }
            Action::RetainByHand => {
                spend(&mut next.left.edits)?;
                state.volume(0)?;
                next.edit(0, Edit::Retain);
                let disk = next.disks[0].as_mut()?;
                (disk.is_claimed, disk.is_retained_by_hand) = (true, true);
            }
            Action::ReserveByHand => {
                spend(&mut next.left.edits)?;
                state.volume(0).filter(|it| it.phase() == "Released")?;
                next.edit(0, Edit::ClaimUid(None));
                let disk = next.disks[0].as_mut()?;
                (disk.erasable_from, disk.is_claimed) = (None, true);
            }
        }
        // Judged as it happens: a later leap of the clock must not excuse it.
        for (before, disk) in state.disks.iter().zip(&mut next.disks) {
            if let Some(disk) = disk.as_mut().filter(|it| it.is_erased)
                && before.as_ref().is_some_and(|it| !it.is_erased)
                && disk.erasable_from.is_none_or(|from| from > state.leaps)
            {
                disk.erasable_from = None;
            }
        }
        Some(next)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![
            Property::always(NO_LOSS, |_, state: &State| {
                let mut erased = state.disks.iter().flatten().filter(|disk| disk.is_erased);
                erased.all(|disk| disk.erasable_from.is_some() && !disk.is_retained_by_hand)
            }),
            Property::always("no disk is left for ever", |model: &Self, state: &State| {
                (0..2).all(|index| {
                    let Some(volume) = state.volume(index) else { return true };
                    state.holder(volume).is_some()
                        || state.disks[index].as_ref().is_some_and(|disk| disk.is_claimed)
                        || model.controller_step(state, volume).is_some()
                        || state.clone().bind(index).is_some()
                })
            }),
            Property::sometimes("the data is restored", |_, state: &State| state.was_restored),
            Property::sometimes("a disk is erased", |_, state: &State| {
                state.disks[0].as_ref().is_some_and(|disk| disk.is_erased)
            }),
        ]
    }
}

const NO_LOSS: &str = "no disk is erased before its time, or while it is reserved or retained";

fn disk(volume: Volume) -> Disk {
    let volume = volume.into();
    Disk {
        volume,
        is_erased: false,
        erasable_from: None,
        is_claimed: false,
        is_retained_by_hand: false,
    }
}

const RESTORE: Cluster = Cluster {
    into: 0,
    opts_out: false,
    budget: Budget { deletes: 1, recreations: 1, runs: 2, edits: 0, leaps: 1 },
    returns_delete_with_reservation: false,
};

fn check(cluster: Cluster) {
    cluster.checker().spawn_dfs().join().assert_properties();
}

#[test]
fn a_restore_that_crashes_beside_a_revert_and_an_expiry_loses_and_leaks_nothing() {
    check(RESTORE);
}

#[test]
fn a_move_of_a_claim_that_has_opted_out_loses_and_leaks_nothing() {
    check(Cluster { into: 1, opts_out: true, ..RESTORE });
}

#[test]
fn a_restore_beside_an_administrators_edit_and_a_second_delete_loses_and_leaks_nothing() {
    check(Cluster {
        budget: Budget { deletes: 2, runs: 1, edits: 1, ..RESTORE.budget },
        ..RESTORE
    });
}

#[test]
fn the_check_fails_when_delete_returns_in_the_write_that_reserves() {
    let faulty = Cluster { returns_delete_with_reservation: true, ..RESTORE };
    let finish = stateright::HasDiscoveries::AnyFailures;
    faulty.checker().finish_when(finish).spawn_bfs().join().assert_any_discovery(NO_LOSS);
}
