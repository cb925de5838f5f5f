//! The ways forward. Those that keep the most come first.

use helmfence_core::chart;
use helmfence_core::flux::helmrelease::HelmController;
use helmfence_core::flux::helmrelease::storage::Record;
use helmfence_core::forecast::{Outcome, Skip};
use serde_json::json;

use super::{Presence, Subject};
use crate::cli::remedy::{Remedy, remedies_outside_git};
use crate::commands::status::summary::State;
use crate::prelude::*;

const RESUMES: &str =
    "Keeps the workloads. Flux then applies whatever has changed during the suspension.";

impl Subject<'_> {
    pub(super) fn remedies(&self) -> Vec<Remedy> {
        if !self.release.is_release() {
            return [self.of_kustomization(), self.family_remedies()].concat();
        }
        let state = self.summary.state;
        let mut remedies = Vec::from_iter(
            [self.wait(), self.change_back(), self.unlock(), self.delete_record()]
                .into_iter()
                .flatten(),
        );
        if state == State::Suspended {
            remedies.extend(self.resumes());
        }
        let is_detached = self.summary.detached.is_some();
        remedies
            .extend(is_detached.then(|| remedies_outside_git(&self.release.id, false).remove(0)));
        // On a handled release, `abandon` has nothing to remove unless there is a fence.
        if (state != State::Active || is_detached)
            && (state != State::Finalizing || !self.summary.fences.is_empty())
        {
            remedies.push(self.abandon());
        }
        match state {
            State::Active if is_detached => remedies.extend(self.uninstall()),
            State::Active | State::Pruning | State::Gone => {}
            State::Suspended | State::DeletedSuspended => remedies.extend(self.uninstall()),
            State::Uninstalling if self.owner_of(FLUX_FINALIZER) == Presence::Gone => {}
            State::Uninstalling => {
                remedies.insert(0, self.logs());
                remedies.extend(self.release_own_fences());
            }
            State::UninstallFailed => {
                remedies.push(self.retry());
                remedies
                    .extend(self.release_own_fences().into_iter().chain([self.without_hooks()]));
            }
            State::Unreachable => remedies.push(self.retry()),
            State::Finalizing => remedies.extend(self.is_installed().then(|| self.retry())),
        }
        remedies.extend(self.family_remedies());
        remedies.extend(self.summary.fences.iter().filter_map(|fence| self.release_fence(fence)));
        remedies.extend(
            self.foreign_finalizers().map(|(index, finalizer)| self.strip(index, finalizer)),
        );
        remedies
    }

    fn of_kustomization(&self) -> Vec<Remedy> {
        let (object, mut remedies) = (self.release, Vec::new());
        if self.summary.state == State::Suspended {
            remedies = Remedy::resumes(object, "it");
        }
        if self.summary.detached.is_some() {
            remedies.extend(remedies_outside_git(
                &object.id,
                self.graph().protects(object, self.policy),
            ));
        } else if object.is_terminating() && object.has_flux_finalizer() {
            let effect = "Keeps whatever it has not pruned yet, with no owner.";
            remedies.push(Remedy::of(advice::abandon(&object.id), effect));
        }
        remedies
    }

    fn wait(&self) -> Option<Remedy> {
        let hold =
            self.release.holds().next().filter(|_| self.summary.state == State::Suspended)?;
        let advice = advice::wait(&self.release.id, hold.name);
        self.summary.running.map(|_| Remedy::of(advice, "Says what the action left."))
    }

    fn change_back(&self) -> Option<Remedy> {
        let is_needed =
            self.forecast.resume.outcome.is_reinstall() || self.summary.uninstalls_in.is_some();
        let advice = advice::change_back(self.release).filter(|_| is_needed)?;
        Some(Remedy { advice, effect: format!("Keeps Helm release {}.", self.target) })
    }

    /// Whether a reconcile unlocks the stuck record, with `None` where that depends on a version that
    /// is not known. Flux finishes the uninstall of a deleted release anyway.
    fn is_unlocked_by_flux(&self) -> Option<(&Record, Option<bool>)> {
        let record = self.stuck_record().filter(|_| !self.release.is_terminating())?;
        let unlocks = match self.state.helm_controller {
            _ if record.status != "uninstalling" => Some(true),
            HelmController::From1_7 => Some(true),
            HelmController::Before1_7 => Some(false),
            HelmController::Unknown => None,
        };
        Some((record, unlocks))
    }

    fn unlock(&self) -> Option<Remedy> {
        let (_, unlocks) = self.is_unlocked_by_flux()?;
        let mut effect = "Flux marks that revision as failed, and upgrades again.".to_owned();
        effect += if unlocks.is_none() { " It needs helm-controller 1.7." } else { "" };
        let remedy =
            Remedy::new("have Flux unlock it", advice::wake_flux(&self.release.id), effect);
        (unlocks != Some(false) && !self.release.is_suspended()).then_some(remedy)
    }

    fn delete_record(&self) -> Option<Remedy> {
        let (record, unlocks) = self.is_unlocked_by_flux()?;
        let mut remedy = Remedy::delete_record(&record.storage_namespace, &record.secret);
        remedy.effect += " When Flux next reconciles, it installs what is missing.";
        (unlocks != Some(true)).then_some(remedy)
    }

    fn resumes(&self) -> Vec<Remedy> {
        let (id, holders) = (&self.release.id, &self.summary.holders);
        if self.policy.fence_holding_alone(self.release).is_some() {
            return Vec::new();
        }
        let is_reinstall = self.forecast.resume.outcome.is_reinstall();
        let resumed = match is_reinstall {
            true => format!("{} Flux then installs it anew.", self.destroys()),
            false => RESUMES.to_owned(),
        };
        let is_barred = is_reinstall && self.summary.protected.is_some();
        let first = if is_barred {
            format!("{} && ", advice::unprotect(id).command)
        } else {
            String::new()
        };
        if holders.len() <= 1 && !self.release.has_hold() {
            let command = format!("{first}flux resume helmrelease {}", id.as_arguments());
            return vec![Remedy::new("resume it", command, resumed)];
        }
        let give_up = |manager| {
            let mut advice = advice::give_up(id, manager);
            if holders.len() > 1 {
                let effect =
                    "Keeps the workloads. It stays suspended until the last holder gives up.";
                return Remedy::of(advice, effect);
            }
            advice.command.insert_str(0, &first);
            advice.command += if is_reinstall { " --reinstall" } else { "" };
            Remedy { advice, effect: resumed.clone() }
        };
        holders.iter().map(|holder| give_up(&holder.manager)).collect()
    }

    fn abandon(&self) -> Remedy {
        let mut advice = advice::abandon(&self.release.id);
        if !self.is_installed() {
            advice.purpose = "remove the fences and Flux's finalizer from this one release".into();
            return Remedy::of(advice, "Destroys no workload, as nothing is installed.");
        }
        if self.is_back_in_git() {
            advice.purpose = "undo the delete".into();
            let effect = format!(
                "Keeps Helm release {}. Its Kustomization creates the HelmRelease again.",
                self.target
            );
            return Remedy { advice, effect };
        }
        let kept = match self.summary.state {
            _ if self.terminating_target().is_some() => {
                "Keeps only what is outside that namespace of"
            }
            _ if self.summary.running.is_some() => {
                "Waits for the running action. Keeps what that leaves of"
            }
            State::Uninstalling => "An uninstall that has begun goes on. Keeps whatever is left of",
            State::UninstallFailed | State::Unreachable => "Keeps whatever is left of",
            _ => "Keeps",
        };
        let target = &self.target;
        let effect = format!("{kept} Helm release {target}, with no owner until it is adopted.");
        Remedy { advice, effect }
    }

    /// `uninstall` refuses where it would harm others, or act in the wrong namespace.
    fn uninstall(&self) -> Option<Remedy> {
        let uninstall = if self.summary.protected.is_some() {
            advice::uninstall_protected
        } else {
            advice::uninstall
        };
        let mut advice = uninstall(&self.release.id);
        advice.purpose += &self.once_restored();
        let forecast = &self.forecast.uninstall;
        let is_refused = self.state.claimant().is_some()
            || !self.context.protected().is_empty()
            || forecast.uninstalls_in.is_some()
            || forecast.hit().next().is_some();
        (!is_refused).then(|| Remedy { advice, effect: self.destroys() })
    }

    fn once_restored(&self) -> String {
        let missing = self.state.missing_credential();
        missing.map(|missing| format!(", once the {missing} is back")).unwrap_or_default()
    }

    fn destroys(&self) -> String {
        let (forecast, target) = (&self.forecast.uninstall, &self.target);
        match (&forecast.outcome, &forecast.uninstalls_in) {
            (Outcome::Nothing, _) => {
                "Removes only the HelmRelease, as nothing is installed.".to_owned()
            }
            (Outcome::Orphan(Skip::StorageGone | Skip::NoHistory), _) => {
                let why = forecast.skip(self.state).unwrap_or_default();
                format!("Removes no workload, because {why}.")
            }
            (_, Some(new)) => format!(
                "Leaves objects of Helm release {target} behind, and destroys those of the same names in {new}."
            ),
            _ => format!(
                "Destroys Helm release {target}: its workloads, and any volumes that it owns."
            ),
        }
    }

    fn logs(&self) -> Remedy {
        let id = &self.release.id;
        let (name, namespace) = (shell_word(&id.name), shell_word(&id.namespace));
        let mut command = format!("flux logs --kind=HelmRelease --name={name} -n {namespace}");
        if let Some(account) = self.policy.helm_controllers.first() {
            command += &format!(" --flux-namespace={}", account.namespace);
        }
        Remedy::new("see what helm-controller is doing", command, "Changes nothing.")
    }

    fn retry(&self) -> Remedy {
        let when = match (self.once_restored(), self.summary.state) {
            (restored, _) if !restored.is_empty() => restored,
            (_, State::Unreachable) => ", once the cluster or its kubeconfig is repaired".into(),
            (_, State::UninstallFailed) => ", once the cause is removed".into(),
            _ => String::new(),
        };
        let command = advice::wake_flux(&self.release.id);
        Remedy::new(format!("have Flux try the uninstall again{when}"), command, self.destroys())
    }

    fn without_hooks(&self) -> Remedy {
        Remedy::new(
            "uninstall without the chart's hooks, if one of them is what fails",
            advice::merge_patch(
                &self.release.id,
                &json!({"spec": {"uninstall": {"disableHooks": true}}}),
            ),
            format!("{} Skips whatever those hooks clean up or back up.", self.destroys()),
        )
    }

    /// The hook of helmfence's own chart is what takes its fence off the other releases.
    fn release_own_fences(&self) -> Option<Remedy> {
        let deployment = shell_word(&format!("{}/{}", self.target.target_namespace, chart::NAME));
        let remedy = Remedy::new(
            "do the work of helmfence's removal hook from here, before you skip that hook",
            format!("helmfence release --fence={OWN_FENCE} --deployment={deployment}"),
            "Stops the server, and takes its fence off every release. A held delete then goes without \
             an uninstall: add --dry-run first.",
        );
        (self.release.installed_chart() == Some(chart::NAME)).then_some(remedy)
    }

    fn release_fence(&self, finalizer: &str) -> Option<Remedy> {
        if self.owner_of(finalizer) == Presence::Running {
            return None;
        }
        let Some(fence) = self.policy.managed_fence(finalizer) else {
            let index = self.release.finalizers.iter().position(|own| own == OWN_FENCE)?;
            let command = self.removal(index, OWN_FENCE);
            let remedy =
                Remedy::new("remove the leftover fence", command, "Keeps everything else.");
            return (self.summary.state == State::Active).then_some(remedy);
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
        Some(Remedy::new(
            format!("release the fence, if {manager} will not come back"),
            format!("helmfence release --fence={finalizer} --manager={quoted}"),
            format!(
                "{here} It also acts on every other release with that fence, in all namespaces, \
                 and ends the suspensions that only {manager} holds: add --dry-run first."
            ),
        ))
    }

    fn strip(&self, index: usize, finalizer: &str) -> Remedy {
        let mut effect = "Skips whatever its controller had left to clean up.".to_owned();
        if self.is_installed() && self.release.finalizers.len() == 1 {
            effect += &format!(" The HelmRelease goes, and Helm release {} stays.", self.target);
        }
        let purpose = format!("remove {finalizer}, if its controller will not");
        Remedy::new(purpose, self.removal(index, finalizer), effect)
    }

    fn removal(&self, index: usize, finalizer: &str) -> String {
        let path = format!("/metadata/finalizers/{index}");
        advice::tested_patch(&self.release.id, finalizer, json!({"op": "remove", "path": path}))
    }
}
