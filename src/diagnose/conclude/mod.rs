//! What the read-only commands conclude. Nothing here does I/O: the commands bring the facts.

pub mod explanation;
pub mod orphans;
mod state;

use serde::Serialize;

use crate::rules::advice::Advice;
use crate::text::shell_word;
pub use state::{Holder, OnDelete, State, Summary};

/// A way forward, with what it would keep or destroy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Remedy {
    #[serde(flatten)]
    pub advice: Advice,
    pub effect: String,
}

impl Remedy {
    fn new(purpose: impl Into<String>, command: String, effect: impl Into<String>) -> Self {
        Self { advice: Advice::new(purpose, command), effect: effect.into() }
    }

    /// For a revision that is stuck. With it gone, Helm upgrades from the one before, or installs
    /// and takes over the objects that are there.
    fn delete_record(namespace: &str, secret: &str) -> Self {
        Self::new(
            "delete the stuck revision of Helm's record, if nobody is running helm on it",
            format!("kubectl delete secret {} -n {}", shell_word(secret), shell_word(namespace)),
            "Keeps the workloads, and loses the values of that revision.",
        )
    }
}
