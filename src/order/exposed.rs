//! What the planner's benchmark and the fuzz target for the steps file need.

pub use super::{Needs, Node, Steps, plan};
