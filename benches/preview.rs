//! What `preview` costs beside the flux CLI's own recursive build, and how that grows.

mod common;

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use common::{ABOUT_TEN, HELMFENCE, percentile, row, scaled, values};
use helmfence_harness::{HelmRelease, Scratch, tool};
use serde_json::{Value, json};

const ROUNDS: usize = 5;

fn main() {
    let few = scaled(100);
    let mut flat = Duration::ZERO;
    for (shape, parents) in [("all under the root", 0), ("under 10 parents", 10)] {
        eprintln!("preview: {few} Kustomizations, {shape}");
        let sides = generate(few, parents);
        let round = |_| (preview(sides.path()), recursive_build(sides.path()));
        let (results, baselines): (Vec<_>, Vec<_>) = (0..ROUNDS).map(round).unzip();
        let [result, baseline] = [results, baselines].map(|times| percentile(&times, 0.5));
        let ratio = result.div_duration_f64(baseline);
        row(
            format!("Preview {few} Kustomizations, {shape}"),
            format!("{result:.1?}, {ratio:.2} times"),
            format!("{baseline:.1?} for `flux build --recursive` of both sides"),
            "1.5 times at most",
            ratio <= 1.5,
        );
        flat = if parents == 0 { result } else { flat };
    }
    eprintln!("preview: {} Kustomizations", few * 10);
    let sides = generate(few * 10, 0);
    let result = percentile(&[(); 3].map(|()| preview(sides.path())), 0.5);
    let ratio = result.div_duration_f64(flat);
    row(
        format!("Preview {} Kustomizations, all under the root", few * 10),
        format!("{result:.1?}, {ratio:.1} times"),
        format!("{flat:.1?} for {few}"),
        "about 10 times at most",
        ratio <= ABOUT_TEN,
    );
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

/// The folders `old` and `new`. Each leaf has a namespace and a release, and `new` lacks one release.
fn generate(count: usize, parents: usize) -> Scratch {
    let scratch = Scratch::create();
    for side in ["old", "new"] {
        let write = |folder: &str, file: &str, object: Value| {
            let folder = scratch.path().join(side).join(folder);
            fs::create_dir_all(&folder).unwrap();
            fs::write(folder.join(format!("{file}.yaml")), object.to_string()).unwrap();
        };
        write("", "root", kustomization("cluster"));
        for number in 0..count {
            let name = format!("app-{number}");
            let parent = number.checked_rem(parents).filter(|_| number >= parents);
            write(
                &parent.map_or("cluster".into(), |it| format!("app-{it}")),
                &name,
                kustomization(&name),
            );
            write(
                &name,
                "namespace",
                json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}),
            );
            if side == "old" || number > 0 {
                write(&name, "release", HelmRelease::new(&name, "app").values(values(20)).build());
            }
        }
    }
    scratch
}

fn preview(sides: &Path) -> Duration {
    let mut command = Command::new(HELMFENCE);
    command.args(["preview", "cluster", "--old", "old", "--new", "new"]).current_dir(sides);
    let began = Instant::now();
    let output = command.env("PATH", tool("flux").parent().unwrap()).output().unwrap();
    assert!(output.stdout.ends_with(b"Found 1 uninstall.\n"), "{output:?}");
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
