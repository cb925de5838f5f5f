//! The parts of `helmfence serve`.

pub mod controllers;
pub mod http;
pub mod journal;
pub mod lines;
pub mod metrics;
pub mod notifier;
pub mod probes;
pub mod records;
pub mod tls;
pub mod webhook;
