//! The one set of rules. The webhook, `check`, the hook, the keeper and the CLI all call [`judge`].
//!
//! ```text
//! Case ─► repairs ──────► rules ─► ways out ─► Judgement
//!         Phase::Mutate   Phase::Validate
//! ```
//!
//! Nothing here does I/O. Where an answer depends on the cluster, the [`Judgement`] carries a
//! [`Question`], and the caller judges again with the answer among the [`ClusterState`](crate::forecast::ClusterState).

pub mod advice;
mod assessment;
mod case;
mod contents_unknown;
mod crd_deleted;
mod deleted_before_dependents;
mod deleted_while_shared;
mod deleted_while_suspended;
mod deletes_pending;
mod fence_removed;
mod fence_suspension;
mod flux_finalizer_removed;
mod flux_removed;
mod helmfence_removed;
mod hold_lifted;
mod holders_erased;
mod judgement;
mod keep_hold;
mod keep_uninstall;
mod message;
mod namespace_deleted_first;
mod orphaned;
mod overrides;
#[cfg(test)]
mod properties;
mod protected_contents;
mod protected_deleted;
mod protection_lifted;
mod restore_flux_finalizer;
mod resumed_into_reinstall;
mod resumed_into_uninstall;
mod stamp_suspension;
mod stateful_deleted;
mod suspended_during_uninstall;
mod suspension_shared;
mod sync_git_share;
mod target_changed;
#[cfg(test)]
mod testing;
mod uninstall_misdirected;
mod uninstall_skipped;
mod verdict;

use advice::Advice;
pub use assessment::{Actor, DeleteVerdict, ServerView, assess_delete};
pub use case::{Case, Identity, Question, Write};
pub use deletes_pending::objection_to_removal;
pub use judgement::{Judgement, Phase, judge};
pub use message::OVERRIDDEN;
pub use orphaned::RECREATED_IN_GIT;
pub use overrides::{override_value, requested_override};
pub use protection_lifted::odd_label;
pub use target_changed::source_change;
pub use verdict::Verdict;

use crate::prelude::*;

/// In the order in which messages name them. The policy, records and metrics all follow this list.
pub const RULES: &[Rule] = &[
    helmfence_removed::RULE,
    deletes_pending::RULE,
    flux_removed::RULE,
    protected_deleted::RULE,
    protected_contents::RULE,
    contents_unknown::RULE,
    deleted_while_shared::RULE,
    fence_removed::RULE,
    flux_finalizer_removed::RULE,
    suspended_during_uninstall::RULE,
    suspension_shared::RULE,
    holders_erased::RULE,
    resumed_into_uninstall::RULE,
    hold_lifted::RULE,
    target_changed::RULE,
    resumed_into_reinstall::RULE,
    deleted_while_suspended::RULE,
    uninstall_skipped::RULE,
    uninstall_misdirected::RULE,
    deleted_before_dependents::RULE,
    namespace_deleted_first::RULE,
    crd_deleted::RULE,
    stateful_deleted::RULE,
    protection_lifted::RULE,
    orphaned::RULE,
];

/// In the order in which they run, each on the result of the one before.
const REPAIRS: &[Repair] = &[
    keep_hold::REPAIR,
    keep_uninstall::REPAIR,
    restore_flux_finalizer::REPAIR,
    stamp_suspension::REPAIR,
    sync_git_share::REPAIR,
    fence_suspension::REPAIR,
];

pub fn rule_ids() -> Vec<&'static str> {
    RULES.iter().map(|rule| rule.id).collect()
}

pub fn repair_ids() -> Vec<&'static str> {
    REPAIRS.iter().map(|repair| repair.id).collect()
}

const RELEASES: &[Kind] = &[Kind::HelmRelease];
const ANY_KIND: &[Kind] = &[];

pub struct Rule {
    pub id: &'static str,
    /// Empty for all.
    pub kinds: &'static [Kind],
    pub severity: Severity,
    /// Selects the writes that fail while no replica answers. `make generate` puts it in the chart.
    pub cel: Option<&'static str>,
    /// Whether it fires depends on `managedFields`.
    pub reads_holders: bool,
    /// Whether it fires depends on the cluster's other objects.
    pub reads_others: bool,
    /// Its refusal leaves out the other rules', whose advice would be a way to remove helmfence or Flux.
    speaks_alone: bool,
    for_kustomizations: ForKustomizations,
    /// The look-up that would sharpen its answer, unless that has been made.
    asks: fn(&Case) -> Option<Question>,
    check: Check,
}

type Check = fn(&Case) -> Option<Finding>;

impl Rule {
    const fn new(
        id: &'static str,
        kinds: &'static [Kind],
        severity: Severity,
        check: Check,
    ) -> Self {
        Self {
            id,
            kinds,
            severity,
            cel: None,
            reads_holders: false,
            reads_others: false,
            speaks_alone: false,
            for_kustomizations: ForKustomizations::WarnByDefault,
            asks: |_| None,
            check,
        }
    }

    pub fn applies_to(&self, kind: &Kind) -> bool {
        self.kinds.is_empty() || self.kinds.contains(kind)
    }

    const fn failing_closed(self, cel: &'static str) -> Self {
        Self { cel: Some(cel), ..self }
    }

    const fn refusing_kustomizations(self) -> Self {
        Self { for_kustomizations: ForKustomizations::Same, ..self }
    }

    const fn refusing_only_releases(self) -> Self {
        Self { for_kustomizations: ForKustomizations::NeverDeny, ..self }
    }

    const fn reading_others(self) -> Self {
        Self { reads_others: true, ..self }
    }

    const fn speaking_alone(self) -> Self {
        Self { speaks_alone: true, ..self }
    }

    const fn reading_holders(self) -> Self {
        Self { reads_holders: true, ..self }
    }

    const fn asking(self, asks: fn(&Case) -> Option<Question>) -> Self {
        Self { asks, ..self }
    }
}

/// What a rule does unless the policy says otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Deny,
    DenyInUninstall,
    /// Denies with no exception for the override verb, `neverRefused` or the garbage collector.
    Protection,
    /// The same where a protected release would be lost, and else a warning.
    DenyIfProtected,
    Warn,
    /// Warns even where the policy says `deny`.
    NeverDeny,
}

/// How a rule's severity applies to a Kustomization.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ForKustomizations {
    Same,
    WarnByDefault,
    NeverDeny,
}

struct Repair {
    id: &'static str,
    kinds: &'static [Kind],
    /// Edits the new release, given the old one. A report makes the repair warn and leave a record.
    apply: fn(&Case, &Object, &mut Object) -> Option<RepairNote>,
}

/// What a repair has to say. A write in observe mode, or one with a way out, goes unrepaired.
struct RepairNote {
    repaired: Finding,
    /// What happens without the repair, as the words that follow the release's name.
    unrepaired: String,
    /// The words that follow "Enforcing would have".
    instead: &'static str,
}

/// What a rule has to say about a write.
#[derive(Clone, Debug)]
struct Finding {
    /// What is at stake, as the words that follow the release's name.
    stake: String,
    advice: Vec<Advice>,
}
