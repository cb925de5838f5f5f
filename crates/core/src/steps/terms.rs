//! The check of a confirmed plan, before every write of `uninstall`, `abandon` and `teardown`.

use std::collections::{BTreeMap, HashSet};

use super::{Edit, abandon, protect, uninstall};
use crate::chart::FIELD_MANAGER;
use crate::forecast::{ClusterState, Event, Forecast, Outcome, forecast};
use crate::object::{DeletionPolicy, Inventory};
use crate::prelude::*;

/// What a teardown holds its Kustomizations with.
pub const TEARDOWN_HOLD: &str = "teardown";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    Uninstall,
    /// With the reason.
    Abandon(String),
    /// A teardown's, of a Kustomization.
    Prune,
}

/// The part of a plan that the HelmRelease alone can be checked against, before each write.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Terms {
    pub action: Action,
    uid: String,
    /// The Helm release that may be uninstalled, if any.
    uninstalls: Option<HelmTarget>,
    /// It was protected, and the person has chosen to lift that.
    pub unprotects: bool,
    was_labelled: bool,
    /// Nothing is installed, but Flux may be about to adopt what is there.
    could_adopt: bool,
    /// The holders that may be there, each with its note. `None` where there may be no suspension.
    suspension: Option<BTreeMap<String, Option<String>>>,
    /// All that a Kustomization may have applied.
    inventory: Option<Inventory>,
}

impl Terms {
    /// `may_have_record` says that Helm's storage was not seen to be empty.
    pub fn new(action: Action, release: &Object, policy: &Policy, may_have_record: bool) -> Self {
        let forecast = by_itself(release, policy);
        let could_adopt = may_have_record && forecast.outcome == Outcome::Nothing;
        Self {
            uid: release.uid.clone(),
            uninstalls: forecast.outcome.uninstalls().then_some(forecast.target),
            // A teardown gets this far only with --unprotect.
            unprotects: action == Action::Prune && bars_uninstall(release, policy),
            was_labelled: release.protect_label() == Some(true),
            inventory: release.status.inventory.clone().filter(|_| action == Action::Prune),
            action,
            could_adopt,
            suspension: release.is_suspended().then(|| shares(release)),
        }
    }

    /// The next write, or `None` where it is Flux's turn or nothing is left to do. An error gives the
    /// difference, as words that follow the release's name.
    pub fn step(&mut self, release: &Object, policy: &Policy) -> Result<Option<Edit>, String> {
        self.check(release, policy)?;
        // A share that has ended does not speak for a later one of the same name, and a hold that
        // this command has taken must last.
        if abandon::is_held(release) || (release.is_terminating() && !release.is_suspended()) {
            self.suspension = release.is_suspended().then(|| shares(release));
        }
        Ok(match &self.action {
            Action::Abandon(reason) => abandon::step(release, policy, reason),
            Action::Prune => removal(release, policy),
            Action::Uninstall if bars_uninstall(release, policy) => protect::step(release, false),
            Action::Uninstall if self.could_adopt => uninstall::step_keeping(release, policy),
            Action::Uninstall => uninstall::step(release, policy),
        })
    }

    pub fn check(&self, release: &Object, policy: &Policy) -> Result<(), String> {
        if release.uid != self.uid {
            return Err("was created after the plan was made.".to_owned());
        }
        if let Action::Abandon(_) = self.action {
            let was_held =
                self.suspension.as_ref().is_some_and(|seen| seen.contains_key(&abandon::manager()));
            return match was_held && !abandon::is_held(release) {
                true => Err("has lost the hold abandon to somebody else, so its workloads may go."
                    .to_owned()),
                false => Ok(()),
            };
        }
        let mut shares = shares(release);
        let is_own = match self.action {
            Action::Prune => shares.remove(&Hold::manager_of(TEARDOWN_HOLD)).is_some(),
            _ => self.could_adopt && shares.remove(FIELD_MANAGER).is_some(),
        };
        let was_seen = match &self.suspension {
            Some(seen) => shares.iter().all(|(holder, note)| seen.get(holder) == Some(note)),
            None => !release.is_suspended() || (is_own && shares.is_empty()),
        };
        let now = by_itself(release, policy);
        let is_newly_labelled = release.protect_label() == Some(true) && !self.was_labelled;
        if bars_uninstall(release, policy) && (!self.unprotects || is_newly_labelled) {
            Err("was protected after the plan was made.".to_owned())
        } else if !was_seen {
            Err(format!(
                "was suspended by {} after the plan was made, and that stays.",
                release.describe_holders()
            ))
        } else if self.action == Action::Prune {
            let listed =
                HashSet::<_>::from_iter(self.inventory.iter().flat_map(Inventory::entries));
            let new = release
                .status
                .inventory
                .iter()
                .flat_map(Inventory::entries)
                .find(|id| !listed.contains(id));
            new.map_or(Ok(()), |id| Err(format!("has applied {id:#} since the plan was made.")))
        } else if now.outcome.uninstalls() && self.uninstalls.as_ref() != Some(&now.target) {
            Err(now_installed(&now.target))
        } else {
            now.misdirection()
                .map_or(Ok(()), |words| Err(format!("has another targetNamespace now. {words}")))
        }
    }
}

/// A held delete still has everything to lose.
pub fn bars_uninstall(release: &Object, policy: &Policy) -> bool {
    let is_held = release.is_suspended()
        && release.is_installed()
        && policy.reason_to_protect(release).is_some();
    is_held || policy.would_protect(release)
}

fn by_itself(release: &Object, policy: &Policy) -> Forecast {
    forecast(release, Event::Uninstall, policy, &ClusterState::UNKNOWN)
}

fn shares(release: &Object) -> BTreeMap<String, Option<String>> {
    let note =
        |holder| Some(release.annotation(&Hold::annotation_of(Hold::name_of(holder)?))?.to_owned());
    release.holders().into_iter().map(|holder| (holder.to_owned(), note(holder))).collect()
}

pub fn now_installed(target: &HelmTarget) -> String {
    format!("would now uninstall Helm release {target}, which the plan did not.")
}

/// A teardown has done the Kustomization's prune, and saying so keeps its delete from being recorded as a loss.
fn removal(object: &Object, policy: &Policy) -> Option<Edit> {
    if object.is_terminating() {
        None
    } else if policy.would_protect(object) {
        protect::step(object, false)
    } else if object.means_to_prune() {
        Some(Edit::patch(object, |wanted| {
            wanted.spec.prune = false;
            wanted.spec.deletion_policy =
                wanted.spec.deletion_policy.and(Some(DeletionPolicy::Orphan));
        }))
    } else {
        Some(Edit::delete(object))
    }
}
