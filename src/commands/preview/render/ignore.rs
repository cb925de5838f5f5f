//! Ignore patterns as source-controller reads them, which is go-git's way and not quite Git's.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::commands::preview::files::Files;
use crate::prelude::*;

/// What Flux leaves out of a source that has no patterns of its own.
const BY_DEFAULT: &str = "*.jpg *.jpeg *.gif *.png *.wmv *.flv *.tar.gz *.zip .github/ \
    .circleci/ .travis.yml .gitlab-ci.yml appveyor.yml .drone.yml cloudbuild.yaml \
    codeship-services.yml codeship-steps.yml .goreleaser.yml .sops.yaml .flux.yaml";

#[derive(Default)]
pub struct Ignore(Vec<Pattern>);

struct Pattern {
    /// The folder that it counts for.
    domain: PathBuf,
    /// Each name, and whether any folders may come before it.
    steps: Vec<(bool, glob::Pattern)>,
    is_negated: bool,
    is_for_folders: bool,
}

impl Ignore {
    /// From a source's `.sourceignore` files, and then its `spec.ignore`.
    pub fn of(files: &Files, from_spec: &str) -> Result<Self> {
        let lists = files.iter().filter(|(name, _)| name.ends_with(".sourceignore"));
        let (top, mut all) = (Path::new(""), Self::default());
        let mut has_any = false;
        for (name, file) in lists.sorted_by_key(|(name, _)| name.components().count()) {
            // Flux takes a byte order mark for a part of the first pattern.
            has_any |= all.add(
                name.parent().unwrap_or(top),
                String::from_utf8_lossy(file.contents()?).lines(),
            );
        }
        if !(all.add(top, from_spec.lines()) || has_any) {
            all.add(top, BY_DEFAULT.split_whitespace());
        }
        Ok(all)
    }

    /// Whether there was a pattern. One that is not valid matches nothing.
    pub fn add<'a>(&mut self, domain: &Path, lines: impl Iterator<Item = &'a str>) -> bool {
        let lines =
            Vec::from_iter(lines.filter(|it| !it.starts_with('#') && !it.trim().is_empty()));
        self.0.extend(lines.iter().filter_map(|line| Pattern::parse(domain, line)));
        !lines.is_empty()
    }

    /// The last pattern that matches the path or a folder above it decides. So, unlike in Git, one
    /// can bring back a file from an ignored folder.
    pub fn ignores(&self, path: &Path, is_folder: bool) -> bool {
        self.0.iter().rfind(|it| it.matches(path, is_folder)).is_some_and(|it| !it.is_negated)
    }
}

impl Pattern {
    fn parse(domain: &Path, line: &str) -> Option<Self> {
        let rest = line.strip_prefix('!').unwrap_or(line);
        let rest = if rest.ends_with("\\ ") { rest } else { rest.trim_end_matches(' ') };
        let path = rest.strip_suffix('/').unwrap_or(rest);
        let (is_path, mut steps) = (path.contains('/'), Vec::new());
        let mut may_skip = !is_path;
        for name in path.split('/') {
            match name {
                "" => may_skip = false,
                "**" if is_path => may_skip = true,
                _ if is_path && name.contains("**") => return None,
                _ => steps.push((std::mem::take(&mut may_skip), glob(name)?)),
            }
        }
        let (is_negated, is_for_folders) = (line.starts_with('!'), rest.ends_with('/'));
        (!steps.is_empty()).then(|| Self {
            domain: domain.to_owned(),
            steps,
            is_negated,
            is_for_folders,
        })
    }

    fn matches(&self, path: &Path, is_folder: bool) -> bool {
        let Ok(path) = path.strip_prefix(&self.domain) else { return false };
        let mut names = path.iter();
        let takes = |(may_skip, glob): &(bool, glob::Pattern)| {
            let is_match = |name: &OsStr| glob.matches(&name.to_string_lossy());
            if *may_skip { names.any(is_match) } else { names.next().is_some_and(is_match) }
        };
        self.steps.iter().all(takes)
            && (is_folder || !self.is_for_folders || names.next().is_some())
    }
}

/// Go's patterns negate a class only with `^`, and escape with a backslash.
fn glob(name: &str) -> Option<glob::Pattern> {
    let name = name.replace("[!", "[/!").replace("[^", "[!").replace("**", "*");
    let mut characters = name.chars();
    let respelt = std::iter::from_fn(|| match characters.next()? {
        '\\' => Some(glob::Pattern::escape(&characters.next()?.to_string())),
        other => Some(other.to_string()),
    });
    glob::Pattern::new(&String::from_iter(respelt)).ok()
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn the_last_pattern_that_matches_decides() {
    for (folder, lines, name, expected) in [
        ("", "/*\n!/apps/", "apps/db.yaml", false),
        ("", "/*\n!/apps/", "docs/db.yaml", true),
        ("", "/*\n!/clusters/prod", "clusters/prod/apps.yaml", false),
        ("", "!db.yaml\napps/", "apps/db.yaml", true),
        ("", "# db.yaml\n\n", "db.yaml", false),
        ("", "db.yaml\r\n", "apps/db.yaml", true),
        ("", "db.yaml/", "apps/db.yaml", false),
        ("", "{db,web}.yaml", "db.yaml", false),
        ("", "apps/**.yaml", "apps/db.yaml", false),
        ("", "**/db.yaml", "a/b/db.yaml", true),
        ("", "[!w]b.yaml", "db.yaml", false),
        ("", "[^w]b.yaml", "db.yaml", true),
        ("", "apps/!web.yaml", "apps/db.yaml", false),
        ("", "\\[db\\].yaml", "[db].yaml", true),
        ("", "*.md", "apps/.README.md", true),
        ("", "[db.yaml", "db.yaml", false),
        ("", "?.yaml", "é.yaml", true),
        ("apps", "/db.yaml", "apps/db.yaml", true),
        ("apps", "db.yaml", "infra/db.yaml", false),
    ] {
        let mut ignore = Ignore::default();
        ignore.add(Path::new(folder), lines.lines());
        assert_eq!(ignore.ignores(Path::new(name), false), expected, "{lines:?} {name}");
    }
}
