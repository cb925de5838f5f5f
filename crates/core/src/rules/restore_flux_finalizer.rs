//! Gives Flux's finalizer back to a release that a write leaves unsuspended without it.

use super::{Case, Finding, Repair, RepairNote, Write, advice};
use crate::prelude::*;

pub const REPAIR: Repair = Repair { id: "restore-flux-finalizer", kinds: RECONCILED, apply };

fn apply(case: &Case, old: &Object, new: &mut Object) -> Option<RepairNote> {
    let is_unguarded = old.is_installed()
        && old.has_contents_to_remove()
        && !new.is_suspended()
        && !new.has_flux_finalizer();
    let by_this_write = old.has_flux_finalizer() || old.is_suspended();
    // That writer may mean to keep the workloads, and the finalizer would get them uninstalled.
    let only_removes_finalizers = matches!(case.write, Write::Update { only_finalizers: true, .. })
        && new.finalizers.iter().all(|finalizer| old.has_finalizer(finalizer));
    if old.is_terminating() || !is_unguarded || !by_this_write || only_removes_finalizers {
        return None;
    }
    new.add_finalizer(FLUX_FINALIZER);
    let risk = format!("a delete would leave {} behind with no owner.", old.contents());
    Some(RepairNote {
        repaired: Finding {
            stake: format!("gets {FLUX_FINALIZER} back. Without it, {risk}"),
            advice: vec![advice::abandon(&old.id)],
        },
        unrepaired: format!("is left without {FLUX_FINALIZER}, so {risk}"),
        instead: "put the finalizer back",
    })
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn an_accident_is_repaired_and_an_intention_is_not() {
    use super::testing::*;
    let strip = |release: Object| release.without(FLUX_FINALIZER);
    let rebuild = |release: Object| strip(release).labelled("new", "label");
    let rows = [
        ("a rebuilt object", true, update(installed(), rebuild)),
        ("a resume that lacks it", true, update(strip(installed().suspended_by("flux")), Object::resumed)),
        ("swapped for another finalizer", true, update(installed(), |r| strip(r).with("other"))),
        ("nothing but finalizers removed", false, update(installed(), strip)),
        ("left suspended", false, update(installed().suspended_by("flux"), rebuild)),
        ("lacking it already", false, update(strip(installed()), rebuild)),
        ("not installed", false, update(installed().uninstalled(), rebuild)),
        ("terminating", false, update(installed().deleted(), rebuild)),
    ];
    for (name, restored, attempt) in &rows {
        assert_eq!(attempt.repaired().has_flux_finalizer(), *restored, "{name}");
    }
    snapshot(REPAIR.id, &rows[0].2.judged(super::Phase::Mutate));
}
