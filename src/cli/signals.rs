//! SIGTERM and SIGINT, for the commands that run in a pod.

use futures::stream::{self, BoxStream, StreamExt};
use tokio::signal::unix::{SignalKind, signal};

pub fn listen() -> std::io::Result<BoxStream<'static, ()>> {
    let signals = [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?];
    Ok(stream::select_all(signals.map(|mut it| stream::poll_fn(move |cx| it.poll_recv(cx))))
        .boxed())
}
