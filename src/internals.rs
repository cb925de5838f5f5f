//! What this repository's tests, benchmarks and fuzz targets reach into. It changes without notice.

pub use crate::cli::command;
pub use crate::helmrelease::Release;
pub use crate::helmrelease::field_paths::ownership;
pub use crate::helmrelease::storage::decode as decode_helm_storage;
pub use crate::ordering::plan::{Needs, Node, Steps, plan};
pub use crate::pki::provider;
pub use crate::policy::{Policy, Profile};
pub use crate::rules::{Case, Facts, Phase, Write, judge, repair_ids, rule_ids};
pub use crate::webhook::body::Bodies;
pub use crate::webhook::certificates::Files;
pub use crate::webhook::server::{Server, Shutdown};
pub use crate::webhook::tls::Serving;
pub use crate::webhook::{Rejections, Review};
