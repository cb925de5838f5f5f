//! The findings about what a release's new chart or new values leave out.

use std::collections::HashSet;

use super::charts::{Contents, Release};
use super::deletions::Deletions;
use super::installed::{self, agreed};
use super::resource::{Resource, SECRET, type_of};
use super::tree::Node;
use super::{Effect, Finding, PreviewReport, Sides, data, stateful_sets, words};
use crate::graph::Graph;
use crate::object::RESOURCE_POLICY;
use crate::prelude::*;
use crate::rules::refuses_delete;

pub fn add(report: &mut PreviewReport, sides: &Sides, deletions: &Deletions, worlds: &[Graph]) {
    let reinstalled = report.findings.iter().filter(|it| it.effect == Effect::Reinstall);
    let reinstalled = HashSet::<_>::from_iter(reinstalled.map(|it| it.key.clone()));
    let stays = |key| !deletions.certain.contains_key(key) && !reinstalled.contains(key);
    for (owner, old) in sides.old_objects().filter(|(_, it)| stays(&it.key)) {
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
            advice: words::SPEC_FIRST.into(),
            ..it
        }));
    }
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
        if old.key.kind == Kind::HelmRelease {
            self.compare(
                Release::in_git(old, &self.sides.old),
                Release::in_git(new, &self.sides.new),
            );
        } else if let Some((effect, what, claims)) = stateful_sets::update(old, new) {
            let finding = self.finding(effect, old, format!("The change {what}."), Some(claims));
            let advice = words::before_upgrade(&finding, &data::added_claims([old], [new]), true);
            self.report.findings.push(Finding { advice, refused: Some(false), ..finding });
        }
    }

    fn compare(&mut self, old: Release, new: Release) {
        let (before, after, key) = (old.install(), new.install(), &old.resource.key);
        if before == after {
            return;
        }
        if let (Ok(before), Ok(after)) = (&before.values, &after.values) {
            let unread = before.unread.iter().filter(|it| !after.unread.contains(it));
            let notes = unread
                .map(|it| format!("{key:#} no longer reads {it:#}, whose values are not known."));
            self.report.notes.extend(notes);
        }
        let (side, why) = match [before, after].map(|it| self.sides.charts.ask(it)) {
            [Some(Ok(before)), Some(Ok(after))] => {
                self.report.upgrades.checked += 1;
                return self.compare_contents((old, before), (new, after));
            }
            [Some(Err(_)), Some(Err(why))] => ("either side", why),
            [Some(Err(why)), _] => ("the old side", why),
            [_, Some(Err(why))] => ("the new side", why),
            _ => return self.report.upgrades.unchecked += 1,
        };
        self.report.upgrades.unchecked += 1;
        let cause =
            format!("It is upgraded, and its chart could not be rendered on {side}: {why}.");
        let advice = format!(
            "Fix that, or check the upgrade by hand and pass --allow {}",
            shell_word(&key.to_string())
        );
        let finding = self.finding(Effect::Unknown, old.resource, cause, None);
        self.report.findings.push(Finding { advice, ..finding });
    }

    fn compare_contents(
        &mut self,
        (old, before): (Release, &Contents),
        (new, after): (Release, &Contents),
    ) {
        let release = &old.resource.key;
        let when = if new.resource.object.is_suspended() { ", once that is resumed," } else { "" };
        let upgrade = format!("The upgrade of {release:#}{when}");
        let added = data::added_claims(before.objects.values(), after.objects.values());
        let (mut findings, mut secrets) = (Vec::new(), Vec::new());
        for object in before.objects.values() {
            let child = old.child(object, before);
            let Some(updated) = after.objects.get(&object.key) else {
                let is_secret = type_of(&object.key) == SECRET;
                secrets.extend((is_secret && !is_kept(object)).then_some(&object.key));
                findings.extend(self.dropped(object, child, !added.is_empty(), &upgrade));
                continue;
            };
            if let Some((effect, what, claims)) = stateful_sets::update(object, updated) {
                let finding =
                    self.finding(effect, object, format!("{upgrade} {what}."), Some(claims));
                findings.push(Finding { refused: Some(false), ..finding });
            } else if let Some((old, new)) = child.zip(new.child(updated, after)) {
                match installed::reinstall(self.sides, object, updated) {
                    Some(what) => {
                        let cause = format!(
                            "{upgrade} changes {what}, so Flux uninstalls it before it installs anew."
                        );
                        let data = data::of_release(self.sides, old, &|_| false);
                        findings.push(self.finding(Effect::Reinstall, object, cause, data));
                    }
                    None => self.compare(old, new),
                }
            }
        }
        // Where several lose a claim, only a person can tell whose the new one is.
        let loses_claims =
            |it: &&Finding| it.data.iter().flatten().any(|it| it.kind == Kind::VolumeClaim);
        let is_clear = findings.iter().filter(loses_claims).count() == 1;
        for finding in findings {
            let advice = words::before_upgrade(&finding, &added, is_clear);
            self.report.findings.push(Finding {
                advice,
                release: Some(release.clone()),
                ..finding
            });
        }
        if !secrets.is_empty() {
            self.report.notes.push(format!("{upgrade} deletes {}.", some_of_any_kind(secrets)));
        }
        if after.looks_up {
            self.report.notes.push(format!(
                "The chart of {release:#} uses lookup, so it may render differently in the cluster."
            ));
        }
    }

    /// About an object that the new chart lacks. `child` is that object, if it is a release.
    fn dropped(
        &self,
        object: &Resource,
        child: Option<Release>,
        adds_claims: bool,
        upgrade: &str,
    ) -> Option<Finding> {
        let (key, policy, claims) = (&object.key, self.sides.policy, stateful_sets::claims(object));
        let is_labelled = object.object.protect_label() == Some(true);
        let (effect, what) = match key.kind {
            Kind::VolumeClaim if is_kept(object) && adds_claims => {
                (Effect::Detach, "leaves it behind, and makes a new claim that starts empty")
            }
            _ if is_kept(object) || object.object.is_suspended() => return None,
            Kind::HelmRelease => (Effect::Uninstall, "drops it, which uninstalls it"),
            Kind::Kustomization => (Effect::Unknown, "drops it, and its files are not rendered"),
            _ if !object.is_at_stake(policy) => return None,
            Kind::Namespace | Kind::Crd => {
                (Effect::Delete, "drops it from the templates, so it goes with all that it has")
            }
            _ if stateful_sets::has_no_claims(object) && !is_labelled => return None,
            _ if stateful_sets::leaves_claims(object) && !claims.is_empty() => {
                (Effect::Detach, "drops or renames it. Its claims stay, and no pod uses them")
            }
            _ => (Effect::Delete, "drops or renames it, so Helm deletes it"),
        };
        let data = match key.kind {
            Kind::HelmRelease | Kind::Kustomization => {
                child.and_then(|it| data::of_release(self.sides, it, &|_| false))
            }
            Kind::Namespace | Kind::Crd => data::of_container(object, &self.worlds[0], policy),
            _ => Some(data::of_object(object, true)),
        };
        let is_refused = |world: &Graph| {
            !is_kept(object) && refuses_delete(&world.get_or_bare(key), policy, Some(world))
        };
        let refused = agreed(key, self.worlds.iter().map(is_refused)).filter(|_| effect.destroys());
        Some(Finding {
            refused,
            ..self.finding(effect, object, format!("{upgrade} {what}."), data)
        })
    }

    fn finding(
        &self,
        effect: Effect,
        object: &Resource,
        cause: String,
        data: Option<Vec<ObjectId>>,
    ) -> Finding {
        Finding { data, ..self.sides.finding(effect, &object.key, self.owner, cause, "") }
    }
}

/// An upgrade, unlike an uninstall, goes by the annotation's value.
fn is_kept(object: &Resource) -> bool {
    object.object.annotation(RESOURCE_POLICY) == Some("keep")
}
