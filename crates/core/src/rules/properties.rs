//! Seeded properties of the repairs, over arbitrary writes to live releases.

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::RngSeed;
use serde::Deserialize;
use serde_json::json;

use super::Phase;
use super::testing::*;
use crate::object::FENCE_LABEL;
use crate::prelude::*;

fn release() -> impl Strategy<Value = Object> {
    let edits: Vec<fn(Object) -> Object> = vec![
        |r| r.without(FLUX_FINALIZER),
        |r| r.with(OWN_FENCE),
        |r| r.with("other"),
        |r| r.suspended_by("backup"),
        |r| r.stamped(ROBOT, "backup"),
        |r| r.held("freeze", "why"),
        |r| r.held("nightly", "why"),
        |r| r.plunged(),
        |r| r.labelled(FENCE_LABEL, "true"),
        |r| r.labelled(FENCE_LABEL, "false"),
        |r| r.resumed(),
    ];
    subsequence(edits, 0..=6)
        .prop_map(|edits| edits.iter().fold(installed(), |release, edit| edit(release)))
}

fn attempt() -> impl Strategy<Value = Attempt> {
    let users = select(vec!["alice", ROBOT, PLUNGER_ACCOUNT]);
    let managers = select(vec![None, Some("backup"), Some(PLUNGER), Some("helmfence-hold/freeze")]);
    let policies = select(vec!["{}", "fenceSuspensions: all", "fenceSuspensions: none"]);
    (release(), release(), users, managers, policies).prop_map(
        |(old, new, user, field_manager, policy)| Attempt {
            field_manager,
            ..update(old, |_| new).by(user).with_policy(policy)
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_repaired_write_needs_no_second_repair(attempt in attempt()) {
        let again = Attempt { new: Some(attempt.repaired()), ..attempt };
        prop_assert_eq!(again.judged(Phase::Mutate).repaired, None);
    }

    #[test]
    fn the_patch_turns_the_write_into_the_repaired_one(attempt in attempt()) {
        let (new, repaired) = (attempt.new.clone().unwrap(), attempt.repaired());
        let mut object = json!({"metadata": {}, "spec": {"values": {"kept": true}}});
        object["apiVersion"] = Kind::HelmRelease.api_version().into();
        object["kind"] = Kind::HelmRelease.name().into();
        json_patch::patch(&mut object, &Object::default().patch_to(&new)).unwrap();

        json_patch::patch(&mut object, &new.patch_to(&repaired)).unwrap();

        let patched = Object::deserialize(&object).unwrap();
        prop_assert!(patched.patch_to(&repaired).is_empty());
        prop_assert_eq!(&object["spec"]["values"], &json!({"kept": true}));
    }

    #[test]
    fn a_repair_never_causes_a_refusal(attempt in attempt()) {
        let repaired = Attempt { new: Some(attempt.repaired()), ..attempt.clone() };
        let is_refused = |attempt: &Attempt| attempt.judged(Phase::Validate).refusal.is_some();
        prop_assert!(is_refused(&attempt) || !is_refused(&repaired));
    }
}
