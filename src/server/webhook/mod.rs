//! The admission webhook.
//!
//! ```text
//! routes ─► review (narrow view) ─► admission ─► answer
//!                  rules, look-ups ◄─────┤
//!         records, Events, metrics ◄─────┘
//! ```

mod admission;
mod answer;
mod look_ups;
mod metrics;
pub mod routes;

pub use admission::{Admission, Entry};
pub use metrics::Metrics;
