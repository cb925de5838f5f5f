//! What the read-only commands conclude. Nothing here does I/O: the commands bring the facts.

pub mod explanation;
pub mod orphans;
mod state;

use serde::Serialize;

use crate::rules::advice::Advice;
pub use state::{Holder, OnDelete, State, Summary};

/// A way forward, with what it would keep or destroy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Way {
    #[serde(flatten)]
    pub advice: Advice,
    pub effect: String,
}

impl Way {
    fn new(purpose: impl Into<String>, command: String, effect: impl Into<String>) -> Self {
        Self { advice: Advice::new(purpose, command), effect: effect.into() }
    }
}
