//! Runs `flux build kustomization --dry-run`.
//!
//! Starting the flux CLI takes far longer than a small build, so many Kustomizations are built in one
//! run: as the children of a made-up parent, with `--recursive`. A patch hides their own children from
//! that recursion, which would not know their sources or variables. Where that patch could change the
//! result, a Kustomization is built alone.

use std::path::{Path, PathBuf};

use helmfence_core::kind::KUSTOMIZE_GROUP;
use helmfence_core::preview::complaint;
use helmfence_core::preview::resource::{items, text};
use helmfence_core::preview::variables::StandIns;
use serde_json::{Value, json};

use super::files::write;
use super::program;
use crate::prelude::*;

/// kustomize takes quadratic time over the made-up parent's children.
const MOST_AT_ONCE: usize = 100;
const NAMESPACE: &str = "preview";
const HIDDEN: &str = "hidden.helmfence.dev/v1";

pub struct Job {
    /// The folder of its source's files.
    pub root: PathBuf,
    /// From there.
    pub path: PathBuf,
    pub spec: Value,
    /// Its build may go by the API group of a child, after the patch that hides that.
    pub needs_own_run: bool,
    /// A variable that has no value fails it.
    pub is_strict: bool,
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
        let (single, others): (Vec<_>, Vec<_>) =
            jobs.iter().enumerate().partition(|(_, it)| it.needs_own_run || it.is_strict);
        let mut pending = Vec::from_iter(single.chunks(1).chain(others.chunks(MOST_AT_ONCE)));
        while let Some(batch) = pending.pop() {
            if let [(place, job)] = batch {
                done(*place, self.alone(job).await?);
            } else if let Some(outputs) = self.together(batch).await? {
                for ((place, _), documents) in batch.iter().zip(outputs) {
                    done(*place, Ok(documents.into_iter().map(unhide).collect()));
                }
            } else {
                // One failure fails the run, so halving finds it.
                pending.extend(batch.chunks(batch.len().div_ceil(2)));
            }
        }
        Ok(())
    }

    pub async fn alone(&self, job: &Job) -> Result<Output> {
        let flags = Vec::from_iter(job.is_strict.then_some("--strict-substitute"));
        let output = self.run(&job.spec, &job.root.join(&job.path), &flags).await?;
        Ok(output.map_err(|stderr| complaint::explain(&stderr, &job.root)).flatten())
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
        write(&parent.join("children.yaml"), children)?;
        let recursive =
            ["--recursive", &format!("--local-sources=GitRepository/{NAMESPACE}/files=.")];
        let Ok(Ok(documents)) = self.run(&json!({}), &parent, &recursive).await? else {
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
    async fn run(
        &self,
        spec: &Value,
        folder: &Path,
        flags: &[&str],
    ) -> Result<Result<Output, String>> {
        let file = self.scratch.join("kustomization.json");
        write(&file, manifest("top", spec))?;
        let mut flux = tokio::process::Command::new("flux");
        flux.args(["build", "kustomization", "top", "--dry-run", "--namespace", NAMESPACE])
            .args(flags)
            .arg("--kustomization-file")
            .arg(file)
            .arg("--path")
            .arg(folder)
            .current_dir(self.scratch);
        let output = program::run(&mut flux, "").await?;
        Ok(output.map(|it| program::documents(&self.stand_ins.restore(&it))))
    }
}

fn unhide(mut document: Value) -> Value {
    if document["apiVersion"] == HIDDEN {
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
