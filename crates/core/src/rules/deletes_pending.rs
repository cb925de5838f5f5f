//! Removes helmfence while Flux is retrying a delete that only helmfence refuses.
//!
//! The removal hook asks the same question, because `helm uninstall` deletes no HelmRelease.

use jiff::SignedDuration;

use super::advice::{self, Advice};
use super::{Actor, Case, Finding, RELEASES, Rule, ServerView, Severity, assess_delete};
use crate::chart::{ENTRY_SUFFIX, REMOVE_ANYWAY_UNTIL};
use crate::graph::Graph;
use crate::prelude::*;

/// The annotation outlasts helmfence, and must not count for a later installation.
const TIME_TO_REMOVE: SignedDuration = SignedDuration::from_hours(1);

pub const RULE: Rule =
    Rule::new("deletes-pending", RELEASES, Severity::Protection, check).reading_others();

fn check(case: &Case) -> Option<Finding> {
    let release = case.delete().filter(|it| it.installs_helmfence() && !it.is_terminating())?;
    // A suspended release is not uninstalled, which is how `abandon` leaves helmfence running.
    if release.is_suspended() {
        return None;
    }
    let (objection, anyway) = objection_to_removal(case.graph?, case.policy, case.now)?;
    Some(Finding { stake: format!("installs helmfence. {objection}"), advice: vec![anyway] })
}

/// What a removal of helmfence would give up now, in whole sentences, and how to go on all the same.
pub fn objection_to_removal(
    graph: &Graph,
    policy: &Policy,
    now: Timestamp,
) -> Option<(String, Advice)> {
    let namespace = ObjectId::of_namespace(&policy.namespace);
    let until = graph.get(&namespace).and_then(|it| it.annotation(REMOVE_ANYWAY_UNTIL));
    let until = until.and_then(|text| text.trim().parse::<Timestamp>().ok());
    if until.is_some_and(|until| now < until) {
        return None;
    }
    let pending = graph.objects().flat_map(|parent| pending_deletes(parent, graph, policy, now));
    let pending = Vec::from_iter(pending.sorted().dedup());
    if pending.is_empty() {
        return None;
    }
    let objection = format!(
        "Flux keeps trying to delete {}, and only helmfence stops it. Removing helmfence now would give up \
         that data, and no volume would be kept. Revert the change in Git first.",
        some_of_any_kind(&pending)
    );
    let until = now.checked_add(TIME_TO_REMOVE).unwrap_or(now);
    let annotate = advice::kubectl("annotate", &namespace);
    let command = format!("{annotate} --overwrite {REMOVE_ANYWAY_UNTIL}={until:.0}");
    Some((objection, Advice::new("give up that data, and allow the removal for an hour", command)))
}

/// What this Kustomization or HelmRelease will delete once helmfence has gone, apart from helmfence.
fn pending_deletes(
    parent: &Object,
    graph: &Graph,
    policy: &Policy,
    now: Timestamp,
) -> Vec<ObjectId> {
    let is_helmfence = |id: &ObjectId| {
        *id == ObjectId::of_namespace(&policy.namespace)
            || graph.get(id).is_some_and(|it| it.installs_helmfence())
    };
    let is_refused = |id: &ObjectId| {
        id.is_local()
            && !is_helmfence(id)
            && assess_delete(
                &graph.get_or_bare(id),
                Actor::Flux,
                now,
                &ServerView::of(graph),
                policy,
            )
            .is_refused()
    };
    // In these two states it does not say what has failed, so it could be any of them.
    if (parent.is_being_removed() && parent.has_contents_to_remove()) || parent.is_retrying_prune()
    {
        return graph.contents(parent).into_iter().filter(is_refused).collect();
    }
    // A webhook that does not answer is named too.
    let Some(failure) = parent.failure().filter(|it| it.message.contains(ENTRY_SUFFIX)) else {
        return Vec::new();
    };
    let mut pending = Vec::from_iter(parent.refused_deletes().filter(|id| !is_helmfence(id)));
    if parent.is_release() {
        // Helm's error does not say in a fixed form what it could not delete.
        if pending.is_empty() && failure.message.contains("failed to delete") {
            pending.push(parent.id.clone());
        }
        return pending;
    }
    let is_reinstall = ["[target-changed]", "[resumed-into-reinstall]", "failed calling webhook"]
        .iter()
        .any(|words| failure.message.contains(words));
    let has_failed = |id: &ObjectId| {
        let says = |words: &str| failure.message.contains(&format!("{}/{id} {words}", id.kind));
        says("delete failed") || (is_reinstall && says("dry-run failed"))
    };
    // A refusal gives no API group, so these names are the better ones.
    let listed = Vec::from_iter(parent.entries().filter(has_failed).filter(is_refused));
    pending.retain(|named| !listed.iter().any(|it| it.as_pattern() == named.as_pattern()));
    [listed, pending].concat()
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn helmfence_stays_while_flux_retries_a_delete_that_it_refuses() {
    use super::testing::*;

    let db = || installed().stateful().applied_from("apps");
    let failing = |parent: Object, reason, message: &str| {
        let mut parent = parent.reporting("Ready", "False", reason);
        parent.status.conditions.iter_mut().for_each(|it| it.message = message.into());
        parent
    };
    let apps = || kustomization("apps", &[&db(), &helmfence()]);
    let denied = "admission webhook \"strict.helmfence.dev\" denied the request:";
    let pruning = || failing(apps(), "PruneFailed", &format!("HelmRelease/apps/db delete failed: {denied} [protected-deleted] HelmRelease apps/db is"));
    let unanswered = failing(apps(), "PruneFailed", "HelmRelease/apps/db delete failed: failed calling webhook \"strict.helmfence.dev\"");
    let renaming = failing(apps(), "ReconciliationFailed", &format!("HelmRelease/apps/db dry-run failed (Forbidden): {denied} [target-changed] HelmRelease apps/db"));
    let held = failing(apps(), "ReconciliationFailed", &format!("HelmRelease/apps/db dry-run failed (Forbidden): {denied} [hold-lifted] HelmRelease apps/db"));
    let only_helmfence = failing(apps(), "PruneFailed", &format!("HelmRelease/apps/helmfence delete failed: {denied} [helmfence-removed] HelmRelease apps/helmfence installs"));
    let upgrade = failing(installed().called("app"), "UpgradeFailed", &format!("failed to delete: {denied} [protected-deleted] Cluster apps/pg is"));
    let mut retrying = apps().running_action("apply");
    retrying.status.last_prune_failed = true;
    let removal = |parent| delete(helmfence()).with_policy("protect: stateful").among([parent, db(), helmfence().applied_from("apps")]);
    let until = |hours| bare(Kind::Namespace, "", "helmfence-system").annotated(REMOVE_ANYWAY_UNTIL, &(NOW + SignedDuration::from_hours(hours)).to_string());
    let cases = [
        ("a refused prune", Deny, removal(pruning())),
        ("a prune that failed while the server was down", Deny, removal(unanswered)),
        ("in the middle of its next try", Deny, removal(retrying)),
        ("a deleted Kustomization", Deny, removal(apps().deleted())),
        ("a refused reinstall", Deny, removal(renaming)),
        ("an upgrade that drops a database", Deny, removal(upgrade)),
        ("nothing is pending", Off, removal(apps())),
        ("a refusal that saves no data", Off, removal(held)),
        ("only helmfence has left Git", Off, removal(only_helmfence)),
        ("with the annotation", Off, removal(pruning()).among([until(1)])),
        ("with one from an earlier removal", Deny, removal(pruning()).among([until(-1)])),
        ("abandoned", Off, Attempt { old: helmfence().suspended_by("helmfence"), ..removal(pruning()) }),
        ("another release", Off, Attempt { old: installed(), ..removal(pruning()) }),
    ];
    // The other rules stay on, because this one asks what they refuse.
    for (name, expected, attempt) in &cases {
        let judgement = attempt.judged(super::Phase::Validate);
        assert_eq!(judgement.rules.contains(&RULE.id) && judgement.refusal.is_some(), *expected == Deny, "{name}");
    }
    snapshot(RULE.id, &cases[0].2.judged(super::Phase::Validate));
}
