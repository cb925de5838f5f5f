//! Logs go to stderr, because stdout is for results and audit records.

use std::io::{self, IsTerminal};

use tracing_subscriber::filter::{EnvFilter, filter_fn};
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// `RUST_LOG` replaces `default_level`.
pub fn start(
    format: Format,
    default_level: &str,
    stderr: impl for<'a> MakeWriter<'a> + Send + Sync + 'static,
) {
    let level = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new(default_level));
    // kube logs whole objects that it cannot read, with their `spec.values`.
    let not_kube = filter_fn(|metadata| !metadata.target().starts_with("kube_client"));
    let lines = tracing_subscriber::fmt::layer().with_writer(stderr).with_target(false);
    let lines = match format {
        Format::Text => lines
            .with_ansi(io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none())
            .boxed(),
        Format::Json => lines.json().flatten_event(true).with_span_list(false).boxed(),
    };
    tracing_subscriber::registry().with(level).with(not_kube).with(lines).init();
}
