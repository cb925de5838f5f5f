//! `helmfence teardown` and `helmfence rollout`, on a real API server with helmfence enforcing.

mod files;
mod fixture;
mod manifests;
mod planning;
mod refusals;
mod rollout;
mod teardown;
