//! helmfence beside the real kustomize-controller. `make conformance` runs these on both of its versions.

mod agreement;
mod defaults;
mod doubt;
mod family;
pub mod fleet;
mod gaps;
mod git;
mod holds;
mod impact;
mod on_purpose;
mod ordering;
mod outage;
mod protection;
mod pruning;
mod removals;
mod reverts;
mod scenes;
