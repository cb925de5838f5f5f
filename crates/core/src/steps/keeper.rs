//! The keeper's step function. It never resumes a release.

use std::time::Duration;

use super::Edit;
use super::unfence::{Fence, Step, removal, step};
use crate::object::UNREACHABLE_SINCE_ANNOTATION;
use crate::policy::Mode;
use crate::prelude::*;

const FENCE: Fence = Fence { finalizer: OWN_FENCE, manager: None };

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    Nothing,
    /// A held delete, which only `uninstall` or `abandon` ends.
    HeldDelete,
    Wait(Duration),
    Write(Task, Box<Edit>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum Task {
    AddFence,
    RemoveFence,
    /// Because its namespace or its CRD is being deleted.
    #[strum(serialize = "give-way")]
    RemoveFinalizer,
    MarkUnreachable,
    MarkReachable,
    Evict,
    /// Of a waiting Kustomization that Git has again.
    LetGo,
    /// Turns off the prune that would follow the delete of a root that was renamed.
    HandOver,
    /// A request to Flux.
    Reconcile,
}

impl Task {
    fn by(self, edit: Edit) -> Decision {
        Decision::Write(self, Box::new(edit))
    }
}

/// Whether the decision depends on `is_ending`, which costs a look-up.
pub fn could_give_way(release: &Object) -> bool {
    release.is_terminating() && release.has_finalizer(OWN_FENCE) && !is_finished(release)
}

/// `is_ending` says that the release's namespace or the CRD is being deleted.
pub fn decide(release: &Object, policy: &Policy, is_ending: bool, now: Timestamp) -> Decision {
    let is_fenced = release.has_finalizer(OWN_FENCE);
    let is_wanted =
        !is_finished(release) && (release.is_terminating() || policy.fences_suspension(release));
    if is_fenced && !is_wanted {
        match step(release, FENCE) {
            Step::DropSurplusCopies(edit) | Step::Remove(edit) => Task::RemoveFence.by(edit),
            Step::Done | Step::Lift(_) | Step::Wait => Decision::Nothing,
        }
    } else if is_ending && could_give_way(release) {
        Task::RemoveFinalizer
            .by(removal(release, FENCE).overriding("its namespace or the CRD is being deleted"))
    } else if release.is_held_delete() {
        Decision::HeldDelete
    } else if policy.mode == Mode::Observe {
        Decision::Nothing
    } else if is_wanted && !is_fenced && !release.is_terminating() {
        Task::AddFence.by(Edit::patch(release, |wanted| wanted.add_finalizer(OWN_FENCE)))
    } else {
        policy
            .evict_unreachable_after
            .map_or(Decision::Nothing, |after| eviction(release, after, now))
    }
}

/// There is nothing left for a fence to guard.
fn is_finished(release: &Object) -> bool {
    release.flux_finished_delete() || !release.may_be_installed()
}

/// The annotation is the only clock, so it survives a restart and an operator can backdate it.
fn eviction(release: &Object, after: Duration, now: Timestamp) -> Decision {
    let marked = release.annotation(UNREACHABLE_SINCE_ANNOTATION);
    let mark = |since: Option<&str>| {
        Edit::patch(release, |wanted| wanted.set_annotation(UNREACHABLE_SINCE_ANNOTATION, since))
    };
    if !release.is_unreachable() {
        return marked.map_or(Decision::Nothing, |_| Task::MarkReachable.by(mark(None)));
    }
    if release.is_suspended() || !(release.has_flux_finalizer() || release.has_finalizer(OWN_FENCE))
    {
        return Decision::Nothing;
    }
    let Some(since) = marked.and_then(|since| since.trim().parse::<Timestamp>().ok()) else {
        return Task::MarkUnreachable.by(mark(Some(&format!("{now:.3}"))));
    };
    let waited = Duration::try_from(now.duration_since(since)).unwrap_or_default();
    if waited < after {
        return Decision::Wait(after - waited);
    }
    let evicted = Edit::patch(release, |wanted| {
        wanted.remove_finalizer(FLUX_FINALIZER);
        wanted.remove_finalizer(OWN_FENCE);
    });
    Task::Evict.by(evicted
        .overriding(format!("evicted: its cluster has been unreachable since {since:.0}, at")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::{NOW, installed};
    use crate::object::Condition;
    use crate::policy::Profile;

    fn decided(release: &Object, policy: &str, is_ending: bool) -> String {
        let policy = Policy::of(Profile::Flux).overlaid(policy, &[]).unwrap();
        match decide(release, &policy, is_ending, NOW) {
            Decision::Write(task, edit) => {
                assert_eq!(edit.wanted.spec, release.spec, "the keeper never resumes");
                <&str>::from(task).to_owned()
            }
            other => format!("{other:?}"),
        }
    }

    #[test]
    #[rustfmt::skip]
    fn the_own_fence_comes_and_goes_but_a_held_delete_waits() {
        let held = || installed().held("freeze", "");
        let fenced = || held().with(OWN_FENCE);
        let held_delete = || fenced().deleted().passed_over();
        for (release, policy, is_ending, expected) in [
            (held(), "{}", false, "add-fence"),
            (held(), "mode: observe", false, "Nothing"),
            (held().deleted(), "{}", false, "Nothing"),
            (held().uninstalled().without(FLUX_FINALIZER), "{}", false, "Nothing"),
            (fenced(), "{}", true, "Nothing"),
            (fenced(), "fenceSuspensions: none", false, "remove-fence"),
            (fenced().resumed(), "mode: observe", false, "remove-fence"),
            (held_delete(), "{}", false, "HeldDelete"),
            (held_delete(), "{mode: observe, fenceSuspensions: none}", false, "HeldDelete"),
            (held_delete(), "mode: observe", true, "give-way"),
            (held_delete().uninstalled(), "{}", false, "remove-fence"),
            (fenced().deleted().without(FLUX_FINALIZER).resumed(), "{}", false, "Nothing"),
            (fenced().resumed().deleted().passed_over(), "{}", false, "remove-fence"),
        ] {
            assert_eq!(decided(&release, policy, is_ending), expected, "{policy} {release:?}");
        }
    }

    #[test]
    #[rustfmt::skip]
    fn a_release_is_evicted_by_its_annotation_and_only_while_unreachable() {
        let failing = |message: &str| {
            let mut release = installed().deleted();
            release.spec.kube_config = Some(Default::default());
            release.status.conditions.push(Condition { reason: "UninstallFailed".into(), message: message.into(), ..Default::default() });
            release
        };
        let unreachable = || failing("Helm uninstall failed: Kubernetes cluster unreachable: timeout");
        let since = |release: Object, seconds: u64| {
            release.annotated(UNREACHABLE_SINCE_ANNOTATION, &(NOW - Duration::from_secs(seconds)).to_string())
        };
        let on = "evictUnreachableAfter: 5m";
        for (release, policy, expected) in [
            (unreachable(), on, "mark-unreachable"),
            (unreachable().annotated(UNREACHABLE_SINCE_ANNOTATION, "yesterday"), on, "mark-unreachable"),
            (since(unreachable(), 299), on, "Wait(1s)"),
            (since(unreachable(), 300), on, "evict"),
            (since(unreachable(), 9999), "{}", "Nothing"),
            (since(unreachable(), 9999), "{evictUnreachableAfter: 5m, mode: observe}", "Nothing"),
            (since(unreachable(), 9999).suspended_by("flux"), on, "Nothing"),
            (since(failing("a hook failed"), 9999), on, "mark-reachable"),
            (since(installed(), 9999), on, "mark-reachable"),
        ] {
            assert_eq!(decided(&release, policy, false), expected, "{policy} {release:?}");
        }
    }
}
