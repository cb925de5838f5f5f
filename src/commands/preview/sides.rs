//! Turns the arguments into the files of the two sides.

use std::path::{Component, Path, PathBuf};

use helmfence_core::object::ALLOW_DELETE;

use super::Args;
use super::files::{Files, files_in, may_be_manifest, under, within};
use super::git::Repository;
use super::render::Folder;
use crate::cli::input::bad_file;
use crate::prelude::*;

/// How far back a commit is sought that builds, or that the change goes back to.
const MOST_ANCESTORS: usize = 50;

pub struct Sides {
    pub old: Files,
    pub new: Files,
    /// PATH, from the top of the repository.
    pub entry: PathBuf,
    pub note: Option<String>,
    /// The top of the new side's folder, or of the checkout.
    root: PathBuf,
    /// The old side's commit.
    base: Option<String>,
}

impl Sides {
    pub fn open(args: &Args) -> Result<Self> {
        let sides = match (&args.base, &args.old, &args.new) {
            (Some(base), ..) => Self::of_revisions(&args.path, base, args.head.as_deref()),
            (None, Some(old), Some(new)) => Self::of_folders(&args.path, old, new),
            _ => return Err(bad_input("give --base, or --old and --new")),
        }?;

        if !has_folder(&sides.new, &sides.entry) {
            let cause = match has_folder(&sides.old, &sides.entry) {
                true => "the change removes this folder, so Flux would fail and apply nothing",
                false => "neither side has a folder of this name with files in it",
            };
            return Err(bad_file(&args.path, cause));
        }
        Ok(sides)
    }

    fn of_revisions(path: &Path, base: &str, head: Option<&str>) -> Result<Self> {
        let repository = Repository::find()?;
        let here = real(Path::new("."))?;
        let entry = inside(&repository.root, &here.join(path))
            .ok_or_else(|| outside(path, &repository.root))?;
        let (before, after) =
            (repository.resolve(base)?, head.map(|it| repository.resolve(it)).transpose()?);
        let old = repository.files(&before)?;
        let new = match &after {
            Some(commit) => repository.files(commit)?,
            None => repository.working_tree()?,
        };
        let note = repository.has_diverged(&before, after.as_deref().unwrap_or("HEAD")).then(|| {
            format!("{base} has commits that the new side lacks, and what they add counts as removed. Merge it first.")
        });
        Ok(Self { old, new, entry, note, root: repository.root, base: Some(before) })
    }

    fn of_folders(path: &Path, old: &Path, new: &Path) -> Result<Self> {
        let root = real(new)?;
        let entry = inside(&root, &root.join(path)).ok_or_else(|| outside(path, &root))?;
        Ok(Self { old: files_in(old)?, new: files_in(new)?, entry, note: None, root, base: None })
    }

    /// The commits before the old side, each with its files. Git is asked only when one is wanted.
    pub fn earlier(&self) -> impl Iterator<Item = Result<(String, Files)>> {
        let repository = || Repository { root: self.root.clone() };
        let commits = self.base.iter().map(move |it| repository().ancestors(it, MOST_ANCESTORS));
        commits.flatten_ok().map(move |commit| {
            let commit = commit?;
            repository().files(&commit).map(|files| (commit, files))
        })
    }

    /// Whether the change gives a manifest the contents that it had in an earlier commit.
    pub fn is_revert(&self) -> Result<bool> {
        let mut changed = Vec::new();
        for (name, after) in self.new.iter().filter(|(name, _)| may_be_manifest(name)) {
            let is_changed = match self.old.get(name) {
                // Taking that annotation off again reverts nothing else.
                Some(before) => {
                    after.differs_from(before)? && !before.text()?.contains(ALLOW_DELETE)
                }
                None => true,
            };
            changed.extend(is_changed.then_some((name, after)));
        }
        for earlier in self.earlier() {
            let (_, files) = earlier?;
            for (name, after) in &changed {
                if let Some(file) = files.get(*name)
                    && !file.differs_from(after)?
                {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// What the folder of a `--source` stands for. A clone inside the checkout is another repository.
    pub fn folder(&self, folder: &Path) -> Result<Folder> {
        // `.` is this repository, wherever the command runs.
        if folder == Path::new(".") {
            return Ok(Folder::Own(PathBuf::new()));
        }
        let found = real(folder)?;
        Ok(match inside(&self.root, &found) {
            Some(own) if has_folder(&self.old, &own) => Folder::Own(own),
            _ => Folder::Other(found),
        })
    }
}

fn has_folder(files: &Files, folder: &Path) -> bool {
    under(files, folder).any(|(name, _)| name != folder)
}

fn real(path: &Path) -> Result<PathBuf> {
    path.canonicalize().map_err(|error| bad_file(path, error))
}

/// An absolute path from `root` on. It need not exist: the working tree may be neither side.
fn inside(root: &Path, path: &Path) -> Option<PathBuf> {
    let plain = || Path::new(&Component::RootDir).join(within(path));
    Some(path.canonicalize().unwrap_or_else(|_| plain()).strip_prefix(root).ok()?.to_owned())
}

fn outside(path: &Path, root: &Path) -> anyhow::Error {
    bad_input(format!("{} is outside the repository {}", path.display(), root.display()))
}
