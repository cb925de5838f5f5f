#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(steps) = helmfence_core::ordering::Steps::parse(text) {
        _ = helmfence_core::ordering::plan(&[], Some(&steps));
    }
});
