//! Each limit refuses clearly, and no crowd of bad clients shuts out an ordinary review.

use std::convert::Infallible;

use axum::body::Body;
use bytes::Bytes;
use futures::{StreamExt, stream};
use helmfence_harness::{TIMEOUT, eventually};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::server::client::*;
use crate::server::local::{Local, wait_for_log};

const LARGEST_BODY: usize = 8 << 20;

async fn wait_until_closed(mut stream: impl AsyncRead + Unpin) {
    let mut read = Vec::new();
    let _ = tokio::time::timeout(TIMEOUT / 2, stream.read_to_end(&mut read)).await.unwrap();
}

/// A body of unknown length that sends this much and then stalls.
fn unfinished(length: usize) -> Body {
    let chunks =
        stream::repeat(Bytes::from_static(&[b' '; 1 << 16])).take(length.div_ceil(1 << 16));
    Body::from_stream(chunks.chain(stream::pending()).map(Ok::<_, Infallible>))
}

#[tokio::test]
async fn a_body_over_the_limit_gets_a_413_before_it_has_been_sent() {
    let (local, _server) = Local::start("").await;
    let mut announced = local.target.begin(&head(LARGEST_BODY + 1)).await;
    assert!(read_until(&mut announced, "limit of 8 MiB").await.starts_with("HTTP/1.1 413"));

    let mut largest = ordinary().to_string();
    largest += &" ".repeat(LARGEST_BODY - largest.len());
    for protocol in [HTTP1, HTTP2] {
        for body in [unfinished(LARGEST_BODY + 1), format!("{largest} ").into()] {
            let answer = local.target.connect(protocol).await.post("/validate", body).await;
            answer.assert_rejected(413, "limit of 8 MiB");
        }
        let answer = local.target.connect(protocol).await.post("/validate", largest.clone()).await;
        assert_eq!(answer.response()["allowed"], true);
    }
    assert_eq!(
        local.ports.metric("requests_rejected_total", &[("reason", "too-large")]).await,
        5.0
    );
}

#[tokio::test]
async fn a_head_over_the_limit_gets_a_431() {
    let (local, _server) = Local::start("").await;
    let head = format!("POST /validate HTTP/1.1\r\nLong: {}", "x".repeat(64 << 10));
    read_until(&mut local.target.begin(&head).await, "HTTP/1.1 431").await;
}

#[tokio::test]
async fn huge_slow_bodies_shut_out_no_ordinary_review() {
    let (local, _server) = Local::start("").await;
    // Four fit into the 32 MiB of their class.
    let mut huge = Vec::new();
    for _ in 0..4 {
        huge.push(local.target.announce(LARGEST_BODY).await);
    }
    let mut fifth = local.target.begin(&head(LARGEST_BODY)).await;
    assert!(read_until(&mut fifth, "too many bodies").await.starts_with("HTTP/1.1 503"));
    for padding in [0, 900 << 10] {
        let padded = ordinary().to_string() + &" ".repeat(padding);
        let answer = local.target.connect(HTTP1).await.post("/validate", padded).await;
        assert_eq!(answer.response()["allowed"], true);
    }
}

#[tokio::test]
async fn clients_that_stall_are_cut_off_and_a_connection_at_rest_is_not() {
    let (local, _server) = Local::start("").await;
    let target = &local.target;
    let (mut resting, mut spare) = (target.connect(HTTP1).await, target.connect(HTTP1).await);
    resting.post("/validate", ordinary().to_string()).await.response();

    let no_handshake = TcpStream::connect(target.address).await.unwrap();
    let no_probe = TcpStream::connect(local.ports.probe.address()).await.unwrap();
    let mut half_a_head = TcpStream::connect(local.ports.probe.address()).await.unwrap();
    half_a_head.write_all(b"GET /healthz HTTP/1.1\r\nHo").await.unwrap();
    let mut no_body = target.announce(100).await;
    let half_a_body = target.connect(HTTP2).await.post("/validate", unfinished(1)).await;

    half_a_body.assert_rejected(408, "limit of 10s");
    assert!(read_until(&mut no_body, "limit of 10s").await.starts_with("HTTP/1.1 408"));
    tokio::join!(
        wait_until_closed(no_handshake),
        wait_until_closed(no_probe),
        wait_until_closed(half_a_head)
    );
    eventually("the handshake is counted", || async {
        local.ports.metric("connections_dropped_total", &[("reason", "too-slow")]).await == 1.0
    })
    .await;
    for connection in [&mut resting, &mut spare] {
        connection.post("/validate", ordinary().to_string()).await.response();
    }
}

#[tokio::test]
async fn idle_connections_cannot_use_up_a_low_limit_on_open_files() {
    let local = Local::prepare();
    let (plain, mut capped) = (local.command(""), std::process::Command::new("sh"));
    capped.args(["-c", r#"ulimit -n 256; exec sh "$@""#, "sh"]).args(plain.get_args());
    let server = local.run(capped.current_dir(local.scratch.path()).env("RUST_LOG", "info")).await;
    let (mut in_use, mut idle) = (local.target.connect(HTTP1).await, Vec::new());
    for _ in 0..300 {
        idle.push(TcpStream::connect(local.target.address).await.unwrap());
    }
    wait_for_log(&server, "too many connections").await;
    in_use.post("/validate", ordinary().to_string()).await.response();
    assert!(local.ports.readiness().await.starts_with(crate::server::local::SERVING));
    for stream in idle {
        wait_until_closed(stream).await;
    }
    assert_eq!(local.target.validate(&ordinary()).await.response()["allowed"], true);
    let log = server.stderr();
    assert!(
        log.matches("too many connections").count() < 10 && !log.contains("open files"),
        "{log}"
    );
}

#[tokio::test]
async fn a_lease_call_that_hangs_is_given_up() {
    let local = Local::prepare();
    let _silent = tokio::net::TcpListener::bind(local.api_server.address()).await.unwrap();
    wait_for_log(&local.run(&local.command("")).await, "cannot use the Lease").await;
}
