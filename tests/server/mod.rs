//! `helmfence serve` as a server: its certificates, limits, logs and life cycle.

mod availability;
mod client;
mod dev;
mod files;
mod fleet;
mod limits;
mod local;
mod managed;
mod output;
mod requests;
mod service;
mod shutdown;

const HELMFENCE: &str = env!("CARGO_BIN_EXE_helmfence");
