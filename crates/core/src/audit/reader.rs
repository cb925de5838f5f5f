//! Finds records in a stream of lines: helmfence's own, and the API server's audit events.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Record;
use crate::chart::ENTRY_SUFFIX;

/// An audit event can hold an object twice, and an object can be 3 MiB.
pub const LONGEST_LINE_MIB: usize = 8;

/// `kubectl logs --prefix --timestamps` adds two, and a container runtime's log file three.
const MOST_PREFIX_WORDS: usize = 3;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Counts {
    pub records: u64,
    /// Log lines, and audit events on which helmfence had nothing to say.
    pub other_lines: u64,
    /// Broken JSON, a record that lacks a field, or a line over the limit.
    pub unreadable_lines: u64,
}

/// Takes a stream in parts of any size, and keeps at most one line of it.
#[derive(Default)]
pub struct Reader {
    line: Vec<u8>,
    is_too_long: bool,
    pub counts: Counts,
}

impl Reader {
    /// The records on the lines that this part completes.
    pub fn feed(&mut self, part: &[u8]) -> Vec<Record> {
        let mut records = Vec::new();
        for piece in part.split_inclusive(|byte| *byte == b'\n') {
            self.is_too_long |= self.line.len() + piece.len() > LONGEST_LINE_MIB << 20;
            if !self.is_too_long {
                self.line.extend_from_slice(piece);
            }
            if piece.ends_with(b"\n") {
                records.extend(self.end_line());
            }
        }
        records
    }

    /// Call it at the end of each stream, whose last line may have no line break.
    pub fn end_line(&mut self) -> Vec<Record> {
        let read = if self.is_too_long { None } else { records_in(&self.line) };
        match &read {
            None => self.counts.unreadable_lines += 1,
            Some(records) if !records.is_empty() => self.counts.records += records.len() as u64,
            Some(_) => self.counts.other_lines += u64::from(!self.line.trim_ascii().is_empty()),
        }
        self.line.clear();
        self.is_too_long = false;
        read.unwrap_or_default()
    }
}

/// The fields that tell what a line of JSON is.
#[derive(Deserialize)]
struct Shape {
    verdict: Option<IgnoredAny>,
    /// The server's JSON log lines have one, and may name a verdict too.
    level: Option<IgnoredAny>,
    #[serde(default)]
    annotations: Value,
}

/// `None` if the line cannot be read.
fn records_in(line: &[u8]) -> Option<Vec<Record>> {
    let Some(json) = json_in(line) else { return Some(Vec::new()) };
    match serde_json::from_slice(json).ok()? {
        Shape { verdict: Some(_), level, .. } => match serde_json::from_slice(json) {
            Ok(record) => Some(vec![record]),
            Err(_) => level.map(|_| Vec::new()),
        },
        Shape { annotations: Value::Object(annotations), .. } => from_annotations(annotations),
        _ => Some(Vec::new()),
    }
}

fn json_in(line: &[u8]) -> Option<&[u8]> {
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii();
    let (prefix, json) = line.split_at(line.iter().position(|byte| *byte == b'{')?);
    let words = prefix.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    let follows_prefix = prefix.last().is_some_and(u8::is_ascii_whitespace)
        && json.starts_with(b"{\"")
        && words.count() <= MOST_PREFIX_WORDS;
    (prefix.is_empty() || follows_prefix).then_some(json)
}

/// Undoes [`Record::annotations`]. One write can have a record from each webhook entry.
fn from_annotations(annotations: Map<String, Value>) -> Option<Vec<Record>> {
    let mut entries = BTreeMap::<&str, Map<String, Value>>::new();
    for (key, value) in &annotations {
        let Some((entry, field)) = key.split_once('/') else { continue };
        if entry.ends_with(ENTRY_SUFFIX) {
            let value = match field {
                "version" | "rules" | "holders" | "dryRun" => {
                    serde_json::from_str(value.as_str()?).ok()?
                }
                _ => value.clone(),
            };
            entries.entry(entry).or_default().insert(field.to_owned(), value);
        }
    }
    let with_verdict = entries.into_values().filter(|fields| fields.contains_key("verdict"));
    let records = with_verdict.map(|fields| serde_json::from_value(fields.into()).ok());
    let mut records: Vec<Record> = records.collect::<Option<_>>()?;
    records.sort_by_key(|record| record.time);
    Some(records)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const LINE: &str = r#"{"version":1,"time":"2027-01-15T08:00:00Z","uid":"u","verdict":"denied","rules":["fence-removed"],"namespace":"apps","name":"7","operation":"UPDATE","user":"true","fieldManager":null,"holders":[],"reason":"[1]","dryRun":false}"#;

    fn read(text: &str, part_size: usize) -> (Vec<Record>, [u64; 3]) {
        let mut reader = Reader::default();
        let parts = text.as_bytes().chunks(part_size);
        let mut records = Vec::from_iter(parts.flat_map(|part| reader.feed(part)));
        records.extend(reader.end_line());
        let Counts { records: count, other_lines, unreadable_lines } = reader.counts;
        (records, [count, other_lines, unreadable_lines])
    }

    #[test]
    #[rustfmt::skip]
    fn each_line_is_a_record_another_line_or_unreadable() {
        let (record, other, unreadable) = ([1, 0, 0], [0, 1, 0], [0, 0, 1]);
        for (line, expected) in [
            (LINE.to_owned(), record),
            (format!("\u{feff}{LINE}\r\n\r\n"), record),
            (format!("[pod/a/helmfence] 2027-01-15T08:00:00Z {LINE}"), record),
            (format!("2027-01-15T08:00:00Z stdout F {LINE}"), record),
            (LINE.replace(r#""uid""#, r#""added":1,"uid""#), record),
            (format!("2027-01-15T08:00:00Z WARN somebody's reason was {LINE}"), other),
            ("2027-01-15T08:00:00Z INFO review{verdict=denied}: done".into(), other),
            (r#"{"level":"INFO","verdict":"denied"}"#.into(), other),
            (r#"{"kind":"Event","annotations":{"authorization.k8s.io/decision":"allow"}}"#.into(), other),
            (LINE[..100].to_owned(), unreadable),
            (LINE.replace("denied", "shrugged"), unreadable),
            (r#"{"annotations":{"strict.helmfence.dev/verdict":"denied"}}"#.into(), unreadable),
        ] {
            for part_size in [1, 7, 4096] {
                assert_eq!(read(&line, part_size).1, expected, "{line}");
            }
        }
    }

    #[test]
    fn an_audit_event_gives_back_the_record_of_each_entry() {
        let record: Record = serde_json::from_str(LINE).unwrap();
        let mut annotations = BTreeMap::new();
        for entry in ["mutating.helmfence.dev", "strict.helmfence.dev", "other.example.com"] {
            let fields = record.annotations().into_iter();
            annotations.extend(fields.map(|(field, value)| (format!("{entry}/{field}"), value)));
        }
        let event = json!({"kind": "Event", "level": "Metadata", "annotations": annotations});
        assert_eq!(read(&event.to_string(), 64).0, [record.clone(), record]);
    }

    #[test]
    fn a_line_over_the_limit_is_counted_and_the_next_is_read() {
        let text = format!("{}\n{LINE}", "x".repeat(LONGEST_LINE_MIB << 20));
        assert_eq!(read(&text, 1 << 16).1, [1, 0, 1]);
    }
}
