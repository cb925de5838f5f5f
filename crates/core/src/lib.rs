//! What helmfence decides, with no I/O and no clock. It is the `helmfence` program's own library, and
//! changes without notice.
//!
//! ```text
//! kind ◄ object ◄ flux ◄ policy ◄ forecast ◄ graph ◄ rules ◄ steps, ordering, preview, audit, review
//! ```

pub mod audit;
pub mod chart;
pub mod field_paths;
#[cfg(any(test, feature = "fixture"))]
pub mod fixture;
pub mod flux;
pub mod forecast;
pub mod graph;
pub mod kind;
pub mod loss;
#[cfg(test)]
mod model;
pub mod name;
pub mod object;
pub mod ordering;
pub mod policy;
pub mod prelude;
pub mod preview;
pub mod restore;
pub mod review;
pub mod rules;
pub mod secrets;
pub mod steps;
pub mod text;
pub mod volumes;
pub mod yaml;
