//! What helmfence says of Flux, held against what the controllers then do to the volume claims.
//!
//! kustomize-controller is always the real one. helm-controller is under `make conformance`.

mod decisions;
mod fixture;
mod forecast;
mod kustomize;
mod leftovers;
mod races;
mod reinstall;
mod removal;
mod running;
mod sequences;
mod skips;
