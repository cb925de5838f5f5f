//! `teardown` and `rollout`: a pure [`plan`], and its [`run`] against the cluster.

pub mod plan;
pub mod run;
