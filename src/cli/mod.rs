//! What the commands share: flags, names, files, printing and exit codes.

pub mod args;
pub mod decision;
pub mod exit;
pub mod input;
pub mod logging;
pub mod names;
pub mod output;
pub mod progress;
pub mod remedy;
pub mod selection;
pub mod signals;
pub mod table;
pub mod waves;
