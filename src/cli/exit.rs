//! Exit codes: 0 for success, 1 for a refusal, a finding or unfinished work, 2 for bad input.

use std::fmt::Display;
use std::io::ErrorKind;
use std::process::ExitCode;

use super::output;

/// How a command ends that has said all it has to say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Success,
    /// A refusal, a finding or unfinished work.
    Attention,
}

impl Exit {
    pub fn success_if(is_fine: bool) -> Self {
        if is_fine { Self::Success } else { Self::Attention }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct BadInput(String);

/// Bad usage or unreadable input. Any other error is exit 1.
pub fn bad_input(message: impl Display) -> anyhow::Error {
    BadInput(message.to_string()).into()
}

pub fn is_bad_input(error: &anyhow::Error) -> bool {
    error.is::<BadInput>()
}

pub fn code(result: anyhow::Result<Exit>) -> ExitCode {
    let is_closed_pipe = |error: &std::io::Error| error.kind() == ErrorKind::BrokenPipe;
    match result {
        Ok(Exit::Success) => ExitCode::SUCCESS,
        Ok(Exit::Attention) => ExitCode::FAILURE,
        Err(error) if error.downcast_ref().is_some_and(is_closed_pipe) => ExitCode::SUCCESS,
        Err(error) => {
            // A refusal has several lines, in each of which the webhook has escaped users' text.
            format!("error: {error:#}").lines().for_each(output::note);
            ExitCode::from(if is_bad_input(&error) { 2 } else { 1 })
        }
    }
}
