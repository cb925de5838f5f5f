//! helmfence keeps Flux from uninstalling or orphaning a release by accident.
//!
//! The product is the `helmfence` program. Its commands, flags and JSON output are the interface
//! for other programs; [`run`] is the only item of this library that is meant for them.

mod actions;
mod audit;
mod chart;
mod cli;
mod cluster;
mod diagnose;
mod forecast;
mod hook;
mod http;
mod keeper;
mod kinds;
mod metrics;
#[cfg(test)]
mod model;
mod name;
mod object;
mod ordering;
mod policy;
mod preview;
mod rules;
mod text;
mod tls;
mod volume_controller;
mod volumes;
mod webhook;
mod yaml;

pub use cli::run;

#[doc(hidden)]
pub mod internals;
