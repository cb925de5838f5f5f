//! helmfence's own installation in Git, and whether the change removes it.

use super::charts::Release;
use super::deletions::Deletions;
use super::resource::{DEPLOYMENT, Resource, text, type_of};
use super::tree::{Index, Node};
use super::{Effect, Finding, PreviewReport, Sides, installed};
use crate::chart;
use crate::prelude::*;

const KEEP_IT: &str = "Keep it in Git, with the same names and namespace.";

/// Whether a Deployment with this metadata is helmfence's server.
pub fn is_server(key: &ObjectId, metadata: &serde_json::Value) -> bool {
    let mut labels = chart::SERVER_LABELS.split(',').filter_map(|it| it.split_once('='));
    type_of(key) == DEPLOYMENT && labels.all(|(name, value)| metadata["labels"][name] == value)
}

/// The server's Deployment, or a HelmRelease of helmfence's chart. That chart is seldom at hand, so
/// its name has to tell.
fn is_helmfence(resource: &Resource, side: &Index) -> bool {
    if !resource.key.is_local() {
        return false;
    }
    if resource.key.kind != Kind::HelmRelease {
        return is_server(&resource.key, &serde_json::json!({"labels": resource.object.labels}));
    }
    let name = installed::chart_name(resource, side).unwrap_or_else(|| {
        let helm_chart = resource.object.referenced_source().and_then(|id| side.get(&id)?.first());
        let holder = helm_chart.map_or(resource, |(_, helm_chart)| helm_chart);
        holder.chart_in_source().map_or("", |(_, spec)| text(&spec["chart"])).to_owned()
    });
    name.trim_end_matches('/').rsplit('/').next() == Some(chart::NAME)
}

/// Whether the release's chart has helmfence in it. `None` where that chart is not rendered.
fn wraps_helmfence(sides: &Sides, release: Release, side: &Index) -> Option<bool> {
    let contents = sides.charts.rendered.get(&release.install())?.as_ref().ok()?;
    Some(contents.objects.values().any(|object| is_helmfence(object, side)))
}

/// The objects in Git that install helmfence on one side.
fn installers<'a>(sides: &Sides, side: &'a Index<'a>) -> Vec<(&'a Node, &'a Resource)> {
    let installs_it = |resource: &Resource| {
        let may_wrap = resource.key.kind == Kind::HelmRelease && !sides.charts.rendered.is_empty();
        is_helmfence(resource, side)
            || (may_wrap
                && wraps_helmfence(sides, Release::in_git(resource, side), side) == Some(true))
    };
    let objects = side.values().filter_map(|copies| copies.first().copied());
    objects.filter(|(_, resource)| installs_it(resource)).collect()
}

/// Marks the finding that removes helmfence, and adds one where there is none.
///
/// A server may refuse its own removal, and Flux may leave it, but Git does not show that for sure.
pub fn mark_removal(report: &mut PreviewReport, sides: &Sides, deletions: &Deletions) {
    for (owner, installer) in installers(sides, &sides.old) {
        let key = &installer.key;
        let place = report.findings.iter().position(|it| it.key == *key);
        let is_reinstalled =
            place.is_some_and(|it| report.findings[it].effect == Effect::Reinstall);
        let is_destroyed = is_reinstalled || deletions.certain.contains_key(key);
        if !is_destroyed && !has_left_git(sides, owner, installer) {
            continue;
        }
        let place = place.unwrap_or_else(|| {
            let (effect, cause) = match (is_destroyed, sides.new.contains_key(key)) {
                (true, _) => (Effect::Delete, "Flux deletes it, or its namespace."),
                (false, true) => (Effect::Delete, "Its upgrade drops helmfence."),
                (false, false) => (Effect::Unmanaged, "It leaves Git and stays in the cluster."),
            };
            report.findings.push(sides.finding(effect, key, owner, cause, ""));
            report.findings.len() - 1
        });
        let finding = &mut report.findings[place];
        finding.removes_helmfence = true;
        finding.cause = format!("It installs helmfence. {}", finding.cause);
        finding.advice = KEEP_IT.into();
    }
    if report.removes_helmfence() {
        for finding in report.findings.iter_mut().filter(|it| it.effect.destroys()) {
            finding.refused = None;
        }
    }
}

fn has_left_git(sides: &Sides, owner: &Node, installer: &Resource) -> bool {
    if sides.is_out_of_sight(owner) || !installers(sides, &sides.new).is_empty() {
        return false;
    }
    match sides.updates_of(installer).next() {
        Some(new) if new.key.kind == Kind::HelmRelease => {
            wraps_helmfence(sides, Release::in_git(new, &sides.new), &sides.new) == Some(false)
        }
        _ => !sides.new.contains_key(&installer.key),
    }
}

/// Whether an entry of `allow-delete`, or a pattern of `--allow`, accepts helmfence's removal.
pub fn is_named_exactly(finding: &Finding, pattern: &str) -> bool {
    !pattern.contains(['*', '?']) && finding.key.answers_to(pattern)
}
