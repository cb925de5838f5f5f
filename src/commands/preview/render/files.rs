//! Lists of files, and the folders that hold copies of them.

use std::collections::BTreeMap;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use tempfile::TempDir;

use crate::commands::preview::render::at;
use crate::prelude::bad_input;

/// Where each file can be read, by its path in a source. Flux leaves out symbolic links, so there are
/// none here.
pub type Files = BTreeMap<PathBuf, PathBuf>;

pub fn files_in(folder: &Path) -> anyhow::Result<Files> {
    std::fs::read_dir(folder).map_err(at(folder))?;
    let mut walk = ignore::WalkBuilder::new(folder);
    walk.standard_filters(false).filter_entry(|entry| entry.file_name() != ".git");
    let mut files = Files::new();
    for entry in walk.build() {
        let entry = entry.map_err(|error| bad_input(error.to_string()))?;
        if entry.file_type().is_some_and(|it| it.is_file())
            && let Ok(name) = entry.path().strip_prefix(folder)
        {
            files.insert(name.to_owned(), entry.path().to_owned());
        }
    }
    Ok(files)
}

/// The files below a folder, by their paths from there.
pub fn below(files: &Files, folder: &Path) -> Files {
    let from_there = |(name, file): (&PathBuf, &PathBuf)| {
        Some((name.strip_prefix(folder).ok()?.to_owned(), file.clone()))
    };
    files.iter().filter_map(from_there).filter(|(name, _)| name != Path::new("")).collect()
}

/// Copies hold Secrets, so only the user may read it.
pub fn private_folder() -> anyhow::Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    builder.prefix("helmfence-preview-").permissions(Permissions::from_mode(0o700));
    let parent = std::env::temp_dir();
    // kustomize names files by their real paths.
    parent.canonicalize().and_then(|it| builder.tempdir_in(it)).map_err(at(&parent))
}

/// A path as Flux reads it within a source: `..` never leads above the top.
pub fn within(path: impl AsRef<Path>) -> PathBuf {
    let mut inside = PathBuf::new();
    for component in path.as_ref().components() {
        match component {
            Component::Normal(name) => inside.push(name),
            Component::ParentDir => _ = inside.pop(),
            _ => {}
        }
    }
    inside
}

#[cfg(test)]
#[test]
fn no_path_leads_out_of_its_source() {
    for (path, expected) in
        [("./a/b/", "a/b"), ("", ""), ("/a", "a"), ("../../etc", "etc"), ("a/../b", "b")]
    {
        assert_eq!(within(path), Path::new(expected), "{path}");
    }
}
