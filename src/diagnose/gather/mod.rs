//! Gathers the facts that `conclude` goes by, with whatever rights the caller has. It only reads.

mod objects;
mod orphans;
mod surroundings;
mod unmanaged;

pub use orphans::{Findings, Search};
pub use surroundings::Survey;
pub use unmanaged::unmanaged;
