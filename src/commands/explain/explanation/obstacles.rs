//! What would make a resume or an uninstall do less, or more, than it seems to.

use helmfence_core::flux::helmrelease::HelmController;
use helmfence_core::forecast::{Change, Credential, Outcome, Skip, list};

use super::causes::cause;
use super::{Cause, Subject};
use crate::prelude::*;

impl Subject<'_> {
    pub(super) fn obstacles(&self) -> impl Iterator<Item = Cause> {
        let target = &self.target;
        let claimed = self.state.claimants.iter().flatten().map(move |other| {
            cause("claimed-twice", format!("{other:#} also claims Helm release {target}."))
        });
        let others = [
            self.terminating_namespace(),
            self.missing_credential(),
            self.storage(),
            self.reinstall(),
            self.shared_objects(),
        ];
        others.into_iter().flatten().chain(claimed)
    }

    fn terminating_namespace(&self) -> Option<Cause> {
        let namespace = self.terminating_target()?;
        let text = format!(
            "Namespace {namespace} is being deleted or is gone, which destroys the release's workloads and \
             volume claims in it. No suspension, fence or command keeps them."
        );
        Some(cause("namespace-terminating", text))
    }

    fn missing_credential(&self) -> Option<Cause> {
        let missing = self.state.missing_credential()?;
        let id = match missing {
            Credential::KubeConfigSecret(_) | Credential::KubeConfigMap(_) => "kubeconfig-missing",
            Credential::ServiceAccount(_) => "service-account-missing",
        };
        let text = format!("Its {missing} is missing, and without it Flux skips an uninstall.");
        Some(cause(id, text))
    }

    fn storage(&self) -> Option<Cause> {
        let (target, uninstall) = (&self.target, &self.forecast.uninstall);
        if let Some(record) = self.stuck_record() {
            let outlook = match record.status.as_str() {
                "uninstalling" if self.state.helm_controller == HelmController::From1_7 => {
                    "An uninstall was cut off, perhaps after it removed objects. Flux unlocks it when it next reconciles"
                }
                "uninstalling" => {
                    "An uninstall was cut off, perhaps after it removed objects. Before helm-controller 1.7, Flux cannot upgrade it in that state"
                }
                _ => {
                    "An action was cut off, unless somebody is running helm. Helm refuses to upgrade it, until Flux next reconciles and unlocks it"
                }
            };
            let text =
                format!("Helm's record of {target} is stuck in {}. {outlook}.", record.status);
            Some(cause("record-stuck", text))
        } else if uninstall.outcome == Outcome::Orphan(Skip::NoHistory) {
            let why = uninstall.skip(self.state)?;
            Some(cause("no-history", format!("Flux skips an uninstall, because {why}.")))
        } else {
            let text = format!(
                "Helm has no record of {target}, so an uninstall would report success and remove nothing."
            );
            let is_gone = self.state.record == Lookup::Missing && self.summary.running.is_none();
            is_gone.then(|| cause("storage-gone", text))
        }
    }

    fn reinstall(&self) -> Option<Cause> {
        let Some(pending) = self.forecast.resume.pending_reinstall(self.release) else {
            return Some(cause("uninstall-misdirected", self.forecast.uninstall.misdirection()?));
        };
        let change = self.forecast.resume.outcome.reinstall()?;
        if let Change::MissingSource(_) = change {
            return Some(cause("chart-source-missing", pending));
        }
        let will = if change.is_certain() { "will" } else { "may" };
        let is_suspended = self.release.is_suspended();
        let when = if is_suspended { "it is resumed" } else { "Flux next gets to it" };
        Some(cause("reinstall-pending", format!("It {will} be reinstalled when {when}. {pending}")))
    }

    /// Those of a shared Helm release are all shared, which is said once.
    fn shared_objects(&self) -> Option<Cause> {
        let named = list(self.forecast.uninstall.hit());
        let text = format!("An uninstall would also destroy what others have: {named}.");
        (!named.is_empty() && self.state.claimant().is_none())
            .then(|| cause("objects-shared", text))
    }
}
