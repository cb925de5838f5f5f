//! Work that tests share. Each test has its own runtime, so this runs on a thread of its own.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::thread;

use axum::Router;
use axum::serve::ListenerExt;
use tokio::sync::oneshot;

/// The work stops when this is dropped.
pub(crate) struct Daemon {
    _stop: oneshot::Sender<()>,
}

impl Daemon {
    pub fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Self {
        let (_stop, stopped) = oneshot::channel();
        thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.expect("build a runtime").block_on(async {
                tokio::select! {
                    () = work => {}
                    _ = stopped => {}
                }
            });
        });
        Self { _stop }
    }

    /// Serves HTTP on a free loopback port.
    pub fn serve(router: Router) -> (Self, SocketAddr) {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("listen on loopback");
        listener.set_nonblocking(true).expect("make the listener asynchronous");
        let address = listener.local_addr().expect("a listener has an address");
        let daemon = Self::spawn(async {
            let listener = tokio::net::TcpListener::from_std(listener).expect("register it");
            let listener = listener.tap_io(|stream| _ = stream.set_nodelay(true));
            axum::serve(listener, router).await.expect("serve HTTP");
        });
        (daemon, address)
    }
}
