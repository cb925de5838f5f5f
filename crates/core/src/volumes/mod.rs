//! Keeps the volume of a deleted claim for a while. Nothing here does I/O.
//!
//! A provisioner erases a disk once its volume is `Released` and its reclaim policy is `Delete`. The
//! chart's admission policy refuses that change of phase, so the volume waits for [`next_step`]:
//!
//! ```text
//! Bound ─► waiting ─► kept ─► expired: `Delete` again, and the provisioner erases it
//!   ▲         │        │
//!   │         └─ let go└─► reserved by `restore` ─┐
//!   └───────────────────── handed back ◄──────────┘
//! ```
//!
//! helmfence only postpones a deletion that Kubernetes was about to make. Every write is tied to the
//! version that it was decided on, because a provisioner acts on any version that it has ever seen.
//!
//! Simpler ways fail. With `Retain` set in advance, helmfence could not tell when an administrator
//! means it. A finalizer on each claim would hang namespaces while helmfence is down. A new claim of
//! the same name must not get the old volume: people delete a claim to get an empty one.

pub mod changes;
mod classes;
mod disk;
mod exceptions;
#[cfg(test)]
pub(crate) mod fixture;
mod listing;
pub mod marks;
mod member;
mod objects;
mod pending;
pub mod quantity;
mod saved_claim;
mod step;
mod surroundings;

pub use classes::Classes;
pub use disk::Disks;
pub use exceptions::{Exception, KEEP_LABEL, Origin};
pub(crate) use exceptions::{keep_label, opts_out_of_keeping};
pub use listing::{KeptVolume, State};
pub use member::{Member, StatefulSetView, operator_among, owner_id, stateful_set_kind};
pub use objects::{Claim, ClaimExt, MetadataExt, Volume, VolumeExt};
pub use pending::PendingClaim;
pub use saved_claim::{REMOVAL_ACCEPTED, Replacement, SavedClaim, without_bindings};
pub use step::{ClaimState, RESERVATION_TIME, Situation, Step, Task, expire, next_step};
pub use surroundings::{NoLoss, Surroundings, TOGETHER, applier_of};
