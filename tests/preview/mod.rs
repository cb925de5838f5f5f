//! `helmfence preview`, with the real flux CLI and git, and held against what the controllers do.

mod cluster;
pub mod fixture;
mod fleet;
mod input;
mod output;
mod random;
mod rendering;
mod sources;
