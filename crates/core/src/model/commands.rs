//! `uninstall` and `abandon` at once, each with the plan that it confirmed at any earlier moment,
//! beside a new holder and a Flux that may adopt an orphan.

use std::collections::BTreeSet;

use stateright::{Checker, Model, Property};

use super::api_server::{normalized, send};
use super::writers::{self, TRUSTED, by_helmfence};
use super::{World, policy};
use crate::fixture::installed;
use crate::prelude::*;
use crate::steps::{Action, Edit, Method, Terms, uninstall};

const KEPT_STAYS: &str = "nothing is uninstalled that a confirmed plan or a later hold kept";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct State {
    world: World,
    uninstall: Command,
    abandon: Command,
    /// The holders that the person who confirmed `uninstall` saw.
    shown: BTreeSet<String>,
    /// Whether that plan said that nothing is installed.
    planned_nothing: bool,
    kept_by: BTreeSet<Keeps>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Command {
    NotStarted,
    Confirmed(Terms),
    Stopped,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Keeps {
    Abandon,
    NewHold,
    PlanOfNothing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Step {
    Uninstall,
    Abandon,
    FluxAdopts,
    Other(writers::Action),
}

struct Commands {
    policy: Policy,
    start: Object,
    /// Otherwise `uninstall` decides afresh at each write.
    goes_by_plan: bool,
}

impl Model for Commands {
    type State = State;
    type Action = Step;

    fn init_states(&self) -> Vec<State> {
        vec![State {
            world: World::with(self.start.clone()),
            uninstall: Command::NotStarted,
            abandon: Command::NotStarted,
            shown: BTreeSet::new(),
            planned_nothing: false,
            kept_by: BTreeSet::new(),
        }]
    }

    fn actions(&self, state: &State, steps: &mut Vec<Step>) {
        use writers::Action::{Delete, FluxReads, FluxWrites, GiveUpHold, Keeper, TakeHold};
        if state.world.release.is_some() {
            steps.extend([Step::Uninstall, Step::Abandon, Step::FluxAdopts]);
            steps.extend(
                [TakeHold, GiveUpHold, Delete, Keeper, FluxReads, FluxWrites].map(Step::Other),
            );
        }
    }

    fn next_state(&self, state: &State, step: Step) -> Option<State> {
        let mut next = state.clone();
        let release = state.world.release.as_ref()?;
        match step {
            Step::Uninstall => self.uninstall(&mut next, release)?,
            Step::Abandon => self.abandon(&mut next, release)?,
            Step::FluxAdopts => adopt(&mut next.world)?,
            Step::Other(action) => action.take(&mut next.world, &self.policy)?,
        }
        // A command sees the release that its own write has left.
        match (step, &next.world.release) {
            (Step::Uninstall, Some(left)) if self.goes_by_plan => {
                self.advance(&mut next.uninstall, Action::Uninstall, left);
            }
            (Step::Abandon, Some(left)) => _ = self.advance(&mut next.abandon, abandon(), left),
            _ => {}
        }
        let is_suspended = next.world.release.as_ref().is_some_and(Object::is_suspended);
        match step {
            Step::Other(writers::Action::TakeHold)
                if !next.shown.contains("helmfence-hold/freeze") =>
            {
                next.keep(Keeps::NewHold);
            }
            // Its holder chooses what follows.
            Step::Other(writers::Action::GiveUpHold) => {
                next.kept_by.retain(|keeps| is_suspended && *keeps != Keeps::NewHold);
            }
            _ => {}
        }
        next.world.history = Default::default();
        Some(next)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![
            Property::always(KEPT_STAYS, |_, state: &State| {
                state.kept_by.is_empty() || state.world.workloads_exist
            }),
            Property::sometimes("uninstall stops", |_, state: &State| {
                state.uninstall == Command::Stopped
            }),
            Property::sometimes("a release is uninstalled", |_, state: &State| {
                !state.world.workloads_exist && matches!(state.uninstall, Command::Confirmed(_))
            }),
            Property::sometimes("a release is abandoned", |_, state: &State| {
                state.world.is_orphaned() && state.kept_by.contains(&Keeps::Abandon)
            }),
        ]
    }
}

impl Commands {
    fn uninstall(&self, state: &mut State, release: &Object) -> Option<()> {
        if state.uninstall == Command::NotStarted {
            state.shown = release.holders().into_iter().map(str::to_owned).collect();
            state.planned_nothing = !release.is_installed();
            state.kept_by.clear();
        } else if !self.goes_by_plan {
            return self.write_for_uninstall(state, uninstall::step(release, &self.policy));
        }
        let edit = self.advance(&mut state.uninstall, Action::Uninstall, release);
        self.write_for_uninstall(state, edit)
    }

    fn write_for_uninstall(&self, state: &mut State, edit: Option<Edit>) -> Option<()> {
        if state.planned_nothing && edit.as_ref().is_some_and(|it| it.method == Method::Delete) {
            state.keep(Keeps::PlanOfNothing);
        }
        self.write(&mut state.world, edit)
    }

    fn abandon(&self, state: &mut State, release: &Object) -> Option<()> {
        let edit = self.advance(&mut state.abandon, abandon(), release);
        if edit.as_ref().is_some_and(|edit| edit.method == Method::ApplySuspension) {
            state.keep(Keeps::Abandon);
        }
        self.write(&mut state.world, edit)
    }

    /// Confirms the command, or gives its next write.
    fn advance(&self, command: &mut Command, action: Action, release: &Object) -> Option<Edit> {
        match command {
            Command::NotStarted => {
                *command = Command::Confirmed(Terms::new(action, release, &self.policy, true));
                None
            }
            Command::Confirmed(terms) => terms.step(release, &self.policy).unwrap_or_else(|_| {
                *command = Command::Stopped;
                None
            }),
            Command::Stopped => None,
        }
    }

    fn write(&self, world: &mut World, edit: Option<Edit>) -> Option<()> {
        let Some(edit) = edit else { return Some(()) };
        let request = by_helmfence(world.release.as_ref()?, &self.policy, TRUSTED, edit)?;
        send(world, &self.policy, request)
    }
}

impl State {
    /// No write keeps what Flux has already set out to uninstall.
    fn keep(&mut self, keeps: Keeps) {
        if self.world.workloads_exist && !self.world.flux.may_uninstall() {
            self.kept_by.insert(keeps);
        }
    }
}

fn abandon() -> Action {
    Action::Abandon("why".into())
}

/// The pass may have begun before a suspension or a delete.
fn adopt(world: &mut World) -> Option<()> {
    let may_adopt = world.workloads_exist && !world.flux.has_seen_delete();
    let release = world.release.as_mut().filter(|it| may_adopt && !it.is_installed())?;
    release.status.storage_namespace = installed().status.storage_namespace;
    release.status.latest = installed().status.latest;
    Some(())
}

/// An installed release with a kubeconfig, one without, and one that Flux is about to adopt.
fn starts() -> [Object; 3] {
    let mut remote = installed();
    remote.spec.kube_config = Some(Default::default());
    let mut adopting = installed();
    (adopting.status.storage_namespace, adopting.status.latest) = (None, None);
    [remote, installed(), adopting].map(normalized)
}

#[test]
fn nothing_is_uninstalled_that_was_kept() {
    for start in starts() {
        let model = Commands { policy: policy("{}"), start, goes_by_plan: true };
        let checker = model.checker().spawn_bfs().join();
        println!("{} states", checker.unique_state_count());
        checker.assert_properties();
    }
}

#[test]
fn a_command_that_decides_afresh_uninstalls_what_was_kept() {
    for start in starts() {
        let model = Commands { policy: policy("{}"), start, goes_by_plan: false };
        let counterexample = model.checker().spawn_bfs().join().assert_any_discovery(KEPT_STAYS);
        println!("{:?}", counterexample.into_actions());
    }
}
