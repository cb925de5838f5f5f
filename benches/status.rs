//! Times `helmfence status -A` beside `kubectl get helmreleases -A`, and takes their peak memory.
//!
//! Every release is suspended, so that both print a row for each.

mod common;

use std::env;
use std::process::{Command, Stdio};
use std::time::Instant;

use common::{HELMFENCE, MIB, create_installed, percentile, row, scaled, values};
use futures::{StreamExt, stream};
use helmfence_harness::{Actor, ControlPlane, HelmRelease, Options, tool};
use nix::sys::resource::{UsageWho, getrusage};
use serde_json::{Value, json};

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
    println!("{}", json!({"seconds": seconds, "mib": peak / MIB, "lines": lines}));
}

async fn compare() {
    let count = scaled(10_000);
    let options = Options { controller_manager: false, ..Options::like_production() };
    let plane = ControlPlane::start_with(options);
    let admin = plane.admin();
    for index in 0..NAMESPACES {
        plane.ensure_namespace(&format!("team-{index}")).await;
    }
    eprintln!("creating {count} releases");
    stream::iter(0..count).for_each_concurrent(8, |index| create(&admin, index)).await;

    let kubectl = tool("kubectl");
    let commands: [&[&str]; 2] = [
        &[MEASURE, HELMFENCE, "status", "-A"],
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
    let both = |key: &str, share| {
        let numbers = |samples: &Vec<Value>| {
            Vec::from_iter(samples.iter().map(|sample| sample[key].as_f64().unwrap()))
        };
        samples.each_ref().map(|samples| percentile(&numbers(samples), share))
    };
    let [ours, theirs] = both("seconds", 0.5);
    let measure = format!("`status -A`, {count} releases");
    row(
        format!("{measure}: time"),
        format!("{ours:.2} s"),
        format!("{theirs:.2} s (kubectl)"),
        "no slower",
        ours <= theirs,
    );
    let [ours, theirs] = both("mib", 1.0);
    row(
        format!("{measure}: peak memory"),
        format!("{ours:.0} MiB"),
        format!("{theirs:.0} MiB (kubectl)"),
        format!("at most {MOST_MIB} MiB"),
        ours <= MOST_MIB,
    );
}

async fn create(admin: &Actor, index: usize) {
    let (namespace, name) = (format!("team-{}", index % NAMESPACES), format!("app-{index}"));
    let manifest = HelmRelease::new(&namespace, &name).values(values(56)).suspend(true);
    create_installed(admin, manifest, "kustomize-controller").await;
}
