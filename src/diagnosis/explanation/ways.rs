//! The ways forward. Those that keep the most come first.

use serde_json::json;

use super::{Presence, Subject};
use crate::diagnosis::{State, Way};
use crate::helmrelease::{FLUX_FINALIZER, OWN_FENCE};
use crate::rules::advice::{self, kubectl};
use crate::text::shell_word;

const RESUMES: &str =
    "Keeps the workloads. Flux then applies whatever has changed during the suspension.";

impl Subject<'_> {
    pub(super) fn ways(&self) -> Vec<Way> {
        let state = self.summary.state;
        let mut ways = Vec::new();
        if state == State::Suspended {
            ways.extend(self.resumes());
        }
        // On a handled release, `abandon` has nothing to remove unless there is a fence.
        if state != State::Active && (state != State::Finalizing || !self.summary.fences.is_empty())
        {
            ways.push(self.abandon());
        }
        match state {
            State::Active | State::Gone => {}
            State::Suspended | State::DeletedSuspended => ways.extend(self.uninstall()),
            State::Uninstalling if self.owner_of(FLUX_FINALIZER) == Presence::Gone => {}
            State::Uninstalling => ways.insert(0, self.logs()),
            State::UninstallFailed => ways.extend([self.retry(), self.without_hooks()]),
            State::Unreachable => ways.push(self.retry()),
            State::Finalizing => ways.extend(self.is_installed().then(|| self.retry())),
        }
        ways.extend(self.summary.fences.iter().filter_map(|fence| self.release_fence(fence)));
        ways.extend(
            self.foreign_finalizers().map(|(index, finalizer)| self.strip(index, finalizer)),
        );
        ways
    }

    fn resumes(&self) -> Vec<Way> {
        let (id, holders) = (&self.release.id, &self.summary.holders);
        if self.policy.fence_holding_alone(self.release).is_some() {
            return Vec::new();
        }
        if holders.len() <= 1 && !self.release.has_hold() {
            let command = format!("flux resume helmrelease {}", id.as_arguments());
            return vec![Way::new("resume it", command, RESUMES)];
        }
        let effect = match holders.len() {
            1 => RESUMES,
            _ => "Keeps the workloads. It stays suspended until the last holder gives up.",
        };
        let give_up = |manager| Way { advice: advice::give_up(id, manager), effect: effect.into() };
        holders.iter().map(|holder| give_up(&holder.manager)).collect()
    }

    fn abandon(&self) -> Way {
        let mut advice = advice::abandon(&self.release.id);
        if !self.is_installed() {
            advice.purpose = "remove the fences and Flux's finalizer from this one release".into();
            return Way { advice, effect: "Destroys no workload, as nothing is installed.".into() };
        }
        let kept = match self.summary.state {
            State::Uninstalling => "An uninstall that has begun goes on. Keeps whatever is left of",
            State::UninstallFailed | State::Unreachable => "Keeps whatever is left of",
            _ => "Keeps",
        };
        let target = &self.target;
        let effect = format!("{kept} Helm release {target}, with no owner until it is adopted.");
        Way { advice, effect }
    }

    /// `uninstall` refuses a Helm release that another HelmRelease claims.
    fn uninstall(&self) -> Option<Way> {
        let mut advice = advice::uninstall(&self.release.id);
        advice.purpose += &self.once_restored();
        self.around.claimants.is_empty().then(|| Way { advice, effect: self.destroys() })
    }

    fn once_restored(&self) -> String {
        let missing = self.around.missing_credential.as_ref();
        missing
            .map(|missing| format!(", once the {} is back", missing.describe()))
            .unwrap_or_default()
    }

    fn destroys(&self) -> String {
        if !self.is_installed() {
            "Removes only the HelmRelease, as nothing is installed.".to_owned()
        } else if self.around.is_storage_gone {
            "Removes only the HelmRelease: without Helm's record, the workloads stay.".to_owned()
        } else {
            let target = &self.target;
            format!("Destroys Helm release {target}: its workloads, and any volumes that it owns.")
        }
    }

    fn logs(&self) -> Way {
        let id = &self.release.id;
        let (name, namespace) = (shell_word(&id.name), shell_word(&id.namespace));
        let mut command = format!("flux logs --kind=HelmRelease --name={name} -n {namespace}");
        if let Some(account) = self.policy.helm_controllers.first() {
            command += &format!(" --flux-namespace={}", account.namespace);
        }
        Way::new("see what helm-controller is doing", command, "Changes nothing.")
    }

    fn retry(&self) -> Way {
        let when = match (self.once_restored(), self.summary.state) {
            (restored, _) if !restored.is_empty() => restored,
            (_, State::Unreachable) => ", once the cluster or its kubeconfig is repaired".into(),
            (_, State::UninstallFailed) => ", once the cause is removed".into(),
            _ => String::new(),
        };
        let command = advice::wake_flux(&self.release.id);
        Way::new(format!("have Flux try the uninstall again{when}"), command, self.destroys())
    }

    fn without_hooks(&self) -> Way {
        let patch = shell_word(&json!({"spec": {"uninstall": {"disableHooks": true}}}).to_string());
        Way::new(
            "uninstall without the chart's hooks, if one of them is what fails",
            format!("{} --type=merge -p {patch}", kubectl("patch", &self.release.id)),
            format!("{} Skips whatever those hooks clean up or back up.", self.destroys()),
        )
    }

    fn release_fence(&self, finalizer: &str) -> Option<Way> {
        if self.owner_of(finalizer) == Presence::Running {
            return None;
        }
        let Some(fence) = self.policy.managed_fence(finalizer) else {
            let index = self.release.finalizers.iter().position(|own| own == OWN_FENCE)?;
            let command = self.removal(index, OWN_FENCE);
            let way = Way::new("remove the leftover fence", command, "Keeps everything else.");
            return (self.summary.state == State::Active).then_some(way);
        };
        let manager = &fence.manager;
        let (finalizer, quoted) = (shell_word(finalizer), shell_word(manager));
        let here = match self.summary.state {
            _ if !self.is_installed() => "Nothing is installed for this one.".to_owned(),
            State::DeletedSuspended if self.policy.fence_holding_alone(self.release).is_some() => {
                format!("Starts the uninstall of this one. {}", self.destroys())
            }
            State::Active | State::Suspended => "Keeps the workloads of this one.".to_owned(),
            State::DeletedSuspended | State::Finalizing => {
                "Does not uninstall this one.".to_owned()
            }
            _ => "The uninstall of this one goes on.".to_owned(),
        };
        Some(Way::new(
            format!("release the fence, if {manager} will not come back"),
            format!("helmfence release --fence={finalizer} --manager={quoted}"),
            format!(
                "{here} It also acts on every other release with that fence, in all namespaces, \
                 and ends the suspensions that only {manager} holds: add --dry-run first."
            ),
        ))
    }

    fn strip(&self, index: usize, finalizer: &str) -> Way {
        let mut effect = "Skips whatever its controller had left to clean up.".to_owned();
        if self.is_installed() && self.release.finalizers.len() == 1 {
            effect += &format!(" The HelmRelease goes, and Helm release {} stays.", self.target);
        }
        let purpose = format!("remove {finalizer}, if its controller will not");
        Way::new(purpose, self.removal(index, finalizer), effect)
    }

    /// The test makes the command fail, and not remove another, if the list has changed.
    fn removal(&self, index: usize, finalizer: &str) -> String {
        let path = format!("/metadata/finalizers/{index}");
        let patch = json!([
            {"op": "test", "path": path, "value": finalizer},
            {"op": "remove", "path": path},
        ]);
        let command = kubectl("patch", &self.release.id);
        format!("{command} --type=json -p {}", shell_word(&patch.to_string()))
    }
}
