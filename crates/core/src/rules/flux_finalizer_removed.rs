//! Removes Flux's finalizer and leaves the release unsuspended.

use super::advice::{self, Advice};
use super::{Case, Finding, Rule, Severity};
use crate::prelude::*;

pub const RULE: Rule =
    Rule::new("flux-finalizer-removed", RECONCILED, Severity::DenyInUninstall, check)
        .failing_closed(include_str!("flux_finalizer_removed.cel"));

fn check(case: &Case) -> Option<Finding> {
    let (old, new) = case.update()?;
    let is_removed = old.has_flux_finalizer() && !new.has_flux_finalizer();
    if !is_removed
        || new.is_suspended()
        || case.is_by_its_controller()
        || !old.has_contents_to_remove()
    {
        return None;
    }
    let (id, contents) = (&old.id, old.contents());
    Some(if old.is_terminating() {
        Finding {
            stake: format!(
                "is being deleted, and {FLUX_FINALIZER} keeps it until its uninstall has finished. \
                 Without it, {contents} could stay behind with no owner."
            ),
            advice: vec![advice::explain(id), advice::abandon(id)],
        }
    } else {
        Finding {
            stake: format!(
                "is uninstalled on delete only while it has {FLUX_FINALIZER}. \
                 Without it, a delete would leave {contents} behind with no owner."
            ),
            advice: vec![
                Advice::new("have Flux add it again", advice::wake_flux(id)),
                advice::abandon(id),
            ],
        }
    })
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn only_helm_controller_drops_its_finalizer_from_an_unsuspended_release() {
    use super::testing::*;
    let strip = |release: crate::object::Object| release.without(FLUX_FINALIZER);
    table(&RULE, [
        ("terminating", Deny, update(installed().deleted(), strip)),
        ("live with a managed fence", Deny, update(installed().with(FENCE), strip)),
        ("live", Warn, update(installed(), strip)),
        ("live, resumed in the same write", Warn, update(installed().suspended_by("flux"), |r| strip(r.resumed()))),
        ("helm-controller", Off, update(installed().deleted(), strip).by(HELM_CONTROLLER)),
        ("a Kustomization", Warn, update(kustomization("apps", &[]).deleted(), strip)),
        ("kustomize-controller", Off, update(kustomization("apps", &[]).deleted(), strip).under("gotk-kustomize-controller")),
        ("left suspended", Off, update(installed().suspended_by("flux").deleted(), strip)),
        ("another finalizer", Off, update(installed().with("other").deleted(), |r| r.without("other"))),
    ]);
}
