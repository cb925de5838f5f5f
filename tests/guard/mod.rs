//! The webhook and the keeper behind a real API server, wired by the chart, under its RBAC.

mod advice;
mod decisions;
mod eviction;
pub mod fixture;
mod holds;
mod journal;
mod keeper;
mod outage;
mod records;
mod rules;
mod selection;
mod ways_out;
mod writers;
