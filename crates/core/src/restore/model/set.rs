//! A StatefulSet of two that runs on empty volumes with a new password, and a restore that may crash at
//! any step. Each run makes its plan from the model of a loss, as the command does.

use jiff::SignedDuration;
use serde_json::json;
use stateright::{Checker, Model, Property};

use super::shared::{Shared, memo};
use crate::loss::{Losses, NamespaceState, Wish};
use crate::prelude::*;
use crate::restore::{Plan, PodView, Request, RestoreStep, SecretBack, Snapshot, finalizer};
use crate::secrets::{Cause, KeptSecret, Secret};
use crate::volumes::fixture::*;
use crate::volumes::marks::{self, KeepUntil};
use crate::volumes::{self, Claim, ClaimState, SavedClaim, Situation, Surroundings, Volume};

const MEMBERS: [usize; 2] = [0, 1];
/// Longer than a reservation lasts.
const LEAP: SignedDuration = SignedDuration::from_hours(2);

#[derive(Clone, Debug, PartialEq, Hash)]
struct Member {
    /// The one with the data, and then the empty ones.
    volumes: Vec<Shared<Volume>>,
    claim: Option<Shared<Claim>>,
    claims_made: u8,
    pod: Option<Pod>,
}

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
struct Pod {
    has_data: bool,
    has_old_password: bool,
}

#[derive(Clone, Debug, PartialEq, Hash)]
struct Cluster {
    members: [Member; 2],
    has_old_password: bool,
    has_leapt: bool,
}

#[derive(Clone, Debug, PartialEq, Hash)]
struct Run {
    plan: Shared<Plan>,
    has_copied: bool,
    /// Decided on, and not yet sent.
    step: Option<Shared<RestoreStep>>,
}

#[derive(Clone, Debug, PartialEq, Hash)]
struct State {
    cluster: Cluster,
    run: Option<Run>,
    runs_left: u8,
    is_new_password_kept: bool,
    has_finished: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Action {
    /// One write of the StatefulSet's controller, the binder, the provisioner or the kubelet.
    Kubernetes(usize),
    Keeper(usize),
    Start,
    Decide(usize),
    Send,
    Crash,
    Leap,
}

#[derive(Clone, Copy)]
struct Check {
    /// The second member has yet to be created, as under `OrderedReady`.
    is_starting: bool,
    may_be_abandoned: bool,
    /// The fault that the check must find.
    ignores_finalizers: bool,
}

fn name(member: usize) -> String {
    format!("data-db-{member}")
}

fn volume(member: usize, index: usize, claim_uid: &str, age: i64) -> Volume {
    edited(bound(&format!("pv-{member}-{index}"), claim_uid), |it| {
        it.spec.as_mut().unwrap().claim_ref.as_mut().unwrap().name = Some(name(member));
        set_age(it, age);
    })
}

fn password(is_old: bool) -> Secret {
    let (value, version) = if is_old { ("b2xk", "2") } else { ("bmV3", "1") };
    let metadata =
        json!({"namespace": "apps", "name": "db", "uid": "s", "resourceVersion": version});
    typed(json!({"metadata": metadata, "data": {"password": value}}))
}

impl Member {
    fn lost(member: usize) -> Self {
        let volume = volume(member, 0, "lost", 48);
        let mut saved = SavedClaim::of_volume(&volume, Some(&claim(&name(member), "lost")), NOW);
        saved.peers = Some(Vec::new());
        let kept = marks::retained(&volume, &saved, KeepUntil::Time(NOW + LEAP * 10));
        let volumes = vec![edited(kept, |it| set_phase(it, "Released")).into()];
        Self { volumes, claim: None, claims_made: 0, pod: None }
    }

    fn create_claim(&mut self, claim: &Claim) {
        self.claims_made += 1;
        let uid = format!("{}-{}", claim.name(), self.claims_made);
        self.claim = Some(edited(claim.clone(), |it| it.metadata.uid = Some(uid)).into());
    }

    fn has(&self, volume: &Volume) -> bool {
        self.claim.as_ref().is_some_and(|claim| Some(claim.own_uid()) == volume.claim_uid())
    }

    /// `None` where Kubernetes has nothing to do.
    fn after_kubernetes(
        &self,
        member: usize,
        has_old_password: bool,
        ignores_finalizers: bool,
    ) -> Option<Self> {
        let mut next = self.clone();
        // The admission policy lets only a retained volume be released.
        let is_left = |it: &Shared<Volume>| {
            it.phase() == "Bound" && !self.has(it) && !it.is_erased_on_release()
        };
        if let Some(index) = self.volumes.iter().position(is_left) {
            next.volumes[index] =
                edited(Volume::clone(&self.volumes[index]), |it| set_phase(it, "Released")).into();
            return Some(next);
        }
        let Some(present) = &self.claim else {
            next.create_claim(&claim(&name(member), ""));
            return Some(next);
        };
        if present.is_terminating() {
            let is_held = self.pod.is_some() || finalizer::is_on(present) && !ignores_finalizers;
            next.claim = None;
            return (!is_held).then_some(next);
        }
        if present.is_bound() {
            let has_data = present.volume_name() == Some(self.volumes[0].name());
            next.pod = Some(Pod { has_data, has_old_password });
            return self.pod.is_none().then_some(next);
        }
        let uid = present.own_uid();
        let index = if self.volumes[0].claim_uid().is_none() {
            next.volumes[0] = edited(Volume::clone(&self.volumes[0]), |it| {
                set_claim_uid(it, Some(uid));
                set_phase(it, "Bound");
            })
            .into();
            0
        } else if present.volume_name().is_none() {
            next.volumes.push(volume(member, self.volumes.len(), uid, 0).into());
            self.volumes.len()
        } else {
            return None;
        };
        let metadata = present.metadata.clone();
        next.claim = Some(Claim { metadata, ..bound_claim("", next.volumes[index].name()) }.into());
        Some(next)
    }
}

impl Cluster {
    fn now(&self) -> Timestamp {
        NOW + LEAP * i32::from(self.has_leapt)
    }

    fn claims(&self) -> impl Iterator<Item = &Claim> {
        self.members.iter().filter_map(|member| member.claim.as_deref())
    }

    fn volumes(&self) -> impl Iterator<Item = &Volume> {
        self.members.iter().flat_map(|member| &member.volumes).map(|volume| &**volume)
    }

    fn surroundings(&self) -> Surroundings {
        Surroundings {
            namespace: None,
            volumes: self.volumes().map(|it| (it.name().to_owned(), it.clone())).collect(),
            claims: self.claims().map(|it| (it.name().to_owned(), it.clone())).collect(),
            stateful_sets: vec![stateful_set("db", &["data"])],
        }
    }

    fn losses(&self) -> Losses {
        Losses::of(&NamespaceState {
            name: "apps".into(),
            now: self.surroundings(),
            ..NamespaceState::default()
        })
    }

    fn plan(&self) -> Shared<Plan> {
        let loss = self.losses().choose(&stateful_set("db", &[]).id, Wish::default()).unwrap();
        let request =
            Request { pairs: loss.pairs_by_name(), is_whole_set: true, ..Request::default() };
        let now = self.surroundings();
        let mut plan = Plan::new(&request, &now, &now, self.now()).unwrap();
        let copy = KeptSecret::new(&password(true), None, Cause::Uninstall, &policy(), NOW);
        plan.secrets.push(SecretBack::new(copy, password(true)));
        Shared::keyed(plan.clone(), &(plan.bindings, plan.deletes, plan.other_volumes))
    }

    fn snapshot(&self, has_copied: bool) -> Snapshot {
        let pods = MEMBERS.into_iter().filter(|member| self.members[*member].pod.is_some());
        let pods = pods.map(|member| PodView {
            uid: member.to_string(),
            is_scheduled: true,
            controller: Some("StatefulSet".into()),
            uses: vec![claim(&name(member), "").id()],
            ..PodView::default()
        });
        let live = password(self.has_old_password);
        Snapshot {
            volumes: self.surroundings().volumes,
            claims: self.claims().map(|it| (it.id(), it.clone())).collect(),
            pods: pods.collect(),
            objects: Vec::new(),
            copied: has_copied
                .then(|| Snapshot::version_of(&password(false)))
                .into_iter()
                .collect(),
            secrets: [(live.id(), live)].into(),
        }
    }

    /// Nothing changes where the step has lost a race.
    fn after(&self, step: &RestoreStep) -> Self {
        let mut next = self.clone();
        for (index, member) in next.members.iter_mut().enumerate() {
            match step {
                RestoreStep::WriteVolume(both) => {
                    let same = member.volumes.iter_mut().find(|it| ***it == both[0]);
                    same.into_iter().for_each(|volume| *volume = both[1].clone().into());
                }
                RestoreStep::WriteClaim(both) if member.claim.as_deref() == Some(&both[0]) => {
                    member.claim = Some(both[1].clone().into());
                }
                RestoreStep::DeleteClaim(claim) if member.claim.as_deref() == Some(claim) => {
                    let deleted =
                        |it: &mut Claim| it.metadata.deletion_timestamp = typed(json!(NOW));
                    member.claim = Some(edited(Claim::clone(claim), deleted).into());
                }
                RestoreStep::DeletePod(pod) if pod.uid == index.to_string() => member.pod = None,
                RestoreStep::CreateClaim(claim)
                    if claim.name() == name(index) && member.claim.is_none() =>
                {
                    member.create_claim(claim);
                }
                _ => {}
            }
        }
        next.has_old_password |= matches!(step, RestoreStep::PutSecret(_));
        next
    }

    /// Only its writes that race with a command, or undo one.
    fn after_keeper(&self, member: usize) -> Option<Self> {
        let own = &self.members[member];
        if let Some(claim) = own
            .claim
            .as_deref()
            .filter(|it| finalizer::is_on(it) && finalizer::ends_at(it) <= self.now())
        {
            return Some(self.after(&RestoreStep::WriteClaim(
                [claim.clone(), finalizer::removed(claim)].into(),
            )));
        }
        own.volumes.iter().find_map(|volume| {
            let holder = own.claim.as_deref().filter(|_| own.has(volume));
            let is_intact =
                |uid: &String| self.claims().any(|it| it.own_uid() == uid && !it.is_terminating());
            let policy = policy();
            let claim = holder.map_or(ClaimState::Gone(None), ClaimState::Live);
            let mut situation = Situation::alone(volume, claim, &policy, self.now());
            situation.is_restore_under_way =
                marks::reservation(volume).is_some_and(|it| !it.deletes.iter().all(is_intact));
            match volumes::next_step(&situation) {
                volumes::Step::Write(volumes::Task::Keep, _) if !volume.is_erased_on_release() => {
                    None
                }
                volumes::Step::Write(task, new) if task != volumes::Task::Settle => Some(
                    self.after(&RestoreStep::WriteVolume([Volume::clone(volume), *new].into())),
                ),
                _ => None,
            }
        })
    }

    fn pods(&self) -> impl Iterator<Item = Pod> {
        self.members.iter().filter_map(|member| member.pod)
    }
}

/// `None` at an obstacle.
fn steps(cluster: &Cluster, run: &Run) -> Option<Vec<Shared<RestoreStep>>> {
    memo((cluster, &run.plan, run.has_copied), || {
        let steps = run.plan.next_steps(&cluster.snapshot(run.has_copied), cluster.now()).ok()?;
        let keyed = |step: RestoreStep| {
            let key = format!("{step:?}");
            Shared::keyed(step, &key)
        };
        Some(steps.into_iter().map(keyed).collect())
    })
}

impl Check {
    fn after_kubernetes(&self, cluster: &Cluster, index: usize) -> Option<Member> {
        let (member, password) = (&cluster.members[index], cluster.has_old_password);
        memo((member, password), || {
            member.after_kubernetes(index, password, self.ignores_finalizers)
        })
    }
}

impl Model for Check {
    type State = State;
    type Action = Action;

    fn init_states(&self) -> Vec<State> {
        let mut cluster = Cluster {
            members: MEMBERS.map(Member::lost),
            has_old_password: false,
            has_leapt: false,
        };
        for member in MEMBERS.into_iter().take(if self.is_starting { 1 } else { 2 }) {
            while let Some(next) = self.after_kubernetes(&cluster, member) {
                cluster.members[member] = next;
            }
        }
        vec![State {
            cluster,
            run: None,
            runs_left: 2,
            is_new_password_kept: false,
            has_finished: false,
        }]
    }

    fn actions(&self, _: &State, actions: &mut Vec<Action>) {
        use Action::*;
        actions.extend([
            Kubernetes(0),
            Kubernetes(1),
            Keeper(0),
            Keeper(1),
            Start,
            Send,
            Crash,
            Leap,
        ]);
        actions.extend([Decide(0), Decide(1)]);
    }

    fn next_state(&self, state: &State, action: Action) -> Option<State> {
        let (cluster, mut next) = (&state.cluster, state.clone());
        match action {
            Action::Kubernetes(index) => {
                next.cluster.members[index] = self.after_kubernetes(cluster, index)?
            }
            Action::Keeper(index) => {
                next.cluster = memo((cluster, index), || cluster.after_keeper(index))?
            }
            Action::Start if state.run.is_none() && !state.has_finished => {
                next.runs_left = state.runs_left.checked_sub(1)?;
                next.run = Some(Run {
                    plan: memo(cluster, || cluster.plan()),
                    has_copied: false,
                    step: None,
                });
            }
            Action::Decide(index) => {
                let run = next.run.as_mut().filter(|run| run.step.is_none())?;
                let steps = steps(cluster, run)?;
                run.step =
                    steps.get(index).filter(|it| !matches!(***it, RestoreStep::Wait(_))).cloned();
                if steps.is_empty() {
                    (next.run, next.has_finished) = (None, true);
                }
            }
            Action::Send => {
                let run = next.run.as_mut()?;
                let step = run.step.take()?;
                run.has_copied |= matches!(*step, RestoreStep::CopySecret { .. });
                next.is_new_password_kept |= run.has_copied;
                next.cluster = memo((cluster, &step), || cluster.after(&step));
            }
            Action::Crash if state.runs_left > 0 => _ = next.run.take()?,
            Action::Leap
                if self.may_be_abandoned && state.run.is_none() && state.runs_left == 1 =>
            {
                next.cluster.has_leapt = true;
            }
            _ => return None,
        }
        (next != *state).then_some(next)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![
            // After the hour, the keeper frees the claims of a command that stopped halfway.
            Property::always(TOGETHER, |_, State { cluster, .. }: &State| {
                cluster.has_leapt || cluster.pods().map(|pod| pod.has_data).all_equal()
            }),
            Property::always(
                "no member starts on its data without its password",
                |_, State { cluster, .. }: &State| {
                    cluster.has_leapt
                        || cluster.pods().all(|pod| !pod.has_data || pod.has_old_password)
                },
            ),
            Property::always("no disk is erased, and no password lost", |_, state: &State| {
                let is_erased = |it: &Volume| it.phase() == "Released" && it.is_erased_on_release();
                !state.cluster.volumes().any(is_erased)
                    && (!state.cluster.has_old_password || state.is_new_password_kept)
            }),
            Property::always(
                "a command that has ended leaves the data in use, and no mark or advice",
                |_, state: &State| {
                    let cluster = &state.cluster;
                    let is_clean = |member: &Member| {
                        let data = &member.volumes[0];
                        member.has(data) && data.is_erased_on_release() && !marks::is_kept(data)
                    };
                    !state.has_finished
                        || cluster.members.iter().all(is_clean)
                            && cluster.has_old_password
                            && !cluster.claims().any(finalizer::is_on)
                            && memo(cluster, || cluster.losses().advised().is_empty())
                },
            ),
            Property::always("a running command is never stuck", |check: &Self, state: &State| {
                let Some(run) = &state.run else { return true };
                let Some(steps) = steps(&state.cluster, run) else { return false };
                steps.is_empty()
                    || steps.iter().any(|step| !matches!(**step, RestoreStep::Wait(_)))
                    || MEMBERS
                        .iter()
                        .any(|it| check.after_kubernetes(&state.cluster, *it).is_some())
            }),
            Property::sometimes("a rerun finishes", |_, state: &State| {
                state.has_finished && state.runs_left == 0
            }),
        ]
    }
}

const TOGETHER: &str = "no restored member runs beside an empty one";
const RUNNING: Check =
    Check { is_starting: false, may_be_abandoned: false, ignores_finalizers: false };

#[test]
fn a_set_of_two_comes_back_together_after_a_crash_at_any_step() {
    RUNNING.checker().spawn_dfs().join().assert_properties();
}

#[test]
fn a_set_whose_second_member_is_still_starting_comes_back_together() {
    Check { is_starting: true, ..RUNNING }.checker().spawn_dfs().join().assert_properties();
}

#[test]
fn a_rerun_finishes_a_set_that_was_abandoned_for_hours() {
    Check { may_be_abandoned: true, ..RUNNING }.checker().spawn_dfs().join().assert_properties();
}

#[test]
fn without_the_finalizers_a_restored_member_runs_beside_an_empty_one() {
    let finish = stateright::HasDiscoveries::AnyOf([TOGETHER].into());
    let faulty = Check { ignores_finalizers: true, ..RUNNING };
    faulty.checker().finish_when(finish).spawn_bfs().join().assert_any_discovery(TOGETHER);
}
