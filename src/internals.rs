//! What this repository's tests and benchmarks reach into. It changes without notice.

pub use crate::cli::command;
pub use crate::cluster::Cluster;
pub use crate::helmrelease::Release;
pub use crate::order::exposed::*;
pub use crate::policy::{Policy, Profile};
pub use crate::rules::{repair_ids, rule_ids};
