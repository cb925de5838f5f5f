//! The command line: one file for each command, with its arguments and its printing.

mod args;
mod exit;
mod input;
mod logging;
mod output;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use exit::Exit;

/// Keeps Flux HelmReleases from being orphaned.
#[derive(Parser)]
#[command(
    name = "helmfence",
    version,
    after_help = "Exit status: 0 for success; 1 for a refusal, a finding or unfinished work; \
                  2 for bad usage or unreadable input."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {}

/// Runs the program with the process's arguments.
pub fn run() -> ExitCode {
    let command = Cli::parse().command;
    logging::start(logging::Format::Text, "warn");
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    exit::code(runtime.map_err(Into::into).and_then(|runtime| runtime.block_on(dispatch(command))))
}

async fn dispatch(command: Command) -> anyhow::Result<Exit> {
    match command {}
}

/// The whole command line, for completions and the reference.
pub fn command() -> clap::Command {
    Cli::command()
}
