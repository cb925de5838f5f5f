//! The charts that are folders of a source.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use helmfence_core::preview::resource::{FolderChart, items, text};
use helmfence_core::yaml;
use serde_json::Value;

use crate::commands::preview::files::{Files, digest, under, within};
use crate::prelude::*;

/// A chart, with all else that it reads.
#[derive(Clone)]
pub struct ChartFiles {
    pub files: Files,
    pub path: PathBuf,
}

/// By their digests.
#[derive(Default)]
pub struct FolderCharts(pub HashMap<String, ChartFiles>);

impl FolderCharts {
    /// `spec` is a HelmChart's.
    pub fn add(&mut self, source: &Files, spec: &Value) -> Result<FolderChart> {
        let path = within(text(&spec["chart"]));
        let mut open =
            Vec::from_iter(items(&spec["valuesFiles"]).iter().map(|it| within(text(it))));
        open.push(path.clone());
        let (mut files, mut seen) = (Files::new(), BTreeSet::new());
        while let Some(folder) = open.pop() {
            if seen.insert(folder.clone()) {
                files.extend(under(source, &folder));
                for dependency in dependencies(source, &folder)? {
                    let local = text(&dependency["repository"]).strip_prefix("file://");
                    open.extend(local.map(|it| within(folder.join(it))));
                }
            }
        }
        let name = read_yaml(source, &path.join("Chart.yaml"))?["name"].as_str().map(str::to_owned);
        let digest = format!("{} {}", digest(&files)?, path.display());
        self.0.insert(digest.clone(), ChartFiles { files, path });
        Ok(FolderChart { name, digest })
    }
}

/// What the chart in this folder depends on. As in Flux, a lock file wins, even one that is out of date.
pub fn dependencies(files: &Files, folder: &Path) -> Result<Vec<Value>> {
    for name in ["Chart.lock", "requirements.lock", "requirements.yaml", "Chart.yaml"] {
        if files.contains_key(&folder.join(name)) {
            return Ok(items(&read_yaml(files, &folder.join(name))?["dependencies"]).to_vec());
        }
    }
    Ok(Vec::new())
}

/// Null for a file that is missing or not valid.
pub fn read_yaml(files: &Files, name: &Path) -> Result<Value> {
    let Some(file) = files.get(name) else { return Ok(Value::Null) };
    Ok(yaml::parse_as_helm_does(file.text()?).ok().flatten().unwrap_or_default())
}
