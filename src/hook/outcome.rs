//! What became of one release, in the words that people search logs for.

use super::schedule::Interruption;
use crate::actions::unfence::{Fence, Loss};
use crate::object::ObjectId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Outcome {
    Released,
    WithoutUninstall(Loss),
    /// Released at the end of a wait whose last read failed.
    Unverified,
    /// Only in a dry run, which does not wait.
    OnceHandled,
    Kept(Cause),
}

/// Why a release keeps its fence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Cause {
    Unreadable,
    NotLifted,
    NotRemoved,
    KeepsComingBack,
    FencedAfterSweep,
    Interrupted(Interruption),
}

impl Outcome {
    pub fn is_released(self) -> bool {
        !matches!(self, Self::Kept(_))
    }

    pub fn line(self, fence: Fence, id: &ObjectId) -> String {
        let released = format!("released {} from {id}", fence.finalizer);
        let without = |why: &str| format!("{released} without an uninstall: {why}");
        let kept = |why: &str| format!("NOT released {id}: {why}");
        match self {
            Self::Released => released,
            Self::WithoutUninstall(Loss::NotHandled) => {
                without("helm-controller had not handled it")
            }
            Self::WithoutUninstall(Loss::StillSuspended) => match fence.manager {
                Some(manager) => without(&format!("it is still suspended, not by {manager}")),
                None => without("it is still suspended, so its held delete is abandoned"),
            },
            Self::WithoutUninstall(Loss::Skipped) => without("helm-controller skipped it"),
            Self::Unverified => {
                format!("{released}; whether helm-controller had handled it could not be read")
            }
            Self::OnceHandled => format!("{released} once helm-controller has handled it"),
            Self::Kept(Cause::Unreadable) => kept("it could not be read"),
            Self::Kept(Cause::NotLifted) => kept("its suspension could not be lifted"),
            Self::Kept(Cause::NotRemoved) => kept("the fence could not be removed"),
            Self::Kept(Cause::KeepsComingBack) => kept("the fence keeps coming back"),
            Self::Kept(Cause::FencedAfterSweep) => kept("fenced after the sweep"),
            Self::Kept(Cause::Interrupted(interruption)) => kept(&interruption.to_string()),
        }
    }

    /// The `result` and `reason` of the JSON output.
    pub fn keys(self) -> (&'static str, Option<&'static str>) {
        let without = |reason| ("without-uninstall", Some(reason));
        let kept = |reason| ("not-released", Some(reason));
        match self {
            Self::Released => ("released", None),
            Self::Unverified => ("released", Some("unverified")),
            Self::OnceHandled => ("released", Some("once-handled")),
            Self::WithoutUninstall(Loss::NotHandled) => without("not-handled"),
            Self::WithoutUninstall(Loss::StillSuspended) => without("still-suspended"),
            Self::WithoutUninstall(Loss::Skipped) => without("skipped"),
            Self::Kept(Cause::Unreadable) => kept("unreadable"),
            Self::Kept(Cause::NotLifted) => kept("not-lifted"),
            Self::Kept(Cause::NotRemoved) => kept("not-removed"),
            Self::Kept(Cause::KeepsComingBack) => kept("keeps-coming-back"),
            Self::Kept(Cause::FencedAfterSweep) => kept("fenced-after-sweep"),
            Self::Kept(Cause::Interrupted(Interruption::Deadline)) => kept("deadline"),
            Self::Kept(Cause::Interrupted(Interruption::Signal)) => kept("terminated"),
        }
    }
}
