//! Lets a program's resume through, but keeps the suspension for a named hold. A writer that must not
//! be refused gets the same during an uninstall.

use super::{Case, Finding, Repair, RepairNote, advice, hold_lifted, resumed_into_uninstall};
use crate::object::ManagerEntry;
use crate::policy::is_service_account;
use crate::prelude::*;

pub const REPAIR: Repair = Repair { id: "keep-hold", kinds: RECONCILED, apply };

fn apply(case: &Case, old: &Object, new: &mut Object) -> Option<RepairNote> {
    let is_program = is_service_account(case.writer.user) || case.needs_repair_for_refusal();
    if !old.is_installed() || !old.is_suspended() || new.is_suspended() || !is_program {
        return None;
    }
    let hold = hold_lifted::foreign_hold(case, old);
    if hold.is_none() && !(case.needs_repair_for_refusal() && would_be_refused(case, old)) {
        return None;
    }
    // Whoever wrote `false` now owns the field.
    let owners: Vec<_> = new.suspend_owners().map(|entry| entry.manager.clone()).collect();
    let named = case.writer.field_manager.or(owners.first().map(String::as_str));
    let own = named.or(stamped_share(case, old));
    owners.iter().for_each(|owner| new.drop_share(owner));
    new.spec.suspend = Some(true);
    for held in old.holding_entries() {
        let is_foreign_hold = Hold::name_of(&held.manager).is_some()
            && case.writer.field_manager != Some(&held.manager);
        if is_foreign_hold || Some(held.manager.as_str()) != own {
            restore(case, old, held, new);
        }
    }
    let what = hold.map_or("its other holders".to_owned(), |hold| format!("the hold {hold}"));
    let advice = match hold.filter(|_| !old.is_terminating()) {
        Some(hold) => vec![advice::give_up(&old.id, &Hold::manager_of(hold))],
        None => advice::end_suspension(old),
    };
    let stake = format!("stays suspended for {what}. The rest of this write went through.");
    let uninstall = if old.is_terminating() { " That starts its uninstall." } else { "" };
    Some(RepairNote {
        repaired: Finding { stake, advice },
        unrepaired: format!("is resumed, without regard to {what}.{uninstall}"),
        instead: "kept it suspended",
    })
}

/// By `resumed-into-uninstall` or `suspension-shared`.
fn would_be_refused(case: &Case, old: &Object) -> bool {
    old.is_release()
        && ((old.is_terminating() && !resumed_into_uninstall::may_resume(case, old))
            || (case.policy.is_in_uninstall(old) && old.holders().len() > 1))
}

/// The share that a service account began the suspension with. It is all that tells whose a
/// write is when the request names no manager and removes the field.
pub(super) fn stamped_share<'a>(case: &Case, old: &'a Object) -> Option<&'a str> {
    let stamp = old
        .stamp()
        .filter(|stamp| stamp.user == case.writer.user && is_service_account(stamp.user))?;
    Some(stamp.holder).filter(|holder| Hold::name_of(holder).is_none())
}

/// Gives a holder back its share, note and fence. It has to own them again too, or its next
/// Apply could not give them up.
fn restore(case: &Case, old: &Object, held: &ManagerEntry, new: &mut Object) {
    let fences = case.policy.managed_fences_on(old).filter(|fence| fence.manager == held.manager);
    let fences: Vec<_> = fences.map(|fence| fence.finalizer.clone()).collect();
    fences.iter().for_each(|fence| new.add_finalizer(fence));
    let note = Hold::name_of(&held.manager).map(Hold::annotation_of);
    let note = note.filter(|key| old.annotations.contains_key(key));
    if let Some(key) = &note {
        new.set_annotation(key, old.annotation(key));
    }

    let entry = new.entry_mut(&held.manager, held.is_apply);
    entry.owns_suspend = true;
    entry.time = entry.time.or(held.time);
    for (owned, restored) in
        [(&mut entry.finalizers, fences), (&mut entry.annotations, Vec::from_iter(note))]
    {
        owned.retain(|name| !restored.contains(name));
        owned.extend(restored);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::Phase;
    use crate::rules::testing::*;

    fn frozen() -> Object {
        installed().suspended_by("backup").held("freeze", "incident 42").with(OWN_FENCE)
    }

    #[test]
    fn a_programs_resume_gives_up_only_its_own_share() {
        let writes_false = |release: Object| {
            let mut release = release.resumed().suspended_by("backup");
            release.spec.suspend = Some(false);
            release
        };
        for attempt in [
            update(frozen(), Object::resumed).under("backup"),
            update(frozen(), writes_false),
            update(frozen().stamped(ROBOT, "backup"), Object::resumed),
        ] {
            let repaired = attempt.by(ROBOT).repaired();
            assert_eq!(Vec::from_iter(repaired.holders()), ["helmfence-hold/freeze"]);
        }
        snapshot(REPAIR.id, &update(frozen(), Object::resumed).by(ROBOT).judged(Phase::Mutate));
    }

    #[test]
    fn a_rebuilt_object_gets_back_holders_notes_and_fences() {
        let old = frozen().plunged();
        let repaired =
            update(old.clone(), |_| installed().without(FLUX_FINALIZER)).by(ROBOT).repaired();
        assert_eq!(repaired.holders(), old.holders());
        assert_eq!(Vec::from_iter(repaired.holds()), Vec::from_iter(old.holds()));
        assert_eq!(repaired.finalizers, [FENCE, OWN_FENCE]);
        assert!(repaired.holding_entries().any(|entry| entry.finalizers == [FENCE]));
    }

    #[test]
    fn a_writer_that_must_not_be_refused_is_repaired_during_an_uninstall_too() {
        let operator = "system:serviceaccount:flux-system:flux-operator";
        for old in [
            frozen().deleted(),
            installed().suspended_by("flux").with("other").deleted(),
            installed().plunged().applied_by("backup"),
        ] {
            let resume = || update(old.clone(), Object::resumed);
            for attempt in [
                resume().by(HELM_CONTROLLER).under("helm-controller"),
                resume().by(ROBOT).under("helm-controller"),
                resume().by(operator),
            ] {
                let repaired = Attempt { new: Some(attempt.repaired()), ..attempt };
                assert_eq!(repaired.new.as_ref().unwrap().holders(), old.holders());
                assert_eq!(repaired.judged(Phase::Validate).refusal, None);
            }
        }
    }

    #[test]
    fn people_the_holds_own_manager_and_other_programs_during_an_uninstall_are_not_repaired() {
        for attempt in [
            update(frozen(), Object::resumed),
            update(frozen(), Object::resumed).by(ROBOT).under("helmfence-hold/freeze"),
            update(frozen().deleted(), Object::resumed).by(ROBOT),
        ] {
            assert!(!attempt.repaired().is_suspended());
        }
    }
}
