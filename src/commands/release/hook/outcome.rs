//! What became of one release, in the words that people search logs for.

use helmfence_core::forecast::Skip;
use helmfence_core::steps::unfence::Fence;

use super::schedule::Interruption;
use crate::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Outcome {
    Released,
    WithoutUninstall(Skip),
    /// Released at the end of a wait whose last read failed.
    Unverified,
    /// Only in a dry run, which does not wait.
    OnceHandled,
    Kept(Cause),
}

/// Why a release keeps its fence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub(super) enum Cause {
    #[display("it could not be read")]
    Unreadable,
    #[display("its suspension could not be lifted")]
    NotLifted,
    #[display("the fence could not be removed")]
    NotRemoved,
    #[display("the fence keeps coming back")]
    KeepsComingBack,
    #[display("fenced after the sweep")]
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
        match self {
            Self::Released => released,
            Self::WithoutUninstall(Skip::NotHandled) => {
                without("helm-controller had not handled it")
            }
            Self::WithoutUninstall(Skip::Suspended) => match fence.manager {
                Some(manager) => without(&format!("it is still suspended, not by {manager}")),
                None => without("it is still suspended, so its held delete is abandoned"),
            },
            Self::WithoutUninstall(_) => without("helm-controller skipped it"),
            Self::Unverified => {
                format!("{released}; whether helm-controller had handled it could not be read")
            }
            Self::OnceHandled => format!("{released} once helm-controller has handled it"),
            Self::Kept(cause) => format!("NOT released {id}: {cause}"),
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
            Self::WithoutUninstall(Skip::NotHandled) => without("not-handled"),
            Self::WithoutUninstall(Skip::Suspended) => without("still-suspended"),
            Self::WithoutUninstall(_) => without("skipped"),
            Self::Kept(Cause::Interrupted(Interruption::Deadline)) => kept("deadline"),
            Self::Kept(Cause::Interrupted(Interruption::Signal)) => kept("terminated"),
            Self::Kept(cause) => kept(cause.into()),
        }
    }
}
