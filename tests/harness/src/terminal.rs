//! A pseudo-terminal, for commands that ask before they write.

use std::os::fd::OwnedFd;
use std::process::Command;

use nix::pty::{OpenptyResult, openpty};
use nix::unistd::{ttyname, write};

use crate::Process;

pub struct Terminal {
    master: OwnedFd,
    _slave: OwnedFd,
}

impl Terminal {
    pub fn type_line(&self, line: &str) {
        write(&self.master, format!("{line}\n").as_bytes()).expect("write to the terminal");
    }
}

impl Process {
    /// Starts the program with a terminal as its input.
    pub fn spawn_at_terminal(command: &Command) -> (Self, Terminal) {
        let OpenptyResult { master, slave } = openpty(None, None).expect("open a terminal");
        let path = ttyname(&slave).expect("name the terminal");
        (Self::spawn_reading(command, &path), Terminal { master, _slave: slave })
    }
}
