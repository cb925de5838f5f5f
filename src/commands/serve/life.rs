//! How the server stops: go unready, keep answering, drain, flush, exit.

use std::time::Duration;

use futures::stream::{BoxStream, StreamExt};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::prelude::*;
use crate::server::http::Shutdown;
use crate::server::journal::Journal;
use crate::server::lines::Worker;

/// With the chart's delay of 5 s, these two stay within its grace period of 30 s.
const DRAIN_TIME: Duration = Duration::from_secs(15);
const FLUSH_TIME: Duration = Duration::from_secs(5);

pub struct Life {
    pub shutdown: Shutdown,
    /// What winds up by itself when the server is closing.
    pub draining: JoinSet<()>,
    /// What runs until the process ends.
    pub background: JoinSet<()>,
    signals: BoxStream<'static, ()>,
}

impl Life {
    pub fn begin() -> std::io::Result<Self> {
        Ok(Self {
            shutdown: Shutdown::default(),
            draining: JoinSet::new(),
            background: JoinSet::new(),
            signals: crate::cli::signals::listen()?,
        })
    }

    pub fn spawn_until_closing(&mut self, work: impl Future<Output = ()> + Send + 'static) {
        let closing = self.shutdown.closing.clone();
        self.draining.spawn(async move { _ = closing.run_until_cancelled(work).await });
    }

    pub async fn run(mut self, delay: Duration, journal: &Journal, stdout: Worker) -> Result<Exit> {
        let failure = tokio::select! {
            _ = self.signals.next() => None,
            Some(ended) = self.draining.join_next() => Some(ended),
            Some(ended) = self.background.join_next() => Some(ended),
        };
        let stopping = async {
            tracing::info!(?delay, "shutting down");
            self.shutdown.leaving.cancel();
            sleep(delay).await;
            self.shutdown.closing.cancel();
            if timeout(DRAIN_TIME, self.draining.join_all()).await.is_err() {
                tracing::warn!("cutting off the connections that are still open");
            }
            let (flushed, closed) = tokio::join!(
                timeout(FLUSH_TIME, stdout.finish()),
                timeout(FLUSH_TIME, journal.close())
            );
            if closed.is_err() {
                tracing::warn!("the API server is slow: the journal may lack the last records");
            }
            flushed
                .inspect_err(|_| tracing::error!("stdout is stalled: audit records are lost"))
                .is_ok()
        };
        let is_complete = tokio::select! {
            flushed = stopping => flushed,
            _ = self.signals.next() => {
                tracing::warn!("stopping at once on a second signal");
                false
            }
        };
        // A restart is better than a replica that looks healthy and has stopped renewing or keeping.
        match failure {
            Some(Err(panic)) => bail!("a part of the server failed: {panic}"),
            Some(Ok(())) => bail!("a part of the server stopped by itself"),
            None => Ok(Exit::success_if(is_complete)),
        }
    }
}
