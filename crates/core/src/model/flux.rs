//! helm-controller: it acts on a cached version, and may be stopped between any two writes.

use super::World;
use super::api_server::{CURRENT, Request, STALE, send};
use crate::fixture::HELM_CONTROLLER;
use crate::object::Condition;
use crate::prelude::*;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Controller {
    /// `None` for a version on which it has nothing to do.
    cached: Option<Version>,
    next: Step,
    has_uninstalled: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Version {
    generation: i64,
    finalizers: Vec<String>,
    is_terminating: bool,
    is_suspended: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
enum Step {
    #[default]
    Begin,
    Finalizers,
    Status,
}

impl Controller {
    pub fn has_seen_delete(&self) -> bool {
        self.cached.as_ref().is_some_and(|version| version.is_terminating)
    }

    pub fn may_uninstall(&self) -> bool {
        self.cached.as_ref().is_some_and(|version| version.is_terminating && !version.is_suspended)
    }

    pub fn fall_behind(&mut self) {
        self.cached.iter_mut().for_each(|version| version.generation = STALE);
    }
}

/// The cache catches up. In the middle of a pass that is a restart.
pub fn read(world: &mut World) -> Option<()> {
    let release = world.release.as_ref()?;
    let cached = (release.is_terminating() || !release.has_flux_finalizer()).then(|| Version {
        generation: if release.is_terminating() { CURRENT } else { STALE },
        finalizers: release.finalizers.clone(),
        is_terminating: release.is_terminating(),
        is_suspended: release.is_terminating() && release.is_suspended(),
    });
    world.flux = Controller { cached, ..Controller::default() };
    Some(())
}

/// The next write of a pass. `skips` stands for a missing kubeconfig.
pub fn step(world: &mut World, policy: &Policy, skips: bool) -> Option<()> {
    let version = world.flux.cached.clone()?;
    let mut finalizers = version.finalizers.clone();
    if !version.is_terminating {
        finalizers.push(FLUX_FINALIZER.to_owned());
        return write_finalizers(world, policy, finalizers);
    }
    match world.flux.next {
        Step::Begin => {
            if skips && !version.is_suspended {
                world.history.must_be_uninstalled = false;
            } else if !version.is_suspended {
                (world.workloads_exist, world.flux.has_uninstalled) = (false, true);
                let (reason, observed_generation) =
                    ("UninstallSucceeded".to_owned(), Some(version.generation));
                world.release.as_mut()?.status.conditions =
                    vec![Condition { reason, observed_generation, ..Condition::default() }];
            }
            world.flux.next = Step::Finalizers;
        }
        Step::Finalizers => {
            finalizers.retain(|finalizer| finalizer != FLUX_FINALIZER);
            if finalizers != version.finalizers {
                // It goes on to the status even if this is refused.
                _ = write_finalizers(world, policy, finalizers);
            }
            world.flux.next = Step::Status;
        }
        Step::Status => {
            let status = &mut world.release.as_mut()?.status;
            status.observed_generation = Some(version.generation);
            if std::mem::take(&mut world.flux.has_uninstalled) {
                (status.storage_namespace, status.latest) = (None, None);
            }
            world.flux.next = Step::Begin;
        }
    }
    Some(())
}

/// The whole list as a merge patch, with no lock.
fn write_finalizers(world: &mut World, policy: &Policy, finalizers: Vec<String>) -> Option<()> {
    let mut new = world.release.clone()?;
    new.finalizers = finalizers;
    send(
        world,
        policy,
        Request { user: HELM_CONTROLLER, manager: None, may_override: true, new: Some(new) },
    )
}
