#![no_main]

libfuzzer_sys::fuzz_target!(|json: &[u8]| {
    if let Ok(object) = serde_json::from_slice(json) {
        helmfence_core::field_paths::ownership(&object, None);
    }
});
