//! A source's files, as source-controller would serve them.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::ignore::Ignore;
use super::origin::{Copy, Folder, Origin};
use crate::commands::preview::files::{Files, below, files_in, within};
use crate::prelude::*;

pub struct Artifact {
    pub files: Files,
    /// A folder is there even if all its files are ignored.
    pub folders: BTreeSet<PathBuf>,
}

/// The artifacts of one side.
pub struct Artifacts {
    /// That side of the repository under review.
    own: Files,
    made: HashMap<Origin, Rc<Artifact>>,
}

impl Artifacts {
    pub fn new(own: Files) -> Self {
        Self { own, made: HashMap::new() }
    }

    pub fn get(&mut self, origin: &Origin) -> Result<Rc<Artifact>> {
        if let Some(artifact) = self.made.get(origin) {
            return Ok(artifact.clone());
        }
        let mut files = match &origin.folder {
            Some(Folder::Own(folder)) => below(&self.own, folder),
            Some(Folder::Other(folder)) => files_in(folder)?,
            None => Files::new(),
        };
        // Unlike Git, go-git goes by the first letters of a path, and leaves out the files at the top.
        let is_wanted =
            |name: &Path| origin.only.iter().any(|it| name.to_string_lossy().starts_with(it));
        files.retain(|name, _| origin.only.is_empty() || is_wanted(name));
        for copy in &origin.copies {
            files.extend(copied(copy, &self.get(&copy.origin)?.files));
        }
        let ignore = match origin.folder {
            Some(_) => Ignore::of(&files, &origin.ignore)?,
            None => Ignore::default(),
        };
        let parents = files.keys().filter_map(|it| it.parent()).dedup().flat_map(Path::ancestors);
        let mut folders = BTreeSet::from_iter(parents.map(Path::to_owned));
        folders.retain(|it| !ignore.ignores(it, true));
        files.retain(|name, _| !ignore.ignores(name, false));
        let parents = files.keys().filter_map(|it| it.parent()).dedup().flat_map(Path::ancestors);
        folders.extend(parents.chain([Path::new("")]).map(Path::to_owned));
        let artifact = Rc::new(Artifact { files, folders });
        self.made.insert(origin.clone(), artifact.clone());
        Ok(artifact)
    }
}

fn copied(copy: &Copy, files: &Files) -> Files {
    let (from, to) = (within(copy.from.trim_end_matches("**")), within(&copy.to));
    let named = to.join(from.file_name().unwrap_or_default());
    let mut excluded = Ignore::default();
    excluded.add(Path::new(""), copy.exclude.iter().map(String::as_str));
    let is_wanted = |name: &Path| !excluded.ignores(name, false);
    if let Some(file) = files.get(&from).filter(|_| is_wanted(&from)) {
        return Files::from([(if copy.to.ends_with('/') { named } else { to }, file.clone())]);
    }
    let folder = if copy.from.ends_with("**") { to } else { named };
    let wanted = below(files, &from)
        .into_iter()
        .filter(|(name, _)| is_wanted(name) && is_wanted(&from.join(name)));
    wanted.map(|(name, file)| (folder.join(name), file)).collect()
}

#[cfg(test)]
#[rustfmt::skip]
mod tests {
    use super::*;
    use crate::commands::preview::files::{File, Place};

    #[test]
    fn a_copy_puts_files_where_cp_would() {
        let files = Files::from(["apps/a.yaml", "apps/sub/b.md", "c.yaml"].map(|it| (it.into(), File::new(Place::Disk(it.into()), 0))));
        for (from, to, exclude, expected) in [
            ("apps/**", "/", "", "a.yaml sub/b.md"),
            ("apps/**", "/base/", "*.md", "base/a.yaml"),
            ("apps/", "/base/", "apps/sub/**", "base/apps/a.yaml"),
            ("**", "/all", "apps", "all/c.yaml"),
            ("c.yaml", "/base/", "", "base/c.yaml"),
            ("c.yaml", "/d.yaml", "", "d.yaml"),
        ] {
            let copy = Copy { origin: Origin::default(), from: from.into(), to: to.into(), exclude: vec![exclude.into()] };
            let names = Vec::from_iter(copied(&copy, &files).into_keys().map(|it| it.display().to_string()));
            assert_eq!(names.join(" "), expected, "{from} to {to}");
        }
    }
}
