//! The admission webhook.
//!
//! ```text
//! server (TLS) ─► routes (limits) ─► review (narrow view) ─► admission ─► answer
//!                                       rules, look-ups ◄──────┤
//!                              audit_log, Events, metrics ◄────┘
//! ```

mod admission;
mod answer;
mod audit_log;
pub mod dev;
mod metrics;
pub mod probes;
mod review;
pub mod routes;
pub mod server;
pub mod tls;

pub use admission::{Admission, Entry};
pub use audit_log::AuditLog;
pub use metrics::Metrics;
pub use review::Review;
