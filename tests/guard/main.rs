//! The webhook and the keeper behind a real API server, wired by the chart, under its RBAC.

mod rules;
mod scene;
