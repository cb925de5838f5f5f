//! The parts that the files do not show. Each is `unknown`, or a note where it does not change.

use std::collections::{BTreeMap, BTreeSet};

use super::deletions::Deletions;
use super::resource::{is_unresolved, type_of};
use super::resource_set::{INPUT_PROVIDER, SET};
use super::tree::{Failure, Node};
use super::{Effect, Finding, PreviewReport, Sides, ways, words};
use crate::object::OnFailure;
use crate::prelude::*;

pub fn find(sides: &Sides, deletions: &Deletions) -> PreviewReport {
    let (old, new) = (&sides.rendering.old, &sides.rendering.new);
    let (mut report, mut unmapped) = (PreviewReport::default(), BTreeMap::<_, Vec<_>>::new());
    for key in BTreeSet::from_iter(old.nodes.keys().chain(new.nodes.keys())) {
        let (before, after) = (old.nodes.get(key), new.nodes.get(key));
        let is_deleted = deletions.possible.contains_key(key);
        if let Some(source) =
            before.zip(after).and_then(same_unmapped_source).filter(|_| !is_deleted)
        {
            unmapped.entry(source).or_default().push(key);
        } else if let Some(failure) = before.zip(after).and_then(same_fault).filter(|_| !is_deleted)
        {
            report.notes.push(format!("{key:#} does not build, and does not change: {failure}."));
        } else if let Some((cause, advice)) = gap(before, after) {
            let (tree, node) = if after.is_some() { (new, after) } else { (old, before) };
            let owner = node.and_then(|node| tree.nodes.get(node.parent.as_ref()?));
            report.findings.push(Finding::new(Effect::Unknown, key, (tree, owner), cause, advice));
        }
    }
    for (source, keys) in unmapped {
        let map = words::map_source(source);
        report
            .notes
            .extend(note(keys, &format!("Not rendered, and the same on both sides ({map})")));
    }
    report.findings.extend(moved_sources(sides));
    let (sets, unchanged) = resource_sets(sides, deletions);
    report.findings.extend(sets);
    report.notes.extend(note(unchanged, "Not rendered, and the same on both sides"));
    report.notes.extend(other_notes(sides));
    report
}

fn same_unmapped_source<'a>((before, after): (&'a Node, &Node)) -> Option<&'a ObjectId> {
    let Err(failure @ Failure::Unmapped { source, .. }) = &before.build else { return None };
    let is_same = after.build.as_ref().err() == Some(failure)
        && before.recipe == after.recipe
        && (after.is_suspended() || !before.is_suspended());
    is_same.then_some(source)
}

fn same_fault<'a>((before, after): (&'a Node, &Node)) -> Option<&'a Failure> {
    let is_same = before.inputs.is_some()
        && (&before.recipe, &before.inputs) == (&after.recipe, &after.inputs);
    before.build.as_ref().err().filter(|_| {
        is_same && after.build.is_err() && (after.is_suspended() || !before.is_suspended())
    })
}

/// Why what a Kustomization does is not known, and what to do about that.
fn gap(before: Option<&Node>, after: Option<&Node>) -> Option<(String, String)> {
    let [old, new] = [before, after].map(|node| node?.build.as_ref().err());
    if let Some(failure) = new.or(old) {
        let side = match (old, new) {
            (None, _) => "the new side",
            (_, None) => "the old side",
            _ => "either side",
        };
        let advice = match failure {
            Failure::Unmapped { source, .. } => {
                format!("To see it, {}.", words::map_source(source))
            }
            Failure::NoFolder(path) if is_unresolved(path) => ways::GIVE_VARIABLES.into(),
            _ if new.is_some() => {
                "Fix the build. Flux applies nothing of a Kustomization that fails to build.".into()
            }
            _ => {
                let allow = shell_word(&before?.key().as_pattern());
                format!(
                    "No earlier commit at hand builds either. Fetch more history, or check by hand what it applied last and pass --allow {allow}"
                )
            }
        };
        return Some((format!("It could not be rendered on {side}: {failure}."), advice));
    }
    let (before, after) = before.zip(after)?;
    let (cause, advice) = if before.is_suspended() && !after.is_suspended() {
        (
            "It is resumed, and then applies every change since it was suspended.",
            "Run preview with the revision in its status.lastAppliedRevision as the base.",
        )
    } else if before.definition.object.target_cluster() != after.definition.object.target_cluster()
    {
        (
            "Its kubeConfig changes, so it may apply and prune on another cluster.",
            "Change the kubeConfig in a change of its own.",
        )
    } else {
        return None;
    };
    Some((cause.into(), advice.into()))
}

/// One folder stands for both sides of a source, so it cannot show what another ref has.
fn moved_sources(sides: &Sides) -> Vec<Finding> {
    let (old, new) = (&sides.rendering.old, &sides.rendering.new);
    let moved = old
        .locations
        .iter()
        .filter(|(key, was)| new.locations.get(key).is_some_and(|is| is != *was));
    let finding = |(key, _)| {
        let owner = sides.old.get(key).and_then(|copies| Some(copies.first()?.0));
        let cause = "Its URL or its ref changes, and the files at the new one were not read.";
        let advice = "Run preview between the two revisions, in that source's own repository.";
        Finding::new(Effect::Unknown, key, (old, owner), cause.into(), advice)
    };
    moved.map(finding).collect()
}

/// The ResourceSets that matter, and their inputs: the findings, and those that do not change.
fn resource_sets<'a>(
    sides: &Sides<'a>,
    deletions: &Deletions,
) -> (Vec<Finding>, Vec<&'a ObjectId>) {
    let (mut findings, mut unchanged) = (Vec::new(), Vec::new());
    let sets = Vec::from_iter(
        sides.old_objects().filter(|(_, it)| type_of(&it.key) == SET && !it.body.is_null()),
    );
    let providers = sides.old_objects().filter(|(_, it)| {
        type_of(&it.key) == INPUT_PROVIDER
            && sets.iter().any(|(_, set)| set.key.namespace == it.key.namespace)
    });
    for (owner, set) in sets.iter().copied().chain(providers) {
        let mut copies = sides.new.get(&set.key).into_iter().flatten();
        let what = if deletions.possible.contains_key(&set.key) {
            "may be pruned"
        } else if copies.any(|(_, new)| new.body != set.body) {
            "changes"
        } else {
            unchanged.push(&set.key);
            continue;
        };
        let cause = format!("It {what}, and what a ResourceSet generates is not rendered.");
        let advice = "Check by hand what is generated.";
        findings.push(sides.finding(Effect::Unknown, &set.key, owner, cause, advice));
    }
    (findings, unchanged)
}

fn other_notes(sides: &Sides) -> Vec<String> {
    let kept = || sides.old_objects().map(|it| it.1).filter(|it| sides.new.contains_key(&it.key));
    let releases = Vec::from_iter(kept().filter(|it| it.key.kind == Kind::HelmRelease));
    let unresolved = kept().filter(|it| {
        it.is_at_stake(sides.policy)
            && is_unresolved(&format!("{} {}", it.key, it.object.wanted_target()))
    });
    let suspended = sides.rendering.new.nodes.values().filter(|node| node.is_suspended());
    let shared = releases.iter().filter_map(|old| {
        let new =
            sides.new_releases.rivals(&old.object).find(|it| !sides.old.contains_key(&it.id))?;
        Some(format!(
            "{:#} claims the Helm release of {:#}. Deleting either uninstalls both.",
            new.id, old.key
        ))
    });
    let uninstalling = releases.iter().filter(|it| {
        let new = sides.new.get(&it.key).and_then(|copies| copies.first());
        new.is_some_and(|(_, new)| {
            new.object.spec.upgrade.remediation.strategy == Some(OnFailure::Uninstall)
                && new.body != it.body
        })
    });
    let notes = [
        note(
            uninstalling.map(|it| &it.key).collect(),
            "Upgraded with remediation.strategy: uninstall, so a failure deletes the chart's claims",
        ),
        note(
            unresolved.map(|it| &it.key).collect(),
            "Named by a variable that is taken not to change (give it with --var)",
        ),
        note(suspended.map(Node::key).collect(), "Suspended, so changes wait and are not judged"),
    ];
    notes.into_iter().flatten().chain(shared).collect()
}

fn note(keys: Vec<&ObjectId>, heading: &str) -> Option<String> {
    (!keys.is_empty()).then(|| format!("{heading}: {}.", some_of_any_kind(&keys)))
}
