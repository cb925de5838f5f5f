//! `helmfence completions`: a shell's completion script.

use std::io::Write;

use clap_complete::Shell;

use crate::prelude::*;

/// Print a completion script for a shell
///
/// For bash, put `source <(helmfence completions bash)` in ~/.bashrc.
#[derive(clap::Args)]
pub struct Args {
    /// The shell
    shell: Shell,
}

pub fn run(args: &Args) -> Result<Exit> {
    // The generator panics if it cannot write, as on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut super::command(), "helmfence", &mut script);
    std::io::stdout().write_all(&script)?;
    Ok(Exit::Success)
}
