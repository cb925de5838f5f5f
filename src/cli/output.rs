//! Printing. All text is cleaned here, so that nothing from a cluster reaches a terminal as an escape.

use std::fmt::Display;
use std::io::{self, BufRead, IsTerminal, Write};

use helmfence_core::text::clean_json;
use serde::Serialize;

use crate::prelude::*;

/// One line on stdout. Where the pipe has closed, `?` ends the command with exit 0.
pub fn line(text: impl Display) -> io::Result<()> {
    writeln!(io::stdout(), "{}", clean(&text.to_string()))
}

/// One line on stdout, for a command that must finish its work even if nobody reads.
pub fn say(text: impl Display) {
    let _ = line(text);
}

/// One line on stderr.
pub fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{}", clean(&text.to_string()));
}

/// One JSON document on stdout. A closed pipe does not change the command's exit code.
pub fn json(value: &impl Serialize) -> io::Result<()> {
    match writeln!(io::stdout(), "{}", clean_json(&serde_json::to_string_pretty(value)?)) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

/// One JSON value on one line. Where the pipe has closed, `?` ends the command with exit 0.
pub fn json_line(value: &impl Serialize) -> io::Result<()> {
    writeln!(io::stdout(), "{}", clean_json(&serde_json::to_string(value)?))
}

/// Asks on a terminal, and needs `--yes` elsewhere.
pub fn confirm(question: &str, yes: bool) -> Result<()> {
    if yes {
        return Ok(());
    }
    if !io::stdin().is_terminal() {
        return Err(bad_input(
            "nothing was changed: there is no terminal to ask on, so pass --yes",
        ));
    }
    write!(io::stderr(), "{} [y/N] ", clean(question))?;
    let mut answer = String::new();
    io::stdin().lock().read_line(&mut answer)?;
    ensure!(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()), "nothing was changed");
    Ok(())
}
