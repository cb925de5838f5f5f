//! What `preview` costs beside the flux and helm CLIs alone, and how that grows.

mod common;

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use common::{ABOUT_TEN, HELMFENCE, MIB, peak_memory, percentile, row, scaled, values};
use helmfence_harness::{HelmRelease, Scratch, helm_repository, tool};
use serde_json::{Value, json};

const ROUNDS: usize = 5;
const UPGRADES: usize = 20;

fn main() {
    let few = scaled(100);
    let sides =
        generate(few, |number| Some(if number == 0 { Change::Line } else { Change::Nothing }));
    let harmless = || preview(&sides, "", "This change uninstalls nothing.").0;
    let [result, baseline] = in_turns([&harmless, &|| recursive_build(sides.path())]);
    compare(
        &format!("a one-line change among {few} Kustomizations"),
        result,
        baseline,
        "for `flux build --recursive` of both sides",
        0.25,
    );

    let memory =
        || percentile(&[(); ROUNDS].map(|()| preview(&sides, "", "nothing.").1), 0.5) / MIB;
    let without = memory();
    for side in ["old", "new"] {
        fs::File::create(sides.path().join(side).join("video.mp4"))
            .unwrap()
            .set_len(600_000_000)
            .unwrap();
    }
    let with = memory();
    row(
        "Preview: peak memory beside a file of 600 MB",
        format!("{with:.0} MiB"),
        format!("{without:.0} MiB without it"),
        "no more",
        with < without + 2.0,
    );

    let sides = generate(UPGRADES, |_| Some(Change::Values));
    let upgrades = || preview(&sides, "", &format!("in {UPGRADES} upgrades.")).0;
    upgrades();
    let [result, baseline] = in_turns([&upgrades, &|| templates(sides.path())]);
    compare(
        &format!("{UPGRADES} changed releases"),
        result,
        baseline,
        "for the same `helm template` calls",
        1.2,
    );

    let removal = |count: usize| {
        let sides = generate(count, |_| None);
        let summary = format!("Found {count} uninstalls, {count} deletes.");
        percentile(&[(); 3].map(|()| preview(&sides, "--no-charts", &summary).0), 0.5)
    };
    let measure = format!("removing {} Kustomizations with their namespaces", few * 10);
    compare(&measure, removal(few * 10), removal(few), &format!("for {few}"), ABOUT_TEN);
}

fn in_turns<const N: usize>(runs: [&dyn Fn() -> Duration; N]) -> [Duration; N] {
    let rounds = [(); ROUNDS].map(|()| runs.map(|run| run()));
    std::array::from_fn(|index| percentile(&rounds.map(|it| it[index]), 0.5))
}

fn compare(measure: &str, result: Duration, baseline: Duration, of: &str, most: f64) {
    let ratio = result.div_duration_f64(baseline);
    let result = format!("{result:.2?}, {ratio:.2} times");
    row(
        format!("Preview: {measure}"),
        result,
        format!("{baseline:.2?} {of}"),
        format!("{most} times"),
        ratio <= most,
    );
}

#[derive(PartialEq)]
enum Change {
    Nothing,
    Line,
    Values,
}

fn kustomization(name: &str) -> Value {
    let source = json!({"kind": "GitRepository", "name": "flux-system"});
    json!({
        "apiVersion": "kustomize.toolkit.fluxcd.io/v1",
        "kind": "Kustomization",
        "metadata": {"namespace": "flux-system", "name": name},
        "spec": {"interval": "1h", "path": name, "prune": true, "sourceRef": source},
    })
}

/// The folders `old` and `new`. Each Kustomization has a namespace and a release, and `None` removes it.
fn generate(count: usize, change: impl Fn(usize) -> Option<Change>) -> Scratch {
    let scratch = Scratch::create();
    for side in ["old", "new"] {
        let write = |file: &str, object: Value| {
            scratch.write(&format!("{side}/{file}.yaml"), object.to_string())
        };
        write("root", kustomization("cluster"));
        write("cluster/charts", helm_repository());
        for number in 0..count {
            let Some(change) = (if side == "old" { Some(Change::Nothing) } else { change(number) })
            else {
                continue;
            };
            let name = format!("app-{number}");
            write(&format!("cluster/{name}"), kustomization(&name));
            write(
                &format!("{name}/namespace"),
                json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}),
            );
            let release = HelmRelease::new(&name, "app").chart("app", "1.0.0");
            let release = release.values(values(20 + usize::from(change == Change::Values)));
            let interval = if change == Change::Line { "1h" } else { "10m" };
            write(&format!("{name}/release"), release.spec("interval", interval).build());
        }
    }
    scratch
}

/// Its time, and its own peak memory.
fn preview(sides: &Scratch, flag: &str, ending: &str) -> (Duration, f64) {
    let (mut command, report) = (Command::new(HELMFENCE), sides.path().join("report"));
    command
        .args(["preview", "cluster", "--old", "old", "--new", "new"])
        .args(flag.split_whitespace());
    command.current_dir(sides.path()).env("PATH", tool("flux").parent().unwrap());
    command
        .env("XDG_CACHE_HOME", sides.path().join("cache"))
        .stdout(fs::File::create(&report).unwrap());
    let (began, mut child, mut peak) = (Instant::now(), command.spawn().unwrap(), 0.0);
    while child.try_wait().unwrap().is_none() {
        peak = peak_memory(child.id()).unwrap_or(peak);
        std::thread::sleep(Duration::from_millis(2));
    }
    let (time, report) = (began.elapsed(), fs::read_to_string(report).unwrap());
    assert!(report.trim_end().ends_with(ending), "{report:.2000}");
    (time, peak)
}

/// Both sides of each release, as many at a time as there are cores.
fn templates(sides: &Path) -> Duration {
    let chart =
        fs::read_dir(sides.join("cache/helmfence/charts")).unwrap().next().unwrap().unwrap().path();
    fs::write(sides.join("values.json"), values(20).to_string()).unwrap();
    let (began, cores) = (Instant::now(), std::thread::available_parallelism().unwrap().get());
    let template = || {
        let mut helm = Command::new(tool("helm"));
        helm.args([
            "template",
            "--no-hooks",
            "--skip-schema-validation",
            "--values=values.json",
            "app",
        ]);
        assert!(helm.arg(&chart).current_dir(sides).output().unwrap().status.success());
    };
    std::thread::scope(|scope| {
        for core in 0..cores {
            scope.spawn(move || (core..UPGRADES * 2).step_by(cores).for_each(|_| template()));
        }
    });
    began.elapsed()
}

/// One side after the other, as a script would.
fn recursive_build(sides: &Path) -> Duration {
    let began = Instant::now();
    for side in ["old", "new"] {
        let mut flux = Command::new(tool("flux"));
        flux.args([
            "build",
            "kustomization",
            "cluster",
            "--dry-run",
            "--recursive",
            "--path=cluster",
        ])
        .args([
            "--kustomization-file=root.yaml",
            "--local-sources=GitRepository/flux-system/flux-system=.",
        ]);
        assert!(
            flux.current_dir(sides.join(side)).stdout(Stdio::null()).status().unwrap().success()
        );
    }
    began.elapsed()
}
