//! Why a Kustomization is where it is.

use helmfence_core::prelude::*;
use helmfence_core::rules::advice;
use helmfence_core::text::shorten;

use super::causes::{LONGEST_MESSAGE, cause};
use super::family::Family;
use super::{Cause, ON_DELETE};
use crate::cli::remedy::{Remedy, remedies_outside_git};
use crate::commands::status::summary::{OnDelete, State};

impl Family<'_> {
    pub(super) fn kustomization_causes(&self) -> Vec<Cause> {
        let (object, id) = (self.object, &self.object.id);
        let deleted = object
            .deleted_at
            .map(|at| format!("{id:#} was deleted at {at:.0}"))
            .unwrap_or_default();
        let holders = object.describe_holders();
        let mut causes = vec![match self.summary.state {
            State::Suspended => cause(
                "suspended",
                format!(
                    "{id:#} is suspended, so Flux applies nothing from it. It is held by {holders}."
                ),
            ),
            State::DeletedSuspended => cause(
                "deleted-suspended",
                format!(
                    "{deleted}, and Flux prunes nothing for a suspended one. It is held by {holders}."
                ),
            ),
            State::Pruning => cause(
                "pruning",
                format!("{deleted}, and kustomize-controller has not finished with it."),
            ),
            State::Finalizing => cause(
                "pruned",
                format!("{deleted}. Flux has finished, and only the Kustomization is left."),
            ),
            _ => cause("active", format!("{id:#} is neither suspended nor deleted.")),
        }];
        if let Some(ready) = object.failure().filter(|_| !object.is_terminating()) {
            let (reason, message) = (&ready.reason, shorten(&ready.message, LONGEST_MESSAGE));
            causes.push(cause(
                "failing",
                format!("It is not Ready ({reason}). Flux says: \"{message}\"."),
            ));
        }
        causes.extend(self.causes());
        let missing = self.context.state.missing_credential();
        causes.extend(missing.map(|it| {
            cause(
                "service-account-missing",
                format!("Its {it} is missing, and without it Flux skips the prune."),
            )
        }));
        let outcome = match self.summary.on_delete {
            _ if self.summary.delete_refused => "be refused by helmfence's policy",
            OnDelete::Prune if missing.is_none() => "prune what it has applied",
            OnDelete::Prune | OnDelete::Orphan => {
                "leave what it has applied with no owner, although its policy says to prune"
            }
            _ => "leave what it has applied, as its policy says",
        };
        causes.extend(
            (!object.is_terminating())
                .then(|| cause(ON_DELETE, format!("A delete now would {outcome}."))),
        );
        causes
    }

    pub(super) fn kustomization_waits_for(&self) -> Option<String> {
        Some(match self.summary.state {
            State::Suspended => "somebody to resume it".to_owned(),
            State::Pruning => {
                self.awaited_children().unwrap_or_else(|| "kustomize-controller".to_owned())
            }
            State::DeletedSuspended | State::Finalizing => {
                format!("the removal of {}", self.object.finalizers.join(" and "))
            }
            _ => return None,
        })
    }

    pub(super) fn kustomization_remedies(&self) -> Vec<Remedy> {
        let (object, mut remedies) = (self.object, Vec::new());
        if self.summary.state == State::Suspended {
            let effect = "Once nobody holds it, Flux applies all that has changed meanwhile.";
            remedies.extend(
                advice::resume(object)
                    .into_iter()
                    .map(|advice| Remedy { advice, effect: effect.into() }),
            );
        }
        if self.summary.detached.is_some() {
            remedies.extend(remedies_outside_git(&object.id, self.policy.protects(object)));
        } else if object.is_terminating() && object.has_flux_finalizer() {
            let effect = "Keeps whatever it has not pruned yet, with no owner.".to_owned();
            remedies.push(Remedy { advice: advice::abandon(&object.id), effect });
        }
        remedies.extend(self.remedies());
        remedies
    }
}
