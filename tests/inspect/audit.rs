use std::io::Write;
use std::process::{Command, Stdio};

use flate2::Compression;
use flate2::write::GzEncoder;
use helmfence_harness::Scratch;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::inspect::fixture::*;

pub fn record(name: &str, changes: Value) -> String {
    let mut record = json!({
        "version": 1, "time": "2020-01-15T08:00:00Z", "uid": "u", "verdict": "denied",
        "rules": ["hold-lifted"], "namespace": "apps", "name": name, "operation": "UPDATE",
        "user": "alice", "fieldManager": null, "holders": [], "reason": "", "dryRun": false,
    });
    json_patch::merge(&mut record, &changes);
    format!("{record}\n")
}

#[tokio::test]
async fn each_filter_selects_its_records_and_bad_lines_are_counted() {
    let an_hour_ago = Timestamp::now() - SignedDuration::from_hours(1);
    let log = [
        record("plain", json!({})),
        "2020-01-15T08:00:00Z  INFO listening\n{\"version\":1,\"ti\n".to_owned(),
        record("recent", json!({"time": an_hour_ago})),
        record("robot", json!({"user": "system:serviceaccount:ops:backup"})),
        record("warned", json!({"verdict": "warned", "rules": ["target-changed", "orphaned"]})),
        record("other", json!({"namespace": "data"})),
    ]
    .concat();
    for (filter, expected) in [
        (&["--since", "2h"][..], "recent"),
        (&["--since", "2020-01-16"], "recent"),
        (&["--since", "2020-01-15T08:00:01Z"], "recent"),
        (&["--user", "system:serviceaccount:*"], "robot"),
        (&["--rule", "orphaned,keep-hold"], "warned"),
        (&["--verdict", "warned"], "warned"),
        (&["--verdict", "denied", "-n", "data"], "other"),
    ] {
        let run = offline(&[&["audit", "-", "-o", "json"], filter].concat(), &log).await.ok();
        assert_eq!(run.json()["name"], expected, "{filter:?}");
        assert_says(&run.stderr, &["1 of 5 matched", "Other lines: 1", "Unreadable lines: 1"]);
    }
    for bad in [["--since", "yesterday"], ["--since", "2020-01-15T08:00"], ["--rule", "orphand"]] {
        assert_eq!(offline(&[&["audit", "-"], &bad[..]].concat(), "").await.code, 2, "{bad:?}");
    }
}

#[tokio::test]
async fn rotated_logs_are_summed_up_together_and_a_missing_one_is_exit_2() {
    let scratch = Scratch::create();
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    gzip.write_all(record("a", json!({})).trim_end().as_bytes()).unwrap();
    let old = scratch.write("old.log.gz", gzip.finish().unwrap());
    let new = scratch.write("new.log", record("b", json!({"time": "2020-01-16T08:00:00Z"})));
    let [old, new] = [&old, &new].map(|path| path.to_str().unwrap());

    let summary = offline(&["audit", old, new, "--summary", "-o", "json"], "").await.ok().json();
    let group = json!({
        "rule": "hold-lifted", "user": "alice", "verdict": "denied", "count": 2,
        "first": "2020-01-15T08:00:00Z", "last": "2020-01-16T08:00:00Z", "lastSubject": "apps/b",
    });
    assert_eq!(summary["groups"], json!([group]));
    let missing = offline(&["audit", "no-such.log"], "").await;
    assert!(missing.code == 2 && missing.stderr.contains("no-such.log"), "{missing}");
}

#[tokio::test]
async fn a_record_cannot_write_to_the_terminal_in_either_format() {
    let reason = "\x1b[2J\u{9b}\u{202e}";
    let log = record("db", json!({"reason": reason}));
    for format in ["text", "json"] {
        let printed = offline(&["audit", "-", "-o", format], &log).await.ok().stdout;
        assert!(!printed.contains(['\x1b', '\u{9b}', '\u{202e}']), "{printed}");
        assert!(format == "text" || json_lines(&printed)[0]["reason"] == reason);
    }
}

#[test]
fn an_endless_log_is_printed_as_it_comes_and_a_closed_pipe_ends_it_without_an_error() {
    let mut command = Command::new(BINARY);
    command.args(["audit", "-"]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut audit = command.stderr(Stdio::piped()).spawn().unwrap();
    drop(audit.stdout.take());
    let (mut stdin, line) = (audit.stdin.take().unwrap(), record("db", json!({})));
    let has_stopped_reading = (0..100_000).any(|_| stdin.write_all(line.as_bytes()).is_err());
    drop(stdin);
    let ended = audit.wait_with_output().unwrap();
    assert!(has_stopped_reading && ended.status.success() && ended.stderr.is_empty(), "{ended:?}");
}
