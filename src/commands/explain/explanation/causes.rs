//! The sentences that say why.

use helmfence_core::object::UNREACHABLE_SINCE_ANNOTATION;

use super::{Cause, ON_DELETE, Presence, Subject};
use crate::commands::status::summary::{OnDelete, State};
use crate::prelude::*;

pub(super) const LONGEST_MESSAGE: usize = 500;

pub fn cause(id: &'static str, text: impl Into<String>) -> Cause {
    Cause { id, text: text.into() }
}

impl Subject<'_> {
    pub(super) fn causes(&self) -> Vec<Cause> {
        let mut causes = vec![self.state()];
        causes.extend(self.failure());
        causes.extend(self.summary.running.map(|running| cause("running", running.describe())));
        causes.extend(self.family_causes());
        if !self.release.is_release() {
            return causes.into_iter().chain(self.prune()).collect();
        }
        causes.extend(self.holder_remarks());
        causes.extend(self.eviction());
        causes.extend(self.summary.fences.iter().map(|fence| self.fence(fence)));
        causes.extend(self.absent_flux());
        causes.extend(self.foreign_finalizers().map(|(_, finalizer)| self.foreign(finalizer)));
        if self.is_installed() {
            causes.extend(self.obstacles());
        }
        causes.extend(self.fate());
        causes
    }

    fn state(&self) -> Cause {
        let (release, target) = (self.release, &self.target);
        let (id, kind) = (release.id.label(), &release.id.kind);
        let held = format!("It is held by {}.", release.describe_holders());
        let failure = shorten(release.uninstall_failure().unwrap_or_default(), LONGEST_MESSAGE);
        let (name, words) = match self.summary.state {
            State::Active | State::Gone => ("active", " is neither suspended nor deleted.".into()),
            State::Suspended if self.summary.running.is_some() => {
                ("suspended", format!(" is suspended, and Flux has yet to stop. {held}"))
            }
            State::Suspended => {
                let effect = self.by_kind("leaves it as it is", "applies nothing from it");
                ("suspended", format!(" is suspended, so Flux {effect}. {held}"))
            }
            State::DeletedSuspended => {
                let effect = self.by_kind(
                    "does not uninstall a suspended release",
                    "prunes nothing for a suspended one",
                );
                ("deleted-suspended", format!(", and Flux {effect}. {held}"))
            }
            State::Uninstalling => {
                ("uninstalling", ", and helm-controller has not finished with it.".into())
            }
            State::Pruning => {
                ("pruning", ", and kustomize-controller has not finished with it.".into())
            }
            State::UninstallFailed => (
                "uninstall-failed",
                format!(
                    ", and its uninstall fails, perhaps after it has removed objects. Flux says: \"{failure}\"."
                ),
            ),
            State::Unreachable => (
                "unreachable",
                format!(
                    ", and Flux cannot reach the cluster that it is installed on: \"{failure}\". \
                     Expired credentials look the same as a cluster that is gone."
                ),
            ),
            State::Finalizing if release.is_release() && self.is_installed() => (
                "uninstall-skipped",
                format!(", and Flux skipped the uninstall of Helm release {target}."),
            ),
            State::Finalizing => {
                let name = self.by_kind("uninstalled", "pruned");
                (name, format!(". Flux has finished, and only the {kind} is left."))
            }
        };
        let deleted = release.deleted_at.map(|at| format!(" was deleted at {at:.0}"));
        cause(name, format!("{id}{}{words}", deleted.unwrap_or_default()))
    }

    /// What becomes of a Kustomization's objects.
    fn prune(&self) -> impl Iterator<Item = Cause> {
        let missing = self.state.missing_credential();
        let outcome = match self.summary.on_delete {
            _ if self.summary.delete_refused => "be refused by helmfence's policy",
            OnDelete::Prune if missing.is_none() => "prune what it has applied",
            OnDelete::Prune | OnDelete::Orphan => {
                "leave what it has applied with no owner, although its policy says to prune"
            }
            _ => "leave what it has applied, as its policy says",
        };
        let fate = cause(ON_DELETE, format!("A delete now would {outcome}."));
        let missing =
            missing.map(|it| format!("Its {it} is missing, and without it Flux skips the prune."));
        let missing = missing.map(|text| cause("service-account-missing", text));
        missing.into_iter().chain((!self.release.is_terminating()).then_some(fate))
    }

    /// Of a live release. A suspension leaves the last one standing.
    fn failure(&self) -> Option<Cause> {
        let ready = self.release.failure().filter(|_| !self.release.is_terminating())?;
        let stalled = self.release.condition("Stalled").filter(|stalled| stalled.status == "True");
        let stalled = stalled.map(|it| format!(" Flux has stopped trying ({}).", it.reason));
        let (reason, message) = (&ready.reason, shorten(&ready.message, LONGEST_MESSAGE));
        let text = format!(
            "It is not Ready ({reason}). Flux says: \"{message}\".{}",
            stalled.unwrap_or_default()
        );
        Some(cause("failing", text))
    }

    fn holder_remarks(&self) -> impl Iterator<Item = Cause> {
        self.summary.holders.iter().filter_map(|holder| {
            if let Some(hold) = holder.hold.as_ref().filter(|_| holder.overdue) {
                let text = format!("Hold {hold} is overdue, and never ends by itself.");
                return Some(cause("hold-overdue", text));
            }
            let at = holder.last_write.filter(|_| holder.by.is_none())?;
            let manager = &holder.manager;
            let text = format!(
                "Who wrote as {manager} is not recorded here; its latest write was at {at:.0}."
            );
            Some(cause("writer-unknown", text))
        })
    }

    fn eviction(&self) -> Option<Cause> {
        let after = self.policy.evict_unreachable_after?;
        let after = jiff::SignedDuration::try_from(after).ok()?;
        let since = self.release.annotation(UNREACHABLE_SINCE_ANNOTATION);
        let since = since.map(|since| format!(", counted from {}", shorten(since, 40)));
        let text = format!(
            "helmfence lets it go without an uninstall after {after:#}{}.",
            since.unwrap_or_default()
        );
        (self.summary.state == State::Unreachable).then(|| cause("eviction", text))
    }

    fn fence(&self, fence: &str) -> Cause {
        let managed = self.policy.managed_fence(fence);
        let owner = managed.map_or("helmfence", |fence| &fence.manager);
        let elsewhere = match managed {
            Some(_) => "",
            None => " If helmfence runs in another namespace, pass --helmfence-namespace.",
        };
        let carries = match self.release.is_terminating() {
            true => format!("The fence {fence} keeps the HelmRelease"),
            false => format!("It carries the fence {fence}"),
        };
        // The own fence on a suspended release waits for a person, whether or not the server runs.
        let needs_owner = managed.is_some()
            || !self.release.is_suspended()
            || self.state.terminating_namespaces.contains(&self.release.id.namespace);
        match self.owner_of(fence) {
            Presence::Gone if needs_owner => cause(
                "fence-owner-gone",
                format!(
                    "{carries}, and its owner {owner} is gone: its ServiceAccount does not exist, \
                     so nobody will remove the fence.{elsewhere}"
                ),
            ),
            Presence::Idle if needs_owner => cause(
                "fence-owner-idle",
                format!("{carries}, and no running pod has the account of its owner {owner}."),
            ),
            _ if managed.is_some() => cause("fenced", format!("{carries}, which {owner} removes.")),
            _ => cause("fenced", format!("{carries}.")),
        }
    }

    fn absent_flux(&self) -> Option<Cause> {
        if !self.release.is_terminating() || self.release.flux_finished_delete() {
            return None;
        }
        let accounts = self.policy.helm_controllers.iter().join(" or ");
        match self.owner_of(FLUX_FINALIZER) {
            Presence::Gone => Some(cause(
                "flux-gone",
                format!(
                    "The account {accounts} does not exist: Flux has been removed, or runs under \
                     an account that the policy does not name."
                ),
            )),
            Presence::Idle if self.summary.state == State::Uninstalling => {
                Some(cause("flux-idle", format!("No running pod has the account {accounts}.")))
            }
            _ => None,
        }
    }

    fn foreign(&self, finalizer: &String) -> Cause {
        let mut entries = self.release.managers.iter();
        let owner = match entries.find(|entry| entry.finalizers.contains(finalizer)) {
            _ if ["foregroundDeletion", "orphan"].contains(&finalizer.as_str()) => {
                "It belongs to Kubernetes' garbage collector".to_owned()
            }
            Some(entry) => format!("It was set by {}", entry.manager),
            None => "Who set it is not recorded".to_owned(),
        };
        let text = format!(
            "The finalizer {finalizer} keeps the HelmRelease, and is neither Flux's nor a fence. \
             {owner}."
        );
        cause("foreign-finalizer", text)
    }

    fn fate(&self) -> Option<Cause> {
        let target = &self.target;
        if self.release.is_terminating() {
            let text = match self.summary.on_delete {
                OnDelete::Orphan | OnDelete::Wait if self.terminating_target().is_some() => {
                    format!(
                        "Only what {target} installed outside that namespace stays, with no owner."
                    )
                }
                OnDelete::Orphan => {
                    format!("Once the HelmRelease goes, what {target} installed has no owner.")
                }
                OnDelete::Wait => format!("Helm release {target} is still installed."),
                _ => return None,
            };
            return Some(cause(ON_DELETE, text));
        }
        let outcome = match self.summary.on_delete {
            _ if self.summary.delete_refused => "be refused by helmfence's policy".to_owned(),
            OnDelete::Nothing | OnDelete::Keep => {
                "remove only the HelmRelease, as nothing is installed".to_owned()
            }
            OnDelete::Uninstall | OnDelete::Prune => format!("uninstall Helm release {target}"),
            OnDelete::UninstallOnResume => {
                format!("uninstall Helm release {target} when its holder resumes it")
            }
            OnDelete::Wait => format!("keep Helm release {target} until somebody decides"),
            OnDelete::Orphan => {
                format!("orphan Helm release {target}: it would stay with no owner")
            }
        };
        let objects =
            self.forecast.delete.objects_in_words().filter(|_| !self.summary.delete_refused);
        let sentences = [format!("A delete now would {outcome}.")].into_iter().chain(objects);
        Some(cause(ON_DELETE, Vec::from_iter(sentences).join(" ")))
    }

    pub(super) fn waits_for(&self) -> Option<String> {
        let release = self.release;
        let finalizers = || format!("the removal of {}", release.finalizers.join(" and "));
        let fence = self.policy.fence_holding_alone(release);
        Some(match (self.summary.state, fence) {
            (State::Active | State::Gone, _) => return None,
            (_, Some(fence)) => format!("{} to resume it", fence.manager),
            (State::Suspended, _) if self.summary.holders.len() > 1 => {
                "every holder to resume it".to_owned()
            }
            (State::Suspended, _) => "somebody to resume it".to_owned(),
            (State::DeletedSuspended, _) if self.summary.on_delete == OnDelete::Wait => {
                "somebody to decide whether the workloads go or stay".to_owned()
            }
            (State::DeletedSuspended | State::Finalizing, _) => finalizers(),
            (State::Uninstalling | State::Pruning, _) => {
                let controller = self.by_kind("helm-controller", "kustomize-controller");
                self.awaited_children().unwrap_or(controller.to_owned())
            }
            (State::UninstallFailed, _) => "one of Flux's retries to succeed".to_owned(),
            (State::Unreachable, _) => "that cluster to answer".to_owned(),
        })
    }
}
