//! The read-only commands, on a real API server. Only `guarded` has helmfence installed.

mod audit;
mod explain;
mod guarded;
mod orphans;
mod owners;
mod pod_logs;
mod scene;
mod status;
