//! The Kustomization that applies the entry folder.

use std::collections::BTreeMap;
use std::path::Path;

use helmfence_core::preview::resource::{Resource, text};
use serde_json::json;

use super::Settings;
use crate::commands::preview::files::within;
use crate::prelude::*;

/// The Kustomization that `flux bootstrap` and flux-operator make.
pub fn default(settings: &Settings) -> Result<Resource> {
    let document = json!({
        "apiVersion": Kind::Kustomization.api_version(),
        "kind": Kind::Kustomization,
        "metadata": {"namespace": "flux-system", "name": "flux-system"},
        "spec": {
            "path": settings.entry.to_string_lossy(),
            "prune": true,
            "sourceRef": {"kind": "GitRepository", "name": "flux-system"},
        },
    });
    let root =
        Resource::read(&document, &ObjectId::default(), "", settings.policy).map_err(bad_input)?;
    root.ok_or_else(|| bad_input("the root Kustomization cannot be read"))
}

/// After `flux bootstrap`, what the root applies includes its own definition.
pub fn defined_in<'a>(
    build: &'a BTreeMap<ObjectId, Resource>,
    assumed: &Resource,
    settings: &Settings,
) -> Option<&'a Resource> {
    let has_entry_path = |it: &&Resource| {
        it.key.kind == Kind::Kustomization
            && within(text(&it.body["path"])) == settings.entry
            && it.object.spec.kube_config.is_none()
            && !matches!(settings.sources.get(&it.source()), Some(super::Folder::Other(_)))
            // The top of another repository is a common path.
            && (it.source() == assumed.source() || settings.entry != Path::new(""))
    };
    build.get(&assumed.key).or(build.values().find(has_entry_path))
}
