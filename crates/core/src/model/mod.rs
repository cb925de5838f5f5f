//! A model check of the real rules and step functions against every interleaving of people, a
//! fence's owner, the keeper, the hook and a helm-controller that acts on stale versions.
//!
//! Each action is one write, tied to the version that was read. Here a command confirms anew before
//! each, so stopping one anywhere is a crash, and its next action a rerun. In [`commands`] it goes by
//! an earlier plan.

mod api_server;
mod commands;
mod flux;
mod writers;

use stateright::{Checker, HasDiscoveries, Model, Property};
use writers::Action;

use crate::fixture::installed;
use crate::policy::Profile;
use crate::prelude::*;
use crate::rules::rule_ids;

const FENCED_IS_UNINSTALLED: &str = "a fenced release is not orphaned unless somebody chose that";
const ORPHAN_IS_RECORDED: &str = "every orphaning has a record";
const HOLD_IS_KEPT: &str = "nobody else ends a hold on an installed release";
const UNINSTALL_IS_WANTED: &str = "nobody else turns a suspension into an uninstall";
const PROTECTED_STAYS: &str = "a protected release is not deleted until somebody lifts that";
const ABANDON_FINISHES: &str = "abandon finishes a delete";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct World {
    release: Option<Object>,
    flux: flux::Controller,
    workloads_exist: bool,
    history: History,
}

/// What the properties need to know of the past.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct History {
    /// It was deleted with a fence, and since then there has been no override, no skipped
    /// uninstall and no release by the fence's owner under another's suspension.
    must_be_uninstalled: bool,
    orphan_was_recorded: bool,
    stranger_ended_hold: bool,
    stranger_started_uninstall: bool,
    /// It was deleted while it had the label.
    was_deleted_protected: bool,
}

impl World {
    fn with(release: Object) -> Self {
        Self {
            release: Some(api_server::normalized(release)),
            flux: Default::default(),
            workloads_exist: true,
            history: History::default(),
        }
    }

    fn is_orphaned(&self) -> bool {
        self.release.is_none() && self.workloads_exist
    }
}

struct Helmfence(Policy);

impl Model for Helmfence {
    type State = World;
    type Action = Action;

    fn init_states(&self) -> Vec<World> {
        let mut release = installed();
        release.spec.kube_config = Some(Default::default());
        release.status.latest = Some(Default::default());
        vec![World::with(release.clone()), World::with(release.protected())]
    }

    fn actions(&self, world: &World, actions: &mut Vec<Action>) {
        actions.extend(Action::ALL.iter().filter(|_| world.release.is_some()));
    }

    fn next_state(&self, world: &World, action: Action) -> Option<World> {
        let mut next = world.clone();
        action.take(&mut next, &self.0)?;
        if next.release.is_none() {
            next.flux = Default::default();
        }
        Some(next)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![
            Property::always(FENCED_IS_UNINSTALLED, |_, world: &World| {
                !(world.is_orphaned() && world.history.must_be_uninstalled)
            }),
            Property::always(ORPHAN_IS_RECORDED, |_, world: &World| {
                !world.is_orphaned() || world.history.orphan_was_recorded
            }),
            Property::always(HOLD_IS_KEPT, |_, world: &World| !world.history.stranger_ended_hold),
            Property::always(UNINSTALL_IS_WANTED, |_, world: &World| {
                !world.history.stranger_started_uninstall
            }),
            Property::always(PROTECTED_STAYS, |_, world: &World| {
                !world.history.was_deleted_protected
            }),
            Property::always(ABANDON_FINISHES, |model: &Self, world: &World| {
                let mut world = world.clone();
                (0..5).for_each(|_| _ = Action::Abandon.take(&mut world, &model.0));
                world.release.is_none()
            }),
            Property::sometimes("a release is orphaned", |_, world: &World| world.is_orphaned()),
            Property::sometimes("a fenced release is uninstalled", |_, world: &World| {
                world.release.is_none() && world.history.must_be_uninstalled
            }),
            Property::sometimes("a delete is held", |_, world: &World| {
                world.release.as_ref().is_some_and(Object::is_held_delete)
            }),
        ]
    }
}

fn policy(file: &str) -> Policy {
    Policy::of(Profile::Flux).labelled_only().overlaid(file, &rule_ids()).unwrap()
}

fn model(file: &str) -> Helmfence {
    Helmfence(policy(file))
}

#[test]
fn the_promise_holds_in_every_interleaving_with_holds_fenced() {
    let checker = model("{}").checker().spawn_bfs().join();
    println!("{} states", checker.unique_state_count());
    checker.assert_properties();
}

#[test]
fn the_promise_holds_in_every_interleaving_with_all_suspensions_fenced() {
    let checker = model("fenceSuspensions: all").checker().spawn_bfs().join();
    println!("{} states", checker.unique_state_count());
    checker.assert_properties();
}

#[test]
fn each_of_four_rules_is_needed() {
    for (rule, property) in [
        ("fence-removed", FENCED_IS_UNINSTALLED),
        ("resumed-into-uninstall", UNINSTALL_IS_WANTED),
        ("hold-lifted", HOLD_IS_KEPT),
        ("protected-deleted", PROTECTED_STAYS),
    ] {
        let checker = model(&format!("rules: {{{rule}: off}}")).checker();
        let checker =
            checker.finish_when(HasDiscoveries::AnyOf([property].into())).spawn_bfs().join();
        let counterexample =
            checker.discovery(property).unwrap_or_else(|| panic!("nothing breaks without {rule}"));
        println!("without {rule}: {:?}", counterexample.into_actions());
    }
}
