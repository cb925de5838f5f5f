//! Renders releases with `helm template`, as helm-controller would install them.

mod cache;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use futures::{StreamExt, TryStreamExt, stream};
use helmfence_core::preview::charts::{Chart, Contents, Install, Remote, looks_up};
use helmfence_core::preview::resource::{items, text};
use helmfence_core::preview::{complaint, values};
use helmfence_core::yaml;
use serde_json::{Map, Value, json};
use tokio::process::Command;

use super::files::{Files, files_in, private_folder, within, write};
use super::flux::{Flux, Job, Output};
use super::program;
use super::render::Renderer;
use super::render::folder_charts::{ChartFiles, FolderCharts};
use crate::prelude::*;

const FETCHED_AT_ONCE: usize = 8;

pub struct Helm<'a> {
    policy: &'a Policy,
    kube_version: &'a str,
    api_versions: Option<BTreeSet<String>>,
    /// A range is resolved once, so both sides get the same version.
    fetched: HashMap<Remote, Result<PathBuf, String>>,
}

impl<'a> Helm<'a> {
    pub fn new(policy: &'a Policy, kube_version: &'a str) -> Self {
        Self { policy, kube_version, api_versions: None, fetched: HashMap::new() }
    }

    pub async fn render(
        &mut self,
        installs: HashSet<Install>,
        repository: &Renderer<'_>,
    ) -> Result<Vec<(Install, Result<Contents, String>)>> {
        let remotes = installs.iter().filter_map(|it| match &it.chart {
            Chart::Remote(remote) if !self.fetched.contains_key(remote) => Some(remote),
            _ => None,
        });
        let fetch = async |it: &Remote| cache::fetch(it).await.map(|folder| (it.clone(), folder));
        let fetched = stream::iter(remotes.unique()).map(fetch).buffer_unordered(FETCHED_AT_ONCE);
        let fetched: Vec<_> = fetched.try_collect().await?;
        self.fetched.extend(fetched);
        if self.api_versions.is_none() {
            self.api_versions = Some(api_versions(repository.inputs())?);
        }

        let render = async |it: Install| {
            self.contents(&it, &repository.charts).await.map(|contents| (it, contents))
        };
        // One more than there are cores, since each waits for its turn to be read.
        let at_once = std::thread::available_parallelism().map_or(1, usize::from) + 1;
        stream::iter(installs).map(render).buffer_unordered(at_once).try_collect().await
    }

    async fn contents(
        &self,
        install: &Install,
        folders: &FolderCharts,
    ) -> Result<Result<Contents, String>> {
        let (chart, cached) = match &install.chart {
            Chart::OutOfReach { why, .. } => return Ok(Err(why.clone())),
            Chart::Folder(digest) => {
                (folders.0.get(digest).context("a chart's files are missing")?.clone(), None)
            }
            Chart::Remote(remote) => {
                match self.fetched.get(remote).context("a chart was not fetched")? {
                    Ok(folder) => (
                        ChartFiles { files: files_in(folder)?, path: PathBuf::new() },
                        Some(folder),
                    ),
                    Err(why) => return Ok(Err(format!("it could not be fetched, because {why}"))),
                }
            }
        };
        let values = match &install.values {
            Ok(values) => helmfence_core::text::clean_json(&values.merged.to_string()).into_owned(),
            Err(why) => return Ok(Err(why.clone())),
        };
        let scratch = private_folder()?;
        let folder = match cached.filter(|_| install.values_files.is_empty()) {
            Some(folder) => folder.clone(),
            None => copy(&chart, &install.values_files, &scratch.path().join("source"))?,
        };

        let mut helm = Command::new("helm");
        helm.args(["template", "--no-hooks", "--skip-schema-validation", "--values=-"])
            .args(cached.is_none().then_some("--dependency-update"))
            .arg(format!("--kube-version={}", self.kube_version))
            .args(self.api_versions.iter().flatten().map(|it| format!("--api-versions={it}")))
            .args([&format!("--namespace={}", install.namespace), "--", &install.name])
            .arg(folder)
            .env("HELM_REPOSITORY_CACHE", scratch.path().join("indexes"));
        let has_file = |name: &str| chart.files.contains_key(&chart.path.join(name));
        let documents = match program::run(&mut helm, &values).await? {
            // What comes before the first document is about dependencies.
            Ok(output) => {
                post_render(
                    output.split_once("---\n").unwrap_or_default().1,
                    install,
                    scratch.path(),
                )
                .await?
            }
            Err(stderr) => Err(complaint::explain_helm(&stderr, has_file)),
        };

        let mut templates =
            chart.files.iter().filter(|(name, _)| name.iter().any(|it| it == "templates"));
        let looks_up = templates.any(|(_, file)| file.text().is_ok_and(looks_up));
        let objects = documents.and_then(|it| install.read(it, self.policy));
        Ok(objects.map(|objects| Contents { objects, looks_up }))
    }
}

/// Gives the chart's place in the copy. As in Flux, `values_files` replace its `values.yaml`.
fn copy(chart: &ChartFiles, values_files: &[String], root: &Path) -> Result<PathBuf> {
    for (name, file) in &chart.files {
        write(&root.join(name), file.contents()?)?;
    }
    let (folder, mut merged) = (root.join(&chart.path), json!({}));
    for file in values_files.iter().filter_map(|name| chart.files.get(&within(name))) {
        let read = yaml::parse_as_helm_does::<Map<_, _>>(file.text()?);
        values::merge(&mut merged, &read.ok().flatten().unwrap_or_default().into());
    }
    if !values_files.is_empty() && folder.is_dir() {
        write(&folder.join("values.yaml"), merged.to_string())?;
    }
    Ok(folder)
}

/// A post-renderer is a kustomize build, which the flux CLI can run.
async fn post_render(manifest: &str, install: &Install, scratch: &Path) -> Result<Output> {
    let mut documents = program::documents(manifest);
    for patches in &install.patches {
        let Ok(objects) = &documents else { break };
        let root = scratch.join("rendered");
        write(
            &root.join("all.yaml"),
            String::from_iter(objects.iter().map(|it| format!("---\n{it}\n"))),
        )?;
        let (path, spec) = (PathBuf::new(), json!({"patches": patches}));
        let job = Job { root, path, spec, needs_own_run: true, is_strict: false };
        let output = Flux { scratch, stand_ins: &Default::default() }.alone(&job).await?;
        documents = output.map_err(|why| format!("a post-renderer fails, because {why}"));
    }
    Ok(documents)
}

/// What the repository's CRDs add to `.Capabilities.APIVersions`.
fn api_versions<'a>(inputs: impl Iterator<Item = &'a Files>) -> Result<BTreeSet<String>> {
    let mut versions = BTreeSet::new();
    for file in inputs.flat_map(Files::values).unique_by(|it| std::rc::Rc::as_ptr(it)) {
        let all = file.text()?;
        let documents = all.split("\n---").filter(|it| it.contains("CustomResourceDefinition"));
        for crd in documents.filter_map(|it| yaml::parse::<Value>(it).ok()?) {
            let spec = &crd["spec"];
            for version in items(&spec["versions"]).iter().filter(|it| it["served"] != false) {
                let version = format!("{}/{}", text(&spec["group"]), text(&version["name"]));
                versions.extend([format!("{version}/{}", text(&spec["names"]["kind"])), version]);
            }
        }
    }
    // Helm reads the flag as CSV.
    versions.retain(|it| it.chars().all(|c| c.is_ascii_alphanumeric() || "./-".contains(c)));
    Ok(versions)
}
