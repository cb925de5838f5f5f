//! What the benchmarks share. Each prints rows of one Markdown table on stdout.

// Each benchmark is a crate of its own, and uses a part of this.
#![allow(dead_code)]

use std::fmt::Display;

use helmfence_harness::{Actor, FLUX_FINALIZER, HelmRelease, installed_status};
use serde_json::{Map, Value, json};

pub const HELMFENCE: &str = env!("CARGO_BIN_EXE_helmfence");
pub const MIB: f64 = 1_048_576.0;
/// How much ten times the input may cost: sorting and the processor's caches add a little.
pub const ABOUT_TEN: f64 = 15.0;

/// A size or a count, times `HELMFENCE_BENCH_SCALE`, which is for trying a benchmark out.
pub fn scaled(count: usize) -> usize {
    let scale = std::env::var("HELMFENCE_BENCH_SCALE")
        .map_or(1.0, |scale| scale.parse().expect("HELMFENCE_BENCH_SCALE is a number"));
    ((count as f64 * scale) as usize).max(10)
}

pub fn row(
    measure: impl Display,
    result: impl Display,
    baseline: impl Display,
    target: impl Display,
    is_met: bool,
) {
    println!(
        "| {measure} | {result} | {baseline} | {target} | {} |",
        if is_met { "yes" } else { "no" }
    );
}

/// A row with no target, and so no verdict.
pub fn figure(measure: impl Display, result: impl Display, baseline: impl Display) {
    println!("| {measure} | {result} | {baseline} | | |");
}

/// The value below which that share of the samples lies.
pub fn percentile<T: Copy + PartialOrd>(samples: &[T], share: f64) -> T {
    let mut sorted = samples.to_vec();
    sorted.sort_by(|a, b| a.partial_cmp(b).expect("samples are numbers"));
    sorted[((sorted.len() - 1) as f64 * share).round() as usize]
}

/// A running process's peak resident memory, in bytes.
pub fn peak_memory(pid: u32) -> Option<f64> {
    memory(pid, "VmHWM:")
}

pub fn resident_memory(pid: u32) -> Option<f64> {
    memory(pid, "VmRSS:")
}

fn memory(pid: u32, field: &str) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix(field))?;
    Some(line.split_whitespace().next()?.parse::<f64>().ok()? * 1024.0)
}

/// Helm values with this many settings, each of which adds about 100 bytes to a release.
pub fn values(settings: usize) -> Value {
    Map::from_iter((0..settings).map(|key| (format!("setting{key}"), format!("{key:070}").into())))
        .into()
}

/// A status with an inventory of that length, in which the rules go by one entry.
pub fn inventory(namespace: &str, name: &str, length: usize, guarded: &str) -> Value {
    let others = (1..length).map(|entry| format!("{namespace}_{name}-{entry}_apps_Deployment"));
    let ids = others.chain([format!("{namespace}_{name}_{guarded}")]);
    json!({"inventory": {"entries": Vec::from_iter(ids.map(|id| json!({"id": id, "v": "v1"})))}})
}

/// Creates a release as it is once Flux has installed it, in two writes.
pub async fn create_installed(admin: &Actor, manifest: HelmRelease, manager: &str) -> Value {
    let release = admin.apply(&manifest.finalizer(FLUX_FINALIZER).build(), manager).await.ok();
    admin.patch_status(&release, installed_status(&release)).manager("helm-controller").await.ok()
}
