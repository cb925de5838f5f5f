//! Serves a router with HTTP/1.1 and HTTP/2, within limits on connections, and drains on request.

use std::future::poll_fn;
use std::io::ErrorKind;
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use axum::Router;
use futures::{FutureExt, TryFutureExt};
use http::header::{CONNECTION, HeaderValue};
use http::{Request, Version};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use nix::sys::resource::{Resource, getrlimit};
use rustls::ServerConfig;
use tokio::io::{AsyncBufRead, AsyncRead, AsyncWrite, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tower::ServiceExt;

use super::limiter::{Limiter, Permit};
use super::rejections::{Cutoff, Rejections};

const MOST_CONNECTIONS: usize = 512;
const MOST_PROBE_CONNECTIONS: usize = 64;
/// For the TLS handshake, and again for the head of the first request.
const OPENING_TIME: Duration = Duration::from_secs(10);
/// Above the API server's 90 s. It does not repeat a call on a connection that closes under it.
const IDLE_TIME: Duration = Duration::from_secs(120);
/// A connection this young has a request on its way, so a drain does not close it yet.
const YOUTH: Duration = Duration::from_millis(500);
/// HTTP/1.1's read buffer, which is also the limit on a request's head.
const READ_BUFFER: usize = 64 << 10;
/// rustls asks for 4 KiB at a time, which would be a system call each.
const SOCKET_BUFFER: usize = 32 << 10;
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
        // Out of files, neither port could accept a connection and evict an idle one for it.
        let files = getrlimit(Resource::RLIMIT_NOFILE).map_or(u64::MAX, |(soft, _)| soft);
        let files = usize::try_from(files).unwrap_or(usize::MAX);
        let most = match self.tls {
            Some(_) => MOST_CONNECTIONS.min(files / 2),
            None => MOST_PROBE_CONNECTIONS.min(files / 8),
        };
        let (server, limiter, connections) =
            (Arc::new(self), Limiter::new(most), TaskTracker::new());
        let closing = &server.shutdown.closing;
        while let Some(accepted) = closing.run_until_cancelled(listener.accept()).await {
            match accepted {
                Ok((stream, peer)) => {
                    connections.spawn(server.clone().attend(stream, peer, limiter.enter(1)));
                    // So that an evicted connection closes before the next is accepted.
                    tokio::task::yield_now().await;
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    sleep(Duration::from_millis(100)).await;
                }
            }
        }
        drop(listener);
        connections.close();
        connections.wait().await;
    }

    async fn attend(self: Arc<Self>, stream: TcpStream, peer: SocketAddr, permit: Permit) {
        let served = permit.keep_for(self.open(stream, &permit)).await;
        if let Err(cutoff) = served.unwrap_or(Err(Cutoff::Displaced)) {
            self.rejections.connection(peer, &cutoff);
        }
    }

    async fn open(&self, stream: TcpStream, permit: &Permit) -> Result<(), Cutoff> {
        let grown = Instant::now() + YOUTH;
        // A token of its own, so that polling it takes no lock that other connections share.
        let closing = self.shutdown.closing.child_token();
        let mut closing = pin!(closing.cancelled().then(|()| sleep_until(grown)));
        let _ = stream.set_nodelay(true);
        let Some(tls) = &self.tls else { return self.converse(stream, permit, closing).await };

        let opening = async {
            let stream = BufReader::with_capacity(SOCKET_BUFFER, stream);
            let handshake = timeout(OPENING_TIME, TlsAcceptor::from(tls.clone()).accept(stream));
            let mut stream = match handshake.await.map_err(|_| Cutoff::TooSlow)? {
                Ok(stream) => stream,
                // A check that the port is open.
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(None),
                Err(error) => return Err(Cutoff::Handshake(error)),
            };
            // The API server dials spare connections, and may use one much later.
            let first_byte = poll_fn(|cx| Pin::new(&mut stream).poll_fill_buf(cx).map(drop));
            Ok(timeout(IDLE_TIME, first_byte).await.ok().map(|()| stream))
        };
        let stream = tokio::select! {
            biased;
            opened = opening => opened?,
            () = &mut closing => None,
        };
        match stream {
            Some(stream) => self.converse(stream, permit, closing).await,
            None => Ok(()),
        }
    }

    async fn converse(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        permit: &Permit,
        closing: impl Future<Output = ()>,
    ) -> Result<(), Cutoff> {
        let last_request = Mutex::new(None);
        let last_request = || last_request.lock().unwrap_or_else(PoisonError::into_inner);
        let service = service_fn(|request: Request<Incoming>| {
            permit.renew();
            *last_request() = Some(Instant::now());
            let is_last =
                request.version() < Version::HTTP_2 && self.shutdown.leaving.is_cancelled();
            self.router.clone().oneshot(request).map_ok(move |mut response| {
                if is_last {
                    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
                }
                response
            })
        });
        let mut http = auto::Builder::new(TokioExecutor::new());
        // hyper's limit on a head would also run while the connection is idle.
        http.http1().header_read_timeout(None).max_buf_size(READ_BUFFER);
        http.http2()
            .max_concurrent_streams(HTTP2_STREAMS)
            .initial_stream_window_size(HTTP2_WINDOW)
            .initial_connection_window_size(HTTP2_WINDOW);

        let mut connection = pin!(http.serve_connection(TokioIo::new(stream), service));
        let (mut closing, mut patience) = (pin!(closing.fuse()), pin!(sleep(OPENING_TIME)));
        loop {
            tokio::select! {
                biased;
                ended = &mut connection => {
                    if let Err(error) = ended {
                        tracing::debug!(%error, "a connection failed");
                    }
                    return Ok(());
                }
                () = &mut closing => connection.as_mut().graceful_shutdown(),
                () = &mut patience => match *last_request() {
                    None => return Err(Cutoff::TooSlow),
                    Some(last) if last.elapsed() >= IDLE_TIME => return Ok(()),
                    Some(last) => patience.as_mut().reset(last + IDLE_TIME),
                },
            }
        }
    }
}
