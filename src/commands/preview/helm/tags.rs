//! Finds the tag that an OCIRepository's range stands for. Helm can apply no `semverFilter`, and does
//! not see tags that begin with `v`.

use helmfence_core::preview::charts::{Remote, parse_version};
use tokio::process::Command;

use crate::commands::preview::program;
use crate::prelude::*;

/// The highest of the tags in the chart's range that match `filter`. `None` also where the registry
/// does not list them.
pub async fn highest(chart: &Remote, filter: &str) -> Result<Option<(semver::Version, Remote)>> {
    let mut flux = Command::new("flux");
    flux.args(["list", "artifacts"])
        .arg(format!("--filter-semver={}", chart.version))
        .arg(format!("--filter-regex={filter}"))
        .args(chart.is_insecure.then_some("--insecure-registry"))
        .args(["--", &chart.name]);
    let table = program::run(&mut flux, "").await?.unwrap_or_default();
    let tags = table.lines().filter_map(|row| row.split_whitespace().next()?.rsplit_once(':'));
    let highest = tags.filter_map(|(_, tag)| Some((parse_version(tag)?, tag))).max();
    Ok(highest.map(|(version, tag)| {
        let name = format!("{}:{tag}", chart.name);
        (version, Remote { name, is_insecure: chart.is_insecure, ..Remote::default() })
    }))
}
