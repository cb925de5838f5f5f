//! The audit record: one for every write that is refused, warned about, repaired or let past a rule.

pub mod query;
pub mod reader;
mod record;

pub use record::{Record, Verdict};
