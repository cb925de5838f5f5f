//! Logs and audit records, and readers of them that stall.

use serde_json::Value;

use crate::server::client::*;
use crate::server::local::{Local, wait_for_log};

/// Sends the review until the counter shows that the queue of 2,048 lines has overflowed.
async fn overflow(local: &Local, review: &Value, counter: &str) {
    let send = async |_| {
        let mut connection = local.target.connect(HTTP2).await;
        for _ in 0..50 {
            let answer = connection.post("/validate", review.to_string()).await;
            assert_eq!(answer.response()["allowed"], true);
        }
    };
    for _ in 0..10 {
        futures::future::join_all((0..8).map(&send)).await;
        if local.ports.metric(counter, &[]).await > 0.0 {
            return;
        }
    }
    panic!("{counter} is still 0 after 4,000 reviews");
}

#[tokio::test]
async fn a_stalled_stdout_stalls_neither_admission_nor_the_exit() {
    let (local, server, _stdout) = Local::start_into_pipe(">pipe", "info").await;
    overflow(&local, &warned(), "audit_records_dropped_total").await;
    assert_eq!(server.terminate().await.code(), Some(1));
    assert!(server.stderr().contains("audit records are lost"), "{}", server.stderr());
}

#[tokio::test]
async fn a_stalled_stderr_stalls_neither_admission_nor_the_exit() {
    let (local, server, _stderr) = Local::start_into_pipe("2>pipe", "trace").await;
    overflow(&local, &ordinary(), "log_lines_dropped_total").await;
    assert!(server.terminate().await.success());
}

#[tokio::test]
async fn in_json_every_line_is_an_object_and_those_of_a_review_carry_its_span() {
    let local = Local::prepare();
    let server =
        local.run(local.command("--log-format json").env("RUST_LOG", "helmfence=debug")).await;
    local.target.validate(&warned()).await.response();
    server.terminate().await;

    let parse = |line: &String| serde_json::from_str::<Value>(line).expect(line);
    let lines = Vec::from_iter(server.stderr_lines().iter().map(parse));
    let answered = lines.iter().find(|line| line["message"] == "answered").expect("a line");
    assert_eq!(answered["span"]["name"], "review");
    assert_eq!(answered["span"]["uid"], "review-1");
    assert_eq!(answered["span"]["webhook"], "lenient.helmfence.dev");
    assert_eq!((&answered["release"], &answered["verdict"]), (&"apps/db".into(), &"warned".into()));
}

#[tokio::test]
async fn what_a_client_sends_stays_text_in_the_log() {
    let local = Local::prepare();
    let server = local.run(local.command("").env("RUST_LOG", "debug")).await;
    let mut review = warned();
    review["request"]["uid"] = "a\nforged \u{1b}[2J".into();
    review["request"]["userInfo"]["username"] = "b\nforged".into();
    local.target.validate(&review).await.response();
    wait_for_log(&server, "answered").await;
    let log = server.stderr();
    assert!(
        log.contains("forged") && !log.contains("\nforged") && !log.contains('\u{1b}'),
        "{log}"
    );
}
