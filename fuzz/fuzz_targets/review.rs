//! Reads a body, and takes whatever reads as a review through the rules and the repairs.

#![no_main]

use std::sync::LazyLock;

use helmfence_core::policy::{Policy, Profile};
use helmfence_core::review::Review;
use helmfence_core::rules::{Case, Phase, Write, judge};

static POLICY: LazyLock<Policy> = LazyLock::new(|| Policy::of(Profile::Cozystack));

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let Ok(review) = Review::read(body) else { return };
    let Some(write) = review.write() else { return };
    let case = Case::new(&POLICY, write, review.writer(), Default::default());
    for phase in [Phase::Mutate, Phase::Validate] {
        let judgement = judge(phase, &case);
        let refusal = judgement.refusal.unwrap_or_default();
        let mut lines = refusal.split('\n').chain(judgement.warnings.iter().map(String::as_str));
        assert!(!lines.any(|line| line.contains(char::is_control)));
        if let (Write::Update { new, .. }, Some(repaired)) = (write, judgement.repaired) {
            assert!(!new.patch_to(&repaired).is_empty());
        }
    }
});
