//! Makes kustomize-controller apply a `suspend` that Git adds or drops during somebody else's suspension.
//!
//! It applies only where its dry run changes a value, and joining or leaving a suspension changes none.

use super::{Case, Repair, RepairNote};
use crate::object::KUSTOMIZE_MANAGER;
use crate::prelude::*;

pub const REPAIR: Repair = Repair { id: "sync-git-share", kinds: RECONCILED, apply };

const ANNOTATION: &str = "helmfence.dev/git-share-changed-at";

fn apply(case: &Case, old: &Object, new: &mut Object) -> Option<RepairNote> {
    let holds = |object: &Object| object.is_held_by_apply(KUSTOMIZE_MANAGER);
    let is_git = case.writer.field_manager == Some(KUSTOMIZE_MANAGER);
    match (old.is_suspended(), new.is_suspended()) {
        _ if old.is_terminating() => {}
        (true, true) if is_git && holds(old) != holds(new) && !new.overflows_annotations(64) => {
            new.set_annotation(ANNOTATION, Some(&format!("{:.3}", case.now)));
        }
        (true, false) => new.set_annotation(ANNOTATION, None),
        _ => {}
    }
    None
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn only_a_change_of_gits_share_makes_a_difference() {
    use super::testing::*;
    let held = || installed().held("freeze", "").with(OWN_FENCE);
    let by_git = |old, edit: fn(Object) -> Object| update(old, edit).under(KUSTOMIZE_MANAGER);
    for (name, expected, attempt) in [
        ("Git joins", true, by_git(held(), |r| r.applied_by(KUSTOMIZE_MANAGER))),
        ("Git leaves", true, by_git(held().applied_by(KUSTOMIZE_MANAGER), |r| r.given_up_by(KUSTOMIZE_MANAGER))),
        ("the next dry run", false, by_git(held().applied_by(KUSTOMIZE_MANAGER), |r| r)),
        ("Git begins it", false, by_git(installed(), |r| r.applied_by(KUSTOMIZE_MANAGER))),
        ("resumed", false, update(installed().suspended_by("flux").annotated(ANNOTATION, "x"), Object::resumed)),
    ] {
        assert_eq!(attempt.repaired().annotation(ANNOTATION).is_some(), expected, "{name}");
    }
}
