//! Renders both sides of a change with the flux CLI, in private copies of their files.

mod artifact;
mod files;
mod flux;
pub mod git;
mod origin;
mod request;
mod root;
mod walk;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub use files::{Files, files_in, private_folder, within};
use helmfence_core::preview::tree::{Failure, Rendering};
pub use origin::Folder;
use walk::Walker;

use crate::cli::input::bad_file;
use crate::prelude::*;

/// Input that cannot be used is an error. A part that merely fails to build is a [`Failure`].
pub fn at(path: &Path) -> impl FnOnce(std::io::Error) -> anyhow::Error {
    |error| bad_file(path, error)
}

/// What holds for both sides.
pub struct Settings<'a> {
    /// The root Kustomization's path, from the top of the repository.
    pub entry: PathBuf,
    pub sources: BTreeMap<ObjectId, Folder>,
    pub variables: BTreeMap<String, String>,
    pub policy: &'a Policy,
}

pub async fn render(settings: &Settings<'_>, old: &Files, new: &Files) -> Result<Rendering> {
    let (mut before, mut after) = (Walker::new(settings, old)?, Walker::new(settings, new)?);
    let (mut old, new) = tokio::try_join!(before.tree(), after.tree())?;
    let entry = settings.entry.display();
    let is_absent = |build: &Result<_, _>| matches!(build, Err(Failure::NoFolder(_)));
    // A cluster that the change adds has nothing to lose.
    if old.nodes.values().any(|node| node.parent.is_none() && is_absent(&node.build)) {
        old.nodes.clear();
    }
    for root in new.nodes.values().filter(|node| node.parent.is_none()) {
        if let Err(failure) = &root.build {
            return Err(bad_input(format!("cannot render ./{entry}: {failure}")));
        }
    }
    if let Some(cycle) = new.cycle() {
        return Err(bad_input(cycle));
    }
    let new = after.tree_after(&old, new).await?;
    let interim = after.rebuild(&old).await?;
    Ok(Rendering { old, new, interim })
}
