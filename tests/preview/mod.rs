//! `helmfence preview`, with the real git, flux and helm CLIs, and held against what the controllers do.

mod advice;
mod charts;
mod cluster;
pub mod fixture;
mod fleet;
mod guides;
mod harmless;
mod input;
mod installation;
mod nested;
mod output;
mod random;
mod reach;
mod rendering;
mod shapes;
mod sources;
mod upgrades;
