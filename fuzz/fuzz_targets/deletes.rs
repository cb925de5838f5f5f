//! Reads objects with their inventories, and judges the delete of each among the others.

#![no_main]

use std::sync::LazyLock;

use helmfence_core::object::Object;
use helmfence_core::policy::{Policy, Profile};
use helmfence_core::rules::{Case, Identity, Phase, Write, judge, rule_ids};

static POLICY: LazyLock<Policy> =
    LazyLock::new(|| Policy::of(Profile::Flux).overlaid("protect: stateful", &rule_ids()).unwrap());

libfuzzer_sys::fuzz_target!(|json: &[u8]| {
    let Ok(objects) = serde_json::from_slice::<Vec<Object>>(json) else { return };
    let graph = helmfence_core::graph::Graph::new(objects.clone());
    for object in &objects {
        let writer = Identity { user: "alice", field_manager: None };
        let case = Case::new(&POLICY, Write::Delete(object), writer, Default::default());
        let case = Case { graph: Some(&graph), ..case };
        let judgement = judge(Phase::Validate, &case);
        let refusal = judgement.refusal.unwrap_or_default();
        let mut lines = refusal.split('\n').chain(judgement.warnings.iter().map(String::as_str));
        assert!(!lines.any(|line| line.contains(char::is_control)));
    }
});
