//! Everybody who writes, one write at a time.

use super::api_server::{Request, send};
use super::{World, flux};
use crate::fixture::{FENCE, NOW, PLUNGER, PLUNGER_ACCOUNT};
use crate::flux::HoldNote;
use crate::prelude::*;
use crate::steps::keeper::{Decision, decide};
use crate::steps::unfence::{self, Fence, Step};
use crate::steps::{Edit, Method, abandon, holds, uninstall};

const SUSPENDER: &str = "alice";
const HOLDER: &str = "carol";
const STRANGER: &str = "bob";
const ROBOT: &str = "system:serviceaccount:ops:backup";
/// The keeper, the hook and whoever runs the two decisions have the `override` verb.
pub const TRUSTED: &str = "trusted";

pub fn owner_of(holder: &str) -> &'static str {
    match holder {
        "flux" => SUSPENDER,
        "helmfence-hold/freeze" => HOLDER,
        _ => TRUSTED,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Suspend,
    Resume(&'static str),
    Delete,
    Strip(&'static [&'static str]),
    TakeHold,
    GiveUpHold,
    Plunge,
    Unplunge,
    Keeper,
    KeeperGivesWay,
    Hook,
    Uninstall,
    Abandon,
    FluxReads,
    FluxWrites,
    FluxSkips,
}

impl Action {
    pub const ALL: &[Self] = &[
        Self::Suspend,
        Self::Resume(SUSPENDER),
        Self::Resume(STRANGER),
        Self::Resume(ROBOT),
        Self::Delete,
        Self::Strip(&[FENCE]),
        Self::Strip(&[OWN_FENCE]),
        Self::Strip(&[FLUX_FINALIZER]),
        Self::Strip(&[FENCE, OWN_FENCE, FLUX_FINALIZER]),
        Self::TakeHold,
        Self::GiveUpHold,
        Self::Plunge,
        Self::Unplunge,
        Self::Keeper,
        Self::KeeperGivesWay,
        Self::Hook,
        Self::Uninstall,
        Self::Abandon,
        Self::FluxReads,
        Self::FluxWrites,
        Self::FluxSkips,
    ];

    /// `None` where there is nothing to do, or the write is refused.
    pub fn take(self, world: &mut World, policy: &Policy) -> Option<()> {
        let old = world.release.as_ref()?;
        let plain = |user, new: Object| {
            (new != *old).then_some(Request {
                user,
                manager: None,
                may_override: false,
                new: Some(new),
            })
        };
        let own = |user, edit| by_helmfence(old, policy, user, edit);
        let request = match self {
            Self::Suspend if old.is_suspended() => None,
            Self::Suspend => plain(SUSPENDER, old.clone().suspended_by("flux")),
            Self::Resume(user) => plain(user, old.clone().resumed()),
            Self::Delete => {
                Some(Request { user: STRANGER, manager: None, may_override: false, new: None })
            }
            Self::Strip(finalizers) => plain(
                STRANGER,
                finalizers.iter().fold(old.clone(), |new, finalizer| new.without(finalizer)),
            ),
            Self::TakeHold if old.is_terminating() => None,
            Self::TakeHold => own(HOLDER, holds::take(old, "freeze", &HoldNote::default())?),
            Self::GiveUpHold => own(HOLDER, holds::give_up(old, "freeze")?),
            Self::Plunge
                if old.is_terminating() || old.is_suspended() || old.has_finalizer(FENCE) =>
            {
                None
            }
            Self::Plunge => Some(by_plunger(old.clone().plunged())),
            Self::Unplunge => return unplunge(world, policy),
            Self::Keeper | Self::KeeperGivesWay => {
                match decide(old, policy, self == Self::KeeperGivesWay, NOW) {
                    Decision::Write(_, edit) => own(TRUSTED, *edit),
                    _ => None,
                }
            }
            Self::Hook => own(TRUSTED, hook(old)?),
            Self::Uninstall => own(TRUSTED, uninstall::step(old, policy)?),
            Self::Abandon => own(TRUSTED, abandon::step(old, policy, "why")?),
            Self::FluxReads => return flux::read(world),
            Self::FluxWrites | Self::FluxSkips => {
                return flux::step(world, policy, self == Self::FluxSkips);
            }
        };
        send(world, policy, request?)
    }
}

pub fn by_helmfence(
    old: &Object,
    policy: &Policy,
    user: &'static str,
    edit: Edit,
) -> Option<Request> {
    let edit = edit.put_to_rules(old, policy, user, NOW).ok()?;
    let new = (edit.method != Method::Delete).then_some(edit.wanted);
    Some(Request { user, manager: Some(edit.manager), may_override: user == TRUSTED, new })
}

/// Its wait may run out at any time.
fn hook(release: &Object) -> Option<Edit> {
    let fence = Fence { finalizer: FENCE, manager: Some(PLUNGER) };
    match unfence::step(release, fence) {
        Step::Done => None,
        Step::Wait => Some(unfence::removal(release, fence)),
        Step::DropSurplusCopies(edit) | Step::Lift(edit) | Step::Remove(edit) => Some(edit),
    }
}

fn by_plunger(new: Object) -> Request {
    Request {
        user: PLUNGER_ACCOUNT,
        manager: Some(PLUNGER.to_owned()),
        may_override: false,
        new: Some(new),
    }
}

/// Live: gives up both. Terminating: the suspension, and the fence once the release is handled
/// or is suspended by somebody else.
fn unplunge(world: &mut World, policy: &Policy) -> Option<()> {
    let old = world
        .release
        .clone()
        .filter(|old| old.has_finalizer(FENCE) || old.is_held_by_apply(PLUNGER))?;
    let mut new = if old.sole_holder() == Some(PLUNGER) {
        old.clone().resumed()
    } else {
        old.clone().given_up_by(PLUNGER)
    };
    if !old.is_terminating() || old.flux_finished_delete() || (old.is_suspended() && new == old) {
        new = new.without(FENCE);
    }
    let leaves_it_to_nobody = old.is_terminating()
        && old.is_suspended()
        && !new.has_finalizer(FENCE)
        && !new.has_finalizer(OWN_FENCE);
    send(world, policy, by_plunger(new))?;
    world.history.must_be_uninstalled &= !leaves_it_to_nobody;
    Some(())
}
