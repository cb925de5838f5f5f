//! helmfence keeps Flux from losing a release or its data by accident.
//!
//! The product is the `helmfence` program. Its commands, flags and JSON output are the interface
//! for other programs; [`run`] is the only item of this library that is meant for them.

mod cli;
mod commands;
mod prelude;
pub mod server;

pub use commands::{command, run};
