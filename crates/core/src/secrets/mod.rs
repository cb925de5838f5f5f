//! Keeps a copy of a deleted Secret, because a volume is worth little without the password or the key
//! that opens it. Nothing here does I/O.
//!
//! ```text
//! deleted ─► Exception? ─► Cause ─► room? ─► copy in helmfence's namespace ─► expired
//! ```
//!
//! A value is only ever inside a [`Secret`], which prints none. Everything else here is metadata.

mod cause;
mod exceptions;
#[cfg(test)]
mod fixture;
mod kept;
mod lost_volume;
mod position;
mod saved;
mod secret;
mod store;

pub use cause::{Cause, Circumstances, helm_release_of, storage_namespaces};
pub use exceptions::Exception;
pub use kept::{KeptSecret, NAMESPACE_LABEL, TYPE};
pub use lost_volume::{LostVolume, Reach};
pub use position::{MISSED, Position, Start};
pub use saved::SavedSecret;
pub use secret::{Secret, kind};
pub use store::{Entry, Size, Store, Surplus};
