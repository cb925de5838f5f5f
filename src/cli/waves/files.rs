//! Reads the manifests that `-f` names.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use helmfence_core::flux::substitution::ANNOTATION as MUTATION_ANNOTATION;
use helmfence_core::ordering::{Manifest, Problem, ProblemKind};
use serde_json::Value;

use crate::cli::input::{self, bad_file};
use crate::prelude::*;

const RENDER_FIRST: &str = "render it first, and pipe in the output of `flux build kustomization` or `kubectl kustomize` with -f -";

pub struct Document {
    file: PathBuf,
    object: Value,
    is_from_folder: bool,
}

pub fn read(paths: &[PathBuf], notes: &mut Vec<Problem>) -> Result<Vec<Document>> {
    let mut documents = Vec::new();
    for path in paths {
        let is_from_folder = path.is_dir();
        let files = if is_from_folder { files_in(path, notes)? } else { vec![path.clone()] };
        for file in files {
            let objects = input::objects(&file)?.into_iter();
            let document = |object| Document { file: file.clone(), object, is_from_folder };
            documents.extend(objects.map(document));
        }
    }
    Ok(documents)
}

/// As for kubectl, a directory stands for the YAML and JSON files directly in it.
fn files_in(folder: &Path, notes: &mut Vec<Problem>) -> Result<Vec<PathBuf>> {
    let entries =
        folder.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> = entries.map_err(|error: io::Error| bad_file(folder, error))?;
    let kustomizations = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
    if kustomizations.iter().any(|name| folder.join(name).exists()) {
        let cause = format!("it has a kustomization, which -f does not apply; {RENDER_FIRST}");
        return Err(bad_file(folder, cause));
    }
    if files.iter().any(|file| file.is_dir()) {
        let name = folder.display();
        let message = format!("-f does not read the folders in {name}; name each with its own -f.");
        notes.push(ProblemKind::Input.saying(message));
    }
    files.retain(|file| {
        let extension = file.extension().unwrap_or_default();
        file.is_file()
            && ["yaml", "yml", "json"].iter().any(|it| extension.eq_ignore_ascii_case(it))
    });
    files.sort();
    Ok(files)
}

/// What shows that a HelmRelease is input for kustomize-controller, and not yet what it applies.
fn sign_of_a_template(object: &Value) -> Option<&'static str> {
    let (spec, text) = (&object["spec"], object.to_string());
    let is_partial = spec["chart"].is_null() && spec["chartRef"].is_null();
    let tokens =
        object["metadata"]["annotations"][MUTATION_ANNOTATION].as_str().unwrap_or_default();
    let is_variable = |rest: &str| {
        let name = rest.split('}').next().unwrap_or_default();
        name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && !tokens.contains(&format!("${{{name}}}"))
    };
    if object["kind"] != "HelmRelease" {
        None
    } else if text.split("${").skip(1).any(is_variable) {
        Some("has a ${VAR}, which -f does not substitute")
    } else {
        (is_partial || text.contains("\"$patch\":"))
            .then_some("looks like a patch, which -f does not merge")
    }
}

/// A namespace that `is_given` with `-n` is the only one that manifests may name.
pub fn manifests(
    documents: Vec<Document>,
    namespace: &str,
    is_given: bool,
    notes: &mut Vec<Problem>,
) -> Result<BTreeMap<ObjectId, Manifest>> {
    let mut manifests = BTreeMap::new();
    for Document { file, object, is_from_folder } in documents {
        let title = [object["kind"].as_str(), object["metadata"]["name"].as_str()];
        let title = title.into_iter().flatten().join(" ");
        // A file that is named may mean what it says: a script in the values, or a part to apply.
        match sign_of_a_template(&object) {
            Some(sign) if is_from_folder => {
                return Err(bad_file(&file, format!("{title} {sign}; {RENDER_FIRST}")));
            }
            Some(sign) => {
                let message = format!("{title} {sign}. If it is a template, {RENDER_FIRST}.");
                notes.push(ProblemKind::Input.saying(message));
            }
            None => {}
        }
        let Some(manifest) =
            Manifest::read(object, namespace).map_err(|why| bad_file(&file, why))?
        else {
            let title = if title.is_empty() { "A document" } else { &title };
            let message =
                format!("{title} in {} is no HelmRelease, and is left alone.", file.display());
            notes.push(ProblemKind::NotARelease.saying(message));
            continue;
        };
        let id = manifest.release.id.clone();
        if is_given && id.namespace != namespace {
            return Err(bad_file(&file, format!("{id} is not in {namespace}; leave out -n")));
        }
        if !is_given && !manifest.names_namespace {
            let words = format!(
                "names no namespace in {}, and -n was not given, so it is looked for in {namespace}.",
                file.display()
            );
            notes.push(ProblemKind::Input.about(&id, words));
        }
        if manifests.insert(id.clone(), manifest).is_some() {
            let cause = format!("{id:#} is given twice; if one is a patch, {RENDER_FIRST}");
            return Err(bad_file(&file, cause));
        }
    }
    let none = "-f names no HelmRelease, and does not read the folders in a folder";
    if manifests.is_empty() { Err(bad_input(none)) } else { Ok(manifests) }
}
