//! Reads the manifests that `-f` names.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::cli::exit::bad_input;
use crate::cli::input::{self, bad_file};
use crate::helmrelease::ReleaseId;
use crate::order::{Manifest, Problem, ProblemKind};

pub struct Document {
    file: PathBuf,
    object: Value,
}

pub fn read(paths: &[PathBuf]) -> anyhow::Result<Vec<Document>> {
    let mut documents = Vec::new();
    for path in paths {
        for file in files_at(path).map_err(|error| bad_file(path, error))? {
            let objects = input::objects(&file)?.into_iter();
            documents.extend(objects.map(|object| Document { file: file.clone(), object }));
        }
    }
    Ok(documents)
}

/// As for kubectl, a directory stands for the YAML and JSON files directly in it.
fn files_at(path: &Path) -> io::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let entries = path.read_dir()?.map(|entry| entry.map(|entry| entry.path()));
    let mut files = entries.collect::<io::Result<Vec<_>>>()?;
    files.retain(|file| {
        let extension = file.extension().unwrap_or_default();
        file.is_file()
            && ["yaml", "yml", "json"].iter().any(|it| extension.eq_ignore_ascii_case(it))
    });
    files.sort();
    Ok(files)
}

/// A namespace that `is_given` with `-n` is the only one that manifests may name.
pub fn manifests(
    documents: Vec<Document>,
    namespace: &str,
    is_given: bool,
    skipped: &mut Vec<Problem>,
) -> anyhow::Result<BTreeMap<ReleaseId, Manifest>> {
    let mut manifests = BTreeMap::new();
    for Document { file, object } in documents {
        let title = [object["kind"].as_str(), object["metadata"]["name"].as_str()];
        let title = title.into_iter().flatten().collect::<Vec<_>>().join(" ");
        let Some(manifest) =
            Manifest::read(object, namespace).map_err(|why| bad_file(&file, why))?
        else {
            let title = if title.is_empty() { "A document" } else { &title };
            let message =
                format!("{title} in {} is no HelmRelease, and is left alone.", file.display());
            skipped.push(Problem::new(ProblemKind::NotARelease, message));
            continue;
        };
        let id = manifest.release.id.clone();
        if is_given && id.namespace != namespace {
            return Err(bad_file(&file, format!("{id} is not in {namespace}; leave out -n")));
        }
        if manifests.insert(id.clone(), manifest).is_some() {
            return Err(bad_file(&file, format!("HelmRelease {id} is given twice")));
        }
    }
    if manifests.is_empty() {
        return Err(bad_input("-f names no HelmRelease"));
    }
    Ok(manifests)
}
