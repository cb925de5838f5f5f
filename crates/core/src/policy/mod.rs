//! Configuration: a built-in profile, with an operator's file on top.

mod accounts;
mod file;
mod protection;

use std::collections::BTreeMap;
use std::time::Duration;

pub use accounts::{
    GARBAGE_COLLECTOR, NAMESPACE_CONTROLLER, ServiceAccount, UserPattern, is_service_account,
};
pub use file::{Profile, parse_duration};
pub use protection::{Protect, Protection, StatefulKind};
use serde::{Deserialize, Serialize};

use crate::flux::components::is_needed_by_flux;
use crate::flux::{HelmReleaseExt, SuspensionExt};
use crate::prelude::*;

#[derive(Clone, Debug, Default)]
pub struct Policy {
    /// Where helmfence runs. It is no key of the file.
    pub namespace: String,
    pub mode: Mode,
    pub helm_controllers: Vec<ServiceAccount>,
    pub fences: Vec<ManagedFence>,
    pub exempt: Vec<UserPattern>,
    pub never_refused: Vec<UserPattern>,
    pub fence_suspensions: FenceSuspensions,
    pub evict_unreachable_after: Option<Duration>,
    pub protect: Protect,
    pub stateful_kinds: Vec<StatefulKind>,
    pub keep_volumes: KeepVolumes,
    /// The cluster rejects admission checks on volumes, so none can be kept.
    pub gke_autopilot: bool,
    /// Only the rules that the operator has set.
    pub rules: BTreeMap<String, Level>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    #[default]
    Enforce,
    Observe,
}

/// Which suspended releases carry the own fence.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FenceSuspensions {
    None,
    #[default]
    Holds,
    All,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Off,
    Warn,
    Deny,
}

/// A fence that another controller sets together with a short suspension of its own.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ManagedFence {
    pub finalizer: String,
    pub manager: String,
    #[serde(default)]
    pub owners: Vec<String>,
}

impl Policy {
    pub fn is_helm_controller(&self, user: &str) -> bool {
        self.helm_controllers.iter().any(|account| account.is(user))
    }

    /// Whether it is the account of helmfence's own server.
    pub fn is_server(&self, user: &str) -> bool {
        ServiceAccount { namespace: self.namespace.clone(), name: crate::chart::NAME.into() }
            .is(user)
    }

    /// Whether Flux cannot run without it.
    pub fn is_flux_component(&self, id: &ObjectId) -> bool {
        self.helm_controllers.iter().any(|account| is_needed_by_flux(id, &account.namespace))
    }

    pub fn is_exempt(&self, user: &str) -> bool {
        self.exempt.iter().any(|pattern| pattern.matches(user))
    }

    /// Such a writer is repaired and warned, and no rule refuses it.
    pub fn is_never_refused(&self, user: &str) -> bool {
        self.never_refused.iter().any(|pattern| pattern.matches(user))
    }

    pub fn managed_fence(&self, finalizer: &str) -> Option<&ManagedFence> {
        self.fences.iter().find(|fence| fence.finalizer == finalizer)
    }

    pub fn managed_fences_on(&self, release: &Object) -> impl Iterator<Item = &ManagedFence> {
        self.fences.iter().filter(|fence| release.has_finalizer(&fence.finalizer))
    }

    /// The managed fences and the own fence that a release carries, each once.
    pub fn fences_on(&self, release: &Object) -> impl Iterator<Item = &str> {
        let managed = self.managed_fences_on(release).map(|fence| fence.finalizer.as_str());
        managed.chain(release.has_finalizer(OWN_FENCE).then_some(OWN_FENCE))
    }

    /// The fence whose manager is the suspension's only holder, and so will soon end it.
    pub fn fence_holding_alone(&self, release: &Object) -> Option<&ManagedFence> {
        let holder = release.sole_holder().filter(|holder| release.is_held_by_apply(holder))?;
        self.managed_fences_on(release).find(|fence| fence.manager == holder)
    }

    /// Terminating and not handled, or carrying a managed fence.
    pub fn is_in_uninstall(&self, release: &Object) -> bool {
        (release.is_terminating() && !release.flux_finished_delete())
            || self.managed_fences_on(release).next().is_some()
    }

    /// Whether this suspension is one that the own fence should guard.
    pub fn fences_suspension(&self, release: &Object) -> bool {
        release.is_release()
            && release.is_suspended()
            && release.fence_label().unwrap_or_else(|| match self.fence_suspensions {
                FenceSuspensions::None => false,
                FenceSuspensions::Holds => release.has_hold(),
                FenceSuspensions::All => true,
            })
    }
}

#[derive(Clone, Debug, Default)]
pub struct KeepVolumes {
    pub at_least: Duration,
    /// It wins over `at_least`, and zero turns keeping off.
    pub at_most: Duration,
    pub except_classes: Vec<String>,
    /// Each is `KIND.GROUP`. What these own is not kept.
    pub scratch_owners: Vec<String>,
}

impl KeepVolumes {
    pub fn is_off(&self) -> bool {
        self.at_most.is_zero()
    }

    /// What had existed for under an hour is probably scratch, and is kept only briefly.
    pub fn keep_until(&self, created: Option<Timestamp>, now: Timestamp) -> Timestamp {
        let is_young = created.is_some_and(|it| now.duration_since(it).as_hours() < 1);
        let time = if is_young { self.at_least.min(self.at_most) } else { self.at_most };
        now.checked_add(time).unwrap_or(Timestamp::MAX)
    }
}

impl Policy {
    pub fn keeps_volumes(&self) -> bool {
        !self.keeping().is_off()
    }

    /// `keepVolumes` as it applies: observe mode and GKE Autopilot turn it off.
    pub fn keeping(&self) -> KeepVolumes {
        if self.mode == Mode::Observe || self.gke_autopilot {
            return KeepVolumes::default();
        }
        self.keep_volumes.clone()
    }
}
