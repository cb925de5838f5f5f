//! A chart with all its dependencies, as source-controller would package it.

use std::path::{Path, PathBuf};

use helmfence_core::preview::charts::{self, Chart, Remote};
use helmfence_core::preview::resource::text;
use helmfence_core::preview::templates::{self, Edit};
use helmfence_core::preview::{nested, values};
use helmfence_core::yaml;
use serde_json::{Map, json};

use crate::commands::preview::files::{Files, below, files_in, within, write};
use crate::commands::preview::render::folder_charts::{ChartFiles, dependencies, read_yaml};
use crate::prelude::*;

pub struct Package {
    /// From the chart's top.
    files: Files,
    /// Where `valuesFiles` are.
    source: Files,
    /// A folder that has exactly these files.
    on_disk: Option<PathBuf>,
    pub calls_lookup: bool,
}

/// A dependency that a chart in Git does not have in its folder `charts`.
pub enum Dependency {
    Local(PathBuf),
    Remote(Remote),
}

impl Package {
    pub fn fetched(folder: &Path) -> Result<Self> {
        let files = files_in(folder)?;
        Ok(Self::new(files.clone(), files, Some(folder.to_owned())))
    }

    /// `added` are the files of its [missing](missing_dependencies) dependencies.
    pub fn in_git(chart: &ChartFiles, added: Vec<Files>) -> Self {
        let mut files = below(&chart.files, &chart.path);
        for (number, dependency) in added.into_iter().enumerate() {
            let folder = PathBuf::from(format!("charts/dependency-{number}"));
            files.extend(dependency.into_iter().map(|(name, file)| (folder.join(name), file)));
        }
        Self::new(files, chart.files.clone(), None)
    }

    fn new(files: Files, source: Files, on_disk: Option<PathBuf>) -> Self {
        let calls_lookup = templates_in(&files).any(|(_, text)| templates::calls_lookup(text));
        Self { files, source, on_disk, calls_lookup }
    }

    pub fn has_file(&self, name: &str) -> bool {
        self.files.contains_key(Path::new(name))
    }

    pub fn looks_up_more_than_secrets(&self) -> bool {
        self.calls_lookup && templates_in(&self.files).any(|(_, text)| charts::looks_up(text))
    }

    /// Nothing is known of the templates of a dependency that is an archive.
    pub fn has_archive(&self) -> bool {
        self.files.keys().any(|name| name.extension().is_some_and(|it| it == "tgz"))
    }

    pub fn has_claim_template(&self) -> bool {
        let has_one = |text: &str| {
            ["PersistentVolumeClaim", "volumeClaimTemplates", "storageClass"]
                .iter()
                .any(|word| text.contains(word))
        };
        self.has_archive() || templates_in(&self.files).any(|(_, text)| has_one(text))
    }

    pub fn has_crd_files(&self) -> bool {
        let is_manifest = |name: &Path| {
            name.extension().is_some_and(|it| it == "yaml" || it == "yml" || it == "json")
        };
        self.files.keys().any(|name| {
            is_manifest(name)
                && !is_template(name)
                && name.parent().is_some_and(|it| it.ends_with("crds"))
        })
    }

    pub fn mentions_flux(&self) -> bool {
        mentions_flux(&self.files)
    }

    /// Gives a folder that has the chart. As in Flux, `values_files` replace its `values.yaml`.
    pub fn lay_out(
        &self,
        values_files: &[String],
        edit: Option<Edit>,
        answers: Option<String>,
        copy: &Path,
    ) -> Result<PathBuf> {
        let mut changed =
            Vec::from_iter(answers.map(|it| (Path::new(templates::ANSWERS_FILE), it)));
        for (name, text) in templates_in(&self.files) {
            let edited = edit.map(|edit| templates::edited(text, edit));
            changed.extend(edited.filter(|it| it != text).map(|it| (name, it)));
        }
        if !values_files.is_empty() {
            changed.push((Path::new("values.yaml"), self.merged(values_files)?));
        }
        if let Some(folder) = self.on_disk.clone().filter(|_| changed.is_empty()) {
            return Ok(folder);
        }
        for (name, file) in &self.files {
            write(&copy.join(name), file.contents()?)?;
        }
        changed.into_iter().try_for_each(|(name, text)| write(&copy.join(name), text))?;
        Ok(copy.to_owned())
    }

    fn merged(&self, values_files: &[String]) -> Result<String> {
        let mut merged = json!({});
        for file in values_files.iter().filter_map(|name| self.source.get(&within(name))) {
            let read = yaml::parse_as_helm_does::<Map<_, _>>(file.text()?);
            values::merge(&mut merged, &read.ok().flatten().unwrap_or_default().into());
        }
        Ok(merged.to_string())
    }
}

/// Whether a chart of these files may install a HelmRelease or a Kustomization.
pub fn mentions_flux(files: &Files) -> bool {
    let counts = |name: &Path| is_template(name) || name.ends_with("values.yaml");
    files.iter().any(|(name, file)| counts(name) && file.text().is_ok_and(nested::mentions_flux))
}

/// An error says why one cannot be had.
pub fn missing_dependencies(chart: &ChartFiles) -> Result<Result<Vec<Dependency>, String>> {
    let vendored = below(&chart.files, &chart.path.join("charts"));
    let mut present = Vec::new();
    for name in vendored.keys() {
        let parts = Vec::from_iter(name.iter().filter_map(|it| it.to_str()));
        match parts[..] {
            [_, "Chart.yaml"] => present.push(text(&read_yaml(&vendored, name)?["name"]).into()),
            [archive] if archive.ends_with(".tgz") => present.push(name_of_archive(archive)),
            _ => {}
        }
    }
    let mut missing = Vec::new();
    let wanted = dependencies(&chart.files, &chart.path)?;
    for dependency in wanted.iter().unique_by(|it| [&it["name"], &it["version"]]) {
        let [name, version, url] =
            ["name", "version", "repository"].map(|it| text(&dependency[it]));
        if present.iter().any(|it| it == name) {
            continue;
        }
        missing.push(
            match (url.strip_prefix("file://"), charts::in_repository(url, name, version, false)) {
                (Some(path), _) => Dependency::Local(within(chart.path.join(path))),
                (None, Chart::Remote(remote)) => Dependency::Remote(remote),
                (None, _) => {
                    return Ok(Err(
                        "a dependency is missing, and has no HTTP or OCI address".into()
                    ));
                }
            },
        );
    }
    Ok(Ok(missing))
}

/// Helm calls an archive `NAME-VERSION.tgz`.
fn name_of_archive(file: &str) -> String {
    let stem = file.trim_end_matches(".tgz");
    let dash =
        stem.match_indices('-').find(|(at, _)| charts::parse_version(&stem[at + 1..]).is_some());
    dash.map_or(stem, |(at, _)| &stem[..at]).to_owned()
}

fn is_template(name: &Path) -> bool {
    name.iter().any(|it| it == "templates")
}

fn templates_in(files: &Files) -> impl Iterator<Item = (&Path, &str)> {
    let templates = files.iter().filter(|(name, _)| is_template(name));
    templates.filter_map(|(name, file)| Some((&**name, file.text().ok()?)))
}
