//! Takes the input as each text that `preview` reads: a file, a built object and a build's error.

#![no_main]

use std::path::Path;
use std::sync::LazyLock;

use helmfence_core::policy::{Policy, Profile};
use helmfence_core::preview::resource::Resource;
use helmfence_core::preview::values::Values;
use helmfence_core::preview::{charts, complaint, variables};
use helmfence_core::yaml;

static POLICY: LazyLock<Policy> = LazyLock::new(|| Policy::of(Profile::Flux));

libfuzzer_sys::fuzz_target!(|text: &str| {
    assert!(variables::used_in(text).all(|name| !name.is_empty()));
    assert!(!complaint::explain(text, Path::new("/r")).contains(char::is_control));
    assert!(!complaint::explain_helm(text, |_| false).contains(char::is_control));
    _ = (yaml::check_limits(text), yaml::scalars(text), charts::looks_up(text));
    let Ok(Some(document)) = yaml::parse_as_helm_does(text) else { return };
    if let Ok(Some(resource)) = Resource::read(&document, &Default::default(), "", &POLICY) {
        _ = (resource.source(), resource.is_at_stake(&POLICY), resource.references().count());
        _ = Values::of(&resource, |_| None);
    }
});
