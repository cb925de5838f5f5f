#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(steps) = helmfence::internals::Steps::parse(text) {
        _ = helmfence::internals::plan(&[], Some(&steps));
    }
});
