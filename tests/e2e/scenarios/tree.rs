//! The files of a commit.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde_json::Value;

/// Paths with their contents.
#[derive(Clone, Default)]
pub struct Tree(BTreeMap<String, String>);

impl Tree {
    pub fn with_text(mut self, path: &str, text: impl Into<String>) -> Self {
        self.0.insert(path.to_owned(), text.into());
        self
    }

    pub fn with_objects(self, path: &str, objects: &[Value]) -> Self {
        let documents: String = objects.iter().map(|object| format!("---\n{object}\n")).collect();
        self.with_text(path, documents)
    }

    /// With a copy of a folder on disk.
    pub fn with_folder(mut self, path: &str, folder: &Path) -> Self {
        for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
            let (inner, source) = (format!("{path}/{}", entry.file_name().display()), entry.path());
            self = match source.is_dir() {
                true => self.with_folder(&inner, &source),
                false => self.with_text(&inner, fs::read_to_string(source).unwrap()),
            };
        }
        self
    }

    pub fn without(mut self, path: &str) -> Self {
        assert!(self.0.remove(path).is_some(), "there is no {path}");
        self
    }

    pub fn text(&self, path: &str) -> &str {
        &self.0[path]
    }

    pub fn files(&self) -> Vec<(String, String)> {
        self.0.clone().into_iter().collect()
    }
}
