//! What helmfence says of Flux, held against what the controllers then do to the files in volumes.

mod controller;
mod decisions;
pub mod fixture;
mod forecast;
pub mod kustomize;
mod leftovers;
mod races;
mod reinstall;
mod removal;
mod running;
mod sequences;
mod since_2_10;
mod skips;
