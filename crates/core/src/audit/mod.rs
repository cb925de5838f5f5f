//! The audit record: one for every write that is refused, warned about, repaired or let past a rule,
//! and for every change to a hold or to protection.

pub mod changes;
pub mod journal;
pub mod query;
pub mod reader;
mod record;

pub use record::{Record, Repeats};
