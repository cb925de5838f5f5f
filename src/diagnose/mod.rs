//! The read-only commands: [`gather`] reads the cluster, and [`conclude`] and [`doctor`] are pure.

pub mod conclude;
pub mod doctor;
pub mod gather;
