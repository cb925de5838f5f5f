//! The admission webhook.
//!
//! ```text
//! routes ─► review (narrow view) ─► admission ─► answer
//!                  rules, look-ups ◄─────┤
//!         records, Events, metrics ◄─────┘
//! ```

mod admission;
mod answer;
mod journal;
pub mod lines;
mod look_ups;
mod metrics;
pub mod probes;
mod records;
mod review;
pub mod routes;

pub use admission::{Admission, Entry};
pub use journal::Journal;
pub use metrics::Metrics;
pub use records::Records;
pub use review::Review;
