//! The loop behind every write that helmfence makes to a release.
//!
//! ```text
//! read ─► a pure step function chooses one Edit ─► the rules ─► one guarded call ─┐
//!   ▲                                                                             │
//!   └──────────── the object that came back, or a new read after a lost race ◄────┘
//! ```
//!
//! A step function goes by the release and by the [`Plan`] that was confirmed, if there is one, so
//! a rerun after a crash picks up where it stopped.

pub mod abandon;
pub mod idle;
mod plan;
pub mod resume;
pub mod uninstall;
mod writer;

pub use plan::{Plan, Refusal};
pub use writer::{Error, MOST_WRITES, Sent, Writer};

/// How a decision about a release has ended.
pub struct Ended<T> {
    pub outcome: T,
    /// The finalizers that still keep the object. Empty once it is gone.
    pub finalizers: Vec<String>,
}
