//! Times `helmfence status -A` beside `kubectl get helmreleases -A`, and takes their peak memory.
//!
//! Every release is suspended, so that both print a row for each.

use std::env;
use std::process::{Command, Stdio};
use std::time::Instant;

use futures::{StreamExt, stream};
use helmfence_bed::{Actor, ControlPlane, FLUX_FINALIZER, HelmRelease, Options, tool};
use nix::sys::resource::{UsageWho, getrusage};
use serde_json::{Map, Value, json};

const RELEASES: f64 = 10_000.0;
const NAMESPACES: usize = 20;
const ROUNDS: usize = 5;
const MOST_MIB: f64 = 64.0;
const MEASURE: &str = "--measure";

fn main() {
    let args = Vec::from_iter(env::args().skip(1));
    match args.as_slice() {
        [flag, program, args @ ..] if flag == MEASURE => measure(program, args),
        _ => tokio::runtime::Runtime::new().unwrap().block_on(compare()),
    }
}

/// Runs in a process of its own, as the kernel keeps one peak for all of a process's children.
fn measure(program: &str, args: &[String]) {
    let start = Instant::now();
    let output = Command::new(program).args(args).stderr(Stdio::inherit()).output().unwrap();
    let seconds = start.elapsed().as_secs_f64();
    assert!(output.status.success(), "{program} ended with {}", output.status);
    let unit = if cfg!(target_os = "macos") { 1.0 } else { 1024.0 };
    let peak = getrusage(UsageWho::RUSAGE_CHILDREN).unwrap().max_rss() as f64 * unit;
    let lines = output.stdout.iter().filter(|byte| **byte == b'\n').count();
    println!("{}", json!({"seconds": seconds, "mib": peak / 1_048_576.0, "lines": lines}));
}

async fn compare() {
    let scale = env::var("HELMFENCE_BENCH_SCALE").map_or(1.0, |scale| scale.parse().unwrap());
    let count = (RELEASES * scale).ceil() as usize;
    let options = Options { audit_log: false, controller_manager: false, ..Options::default() };
    let plane = ControlPlane::start_with(options);
    let admin = plane.admin();
    for index in 0..NAMESPACES {
        plane.ensure_namespace(&format!("team-{index}")).await;
    }
    eprintln!("creating {count} releases");
    stream::iter(0..count).for_each_concurrent(8, |index| create(&admin, index)).await;

    let kubectl = tool("kubectl");
    let commands: [&[&str]; 2] = [
        &[MEASURE, env!("CARGO_BIN_EXE_helmfence"), "status", "-A"],
        &[MEASURE, kubectl.to_str().unwrap(), "get", "helmreleases", "-A"],
    ];
    let mut samples = [Vec::new(), Vec::new()];
    // The first round fills the API server's caches and kubectl's, and does not count.
    for round in 0..=ROUNDS {
        for (command, samples) in commands.iter().zip(&mut samples) {
            let sample = admin.run(env::current_exe().unwrap(), command).await.ok().json();
            eprintln!("{}: {sample}", command[2..].join(" "));
            assert_eq!(sample["lines"], count + 1, "a header, and a row for each release");
            samples.extend((round > 0).then_some(sample));
        }
    }
    let [ours, theirs] = samples.each_ref().map(|samples| sorted(samples, "seconds")[ROUNDS / 2]);
    println!(
        "| `status -A`, {count} releases, median of {ROUNDS} | {ours:.2} s | {theirs:.2} s \
         (`kubectl get helmreleases -A`) | no slower | {} |",
        yes_or_no(ours <= theirs)
    );
    let [ours, theirs] = samples.each_ref().map(|samples| sorted(samples, "mib")[ROUNDS - 1]);
    println!(
        "| `status -A`, {count} releases, peak memory | {ours:.0} MiB | {theirs:.0} MiB (kubectl) \
         | at most {MOST_MIB} MiB | {} |",
        yes_or_no(ours <= MOST_MIB)
    );
}

/// An installed and suspended release of about 7 KB, as the API server returns it.
async fn create(admin: &Actor, index: usize) {
    let (namespace, name) = (format!("team-{}", index % NAMESPACES), format!("app-{index}"));
    let values = (0..60).map(|key| (format!("setting{key}"), format!("{index:070}").into()));
    let release = HelmRelease::new(&namespace, &name).values(Map::from_iter(values).into());
    let release = release.suspend(true).finalizer(FLUX_FINALIZER).build();
    admin.create(&release).manager("kustomize-controller").await.ok();
    let ready = json!({
        "type": "Ready",
        "status": "True",
        "reason": "InstallSucceeded",
        "message": format!("Helm install succeeded for release {namespace}/{name}.v1"),
        "lastTransitionTime": "2026-01-01T00:00:00Z",
    });
    let status = json!({"storageNamespace": namespace, "conditions": [ready]});
    admin.patch_status(&release, status).manager("helm-controller").await.ok();
}

fn sorted(samples: &[Value], key: &str) -> Vec<f64> {
    let mut numbers = Vec::from_iter(samples.iter().map(|sample| sample[key].as_f64().unwrap()));
    numbers.sort_by(f64::total_cmp);
    numbers
}

fn yes_or_no(is_reached: bool) -> &'static str {
    if is_reached { "yes" } else { "no" }
}
