//! Finds the upgrades that a change sets off, and whether each can be checked.

use std::collections::HashSet;

use super::chart_diff::{Diff, Side};
use super::charts::{Chart, Contents, DEEPEST, Install, Release, Unrendered};
use super::deletions::Deletions;
use super::resource::{Resource, SECRET, items, type_of};
use super::tree::Node;
use super::values::{Unread, Values};
use super::variables::used_in;
use super::{Effect, Finding, PreviewReport, Sides, data, installed, nested, ways, workloads};
use crate::graph::Graph;
use crate::prelude::*;

pub fn add(report: &mut PreviewReport, sides: &Sides, deletions: &Deletions, worlds: &[Graph]) {
    let reinstalled = report.findings.iter().filter(|it| it.effect == Effect::Reinstall);
    let reinstalled = HashSet::<_>::from_iter(reinstalled.map(|it| it.key.clone()));
    // What is still in Git goes on being updated if its delete is refused, as with its namespace.
    let may_stay = |it: &&Finding| it.refused != Some(false) && sides.new.contains_key(&it.key);
    let may_stay = report.findings.iter().filter(may_stay);
    let may_stay = HashSet::<_>::from_iter(may_stay.map(|it| it.key.clone()));
    for (owner, old) in sides.old_objects().filter(|(_, it)| !reinstalled.contains(&it.key)) {
        // Where the old HelmRelease is not uninstalled, the one that adopts its release upgrades that.
        if let Some(heir) = sides.heir(old) {
            Upgrades { sides, worlds, owner, report }.update(old, heir);
            continue;
        }
        if deletions.certain.contains_key(&old.key) && !may_stay.contains(&old.key) {
            continue;
        }
        let (interim, is_passing) = sides.interim_update(owner, old, deletions);
        let new = sides.updates_of(old).next().or(interim.filter(|_| !is_passing)).unwrap_or(old);
        let first = report.findings.len();
        Upgrades { sides, worlds, owner, report }.update(old, new);

        let Some(interim) = interim.filter(|it| it.body != old.body && it.body != new.body) else {
            continue;
        };
        let mut passing = PreviewReport::default();
        Upgrades { sides, worlds, owner, report: &mut passing }.update(old, interim);
        passing.findings.retain(|it| {
            it.effect.destroys()
                && !report.findings[first..].iter().any(|known| known.key == it.key)
        });
        report.findings.extend(passing.findings.into_iter().map(|it| Finding {
            effect: Effect::Race,
            cause: format!(
                "{} That happens if {:#} applies the new files with its old spec.",
                it.cause,
                owner.key()
            ),
            ways: vec![ways::SPEC_FIRST.into()],
            ..it
        }));
    }
    workloads::drop_repeats(&mut report.findings);
}

/// The upgrade of one release in Git, and of those that its chart installs.
struct Upgrades<'a> {
    sides: &'a Sides<'a>,
    worlds: &'a [Graph],
    owner: &'a Node,
    report: &'a mut PreviewReport,
}

impl Upgrades<'_> {
    fn update(&mut self, old: &Resource, new: &Resource) {
        let Self { sides, owner, .. } = *self;
        match old.key.kind {
            Kind::HelmRelease => {
                self.compare(Release::in_git(old, &sides.old), Release::in_git(new, &sides.new));
            }
            _ => {
                self.report.findings.extend(workloads::update(sides, owner, old, new, "The change"))
            }
        }
    }

    fn compare(&mut self, old: Release, new: Release) {
        let before = old.install();
        let after = new.install().after(&before);
        if before == after {
            return self.follow_unchanged(old, new, before);
        }
        let key = &old.resource.key;
        // Its source has left Git with it.
        let has_left = self.sides.new.find(&new.resource.key).is_none() && old.is_in_git();
        if has_left && matches!(after.chart, Chart::OutOfReach { .. }) {
            return;
        }
        let gap = after.gap().or(before.gap());
        let rendered = [&before, &after].map(|it| self.sides.charts.ask(it.clone()));
        if let [Some(was), Some(_)] = rendered
            && let Some((cause, way)) = self.hidden_change(&before, &after)
            && self.may_have_data(&before, was.as_ref().ok())
        {
            self.report.upgrades.unchecked += 1;
            self.unknown(key, cause, way);
            if let [Some(Ok(was)), Some(Ok(is))] = rendered {
                self.compare_contents(Side::new(old, &before, was), Side::new(new, &after, is));
            }
            return;
        }
        let (side, why) = match rendered {
            [Some(Ok(was)), Some(Ok(is))] => {
                let is_hidden = self.hidden_change(&before, &after).is_some();
                match gap.or(changed_secret(&before, &after)) {
                    Some(source) => self.unchecked(key, source),
                    None if is_hidden => self.report.upgrades.unchecked += 1,
                    None => self.report.upgrades.checked += 1,
                }
                return self
                    .compare_contents(Side::new(old, &before, was), Side::new(new, &after, is));
            }
            [Some(Err(_)), Some(Err(why))] => ("either side", why),
            [Some(Err(why)), _] => ("the old side", why),
            [_, Some(Err(why))] => ("the new side", why),
            _ => return self.report.upgrades.unchecked += 1,
        };
        if let (Some(source), Unrendered::Template(_)) = (gap, why) {
            return self.unchecked(key, source);
        }
        self.report.upgrades.unchecked += 1;
        let cause =
            format!("It is upgraded, and its chart could not be rendered on {side}: {why}.");
        self.unknown(key, cause, format!("Fix that, or {}", check_by_hand(key)));
    }

    /// What its chart installs may read something that changes.
    fn follow_unchanged(&mut self, old: Release, new: Release, install: Install) {
        let key = &old.resource.key;
        if let Some(secret) = self.source_of_changed_variable(&install) {
            self.unchecked(key, &secret);
        }
        if !nested::is_parent(&install, self.sides.charts) {
            return;
        }
        match self.sides.charts.ask(install) {
            Some(Ok(contents)) => self.compare_children((old, contents), (new, contents)),
            Some(Err(why)) => self.report.notes.push(format!(
                "What {key:#} installs is not followed, because its chart could not be rendered: {why}."
            )),
            None => {}
        }
    }

    fn compare_contents(&mut self, old: Side, new: Side) {
        let Self { sides, worlds, owner, .. } = *self;
        Diff { sides, worlds, owner, old, new }.add_to(self.report);
        self.compare_children((old.release, old.contents), (new.release, new.contents));
    }

    fn compare_children(
        &mut self,
        (old, before): (Release, &Contents),
        (new, after): (Release, &Contents),
    ) {
        let parent = &old.resource.key;
        for object in before.objects.values().filter(|it| RECONCILED.contains(&it.key.kind)) {
            let Some(updated) = after.objects.get(&object.key) else { continue };
            let key = &object.key;
            if let Some((old, new)) = old.child(object, before).zip(new.child(updated, after)) {
                match installed::reinstall(self.sides, old.resource, new.resource) {
                    Some(what) => self.reinstall(parent, old, new, &what),
                    None => self.compare(old, new),
                }
            } else if self.sides.old_node(key).is_none() {
                let cause = format!(
                    "{parent:#} installs it, and charts are followed only {DEEPEST} levels deep."
                );
                self.unknown(key, cause, check_by_hand(key).replacen("check", "Check", 1));
            }
        }
    }

    fn reinstall(&mut self, parent: &ObjectId, old: Release, new: Release, what: &str) {
        let cause = format!(
            "{parent:#} installs it. The change alters {what}, so Flux uninstalls it before it installs anew."
        );
        let way = "Keep its names and its chart's name as they are.";
        self.report.findings.push(Finding {
            data: data::of_replaced(self.sides, old, new, &|_| false),
            release: Some(parent.clone()),
            ..self.sides.finding(Effect::Reinstall, &old.resource.key, self.owner, cause, way)
        });
    }

    /// A change of values that no render can show, with the way to see it.
    fn hidden_change(&self, before: &Install, after: &Install) -> Option<(String, String)> {
        let (old, new) = (before.values.as_ref().ok()?, after.values.as_ref().ok()?);
        let is_lost = |it: &&Unread| !new.unread.iter().any(|other| it.is_continued_by(other));
        if let Some(lost) = old.unread.iter().find(is_lost) {
            let cause = format!(
                "It may lose the values of {:#}, which are not known and may decide its claims.",
                lost.id
            );
            return Some((
                cause,
                format!(
                    "Keep that object and the reference to it, or {}",
                    check_by_hand(&before.release)
                ),
            ));
        }
        let known = whole_variables(old);
        let unknown = &self.sides.rendering.new.unknown_variables;
        let is_new = |it: &(Vec<&str>, &str)| unknown.contains(it.1) && !known.contains(it);
        let (_, name) = whole_variables(new).into_iter().find(is_new)?;
        let cause = format!(
            "A value becomes the variable {name}, which only the cluster knows, and which may decide its claims."
        );
        Some((cause, format!("Give the variable's value with --var {name}=VALUE.")))
    }

    fn may_have_data(&self, install: &Install, contents: Option<&Contents>) -> bool {
        contents.is_none_or(|contents| {
            data::has_data(contents, self.sides.policy)
                || (install.gap().is_some() && contents.has_claim_template)
        })
    }

    /// The Secret from which the release's Kustomization fills in a value that changes.
    fn source_of_changed_variable(&self, install: &Install) -> Option<ObjectId> {
        let definition = &self.owner.definition;
        let references = items(&definition.body["postBuild"]["substituteFrom"]);
        let secrets = references.iter().map(|it| definition.referenced_data(it));
        let changes = |id: &ObjectId| {
            let (Some(old), Some(new)) = (self.sides.old.find(id), self.sides.new.find(id)) else {
                return false;
            };
            let texts = install.values.iter().flat_map(|values| values.texts());
            let mut used = texts.flat_map(|(_, text)| used_in(text));
            old.body != new.body && used.any(|name| old.body[name] != new.body[name])
        };
        secrets.filter(|id| type_of(id) == SECRET).find(changes)
    }

    fn unchecked(&mut self, release: &ObjectId, source: &ObjectId) {
        self.report.upgrades.unchecked += 1;
        self.report.notes.push(format!(
            "The upgrade of {release:#} depends on values from {source:#}, which could not be read."
        ));
    }

    fn unknown(&mut self, key: &ObjectId, cause: String, way: String) {
        let finding = self.sides.finding(Effect::Unknown, key, self.owner, cause, way);
        self.report.findings.push(finding);
    }
}

fn check_by_hand(key: &ObjectId) -> String {
    format!("check the change by hand and pass --allow {}", shell_word(&key.to_string()))
}

/// A source of a single value that Git has encrypted, and that changes.
fn changed_secret<'a>(before: &Install, after: &'a Install) -> Option<&'a ObjectId> {
    let (old, new) = (before.values.as_ref().ok()?, after.values.as_ref().ok()?);
    new.unread.iter().find(|it| !old.unread.contains(it)).map(|it| &it.id)
}

/// The values that are one variable and nothing else. Unlike text with a variable in it, such a value
/// may be false or a number.
fn whole_variables(values: &Values) -> Vec<(Vec<&str>, &str)> {
    let mut variables = Vec::new();
    for (path, text) in values.texts() {
        if let Some(name) = text.strip_prefix("${").and_then(|it| it.strip_suffix('}')) {
            variables.push((path, name));
        }
    }
    variables
}
