//! The admission webhook.
//!
//! ```text
//! routes ─► review (narrow view) ─► admission ─► answer
//!                  rules, look-ups ◄─────┤
//!       audit_log, Events, metrics ◄─────┘
//! ```

mod admission;
mod answer;
mod audit_log;
mod lines;
mod look_ups;
mod metrics;
pub mod probes;
mod review;
pub mod routes;

pub use admission::{Admission, Entry};
pub use audit_log::AuditLog;
pub use lines::Lines;
pub use metrics::Metrics;
pub use review::Review;
