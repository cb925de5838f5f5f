//! Reads the files that people pass, or stdin for `-`.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use helmfence_core::yaml;
use serde_json::Value;

use crate::prelude::*;

const LARGEST_FILE_MIB: u64 = 16;

/// Exit 2, naming the file.
pub fn bad_file(path: &Path, cause: impl Display) -> anyhow::Error {
    match path.to_str() {
        Some("-") => bad_input(format!("standard input: {cause}")),
        _ => bad_input(format!("{}: {cause}", path.display())),
    }
}

pub fn open(path: &Path) -> Result<Box<dyn Read>> {
    if path == Path::new("-") {
        return Ok(Box::new(io::stdin()));
    }
    Ok(Box::new(File::open(path).map_err(|error| bad_file(path, error))?))
}

pub fn text(path: &Path) -> Result<String> {
    let (limit, mut bytes) = (LARGEST_FILE_MIB << 20, Vec::new());
    open(path)?.take(limit + 1).read_to_end(&mut bytes).map_err(|error| bad_file(path, error))?;
    if bytes.len() as u64 > limit {
        return Err(bad_file(path, format!("larger than the limit of {LARGEST_FILE_MIB} MiB")));
    }
    String::from_utf8(bytes)
        .map_err(|error| bad_file(path, format!("not UTF-8 text ({error}); save it as UTF-8")))
}

/// The objects in a YAML or JSON file: one, several documents, or a `List`.
pub fn objects(path: &Path) -> Result<Vec<Value>> {
    objects_in(path, &text(path)?)
}

pub fn objects_in(path: &Path, text: &str) -> Result<Vec<Value>> {
    let documents =
        yaml::parse_all::<Value>(&yaml::as_kubectl_reads(text.trim_start_matches('\u{feff}')));
    let documents = documents.map_err(|error| bad_file(path, error))?;
    let objects = Vec::from_iter(documents.into_iter().flat_map(yaml::unlisted));
    match objects.iter().position(|object| !object.is_object()) {
        Some(index) => {
            Err(bad_file(path, format!("document {} is not a YAML or JSON object", index + 1)))
        }
        None => Ok(objects),
    }
}
