//! `helmfence release` on a real API server, with helmfence enforcing, under the chart's RBAC.
//! Its timing is tested on a paused clock, in `src/commands/release/hook/tests`.

mod chart;
mod faults;
mod helm;
mod proxy;
mod site;
mod stop;
mod sweep;
mod usage;
