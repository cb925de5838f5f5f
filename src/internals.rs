//! What this repository's tests, benchmarks and fuzz targets reach into. It changes without notice.

pub use crate::audit::journal::Stored as StoredJournal;
pub use crate::audit::reader::Reader as RecordReader;
pub use crate::cli::command;
pub use crate::http::body::Bodies;
pub use crate::http::{Rejections, Server, Shutdown};
pub use crate::kinds::helmrelease::storage::decode as decode_helm_storage;
pub use crate::object::Object;
pub use crate::object::field_paths::ownership;
pub use crate::ordering::plan::{Needs, Node, Steps, plan};
pub use crate::policy::{Policy, Profile};
pub use crate::preview::compare::resource::Resource;
pub use crate::preview::render::{complaint, variables};
pub use crate::rules::{Case, Facts, Identity, Phase, RULES, Write, judge, repair_ids, rule_ids};
pub use crate::tls::{Files, Serving, provider};
pub use crate::webhook::Review;
pub use crate::yaml::parse as parse_yaml;
