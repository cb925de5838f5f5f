//! The read-only commands, on a real API server. Only `guarded` has helmfence installed.

mod audit;
mod explain;
mod fixture;
mod guarded;
mod orphans;
mod owners;
mod pod_logs;
mod status;
