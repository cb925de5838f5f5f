//! Scenarios on a real node, where Flux's controllers, helmfence and the applications all run as pods.
//! `tests/e2e/run` starts a new node for each.

mod accidents;
mod cluster;
mod notes;
mod postgres;
mod removal;
mod restore_chart;
mod restore_operator;
mod tree;
mod upgrade;
