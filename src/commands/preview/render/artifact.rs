//! A copy of a source's files, as source-controller would serve them. The flux CLI rewrites
//! `kustomization.yaml` while it builds, so it never gets the originals.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use helmfence_core::preview::variables;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::files::below;
use super::origin::{Copy, Origin};
use super::{Files, Folder, files_in, within};
use crate::commands::preview::render::at;

/// What Flux leaves out of a source that has no patterns of its own.
const IGNORED_BY_DEFAULT: &str = "*.jpg *.jpeg *.gif *.png *.wmv *.flv *.tar.gz *.zip .github/ \
    .circleci/ .travis.yml .gitlab-ci.yml appveyor.yml .drone.yml cloudbuild.yaml \
    codeship-services.yml codeship-steps.yml .goreleaser.yml .sops.yaml .flux.yaml";
/// The fields of a `kustomization.yaml` that select objects after `patches` has run, and remote bases.
const SIGNS_OF_LATE_SELECTORS: &str = "configurations crds fields patchesjson6902 replacements \
    transformers validators vars :// git@ github.com";

pub struct Artifact {
    pub root: PathBuf,
    /// The variables that its files use without a default.
    pub variables: BTreeSet<String>,
    /// Whether a build may go by an object's API group after its patches.
    pub selects_late: bool,
}

impl Artifact {
    /// `own` is this side of the repository under review.
    pub fn write(origin: &Origin, own: &Files, root: PathBuf) -> anyhow::Result<Self> {
        fs::create_dir_all(&root).map_err(at(&root))?;
        let (mut used, mut selects_late) = (BTreeSet::new(), false);
        for (name, file) in files(origin, own)? {
            let (contents, copy) = (fs::read(&file).map_err(at(&file))?, root.join(&name));
            let text = String::from_utf8_lossy(&contents);
            used.extend(variables::used_in(&text).map(String::from));
            selects_late |= may_select_late(&name, &text);
            let folder = copy.parent().unwrap_or(&root);
            fs::create_dir_all(folder)
                .and_then(|()| fs::write(&copy, contents))
                .map_err(at(&name))?;
        }
        Ok(Self { root, variables: used, selects_late })
    }

    /// The name in the `Chart.yaml` of one of its folders.
    pub fn chart_name(&self, folder: &str) -> Option<String> {
        let text = fs::read_to_string(self.root.join(within(folder)).join("Chart.yaml")).ok()?;
        let chart: serde_json::Value =
            helmfence_core::yaml::parse(text.trim_start_matches('\u{feff}')).ok()??;
        Some(chart["name"].as_str()?.to_owned())
    }
}

/// It errs towards yes, which only costs time.
fn may_select_late(name: &Path, text: &str) -> bool {
    let has_sign = |line: String| SIGNS_OF_LATE_SELECTORS.split(' ').any(|it| line.contains(it));
    let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
    name.file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case("kustomization"))
        && lines.map(str::to_lowercase).any(has_sign)
}

fn files(origin: &Origin, own: &Files) -> anyhow::Result<Files> {
    let mut files = match &origin.folder {
        Some(Folder::Own(folder)) => below(own, folder),
        Some(Folder::Other(folder)) => files_in(folder)?,
        None => Files::new(),
    };
    // A sparse checkout has the files at the top too.
    files.retain(|name, _| {
        origin.only.is_empty()
            || name.parent() == Some(Path::new(""))
            || origin.only.iter().any(|folder| name.starts_with(folder))
    });
    for copy in &origin.copies {
        files.extend(copied(copy, &self::files(&copy.origin, own)?));
    }
    if origin.folder.is_some() {
        let patterns = ignore_patterns(&files, &origin.ignore)?;
        files.retain(|name, _| !is_ignored(&patterns, name));
    }
    Ok(files)
}

fn copied(copy: &Copy, files: &Files) -> Files {
    let (from, to) = (within(copy.from.trim_end_matches("**")), within(&copy.to));
    let named = to.join(from.file_name().unwrap_or_default());
    let excluded = patterns(Path::new(""), copy.exclude.iter().map(String::as_str));
    let is_wanted = |name: &Path| !is_ignored(&excluded, name);
    if let Some(file) = files.get(&from).filter(|_| is_wanted(&from)) {
        return Files::from([(if copy.to.ends_with('/') { named } else { to }, file.clone())]);
    }
    let folder = if copy.from.ends_with("**") { to } else { named };
    let wanted = below(files, &from)
        .into_iter()
        .filter(|(name, _)| is_wanted(name) && is_wanted(&from.join(name)));
    wanted.map(|(name, file)| (folder.join(name), file)).collect()
}

/// One line of an ignore file, with the folder that it counts for.
type Pattern = (PathBuf, Gitignore);

fn ignore_patterns(files: &Files, from_spec: &str) -> anyhow::Result<Vec<Pattern>> {
    let mut lists =
        Vec::from_iter(files.iter().filter(|(name, _)| name.ends_with(".sourceignore")));
    lists.sort_by_key(|(name, _)| name.components().count());
    let (top, mut all) = (Path::new(""), Vec::new());
    for (name, file) in lists {
        let contents = fs::read(file).map_err(at(file))?;
        all.extend(patterns(
            name.parent().unwrap_or(top),
            String::from_utf8_lossy(&contents).lines(),
        ));
    }
    all.extend(patterns(top, from_spec.lines()));
    Ok(if all.is_empty() { patterns(top, IGNORED_BY_DEFAULT.split_whitespace()) } else { all })
}

/// A line that is no pattern matches nothing, in Flux as here.
fn patterns<'a>(folder: &Path, lines: impl Iterator<Item = &'a str>) -> Vec<Pattern> {
    let compile = |line| GitignoreBuilder::new("").add_line(None, line).ok()?.build().ok();
    lines
        .filter_map(compile)
        .filter(|it| !it.is_empty())
        .map(|it| (folder.to_owned(), it))
        .collect()
}

/// The last pattern that matches the file or a folder above it decides. So, unlike in Git, one can
/// bring back a file from an ignored folder.
fn is_ignored(patterns: &[Pattern], name: &Path) -> bool {
    let decides = |(folder, pattern): &Pattern| {
        let found = pattern.matched_path_or_any_parents(name.strip_prefix(folder).ok()?, false);
        (!found.is_none()).then(|| found.is_ignore())
    };
    patterns.iter().rev().find_map(decides).unwrap_or(false)
}

#[cfg(test)]
#[rustfmt::skip]
mod tests {
    use super::*;

    #[test]
    fn the_last_pattern_that_matches_decides() {
        for (folder, lines, name, expected) in [
            ("", "/*\n!/apps/", "apps/db.yaml", false),
            ("", "/*\n!/apps/", "docs/db.yaml", true),
            ("", "/*\n!/clusters/prod", "clusters/prod/apps.yaml", false),
            ("", "!db.yaml\napps/", "apps/db.yaml", true),
            ("", "# db.yaml\n\n", "db.yaml", false),
            ("", "db.yaml\r\n", "apps/db.yaml", true),
            ("apps", "/db.yaml", "apps/db.yaml", true),
            ("apps", "db.yaml", "infra/db.yaml", false),
        ] {
            let patterns = patterns(Path::new(folder), lines.lines());
            assert_eq!(is_ignored(&patterns, Path::new(name)), expected, "{lines:?} {name}");
        }
    }

    #[test]
    fn a_copy_puts_files_where_cp_would() {
        let files = Files::from(["apps/a.yaml", "apps/sub/b.md", "c.yaml"].map(|it| (it.into(), it.into())));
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
