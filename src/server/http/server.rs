//! Serves a router with HTTP/1.1 and HTTP/2, within limits on connections, and drains on request.

use std::future::{Ready, ready};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum_server::Handle;
use axum_server::accept::Accept;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use futures::{FutureExt, TryFutureExt};
use http::header::{CONNECTION, HeaderValue};
use http::{Request, Version};
use hyper::body::Incoming;
use hyper_util::rt::TokioTimer;
use nix::sys::resource::{Resource, getrlimit};
use rustls::ServerConfig;
use tokio::io::BufReader;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;
use tower::{ServiceExt, service_fn};

use super::Rejections;

/// Above the API server's 90 s. It dials spare connections, and does not repeat a call on one that
/// closes under it.
const IDLE_TIME: Duration = Duration::from_secs(120);
/// For a TLS handshake, and for the first request to the probe port.
const OPENING_TIME: Duration = Duration::from_secs(10);
/// HTTP/1.1's read buffer, which is also the limit on a request's head.
const READ_BUFFER: usize = 64 << 10;
const HTTP2_STREAMS: u32 = 100;
const HTTP2_WINDOW: u32 = 512 << 10;

/// The two steps by which a server stops.
#[derive(Clone, Default)]
pub struct Shutdown {
    /// Keep answering, but as unready, and ask clients to reconnect, which takes them elsewhere.
    pub leaving: CancellationToken,
    /// Accept no more, and finish what has begun.
    pub closing: CancellationToken,
}

pub struct Server {
    pub router: Router,
    /// `None` for the probe port.
    pub tls: Option<Arc<ServerConfig>>,
    pub shutdown: Shutdown,
    pub rejections: Rejections,
}

impl Server {
    /// Returns when it is closing and the last connection has ended.
    pub async fn run(self, listener: TcpListener) {
        let Self { router, tls, shutdown: Shutdown { leaving, closing }, rejections } = self;
        // Neither port may use up the open files.
        let files = getrlimit(Resource::RLIMIT_NOFILE).map_or(u64::MAX, |(soft, _)| soft);
        let most = if tls.is_some() { 1024.min(files / 2) } else { 64.min(files / 8) };
        let service = service_fn(move |request: Request<Incoming>| {
            let is_last = request.version() < Version::HTTP_2 && leaving.is_cancelled();
            router.clone().oneshot(request).map_ok(move |mut response| {
                if is_last {
                    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
                }
                response
            })
        });
        let handle = Handle::new();
        let connect = service_fn(|_| {
            let has_room = (handle.connection_count() as u64) < most;
            ready(has_room.then(|| service.clone()).ok_or("there are too many connections"))
        });
        let mut server = axum_server::Server::from_listener(listener)
            .handle(handle.clone())
            .accept_error_handler(move |peer, error| rejections.connection(peer, error))
            .first_request_timeout(if tls.is_some() { IDLE_TIME } else { OPENING_TIME });
        let http = server.http_builder();
        http.http1()
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE_TIME)
            .max_buf_size(READ_BUFFER);
        http.http2()
            .timer(TokioTimer::new())
            .keep_alive_interval(IDLE_TIME)
            .max_concurrent_streams(HTTP2_STREAMS)
            .initial_stream_window_size(HTTP2_WINDOW)
            .initial_connection_window_size(HTTP2_WINDOW);
        let draining = handle.clone();
        tokio::spawn(async move {
            closing.cancelled().map(|()| draining.graceful_shutdown(None)).await
        });
        let served = match tls.map(RustlsConfig::from_config).map(RustlsAcceptor::new) {
            Some(tls) => {
                server
                    .acceptor(tls.handshake_timeout(OPENING_TIME).acceptor(Buffered))
                    .serve(connect)
                    .await
            }
            None => server.serve(connect).await,
        };
        _ = served.inspect_err(|error| tracing::error!(%error, "the listener failed"));
    }
}

/// rustls asks for 4 KiB at a time, which would be a system call each.
#[derive(Clone)]
struct Buffered;

impl<S> Accept<TcpStream, S> for Buffered {
    type Stream = BufReader<TcpStream>;
    type Service = S;
    type Future = Ready<io::Result<(Self::Stream, S)>>;

    fn accept(&self, stream: TcpStream, service: S) -> Self::Future {
        ready(
            stream
                .set_nodelay(true)
                .map(|()| (BufReader::with_capacity(32 << 10, stream), service)),
        )
    }
}
