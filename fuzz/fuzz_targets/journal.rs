//! Takes the first line as a shard's header and the rest as its entries. What reads must read again.

#![no_main]

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::write::GzEncoder;
use helmfence_core::audit::journal::Stored as StoredJournal;
use helmfence_core::audit::reader::Reader as RecordReader;
use serde_json::json;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (header, entries) = text.split_once('\n').unwrap_or((text, ""));
    RecordReader::default().feed(entries.as_bytes());
    let mut gzip = GzEncoder::new(Vec::new(), flate2::Compression::none());
    gzip.write_all(entries.as_bytes()).unwrap();
    let packed = BASE64_STANDARD.encode(gzip.finish().unwrap());
    let map = json!({"data": {"journal.json": header}, "binaryData": {"entries.jsonl.gz": packed}});
    let mut map = serde_json::from_value(map).unwrap();
    let Ok(Some(stored)) = StoredJournal::read(&map) else { return };
    let shard = stored.shard.clone();
    stored.write(&mut map).unwrap();
    assert_eq!(StoredJournal::read(&map).unwrap().unwrap().shard, shard);
});
