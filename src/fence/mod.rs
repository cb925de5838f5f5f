//! The loop behind every write that helmfence makes to a release.
//!
//! ```text
//! read ─► a pure step function chooses one Edit ─► the rules ─► one guarded call ─┐
//!   ▲                                                                             │
//!   └──────────── the object that came back, or a new read after a lost race ◄────┘
//! ```
//!
//! A step function goes by the release alone, so a rerun after a crash picks up where it stopped.

pub mod abandon;
mod author;
mod edit;
pub mod holds;
pub mod idle;
pub mod release;
pub mod resume;
pub mod uninstall;

pub use author::{Author, Error};
pub use edit::{Edit, Method};
