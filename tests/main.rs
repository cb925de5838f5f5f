//! The built binary against real control planes. One test binary links once, and lets the suites share them.

mod check;
mod flux;
mod guard;
mod guides;
mod hook;
mod inspect;
mod install;
mod limits;
mod order;
mod preview;
mod secrets;
mod server;
mod volumes;
