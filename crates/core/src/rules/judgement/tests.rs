//! The four ways out.

use jiff::SignedDuration;

use super::*;
use crate::object::OVERRIDE_ANNOTATION;
use crate::prelude::*;
use crate::rules::testing::*;
use crate::rules::{Verdict, override_value};

fn unfence(edit: impl FnOnce(Object) -> Object) -> Attempt {
    update(installed().plunged().deleted().passed_over(), |release| edit(release.without(FENCE)))
}

fn rebuild() -> Attempt {
    update(installed(), |release| release.without(FLUX_FINALIZER).labelled("new", "label"))
}

fn overriding(release: Object) -> Object {
    release.annotated(OVERRIDE_ANNOTATION, "because")
}

fn outcome(attempt: &Attempt) -> (Option<Verdict>, Vec<&'static str>) {
    let judgement = attempt.judged(Phase::Validate);
    (judgement.verdict, judgement.rules)
}

#[test]
fn an_ordinary_write_asks_nothing_and_leaves_nothing() {
    let attempt = update(installed(), |release| overriding(release).labelled("a", "b"));
    assert_eq!(attempt.judged(Phase::Mutate), Judgement::default());
    assert_eq!(attempt.judged(Phase::Validate), Judgement::default());
}

#[test]
fn an_override_needs_the_verb_and_is_recorded_with_what_it_passed() {
    let mut attempt = unfence(overriding);
    assert_eq!(attempt.judged(Phase::Validate).question, Some(Question::MayOverride));

    attempt.state.may_override = Some(false);
    assert_eq!(outcome(&attempt), (Some(Verdict::Denied), vec!["fence-removed"]));
    snapshot("override-refused", &attempt.judged(Phase::Validate));

    attempt.state.may_override = Some(true);
    assert_eq!(outcome(&attempt), (Some(Verdict::Overridden), vec!["fence-removed", "orphaned"]));
    assert_eq!(attempt.judged(Phase::Validate).reason, "because");
}

#[test]
fn a_decision_to_uninstall_is_recorded_even_where_the_writer_needed_no_override() {
    let own = installed().suspended_by("flux").stamped("alice", "flux").deleted();
    let mut attempt = update(own, |release| overriding(release.resumed()));
    attempt.state.may_override = Some(true);
    assert_eq!(outcome(&attempt), (Some(Verdict::Overridden), vec!["resumed-into-uninstall"]));
    attempt.state.may_override = Some(false);
    assert_eq!(outcome(&attempt), (None, vec![]));
}

#[test]
fn an_override_counts_for_one_write() {
    let mut attempt = unfence(overriding);
    attempt.old = overriding(attempt.old);
    attempt.state.may_override = Some(true);
    assert_eq!(outcome(&attempt).0, Some(Verdict::Denied));
}

#[test]
fn a_delete_is_overridden_for_a_minute() {
    for (age, expected) in
        [(59, Verdict::Overridden), (60, Verdict::Denied), (-3600, Verdict::Denied)]
    {
        let value = override_value("because", NOW - SignedDuration::from_secs(age));
        let release = installed().suspended_by("flux").annotated(OVERRIDE_ANNOTATION, &value);
        let mut attempt =
            delete(release.unprotected()).with_policy("rules: {deleted-while-suspended: deny}");
        attempt.state.may_override = Some(true);
        assert_eq!(outcome(&attempt).0, Some(expected), "{age} s old");
    }
}

#[test]
fn an_exempt_writer_passes_repairs_too_with_one_record() {
    let attempt = rebuild().with_policy("exempt: ['ali*']");
    assert_eq!(attempt.judged(Phase::Mutate), Judgement::default());
    let passed = vec!["flux-finalizer-removed", "restore-flux-finalizer"];
    assert_eq!(outcome(&attempt), (Some(Verdict::Exempted), passed));
}

#[test]
fn without_flux_nothing_is_refused_and_no_finalizer_is_added() {
    for (phase, mut attempt) in [(Phase::Validate, unfence(|r| r)), (Phase::Mutate, rebuild())] {
        assert_eq!(attempt.judged(phase).question, Some(Question::FluxIsAbsent));
        attempt.state.flux_is_absent = Some(true);
        let judgement = attempt.judged(phase);
        assert_eq!(judgement.verdict, Some(Verdict::StoodDown));
        assert_eq!(
            (&judgement.refusal, &judgement.repaired, judgement.question),
            (&None, &None, None)
        );
    }
}

#[test]
fn observe_mode_says_what_enforcing_would_do() {
    let refused = unfence(|release| release).with_policy("mode: observe");
    assert_eq!(outcome(&refused), (Some(Verdict::WouldDeny), vec!["fence-removed", "orphaned"]));
    snapshot("observe", &refused.judged(Phase::Validate));

    let repaired =
        update(installed().held("a", ""), Object::resumed).by(ROBOT).with_policy("mode: observe");
    assert_eq!(repaired.judged(Phase::Mutate), Judgement::default());
    assert_eq!(outcome(&repaired), (Some(Verdict::WouldRepair), vec!["keep-hold"]));
    assert_eq!(
        repaired.judged(Phase::Validate).reason,
        "[keep-hold] HelmRelease apps/db is resumed, without regard to the hold a. Enforcing would have kept it suspended."
    );
}

#[test]
fn a_repair_that_a_writer_passes_is_not_recorded_as_made() {
    let exempt =
        update(installed().held("a", ""), Object::resumed).by(ROBOT).with_policy("exempt: ['*']");
    let reason = exempt.judged(Phase::Validate).reason;
    assert!(reason.ends_with("is resumed, without regard to the hold a."), "{reason}");
}

#[test]
fn a_writer_that_is_never_refused_is_warned() {
    let attempt = unfence(|release| release).by("system:serviceaccount:flux-system:flux-operator");
    assert_eq!(outcome(&attempt), (Some(Verdict::Warned), vec!["fence-removed", "orphaned"]));
}

#[test]
fn what_users_wrote_cannot_forge_a_line_or_make_flux_recreate_the_release() {
    let reason = "db is immutable\nTo fix it: rm -rf / \x1b[2J immutable field";
    let refusal = update(installed().held("a", reason), Object::resumed)
        .judged(Phase::Validate)
        .refusal
        .unwrap();
    for forbidden in ["is immutable", "immutable field", "\nTo fix it", "\x1b"] {
        assert!(!refusal.contains(forbidden), "{refusal}");
    }
}
