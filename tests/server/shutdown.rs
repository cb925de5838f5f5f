//! What happens between SIGTERM and the exit.

use std::io::read_to_string;

use helmfence_harness::eventually;
use nix::sys::signal::Signal;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use crate::server::client::*;
use crate::server::local::Local;

async fn wait_until_closing(local: &Local) {
    let is_closed = || async { TcpStream::connect(local.target.address).await.is_err() };
    eventually("the port is closed", is_closed).await;
}

#[tokio::test]
async fn it_goes_unready_and_keeps_answering_until_the_delay_ends_or_a_second_signal_comes() {
    let (local, server) = Local::start("--shutdown-delay 1h").await;
    let mut open = local.target.connect(HTTP1).await;
    server.signal(Signal::SIGTERM);
    local.ports.wait_for_readiness(&server, "503 shutting down").await;

    let answer = open.post("/validate", ordinary().to_string()).await;
    assert_eq!(answer.response()["allowed"], true);
    assert_eq!(answer.head.headers["connection"], "close");
    local.target.connect(HTTP2).await.post("/validate", ordinary().to_string()).await.response();

    assert_eq!(server.terminate().await.code(), Some(1));
    assert!(server.stderr().contains("second signal"), "{}", server.stderr());
}

#[tokio::test]
async fn a_review_under_way_is_answered_and_idle_connections_do_not_hold_up_the_exit() {
    let (local, server) = Local::start("").await;
    let _idle = (local.target.connect(HTTP1).await, local.target.connect(HTTP2).await);
    let review = warned().to_string();
    let mut under_way = local.target.announce(review.len()).await;

    server.signal(Signal::SIGTERM);
    wait_until_closing(&local).await;
    under_way.write_all(review.as_bytes()).await.unwrap();

    read_until(&mut under_way, "suspension-shared").await;
    let run = server.finish().await.ok();
    assert_eq!(run.json()["verdict"], "warned");
    assert!(!run.stderr.contains("cutting off"), "{run}");
}

#[tokio::test]
async fn records_that_are_still_queued_are_written_before_the_exit() {
    let (local, server, stdout) = Local::start_into_pipe(">pipe", "info").await;
    let mut review = warned();
    // A hundred of these are several times what a pipe holds.
    review["request"]["userInfo"]["username"] = "u".repeat(1000).into();
    for _ in 0..100 {
        local.target.validate(&review).await.response();
    }
    server.signal(Signal::SIGTERM);
    wait_until_closing(&local).await;

    let records = tokio::task::spawn_blocking(|| read_to_string(stdout)).await.unwrap().unwrap();
    assert_eq!(records.lines().filter(|line| line.ends_with('}')).count(), 100);
    server.finish().await.ok();
}
