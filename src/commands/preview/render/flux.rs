//! Runs `flux build kustomization --dry-run`.
//!
//! Starting the flux CLI takes far longer than a small build, so many Kustomizations are built in one
//! run: as the children of a made-up parent, with `--recursive`. A patch hides their own children from
//! that recursion, which would not know their sources or variables. Where that patch could change the
//! result, a Kustomization that turns out to have children is built again alone.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use helmfence_core::kind::KUSTOMIZE_GROUP;
use helmfence_core::preview::complaint;
use helmfence_core::preview::resource::{items, text};
use helmfence_core::preview::variables::StandIns;
use serde_json::{Value, json};

use crate::commands::preview::render::at;
use crate::prelude::*;

/// kustomize takes quadratic time over the made-up parent's children.
const MOST_AT_ONCE: usize = 100;
/// Two runs cost as much as one that has to be repeated for a parent.
const FEWEST_AT_ONCE: usize = 3;
const TIMEOUT: Duration = Duration::from_secs(300);
const NAMESPACE: &str = "preview";
const HIDDEN: &str = "hidden.helmfence.dev/v1";

pub struct Job {
    /// The folder of its source's files.
    pub root: PathBuf,
    /// From there.
    pub path: PathBuf,
    pub spec: Value,
    /// See [`Artifact::selects_late`](super::artifact::Artifact::selects_late).
    pub selects_late: bool,
}

/// The documents of a build, or why there are none.
pub type Output = Result<Vec<Value>, String>;

pub struct Flux<'a> {
    pub scratch: &'a Path,
    pub stand_ins: &'a StandIns,
}

impl Flux<'_> {
    /// Hands each job's place and output to `done`. Builds that share files must not overlap, so they
    /// run one after another.
    pub async fn build(&self, jobs: &[Job], mut done: impl FnMut(usize, Output)) -> Result<()> {
        let jobs = Vec::from_iter(jobs.iter().enumerate());
        let mut pending = Vec::from_iter(jobs.chunks(MOST_AT_ONCE));
        while let Some(batch) = pending.pop() {
            if batch.len() < FEWEST_AT_ONCE {
                for (place, job) in batch {
                    done(*place, self.alone(job).await?);
                }
            } else if let Some(outputs) = self.together(batch).await? {
                for (entry, documents) in batch.chunks(1).zip(outputs) {
                    let (place, job) = entry[0];
                    match job.selects_late && documents.iter().any(is_hidden) {
                        true => pending.push(entry),
                        false => done(place, Ok(documents.into_iter().map(unhide).collect())),
                    }
                }
            } else {
                // One failure fails the run, so halving finds it.
                pending.extend(batch.chunks(batch.len().div_ceil(2)));
            }
        }
        Ok(())
    }

    async fn alone(&self, job: &Job) -> Result<Output> {
        let output = self.run(&job.spec, &job.root.join(&job.path), &[]).await?;
        Ok(output.map_err(|stderr| complaint::explain(&stderr, &job.root)))
    }

    async fn together(&self, batch: &[(usize, &Job)]) -> Result<Option<Vec<Vec<Value>>>> {
        let hide = json!({
            "target": {"group": KUSTOMIZE_GROUP, "kind": Kind::Kustomization},
            "patch": json!([{"op": "replace", "path": "/apiVersion", "value": HIDDEN}]).to_string(),
        });
        let child = |(number, (_, job)): (usize, &(usize, &Job))| {
            let mut spec = job.spec.clone();
            spec["patches"] = items(&spec["patches"]).iter().chain([&hide]).cloned().collect();
            spec["sourceRef"] = json!({"kind": "GitRepository", "name": "files"});
            let path = job.root.strip_prefix(self.scratch).unwrap_or(&job.root).join(&job.path);
            spec["path"] = path.to_string_lossy().into();
            format!("---\n{}\n", manifest(&format!("child-{number}"), &spec))
        };
        let parent = self.scratch.join("parent");
        let children = String::from_iter(batch.iter().enumerate().map(child));
        fs::create_dir_all(&parent)
            .and_then(|()| fs::write(parent.join("children.yaml"), children))
            .map_err(at(&parent))?;
        let recursive =
            ["--recursive", &format!("--local-sources=GitRepository/{NAMESPACE}/files=.")];
        let Ok(documents) = self.run(&json!({}), &parent, &recursive).await? else {
            return Ok(None);
        };
        let (label, mut outputs) =
            (format!("{KUSTOMIZE_GROUP}/name"), vec![Vec::new(); batch.len()]);
        for document in documents.into_iter().skip(batch.len()) {
            let number = text(&document["metadata"]["labels"][&label]).strip_prefix("child-");
            // `commonMetadata` can overwrite the label.
            let Some(output) = number.and_then(|it| outputs.get_mut(it.parse::<usize>().ok()?))
            else {
                return Ok(None);
            };
            output.push(document);
        }
        Ok(Some(outputs))
    }

    /// A failure is the CLI's own message, which may quote Secrets.
    async fn run(&self, spec: &Value, folder: &Path, flags: &[&str]) -> Result<Output> {
        let file = self.scratch.join("kustomization.json");
        fs::write(&file, manifest("top", spec)).map_err(at(&file))?;
        let mut flux = tokio::process::Command::new("flux");
        flux.args(["build", "kustomization", "top", "--dry-run", "--namespace", NAMESPACE])
            .args(flags)
            .arg("--kustomization-file")
            .arg(file)
            .arg("--path")
            .arg(folder)
            .current_dir(self.scratch)
            .env("GIT_TERMINAL_PROMPT", "0")
            .stdin(Stdio::null())
            .kill_on_drop(true);
        let output = tokio::time::timeout(TIMEOUT, flux.output()).await;
        let output = output.map_err(|_| {
            bad_input(format!("the flux CLI did not finish a build in {TIMEOUT:?}"))
        })?;
        let output = output.map_err(|error| match error.kind() {
            ErrorKind::NotFound => {
                bad_input("the flux CLI is not on PATH; preview renders with it")
            }
            _ => bad_input(format!("cannot run the flux CLI: {error}")),
        })?;
        if !output.status.success() {
            return Ok(Err(String::from_utf8_lossy(&output.stderr).into_owned()));
        }
        Ok(documents(&self.stand_ins.restore(&String::from_utf8_lossy(&output.stdout))))
    }
}

fn is_hidden(document: &Value) -> bool {
    document["apiVersion"] == HIDDEN
}

fn unhide(mut document: Value) -> Value {
    if is_hidden(&document) {
        document["apiVersion"] = Kind::Kustomization.api_version().into();
    }
    document
}

/// The name plays no part in a build, except in the labels, which are set again afterwards.
fn manifest(name: &str, spec: &Value) -> String {
    let manifest = json!({
        "apiVersion": Kind::Kustomization.api_version(),
        "kind": Kind::Kustomization,
        "metadata": {"namespace": NAMESPACE, "name": name},
        "spec": spec,
    });
    helmfence_core::text::clean_json(&manifest.to_string()).into_owned()
}

/// One at a time, so that the reader's limits count for each object and not for a whole cluster.
fn documents(output: &str) -> Output {
    let read = |text| {
        helmfence_core::yaml::parse(text).map_err(|error| format!("yaml: {error}")).transpose()
    };
    output.split_inclusive("\n---\n").filter_map(read).collect()
}
