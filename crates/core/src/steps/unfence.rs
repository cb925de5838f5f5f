//! The step function that releases one fence.

use super::Edit;
use crate::forecast::{ClusterState, Event, Outcome, Skip, forecast};
use crate::prelude::*;

/// The fence to release.
#[derive(Clone, Copy, Debug)]
pub struct Fence<'a> {
    pub finalizer: &'a str,
    /// `None` for the own fence, whose release never touches a suspension.
    pub manager: Option<&'a str>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// The release does not have the fence.
    Done,
    DropSurplusCopies(Edit),
    /// Ends the suspension, or gives up the manager's share of it.
    Lift(Edit),
    /// Only the fence keeps the release, and helm-controller has yet to handle it. Whoever can
    /// wait no longer sends [`removal`].
    Wait,
    Remove(Edit),
}

pub fn step(release: &Object, fence: Fence) -> Step {
    let copies =
        release.finalizers.iter().filter(|finalizer| *finalizer == fence.finalizer).count();
    if copies == 0 {
        Step::Done
    } else if copies > 1 {
        Step::DropSurplusCopies(Edit::patch(release, |wanted| {
            let mut is_first = true;
            wanted
                .finalizers
                .retain(|finalizer| finalizer != fence.finalizer || std::mem::take(&mut is_first));
        }))
    } else if let Some(manager) = fence.manager.filter(|manager| release.is_held_by_apply(manager))
    {
        Step::Lift(lift(release, fence, manager))
    } else if awaits_flux(release) {
        Step::Wait
    } else {
        Step::Remove(removal(release, fence))
    }
}

fn awaits_flux(release: &Object) -> bool {
    let is_resumed_delete = release.is_terminating() && !release.is_suspended();
    is_resumed_delete
        && release.is_installed()
        && !release.has_flux_finalizer()
        && !release.flux_finished_delete()
}

fn lift(release: &Object, fence: Fence, manager: &str) -> Edit {
    let edit = Edit::patch(release, |wanted| match release.sole_holder() {
        Some(_) => wanted.spec.suspend = Some(false),
        None => wanted.drop_share(manager),
    });
    // The rules object only if the policy does not know this fence and manager.
    edit.under(manager).overriding_if_refused(format!("releasing {}", fence.finalizer))
}

/// Removes every copy of the fence, with an override where `fence-removed` would refuse.
pub fn removal(release: &Object, fence: Fence) -> Edit {
    let edit = Edit::patch(release, |wanted| wanted.remove_finalizer(fence.finalizer));
    let reason = format!("releasing {}", fence.finalizer);
    // A loss always carries one: the server may know a fence that this policy does not.
    match loss(release) {
        Some(Skip::NotHandled) => edit.overriding(reason + ": helm-controller had not handled it"),
        Some(Skip::Suspended) => edit.overriding(reason + ": it is still suspended"),
        _ => edit.overriding_if_refused(reason),
    }
}

/// What removing the fence from the release, as it is now, would cost.
pub fn loss(release: &Object) -> Option<Skip> {
    // No policy has a say once the fence is off.
    match forecast(release, Event::Unfence, &Policy::default(), &ClusterState::UNKNOWN).outcome {
        Outcome::Orphan(skip) => Some(skip),
        _ => None,
    }
}

#[cfg(test)]
mod tests {

    use super::*;
    use crate::fixture::*;
    use crate::object::{FLUX_FINALIZER, OVERRIDE_ANNOTATION};
    use crate::policy::Profile;

    const MANAGED: Fence = Fence { finalizer: FENCE, manager: Some(PLUNGER) };

    /// The steps until the loop ends or waits, with a `!` on each that carries an override.
    fn run(mut release: Object) -> (Vec<String>, Object) {
        let (policy, mut steps) = (Policy::of(Profile::Flux), Vec::new());
        loop {
            let (name, edit) = match step(&release, MANAGED) {
                Step::Done => return (steps, release),
                Step::Wait => return ([steps, vec!["wait".into()]].concat(), release),
                Step::DropSurplusCopies(edit) => ("dedupe", edit),
                Step::Lift(edit) => ("lift", edit),
                Step::Remove(edit) => ("remove", edit),
            };
            let mut wanted = edit.put_to_rules(&release, &policy, "hook", NOW).unwrap().wanted;
            let mark = wanted.annotations.remove(OVERRIDE_ANNOTATION).map_or("", |_| "!");
            wanted.generation += i64::from(wanted.spec != release.spec);
            steps.push(format!("{name}{mark}"));
            release = wanted;
        }
    }

    #[test]
    #[rustfmt::skip]
    fn each_state_takes_its_steps_and_overrides_only_for_a_loss() {
        for (release, expected, stays_suspended) in [
            (installed(), vec![], false),
            (installed().plunged(), vec!["lift", "remove"], false),
            (installed().plunged().applied_by("b"), vec!["lift", "remove"], true),
            (installed().with(FENCE).suspended_by(PLUNGER), vec!["remove"], true),
            (installed().plunged().deleted(), vec!["lift", "remove"], false),
            (installed().plunged().deleted().passed_over(), vec!["lift", "wait"], false),
            (installed().plunged().applied_by("b").deleted().passed_over(), vec!["lift", "remove!"], true),
            (installed().with(FENCE).deleted().passed_over(), vec!["remove"], false),
            (installed().with(FENCE).deleted().without(FLUX_FINALIZER).uninstalled(), vec!["remove"], false),
        ] {
            let (steps, after) = run(release.clone());
            assert_eq!(steps, expected, "{release:?}");
            assert_eq!(after.is_suspended(), stays_suspended, "{release:?}");
        }
    }

    #[test]
    fn other_finalizers_keep_their_order() {
        let (steps, after) = run(installed().with(FENCE).with("b").with(FENCE).with("a"));
        assert_eq!(steps, ["dedupe", "remove"]);
        assert_eq!(after.finalizers, [FLUX_FINALIZER, "b", "a"]);
    }
}
