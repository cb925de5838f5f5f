//! The kinds that helmfence knows.

pub mod helmrelease;
