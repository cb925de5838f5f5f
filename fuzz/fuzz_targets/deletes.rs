//! Reads objects with their inventories, and judges the delete of each among the others.

#![no_main]

use std::sync::LazyLock;

use helmfence::internals::{
    Case, Facts, Identity, Object, Phase, Policy, Profile, Write, judge, rule_ids,
};

static POLICY: LazyLock<Policy> =
    LazyLock::new(|| Policy::of(Profile::Flux).overlaid("protect: stateful", &rule_ids()).unwrap());

libfuzzer_sys::fuzz_target!(|json: &[u8]| {
    let Ok(objects) = serde_json::from_slice::<Vec<Object>>(json) else { return };
    let others = Vec::from_iter(&objects);
    for object in &objects {
        let case = Case {
            policy: &POLICY,
            write: Write::Delete(object),
            writer: Identity { user: "alice", field_manager: None },
            now: Default::default(),
            facts: &Facts::of_delete(object, &others, &POLICY),
        };
        let judgement = judge(Phase::Validate, &case);
        let refusal = judgement.refusal.unwrap_or_default();
        let mut lines = refusal.split('\n').chain(judgement.warnings.iter().map(String::as_str));
        assert!(!lines.any(|line| line.contains(char::is_control)));
    }
});
