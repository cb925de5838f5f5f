#![no_main]

use std::sync::LazyLock;

use helmfence_core::policy::{Policy, Profile};
use helmfence_core::rules::rule_ids;

static PROFILE: LazyLock<Policy> = LazyLock::new(|| Policy::of(Profile::Flux));

libfuzzer_sys::fuzz_target!(|text: &str| {
    match PROFILE.clone().overlaid(text, &rule_ids()) {
        Ok(policy) => _ = policy.is_exempt("system:serviceaccount:tenant-a:db-cleanup"),
        Err(error) => assert!(!error.to_string().is_empty()),
    }
});
