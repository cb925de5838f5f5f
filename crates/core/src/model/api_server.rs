//! The API server with the webhook behind it, as far as one release is concerned.

use super::World;
use crate::fixture::{NOW, PLUNGER};
use crate::flux::Stamp;
use crate::forecast::ClusterState;
use crate::object::OVERRIDE_ANNOTATION;
use crate::prelude::*;
use crate::rules::{Case, Identity, Judgement, Phase, Verdict, Write, judge};

/// Only whether a version is current matters, so a new generation makes the others stale, and
/// the states stay finite.
pub const CURRENT: i64 = 1;
pub const STALE: i64 = 0;

pub struct Request {
    pub user: &'static str,
    pub manager: Option<String>,
    pub may_override: bool,
    /// The release with its holders as the API server works them out. `None` for a DELETE.
    pub new: Option<Object>,
}

/// `None` if the write is refused.
pub fn send(world: &mut World, policy: &Policy, request: Request) -> Option<()> {
    let old = world.release.clone()?;
    let state = &ClusterState {
        may_override: Some(request.may_override),
        flux_is_absent: Some(false),
        ..ClusterState::UNKNOWN
    };
    let writer = Identity { user: request.user, field_manager: request.manager.as_deref() };
    let ask = |phase, write: Write| {
        judge(phase, &Case { state, ..Case::new(policy, write, writer, NOW) })
    };
    let (new, judgement) = match &request.new {
        None if old.is_terminating() => return None,
        None => (old.clone().deleted(), ask(Phase::Validate, Write::Delete(&old))),
        Some(new) => {
            let new = normalized(new.clone());
            let adds_finalizer =
                new.finalizers.iter().any(|finalizer| !old.has_finalizer(finalizer));
            if old.is_terminating() && adds_finalizer {
                return None;
            }
            let only_finalizers =
                old == Object { finalizers: old.finalizers.clone(), ..new.clone() };
            let repaired =
                ask(Phase::Mutate, Write::Update { old: &old, new: &new, only_finalizers })
                    .repaired;
            let new = repaired.map_or(new, |repaired| *repaired);
            let judgement =
                ask(Phase::Validate, Write::Update { old: &old, new: &new, only_finalizers });
            (new, judgement)
        }
    };
    if judgement.refusal.is_some() {
        return None;
    }
    remember(world, policy, request.user, (&old, &new), &judgement);
    store(world, &old, new);
    Some(())
}

fn store(world: &mut World, old: &Object, mut new: Object) {
    if new.spec != old.spec || new.deleted_at != old.deleted_at {
        new.status.observed_generation = Some(STALE);
        new.status
            .conditions
            .iter_mut()
            .for_each(|condition| condition.observed_generation = Some(STALE));
        world.flux.fall_behind();
    }
    if new.is_terminating() {
        // Each use ends with a new time, and time stands still here.
        new.set_annotation(OVERRIDE_ANNOTATION, None);
        new.labels.clear();
    }
    // Under this policy, `false` is the same as no label.
    new.labels.retain(|key, value| key != PROTECT_LABEL || value == "true");
    // No rule reads a hold's note, or a stamp whose holder has gone.
    let has_stamp = new.stamp().is_some();
    new.annotations.retain(|key, _| {
        key == OVERRIDE_ANNOTATION || (has_stamp && Stamp::KEYS.contains(&key.as_str()))
    });
    world.release =
        Some(normalized(new)).filter(|new| !new.is_terminating() || !new.finalizers.is_empty());
}

/// One form for states that differ only in order or in entries that own nothing.
pub fn normalized(mut release: Object) -> Object {
    let is_suspended = release.is_suspended();
    release.managers.retain(|entry| entry.owns_suspend && is_suspended);
    release.managers.iter_mut().for_each(|entry| entry.finalizers.clear());
    release.managers.sort_by(|a, b| a.manager.cmp(&b.manager));
    release.finalizers.sort();
    release.spec.suspend = is_suspended.then_some(true);
    release.generation = CURRENT;
    release
}

/// Judges by who really wrote and who really holds, which the rules cannot see.
fn remember(
    world: &mut World,
    policy: &Policy,
    user: &str,
    (old, new): (&Object, &Object),
    judgement: &Judgement,
) {
    let history = &mut world.history;
    history.orphan_was_recorded |= judgement.rules.contains(&"orphaned");
    if !old.is_terminating() && new.is_terminating() {
        history.must_be_uninstalled = policy.fences_on(old).next().is_some();
        history.was_deleted_protected = old.protect_label() == Some(true);
    }
    if judgement.verdict == Some(Verdict::Overridden) {
        history.must_be_uninstalled = false;
        return;
    }
    if !old.is_installed() {
        return;
    }
    let mut ended_by_stranger = &old.holders() - &new.holders();
    // flux-plunger suspends only for a moment, and fences so that the uninstall will follow.
    ended_by_stranger
        .retain(|holder| *holder != PLUNGER && super::writers::owner_of(holder) != user);
    history.stranger_ended_hold |=
        ended_by_stranger.iter().any(|holder| Hold::name_of(holder).is_some());
    history.stranger_started_uninstall |=
        old.is_terminating() && !new.is_suspended() && !ended_by_stranger.is_empty();
}
