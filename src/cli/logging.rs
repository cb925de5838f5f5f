//! Logs go to stderr, because stdout is for results and audit records.

use std::io::{self, IsTerminal, Write};
use std::sync::OnceLock;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use tracing_subscriber::filter::{EnvFilter, filter_fn};
use tracing_subscriber::prelude::*;

use crate::webhook::Lines;

const FLUSH_TIME: Duration = Duration::from_secs(1);

static QUEUE: OnceLock<Lines> = OnceLock::new();

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// `RUST_LOG` replaces `default_level`.
pub fn start(format: Format, default_level: &str) {
    let level = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new(default_level));
    // kube logs whole objects that it cannot read, with their `spec.values`.
    let not_kube = filter_fn(|metadata| !metadata.target().starts_with("kube_client"));
    let lines = tracing_subscriber::fmt::layer().with_writer(|| Stderr).with_target(false);
    let lines = match format {
        Format::Text => lines
            .with_ansi(io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none())
            .boxed(),
        Format::Json => lines.json().flatten_event(true).with_span_list(false).boxed(),
    };
    tracing_subscriber::registry().with(level).with(not_kube).with(lines).init();
}

/// From now on a line is queued, or dropped and counted, and never waits for stderr.
pub fn never_wait(dropped: Counter) {
    QUEUE.get_or_init(|| Lines::start(io::stderr(), dropped));
}

/// Gives queued lines a moment to be written.
pub async fn flush() {
    if let Some(queue) = QUEUE.get() {
        let _ = tokio::time::timeout(FLUSH_TIME, queue.flush()).await;
    }
}

/// Gets one whole line in each write.
struct Stderr;

impl Write for Stderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        match QUEUE.get() {
            Some(queue) => queue.write(line.to_vec()),
            None => io::stderr().write_all(line)?,
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
