//! What nearly every command speaks of.

pub use anyhow::{Context as _, Result, bail, ensure};
pub use helmfence_cluster::actions::Writer;
pub use helmfence_cluster::{Cluster, ClusterReader, Scope, concurrently};
pub use helmfence_core::forecast::{ClusterState, Lookup};
pub use helmfence_core::graph::Graph;
pub use helmfence_core::prelude::*;
pub use helmfence_core::rules::advice::{self, Advice};
pub use helmfence_core::rules::{Actor, ServerView, assess_delete};

pub use crate::cli::exit::{Exit, bad_input};
pub use crate::cli::output;
