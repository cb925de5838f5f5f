//! Fetches charts with the helm CLI, and keeps them in the user's cache folder.
//!
//! `charts/DIGEST` is a chart's files, and `versions/HASH` has the digest of one exact version.

use std::fs;
use std::path::{Path, PathBuf};

use helmfence_core::preview::charts::{Remote, parse_version};
use helmfence_core::preview::complaint;
use helmfence_core::preview::resource::{items, text};
use sha2::{Digest, Sha256};
use tokio::process::Command;

use super::tags;
use crate::commands::preview::files::{at, digest, files_in, private_folder, write};
use crate::commands::preview::program;
use crate::commands::preview::render::folder_charts::read_yaml;
use crate::prelude::*;

/// The folder of a chart, or why there is none.
pub async fn fetch(chart: &Remote) -> Result<Result<PathBuf, String>> {
    let Some(filter) = &chart.tag_filter else { return fetch_with_helm(chart).await };
    if !filter.is_empty() {
        return match tags::highest(chart, filter).await? {
            Some((_, tagged)) => fetch_with_helm(&tagged).await,
            None => Ok(Err("the registry lists no tag that passes its semverFilter".into())),
        };
    }
    // Listing reads the manifest of every tag that matches, so Helm gets those that it can see.
    let (plain, prefixed) = tokio::try_join!(fetch_with_helm(chart), tags::highest(chart, "^v"))?;
    let Some((highest, tagged)) = prefixed else { return Ok(plain) };
    if let Ok(folder) = &plain {
        let metadata = read_yaml(&files_in(folder)?, Path::new("Chart.yaml"))?;
        if parse_version(text(&metadata["version"])).is_some_and(|it| it >= highest) {
            return Ok(plain);
        }
    }
    fetch_with_helm(&tagged).await
}

async fn fetch_with_helm(chart: &Remote) -> Result<Result<PathBuf, String>> {
    let root = dirs::cache_dir()
        .ok_or_else(|| bad_input("there is no cache folder; set XDG_CACHE_HOME"))?
        .join("helmfence");
    let address = [&*chart.repository, &chart.name, &chart.version].join("\n");
    let (charts, version) =
        (root.join("charts"), root.join("versions").join(hex(&Sha256::digest(address))));
    let known = fs::read_to_string(&version).map(|digest| charts.join(digest));
    if let Some(folder) = known.ok().filter(|it| it.join("Chart.yaml").is_file()) {
        return Ok(Ok(folder));
    }

    let download = fs::create_dir_all(&charts)
        .and_then(|()| tempfile::tempdir_in(&root))
        .map_err(at(&root))?;
    if let Err(stderr) = pull(chart, download.path()).await? {
        return Ok(Err(complaint::explain_helm(&stderr, |_| false)));
    }
    let entries = fs::read_dir(download.path()).map_err(at(download.path()))?;
    let Some(unpacked) =
        entries.flatten().map(|it| it.path()).find(|it| it.join("Chart.yaml").is_file())
    else {
        return Ok(Err("it has no Chart.yaml".into()));
    };
    let digest = digest(&files_in(&unpacked)?)?;
    let folder = charts.join(&digest);
    // Another run may have put the same files there.
    fs::rename(&unpacked, &folder)
        .or_else(|error| folder.is_dir().then_some(()).ok_or(error))
        .map_err(at(&folder))?;
    if chart.is_exact() {
        write(&version, digest)?;
    }
    Ok(Ok(folder))
}

async fn pull(chart: &Remote, into: &Path) -> Result<Result<String, String>> {
    // The person's own copies of indexes may be old, and are not ours to update.
    let indexes = private_folder()?;
    let helm = || {
        let mut helm = Command::new("helm");
        helm.current_dir(into).env("HELM_REPOSITORY_CACHE", indexes.path());
        helm
    };
    let (mut pull, mut name) = (helm(), chart.name.clone());
    pull.args(["pull", "--untar"]).args(chart.is_insecure.then_some("--plain-http"));
    pull.args((!chart.version.is_empty()).then(|| format!("--version={}", chart.version)));
    if let Some(added) = added_as(&chart.repository).await? {
        let updated = program::run(helm().args(["repo", "update", "--", &added]), "").await?;
        if updated.is_err() {
            return Ok(updated);
        }
        name = format!("{added}/{name}");
    } else if !chart.repository.is_empty() {
        pull.arg(format!("--repo={}", chart.repository));
    }
    program::run(pull.args(["--", &name]), "").await
}

/// Helm uses the credentials of `helm repo add` only for a repository that is given by that name.
async fn added_as(url: &str) -> Result<Option<String>> {
    if url.is_empty() {
        return Ok(None);
    }
    let list =
        program::run(Command::new("helm").args(["repo", "list", "--output=json"]), "").await?;
    let list = serde_json::from_str(&list.unwrap_or_default()).unwrap_or_default();
    let found = items(&list).iter().find(|it| text(&it["url"]).trim_end_matches('/') == url);
    Ok(found.map(|it| text(&it["name"]).to_owned()))
}
