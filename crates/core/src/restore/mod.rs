//! Binds volumes to claims and puts Secrets back, one guarded write at a time. `restore`, `move`,
//! `volume restore` and `volume move` all run this.
//!
//! ```text
//! retain and copy ─► reserve ─► stop every member ─► put the Secrets back ─► bind ─► hand back
//! ```
//!
//! Each step follows from what the cluster shows, so a rerun after a crash finishes the work. Nothing
//! here does I/O.

mod binding;
pub mod finalizer;
#[cfg(test)]
mod model;
pub mod pairing;
mod plan;
mod snapshot;
mod steps;

pub use binding::Binding;
pub use plan::{Plan, Request, SecretBack};
pub use snapshot::{PodView, Snapshot};
pub use steps::{Obstacle, RestoreStep, Wait};

/// What a release and its Kustomization are held with meanwhile.
pub const HOLD: &str = "restore";

/// With this on a live object, helm-controller does not put back the value of Helm's stored manifest.
/// It would do that in place of the forced upgrade, so a restored Secret has it until that is over.
pub const DRIFT_DETECTION: &str = "helm.toolkit.fluxcd.io/driftDetection";
