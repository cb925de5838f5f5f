//! Lets a write through that must not be refused, but without the suspension that would cut an
//! uninstall short.

use super::{Case, Finding, RELEASES, Repair, RepairNote, advice};
use crate::prelude::*;

pub const REPAIR: Repair = Repair { id: "keep-uninstall", kinds: RELEASES, apply };

fn apply(_: &Case, old: &Object, new: &mut Object) -> Option<RepairNote> {
    let is_uninstalling = old.is_installed() && old.is_terminating() && !old.flux_finished_delete();
    if !is_uninstalling || old.is_suspended() || !new.is_suspended() {
        return None;
    }
    new.spec.suspend = old.spec.suspend;
    new.managers.iter_mut().for_each(|entry| entry.owns_suspend = false);
    Some(RepairNote {
        repaired: Finding {
            stake:
                "is being uninstalled, and was not suspended. The rest of this write went through."
                    .into(),
            advice: vec![advice::explain(&old.id), advice::abandon(&old.id)],
        },
        unrepaired: "is suspended during its uninstall, so Flux drops what is left of it.".into(),
        instead: "left it unsuspended",
    })
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn a_parent_chart_does_not_suspend_a_child_that_is_being_uninstalled() {
    use super::testing::*;
    let suspend = |old| update(old, |r| r.applied_by("helm-controller"));
    let rows = [
        ("helm-controller", false, suspend(installed().deleted()).by(HELM_CONTROLLER)),
        ("a live child", true, suspend(installed()).by(HELM_CONTROLLER)),
        ("a program that can be refused", true, suspend(installed().deleted()).by(ROBOT)),
    ];
    for (name, is_suspended, attempt) in &rows {
        assert_eq!(attempt.repaired().is_suspended(), *is_suspended, "{name}");
    }
    snapshot(REPAIR.id, &rows[0].2.judged(super::Phase::Mutate));
}
