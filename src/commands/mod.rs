//! One module for each command, with its flags, its look-ups and its printing.

mod abandon;
mod adopt;
mod audit;
mod check;
mod completions;
mod doctor;
mod explain;
mod orphans;
mod owners;
mod preview;
mod protect;
mod release;
mod restore;
mod resume;
mod rollout;
mod serve;
mod status;
mod suspend;
mod teardown;
mod uninstall;
mod volume;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::cli::exit::{self, Exit};
use crate::cli::logging;

/// Keeps Flux from losing a release or its data by accident.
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
enum Command {
    Serve(serve::Args),
    Preview(preview::Args),
    Check(check::Args),
    Restore(restore::Args),
    Move(restore::move_release::Args),
    Volume(volume::Args),
    Suspend(suspend::Args),
    Resume(resume::Args),
    Protect(protect::Args),
    Unprotect(protect::UnprotectArgs),
    Uninstall(uninstall::Args),
    Abandon(abandon::Args),
    Teardown(teardown::Args),
    Rollout(rollout::Args),
    Status(status::Args),
    Explain(explain::Args),
    Owners(owners::Args),
    Orphans(orphans::Args),
    Adopt(adopt::Args),
    Audit(audit::Args),
    Release(release::Args),
    Doctor(doctor::Args),
    Completions(completions::Args),
}

/// Everyday ones first.
const HEADINGS: [(&str, &str); 5] = [
    ("Everyday", "status explain preview restore move volume"),
    ("Protect and freeze", "protect unprotect suspend resume rollout"),
    ("Remove", "uninstall abandon teardown"),
    ("Investigate", "audit orphans adopt owners check"),
    ("Install and run", "doctor serve release completions"),
];

/// Runs the program with the process's arguments.
pub fn run() -> ExitCode {
    let parsed = Cli::from_arg_matches(&command().get_matches());
    let command = parsed.unwrap_or_else(|error| error.exit()).command;
    let runtime = if let Command::Serve(_) = &command {
        serve::runtime()
    } else {
        logging::start(logging::Format::Text, "warn", std::io::stderr);
        tokio::runtime::Builder::new_current_thread().enable_all().build()
    };
    exit::code(runtime.map_err(Into::into).and_then(|runtime| runtime.block_on(dispatch(command))))
}

async fn dispatch(command: Command) -> anyhow::Result<Exit> {
    match command {
        Command::Release(args) => release::run(args).await,
        Command::Doctor(args) => doctor::run(args).await,
        Command::Completions(args) => completions::run(&args),
        Command::Serve(args) => serve::run(args).await,
        Command::Restore(args) => restore::run(args).await,
        Command::Move(args) => restore::move_release::run(args).await,
        Command::Volume(args) => volume::run(args).await,
        Command::Suspend(args) => suspend::run(args).await,
        Command::Resume(args) => resume::run(args).await,
        Command::Protect(args) => protect::protect(args).await,
        Command::Unprotect(args) => protect::unprotect(args).await,
        Command::Uninstall(args) => uninstall::run(args).await,
        Command::Abandon(args) => abandon::run(args).await,
        Command::Teardown(args) => teardown::run(args).await,
        Command::Rollout(args) => rollout::run(args).await,
        Command::Preview(args) => preview::run(args).await,
        Command::Check(args) => check::run(&args),
        Command::Status(args) => status::run(args).await,
        Command::Explain(args) => explain::run(args).await,
        Command::Owners(args) => owners::run(args).await,
        Command::Orphans(args) => orphans::run(args).await,
        Command::Adopt(args) => adopt::run(args).await,
        Command::Audit(args) => audit::run(args).await,
    }
}

/// The whole command line, for completions and the reference too. clap has one heading for all
/// commands, so the list is written here.
pub fn command() -> clap::Command {
    let (command, mut list) = (Cli::command(), String::new());
    let (header, literal) = (command.get_styles().get_header(), command.get_styles().get_literal());
    for (heading, names) in HEADINGS {
        list += &format!("{header}{heading}:{header:#}\n");
        for it in names.split(' ').filter_map(|name| command.find_subcommand(name)) {
            let about = it.get_about().cloned().unwrap_or_default();
            list += &format!("  {literal}{:11}{literal:#}  {about}\n", it.get_name());
        }
        list.push('\n');
    }
    let options = format!("{header}Options:{header:#}\n{{options}}{{after-help}}");
    command.help_template(format!("{{about}}\n\n{{usage-heading}} {{usage}}\n\n{list}{options}"))
}

#[cfg(test)]
#[test]
fn every_command_is_under_one_heading() {
    let help = command().render_help().to_string();
    for name in command().get_subcommands().map(clap::Command::get_name) {
        assert_eq!(help.matches(&format!("\n  {name} ")).count(), 1, "{name} in {help}");
    }
}
