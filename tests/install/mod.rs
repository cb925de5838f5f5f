//! Installing, examining and removing helmfence, as an operator does.

mod action;
mod alerts;
mod autopilot;
mod chart;
mod doctor;
mod generated;
mod lifecycle;
mod node;
mod own_release;
mod report;
mod tool;

const HELMFENCE: &str = env!("CARGO_BIN_EXE_helmfence");
const NAMESPACE: &str = "helmfence-system";

/// A file of the checkout.
fn read(path: &str) -> String {
    std::fs::read_to_string(helmfence_harness::repository().join(path))
        .unwrap_or_else(|error| panic!("{path}: {error}"))
}

/// The items of a JSON list, or none.
fn items(list: &serde_json::Value) -> &[serde_json::Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
