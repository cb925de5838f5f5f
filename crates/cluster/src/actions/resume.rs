//! Ends one share of a live release's suspension, unless that would make Flux reinstall it.

use helmfence_core::graph::Graph;
use helmfence_core::prelude::*;
use helmfence_core::steps::{Edit, holds};

use super::{Error, Writer};

#[derive(Clone, Debug)]
pub enum Share {
    /// The caller's own, by the hold's name.
    Hold(String),
    /// Any field manager's, by override.
    Holder(String),
}

pub enum Outcome {
    Gone,
    /// With the release as it is afterwards, and the reinstall that this has allowed.
    Done(Box<Object>, Option<String>),
    /// The share stays, because of this reinstall.
    Kept(Box<Object>, String),
}

impl Share {
    pub fn manager(&self) -> String {
        match self {
            Self::Hold(name) => Hold::manager_of(name),
            Self::Holder(manager) => manager.clone(),
        }
    }

    pub fn concerns(&self, release: &Object) -> bool {
        release.holders().contains(self.manager().as_str()) || self.step(release).is_some()
    }

    fn step(&self, release: &Object) -> Option<Edit> {
        match self {
            Self::Hold(name) => holds::give_up(release, name),
            Self::Holder(manager) => holds::remove_holder(release, manager),
        }
    }
}

pub async fn run(
    writer: &Writer,
    release: &Object,
    share: &Share,
    may_reinstall: bool,
) -> Result<Outcome, Error> {
    if matches!(share, Share::Holder(_)) && !release.is_terminating() {
        writer.require_override(&release.id).await?;
    }
    let (reader, manager) = (writer.reader(), share.manager());
    let mut state = reader.chart(release, release).await;
    if holds::reinstall_on_resume(release, &manager, &writer.policy, &state).is_some() {
        // The objects are worth their look-ups only now.
        state = reader.state_of(release).await;
    }
    let reinstall =
        |release: &Object| holds::reinstall_on_resume(release, &manager, &writer.policy, &state);
    let is_waived =
        may_reinstall && reader.read_standing(release, &writer.policy).await.is_waived();
    let is_protected = |it: &Object| {
        Graph::unknown().protects(it, &writer.policy)
            && !(is_waived && it.protect_label().is_none())
    };
    let step = |release: &Object| match reinstall(release) {
        None => share.step(release),
        Some(_) if may_reinstall && !is_protected(release) => {
            Some(share.step(release)?.overriding_if_refused("--reinstall"))
        }
        Some(_) => None,
    };
    Ok(match writer.converge(release.clone(), |release| Ok(step(release))).await? {
        None => Outcome::Gone,
        Some(after) => match reinstall(&after).filter(|_| share.concerns(&after)) {
            Some(pending) => Outcome::Kept(after.into(), pending),
            None => Outcome::Done(after.into(), reinstall(release)),
        },
    })
}
