//! A Git checkout with a Flux repository in it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use helmfence_harness::{HelmRelease, Process, Run, Scratch, tool};
use serde_json::{Value, json};

pub const HELMFENCE: &str = env!("CARGO_BIN_EXE_helmfence");

pub struct Checkout {
    /// Holds the checkout, a home and the command's temporary folder.
    pub scratch: Scratch,
}

impl Checkout {
    pub fn empty() -> Self {
        let checkout = Self { scratch: Scratch::create() };
        fs::create_dir(checkout.root()).unwrap();
        fs::create_dir(checkout.temporary()).unwrap();
        checkout
    }

    /// With one commit, in which `cluster/` has the Kustomization `apps`, and `apps/` has `db` and `web`.
    pub async fn new() -> Self {
        let checkout = Self::empty();
        checkout.put("cluster/apps.yaml", &[kustomization("apps", json!({}))]);
        checkout.put("apps/db.yaml", &[release("db").build()]);
        checkout.put("apps/web.yaml", &[release("web").build()]);
        checkout.shell("git init -q").await.ok();
        checkout.commit().await;
        checkout
    }

    pub fn root(&self) -> PathBuf {
        self.scratch.path().join("repository")
    }

    pub fn temporary(&self) -> PathBuf {
        self.scratch.path().join("tmp")
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.root().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    pub fn put(&self, name: &str, objects: &[Value]) {
        self.write(name, String::from_iter(objects.iter().map(|it| format!("---\n{it}\n"))));
    }

    pub fn remove(&self, name: &str) {
        fs::remove_file(self.root().join(name)).unwrap();
    }

    pub async fn commit(&self) {
        let identity = "-c user.name=test -c user.email=test@example.com";
        self.shell(&format!("git add --all && git {identity} commit -qm change")).await.ok();
    }

    /// A shell in the checkout, with `helmfence` and the flux and helm CLIs, and with no cluster.
    pub fn command(&self, line: &str) -> Command {
        let programs =
            [Path::new(HELMFENCE), &tool("flux")].map(|it| it.parent().unwrap().to_owned());
        let inherited = std::env::var_os("PATH").unwrap();
        let path = programs.into_iter().chain(std::env::split_paths(&inherited));
        let mut shell = Command::new("sh");
        shell.args(["-c", line]).current_dir(self.root()).env_remove("KUBECONFIG");
        for folder in ["CACHE", "CONFIG"] {
            shell.env_remove(format!("XDG_{folder}_HOME"));
        }
        shell.env("PATH", std::env::join_paths(path).unwrap());
        shell.env("HOME", self.scratch.path()).env("TMPDIR", self.temporary());
        shell
    }

    pub async fn shell(&self, line: &str) -> Run {
        Process::run(&self.command(line), None).await
    }

    /// Compares the last commit with the working tree.
    pub async fn preview(&self, flags: &str) -> Run {
        self.shell(&format!("helmfence preview cluster --base HEAD {flags}")).await
    }

    /// The same, as `EFFECT NAME` for each finding.
    pub async fn findings(&self, flags: &str) -> String {
        let run = self.preview(&format!("-o json {flags}")).await;
        assert!(run.code < 2, "{run}");
        effects(&run)
    }
}

/// `EFFECT NAME` for each finding.
pub fn effects(run: &Run) -> String {
    let words = |it: Value| format!("{} {}", text(&it["effect"]), text(&it["name"]));
    Vec::from_iter(findings(run).into_iter().map(words)).join(", ")
}

pub fn config_map(namespace: &str, name: &str, data: Value) -> Value {
    let metadata = json!({"namespace": namespace, "name": name});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})
}

/// Its claim is `db`. From version 2, or with a second entry, it is named after the entry.
pub fn notes(version: &str) -> HelmRelease {
    release("db")
        .chart("notes", version)
        .values(json!({"persistence": {"config": {"size": "1Gi"}}}))
}

pub fn findings(run: &Run) -> Vec<Value> {
    run.json()["findings"].as_array().unwrap().clone()
}

pub fn release(name: &str) -> HelmRelease {
    HelmRelease::new("apps", name)
}

/// It applies and prunes the folder of its own name, unless `spec` says otherwise.
pub fn kustomization(name: &str, spec: Value) -> Value {
    let source = json!({"kind": "GitRepository", "name": "flux-system"});
    let mut usual =
        json!({"interval": "1h", "path": format!("./{name}"), "prune": true, "sourceRef": source});
    json_patch::merge(&mut usual, &spec);
    flux_object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", name, usual)
}

pub fn git_repository(name: &str, spec: Value) -> Value {
    flux_object("source.toolkit.fluxcd.io/v1", "GitRepository", name, spec)
}

pub fn flux_object(version: &str, kind: &str, name: &str, spec: Value) -> Value {
    let metadata = json!({"namespace": "flux-system", "name": name});
    json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec})
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Asserts the exit code, and that the output has each of these phrases.
#[track_caller]
pub fn assert_ends(run: &Run, code: i32, phrases: &[&str]) {
    let is_said = |phrase: &&str| run.stdout.contains(phrase) || run.stderr.contains(phrase);
    assert!(
        run.code == code && phrases.iter().all(is_said),
        "expected exit {code} and {phrases:?}, got {run}"
    );
}
