//! Renders releases with `helm template`, as helm-controller would install or upgrade them.

pub mod api_versions;
mod cache;
mod package;
mod tags;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use futures::{StreamExt, TryStreamExt, stream};
use helmfence_core::preview::charts::{Chart, Contents, Install, Remote, Unrendered};
use helmfence_core::preview::resource::text;
use helmfence_core::preview::templates::{self, Edit};
use helmfence_core::preview::{complaint, hooks};
use package::{Dependency, Package};
use serde_json::{Value, json};
use tokio::process::Command;

use super::files::{below, files_in, private_folder, write};
use super::flux::{Flux, Job, Output};
use super::program;
use super::render::Renderer;
use super::render::folder_charts::{ChartFiles, FolderCharts};
use crate::prelude::*;

const FETCHED_AT_ONCE: usize = 8;

type Rendered = Result<Contents, Unrendered>;

pub struct Helm<'a> {
    policy: &'a Policy,
    kube_version: &'a str,
    given_api_versions: &'a [String],
    api_versions: BTreeSet<String>,
    /// A range is resolved once, so both sides get the same version.
    fetched: HashMap<Remote, Result<PathBuf, String>>,
    packages: HashMap<Chart, Result<Package, String>>,
    /// What `lookup` finds of each install.
    installed: HashMap<Install, Vec<Value>>,
}

impl<'a> Helm<'a> {
    pub fn new(
        policy: &'a Policy,
        kube_version: &'a str,
        given_api_versions: &'a [String],
    ) -> Self {
        let (api_versions, fetched, packages, installed) = Default::default();
        Self {
            policy,
            kube_version,
            given_api_versions,
            api_versions,
            fetched,
            packages,
            installed,
        }
    }

    /// Whether a chart in Git has a HelmRelease or a Kustomization in its own files. It fetches nothing.
    pub fn mentions_flux(chart: &Chart, folders: &FolderCharts) -> bool {
        let Chart::Folder(digest) = chart else { return false };
        folders.0.get(digest).is_some_and(|chart| package::mentions_flux(&chart.files))
    }

    /// The same of any charts, with their dependencies. `None` for one that could not be fetched.
    pub async fn fetch_and_search(
        &mut self,
        charts: Vec<Chart>,
        folders: &FolderCharts,
    ) -> Result<Vec<(Chart, Option<bool>)>> {
        self.package(charts.iter(), folders).await?;
        let search = |chart: Chart| {
            let package = self.packages.get(&chart).and_then(|it| it.as_ref().ok());
            let mentions_flux = package.map(Package::mentions_flux);
            (chart, mentions_flux)
        };
        Ok(charts.into_iter().map(search).collect())
    }

    pub async fn render(
        &mut self,
        installs: HashSet<Install>,
        repository: &Renderer<'_>,
    ) -> Result<Vec<(Install, Rendered)>> {
        self.package(installs.iter().map(|it| &it.chart), &repository.charts).await?;
        if self.api_versions.is_empty() {
            self.api_versions = api_versions::all(self.given_api_versions, repository.inputs())?;
        }
        // An upgrade that looks something up has to wait for what it upgrades.
        let (later, first): (Vec<_>, Vec<_>) = installs.into_iter().partition(|install| {
            let package = self.packages.get(&install.chart).and_then(|it| it.as_ref().ok());
            install.previous.is_some() && package.is_some_and(|it| it.calls_lookup)
        });
        // One more than there are cores, since each waits for its turn to be read.
        let at_once = std::thread::available_parallelism().map_or(1, usize::from) + 1;
        let mut all = Vec::new();
        for batch in [first, later] {
            let render = async |it: Install| self.contents(&it).await.map(|done| (it, done));
            let batch = stream::iter(batch).map(render).buffer_unordered(at_once);
            for (install, (contents, documents)) in batch.try_collect::<Vec<_>>().await? {
                if install.previous.is_none() {
                    self.installed.insert(install.clone(), documents);
                }
                all.push((install, contents));
            }
        }
        Ok(all)
    }

    /// Fetches the charts and their dependencies, all at once.
    async fn package(
        &mut self,
        charts: impl Iterator<Item = &Chart>,
        folders: &FolderCharts,
    ) -> Result<()> {
        let charts = Vec::from_iter(charts.filter(|it| !self.packages.contains_key(it)).unique());
        let folder = |digest| folders.0.get(digest).context("a chart's files are missing");
        let mut remotes = HashSet::new();
        for chart in &charts {
            match chart {
                Chart::Remote(remote) => _ = remotes.insert(remote.clone()),
                Chart::Folder(digest) => {
                    for dependency in
                        package::missing_dependencies(folder(digest)?)?.into_iter().flatten()
                    {
                        if let Dependency::Remote(remote) = dependency {
                            remotes.insert(remote);
                        }
                    }
                }
                Chart::OutOfReach { .. } => {}
            }
        }
        remotes.retain(|it| !self.fetched.contains_key(it));
        let fetch = async |it: Remote| cache::fetch(&it).await.map(|folder| (it, folder));
        let fetched = stream::iter(remotes).map(fetch).buffer_unordered(FETCHED_AT_ONCE);
        self.fetched.extend(fetched.try_collect::<Vec<_>>().await?);
        for chart in charts {
            let package = match chart {
                Chart::OutOfReach { why, .. } => Err(why.clone()),
                Chart::Folder(digest) => self.with_dependencies(folder(digest)?)?,
                Chart::Remote(remote) => match self.folder_of(remote)? {
                    Ok(folder) => Ok(Package::fetched(folder)?),
                    Err(why) => Err(format!("it could not be fetched, because {why}")),
                },
            };
            self.packages.insert(chart.clone(), package);
        }
        Ok(())
    }

    fn folder_of(&self, remote: &Remote) -> Result<&Result<PathBuf, String>> {
        self.fetched.get(remote).context("a chart was not fetched")
    }

    fn with_dependencies(&self, chart: &ChartFiles) -> Result<Result<Package, String>> {
        let missing = match package::missing_dependencies(chart)? {
            Ok(missing) => missing,
            Err(why) => return Ok(Err(why)),
        };
        let mut added = Vec::new();
        for dependency in missing {
            added.push(match dependency {
                Dependency::Local(path) => below(&chart.files, &path),
                Dependency::Remote(remote) => match self.folder_of(&remote)? {
                    Ok(folder) => files_in(folder)?,
                    Err(why) => {
                        return Ok(Err(format!(
                            "a dependency could not be fetched, because {why}"
                        )));
                    }
                },
            });
        }
        Ok(Ok(Package::in_git(chart, added)))
    }

    /// With the documents that a later `lookup` may find.
    async fn contents(&self, install: &Install) -> Result<(Rendered, Vec<Value>)> {
        let failure = |why| Ok((Err(why), Vec::new()));
        let package = self.packages.get(&install.chart).context("a chart was not packaged")?;
        let (package, values) = match (package, &install.values) {
            (Ok(package), Ok(values)) => (package, values.merged.to_string()),
            (Err(why), _) | (_, Err(why)) => return failure(Unrendered::Other(why.clone())),
        };
        let edit = install.previous.is_some().then_some(Edit::Upgrade);
        let mut output = self.template(install, package, &values, edit).await?;
        let (mut is_without_lookups, mut incomplete_secret) = (package.has_archive(), None);
        if let Err(stderr) = &output
            && edit.is_some()
            && (package.calls_lookup || package.has_archive())
        {
            is_without_lookups = true;
            incomplete_secret = self.secret_named_in(stderr, install);
            output = self.template(install, package, &values, Some(Edit::NotAnInstall)).await?;
        }
        let manifest = match output {
            Ok(manifest) => manifest,
            Err(stderr) => {
                let why = complaint::explain_helm(&stderr, |name| package.has_file(name));
                return failure(match complaint::is_about_a_template(&stderr) {
                    true => Unrendered::Template(why),
                    false => Unrendered::Other(why),
                });
            }
        };
        let documents = match post_render(&manifest, install).await? {
            Ok(documents) => documents,
            Err(why) => return failure(Unrendered::Other(why)),
        };
        let answered = documents.iter().filter(|it| templates::is_answered(it)).cloned().collect();
        let contents = install.read(documents, self.policy).map(|contents| Contents {
            looks_up: package.looks_up_more_than_secrets(),
            has_claim_template: package.has_claim_template(),
            has_crd_files: package.has_crd_files(),
            is_without_lookups,
            incomplete_secret,
            ..contents
        });
        Ok((contents.map_err(Unrendered::Other), answered))
    }

    /// The manifest, or else Helm's own message, which may quote values.
    async fn template(
        &self,
        install: &Install,
        package: &Package,
        values: &str,
        edit: Option<Edit>,
    ) -> Result<Result<String, String>> {
        let is_upgrade = edit == Some(Edit::Upgrade);
        let previous = install.previous.as_ref().filter(|_| is_upgrade && package.calls_lookup);
        let answers = previous.map(|it| templates::lookup_answers(it, self.installed_by(it)));
        let scratch = private_folder()?;
        let folder = package.lay_out(&install.values_files, edit, answers, scratch.path())?;
        let mut helm = Command::new("helm");
        helm.args(["template", "--skip-tests", "--skip-schema-validation", "--values=-"])
            .args(is_upgrade.then_some("--is-upgrade"))
            .arg(format!("--kube-version={}", self.kube_version))
            .args(self.api_versions.iter().map(|it| format!("--api-versions={it}")))
            .args([&format!("--namespace={}", install.namespace), "--", &install.name])
            .arg(folder);
        program::run(&mut helm, &helmfence_core::text::clean_json(values)).await
    }

    fn installed_by(&self, install: &Install) -> &[Value] {
        self.installed.get(install).map_or(&[], Vec::as_slice)
    }

    /// The release's own Secret, if a failed upgrade complains about that.
    fn secret_named_in(&self, stderr: &str, upgrade: &Install) -> Option<String> {
        let documents = self.installed_by(upgrade.previous.as_ref()?).iter();
        let mut names =
            documents.filter(|it| it["kind"] == "Secret").map(|it| text(&it["metadata"]["name"]));
        let name = names.find(|name| stderr.contains(&format!("\"{name}\"")))?;
        Some(format!("{}/{name}", upgrade.namespace))
    }
}

/// A post-renderer is a kustomize build, which the flux CLI can run. Hooks stay out of it: several may
/// have one name.
async fn post_render(manifest: &str, install: &Install) -> Result<Output> {
    let (hooks, mut objects): (Vec<_>, Vec<_>) = match program::documents(manifest) {
        Ok(documents) => documents.into_iter().partition(hooks::is_hook),
        failure => return Ok(failure),
    };
    for patches in &install.patches {
        let scratch = private_folder()?;
        objects = match patched(&objects, patches, scratch.path()).await? {
            Ok(objects) => objects,
            Err(why) => return Ok(Err(format!("a post-renderer fails, because {why}"))),
        };
    }
    objects.extend(hooks);
    Ok(Ok(objects))
}

async fn patched(objects: &[Value], patches: &Value, scratch: &Path) -> Result<Output> {
    let root = scratch.join("rendered");
    let documents = objects.iter().map(|it| format!("---\n{it}\n"));
    write(&root.join("all.yaml"), String::from_iter(documents))?;
    let (path, spec) = (PathBuf::new(), json!({"patches": patches}));
    let job = Job { root, path, spec, needs_own_run: true, is_strict: false };
    Flux { scratch, stand_ins: &Default::default() }.alone(&job).await
}
