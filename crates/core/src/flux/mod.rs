//! What Flux and Helm make of an object. Each trait adds one subject's questions to [`Object`](crate::object::Object).

pub mod components;
pub mod helmrelease;
pub mod kustomization;
pub mod needs;
mod reconciled;
pub mod substitution;
mod suspension;

pub use helmrelease::chart::ChartExt;
pub use helmrelease::{ActionExt, HelmReleaseExt, OwnershipExt, TargetExt};
pub use kustomization::KustomizationExt;
pub use reconciled::ReconciledExt;
pub use suspension::{Hold, HoldNote, Stamp, SuspensionExt};
