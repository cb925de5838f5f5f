//! The files that one build can read. Wherever this errs, it takes too many, which only costs time.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use helmfence_core::kind::{KUSTOMIZE_GROUP, SOURCE_GROUP};
use helmfence_core::preview::tree::Failure;
use helmfence_core::preview::variables;
use helmfence_core::yaml;
use sha2::{Digest, Sha256};

use super::artifact::Artifact;
use crate::commands::preview::files::{Files, LARGEST_FILE_MIB, digest, under, within};
use crate::prelude::*;

const KUSTOMIZATION_FILES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
/// The fields of a `kustomization.yaml` whose files can name further files.
const PLUGINS: [&str; 4] = ["generators", "transformers", "validators", "helmCharts"];
/// Those that select objects after `patches` has run.
const LATE_SELECTORS: [&str; 6] =
    ["configurations", "crds", "fields", "patchesJson6902", "replacements", "vars"];
const REMOTE: [&str; 3] = ["://", "git@", "github.com"];

pub struct Inputs {
    pub artifact: Rc<Artifact>,
    pub files: Files,
    pub folders: BTreeSet<PathBuf>,
    pub digest: String,
    /// The variables that the files use without a default.
    pub variables: BTreeSet<String>,
    /// Its files do not show all that it builds, as with a remote base or a plugin.
    is_opaque: bool,
    selects_late: bool,
    /// What it builds can lead to other files: a Kustomization, a source, or a chart in Git.
    pub may_lead_on: bool,
}

impl Inputs {
    /// `roots` are a Kustomization's path and its components.
    pub fn of(artifact: Rc<Artifact>, roots: &[PathBuf]) -> Result<Self> {
        let (mut files, mut folders, mut open) = (Files::new(), BTreeSet::new(), roots.to_vec());
        let (mut is_opaque, mut selects_late) = (false, false);
        let listing = |folder: &Path| {
            KUSTOMIZATION_FILES
                .map(|it| folder.join(it))
                .into_iter()
                .filter(|it| artifact.files.contains_key(it))
        };
        // Without a kustomization.yaml, Flux lists the manifests below the path, and the folders that have one.
        if let Some(path) = roots.first().filter(|it| listing(it).next().is_none()) {
            for (name, file) in under(&artifact.files, path) {
                let between = name.ancestors().skip(1).take_while(|it| it != path);
                match between.filter(|it| listing(it).next().is_some()).last() {
                    Some(folder) => open.push(folder.to_owned()),
                    None => files.extend(is_yaml(&name).then_some((name, file))),
                }
            }
        }
        while let Some(path) = open.pop() {
            files.extend(artifact.files.get(&path).map(|it| (path.clone(), it.clone())));
            if !artifact.folders.contains(&path) || !folders.insert(path.clone()) {
                continue;
            }
            for name in listing(&path) {
                let words = yaml::scalars(artifact.files[&name].text()?);
                let is_field = |fields: &[&str], word: &String| {
                    fields.iter().any(|it| it.eq_ignore_ascii_case(word))
                };
                if words.as_ref().is_none_or(|all| all.iter().any(|it| is_field(&PLUGINS, it))) {
                    files.extend(
                        artifact.files.clone().into_iter().filter(|it| !it.1.is_too_large()),
                    );
                    is_opaque = true;
                }
                for word in words.iter().flatten() {
                    selects_late |= is_field(&LATE_SELECTORS, word);
                    is_opaque |= !word.contains('\n') && REMOTE.iter().any(|it| word.contains(it));
                    // A generator's file is `PATH` or `KEY=PATH`.
                    let paths =
                        [word.as_str()].into_iter().chain(word.split_once('=').map(|it| it.1));
                    open.extend(paths.map(|it| within(path.join(it))));
                }
                open.push(name);
            }
        }
        let mut variables = BTreeSet::new();
        for (name, file) in &files {
            // kustomize also reads UTF-16, in which no word is found here.
            is_opaque |= is_yaml(name) && file.text()?.contains('\0');
            variables.extend(variables::used_in(file.text()?).map(String::from));
        }
        // An empty folder can decide a build, as a missing component does.
        let digest = format!("{} {folders:?}", digest(&files)?);
        let it = Self {
            artifact,
            files,
            folders,
            digest,
            variables,
            is_opaque,
            selects_late,
            may_lead_on: true,
        };
        Ok(Self { may_lead_on: it.may_have_children() || it.may_name_files(), ..it })
    }

    pub fn check_limits(&self) -> Result<Result<(), Failure>> {
        for (name, file) in &self.files {
            let checked = match file.is_too_large() {
                true => Err(format!("it is larger than the limit of {LARGEST_FILE_MIB} MiB")),
                false => yaml::check_limits(file.text()?).map_err(|error| error.to_string()),
            };
            if let Err(why) = checked {
                return Ok(Err(Failure::PastLimit(format!("{}: {why}", name.display()))));
            }
        }
        Ok(Ok(()))
    }

    /// Whether the text of any file passes. All of them have been read.
    pub fn any(&self, test: impl Fn(&str) -> bool) -> bool {
        self.files.values().any(|file| file.text().is_ok_and(&test))
    }

    pub fn has(&self, word: &str) -> bool {
        self.any(|text| text.contains(word))
    }

    /// Of the encrypted files that have this name in them, or of all where none has.
    pub fn digest_of_encrypted(&self, name: &str) -> String {
        let texts = self.files.values().filter_map(|file| file.text().ok());
        let (named, others): (Vec<_>, Vec<_>) =
            texts.filter(|text| text.contains("ENC[")).partition(|text| text.contains(name));
        hex(&Sha256::digest(if named.is_empty() { others } else { named }.concat()))
    }

    fn may_have_children(&self) -> bool {
        self.is_opaque || self.has(&format!("{KUSTOMIZE_GROUP}/v1"))
    }

    pub fn needs_own_run(&self) -> bool {
        (self.selects_late || self.is_opaque) && self.may_have_children()
    }

    fn may_name_files(&self) -> bool {
        let names_source =
            ["GitRepository", "Bucket", "ExternalArtifact"].iter().any(|it| self.has(it));
        self.has("ArtifactGenerator")
            || (names_source
                && (self.has(&format!("{SOURCE_GROUP}/v1")) || self.has("HelmRelease")))
    }
}

fn is_yaml(name: &Path) -> bool {
    name.extension().is_some_and(|it| it == "yaml" || it == "yml")
}
