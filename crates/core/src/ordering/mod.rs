//! In which order releases come up and go down. Nothing here does I/O.
//!
//! ```text
//! Object ─► Needs ─► Node ──┐
//!                           ├─► plan ─► Plan ─► reversed, for a teardown
//! steps file ─► Steps ──────┘
//! ```

mod descendants;
pub mod hazards;
mod inheritance;
mod manifest;
mod mermaid;
mod problem;
pub mod readiness;
mod steps;
mod waves;

pub use descendants::with_descendants;
pub use inheritance::{Direction, inherit};
pub use manifest::Manifest;
pub use problem::{Problem, ProblemKind};
pub use readiness::{Progress, readiness};
pub use steps::Steps;
pub use waves::{Node, Plan, PlanError, Wave, plan};
