//! Puts the input at each layer of Helm's storage, since a fuzzer would never guess a checksum.

#![no_main]

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::write::GzEncoder;
use helmfence_core::flux::helmrelease::storage::decode as decode_helm_storage;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let mut gzip = GzEncoder::new(Vec::new(), flate2::Compression::none());
    gzip.write_all(data).unwrap();
    let gzip = gzip.finish().unwrap();
    _ = decode_helm_storage(data);
    for inner in [data, &gzip, &[&gzip[..10], data].concat()] {
        _ = decode_helm_storage(BASE64_STANDARD.encode(inner).as_bytes());
    }
});
