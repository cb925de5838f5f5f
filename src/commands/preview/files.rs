//! Lists of files, and the folders that hold copies of them.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;

use sha2::{Digest, Sha256};
use tempfile::TempDir;

use super::git::Blob;
use crate::cli::input::bad_file;
use crate::prelude::*;

pub const LARGEST_FILE_MIB: u64 = 64;

/// By their paths in a source. Flux leaves out symbolic links, so there are none here.
pub type Files = BTreeMap<PathBuf, Rc<File>>;

/// It is read only once a build turns out to need it.
pub struct File {
    place: Place,
    size: u64,
    contents: OnceCell<Vec<u8>>,
    text: OnceCell<String>,
}

pub enum Place {
    Disk(PathBuf),
    Git(Blob),
}

impl File {
    pub fn new(place: Place, size: u64) -> Rc<Self> {
        Rc::new(Self { place, size, contents: OnceCell::new(), text: OnceCell::new() })
    }

    pub fn is_too_large(&self) -> bool {
        self.size > LARGEST_FILE_MIB << 20
    }

    /// Nothing, for one that is too large.
    pub fn contents(&self) -> Result<&[u8]> {
        if let Some(contents) = self.contents.get() {
            return Ok(contents);
        }
        let contents = match &self.place {
            _ if self.is_too_large() => Vec::new(),
            Place::Disk(path) => fs::read(path).map_err(at(path))?,
            Place::Git(blob) => blob.read()?,
        };
        Ok(self.contents.get_or_init(|| contents))
    }

    pub fn differs_from(&self, other: &Self) -> Result<bool> {
        Ok(match (&self.place, &other.place) {
            (Place::Git(this), Place::Git(that)) => this.id != that.id,
            _ => self.size != other.size || self.contents()? != other.contents()?,
        })
    }

    pub fn text(&self) -> Result<&str> {
        let contents = self.contents()?;
        let text = self.text.get_or_init(|| String::from_utf8_lossy(contents).into_owned());
        Ok(text.trim_start_matches('\u{feff}'))
    }
}

/// Whether a Kustomization or a chart may read it. Folders such as `.github` are left out of a source.
pub fn may_be_manifest(name: &Path) -> bool {
    let is_hidden = name.iter().any(|part| part.as_bytes().starts_with(b"."));
    !is_hidden
        && name
            .extension()
            .is_some_and(|it| ["yaml", "yml", "tpl", "lock"].iter().any(|end| it == *end))
}

/// Exit 2, naming the path.
pub fn at(path: &Path) -> impl FnOnce(std::io::Error) -> anyhow::Error {
    |error| bad_file(path, error)
}

pub fn files_in(folder: &Path) -> Result<Files> {
    fs::read_dir(folder).map_err(at(folder))?;
    let mut walk = ignore::WalkBuilder::new(folder);
    walk.standard_filters(false).filter_entry(|entry| entry.file_name() != ".git");
    let mut files = Files::new();
    for entry in walk.build() {
        let entry = entry.map_err(|error| bad_input(error.to_string()))?;
        let found = entry.metadata().map_err(|error| bad_input(error.to_string()))?;
        if found.is_file()
            && let Ok(name) = entry.path().strip_prefix(folder)
        {
            files.insert(
                name.to_owned(),
                File::new(Place::Disk(entry.path().to_owned()), found.len()),
            );
        }
    }
    Ok(files)
}

/// The file of that path, or those below it.
pub fn under(files: &Files, path: &Path) -> impl Iterator<Item = (PathBuf, Rc<File>)> {
    let from_there =
        files.range(path.to_owned()..).take_while(move |(name, _)| name.starts_with(path));
    from_there.map(|(name, file)| (name.clone(), file.clone()))
}

/// The files below a folder, by their paths from there.
pub fn below(files: &Files, folder: &Path) -> Files {
    let from_there =
        |(name, file): (PathBuf, _)| Some((name.strip_prefix(folder).ok()?.to_owned(), file));
    under(files, folder).filter_map(from_there).filter(|(name, _)| name != Path::new("")).collect()
}

/// Of their names and their contents.
pub fn digest(files: &Files) -> Result<String> {
    let mut all = Sha256::new();
    for (name, file) in files {
        all.update([name.as_os_str().as_bytes(), &[0], &file.size.to_le_bytes()].concat());
        all.update(file.contents()?);
    }
    Ok(hex(&all.finalize()))
}

pub fn write(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder).and_then(|()| fs::write(path, contents)).map_err(at(path))
}

/// Copies hold Secrets, so only the user may read it.
pub fn private_folder() -> Result<TempDir> {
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
