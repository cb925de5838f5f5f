//! The admission webhook.
//!
//! ```text
//! certificates ─► tls ─► server ─► routes ─► body ─► review (narrow view) ─► admission ─► answer
//!                          └─ limiter ────────┘            rules, look-ups ◄─────┤
//!                                               audit_log, Events, metrics ◄─────┘
//! ```

mod admission;
mod answer;
mod audit_log;
pub mod body;
pub mod certificates;
pub mod dev;
mod limiter;
mod lines;
mod look_ups;
mod metrics;
pub mod probes;
mod rejections;
mod review;
pub mod routes;
pub mod server;
pub mod tls;

pub use admission::{Admission, Entry};
pub use audit_log::AuditLog;
pub use lines::Lines;
pub use metrics::Metrics;
pub use rejections::Rejections;
pub use review::Review;
