//! The findings about what one upgrade drops, replaces or leaves behind.

use super::charts::{Chart, Contents, Install, Release};
use super::installed::agreed;
use super::resource::{Resource, is_unresolved};
use super::tree::Node;
use super::{
    Effect, Finding, PreviewReport, Sides, data, mounts, secrets, stateful_sets, ways, workloads,
};
use crate::graph::Graph;
use crate::object::RESOURCE_POLICY;
use crate::prelude::*;

/// A release before or after its upgrade.
#[derive(Clone, Copy)]
pub(super) struct Side<'a> {
    pub release: Release<'a>,
    install: &'a Install,
    pub contents: &'a Contents,
}

impl<'a> Side<'a> {
    pub fn new(release: Release<'a>, install: &'a Install, contents: &'a Contents) -> Self {
        Self { release, install, contents }
    }

    fn has(&self, key: &ObjectId) -> bool {
        self.contents.objects.contains_key(key)
            || self.contents.lasting_hooks().any(|hook| hook.key == *key)
    }

    fn version(&self) -> Option<semver::Version> {
        match &self.install.chart {
            Chart::Remote(remote) => remote.exact_version(),
            _ => None,
        }
    }
}

pub(super) struct Diff<'a> {
    pub sides: &'a Sides<'a>,
    pub worlds: &'a [Graph],
    pub owner: &'a Node,
    pub old: Side<'a>,
    pub new: Side<'a>,
}

impl<'a> Diff<'a> {
    pub fn add_to(&self, report: &mut PreviewReport) {
        let (before, after) = (self.old.contents, self.new.contents);
        let mut findings = Vec::new();
        for object in before.objects.values() {
            findings.extend(match after.objects.get(&object.key) {
                Some(updated) => self.updated(object, updated),
                None => self.dropped(object, is_kept(object)),
            });
        }
        for hook in before.lasting_hooks() {
            match self.is_replaced(hook) {
                true => findings.extend(self.replaced(hook)),
                false if !self.new.has(&hook.key) => findings.extend(self.dropped(hook, true)),
                false => {}
            }
        }
        findings.extend(self.dropped_secrets());
        let is_downgrade =
            self.old.version().zip(self.new.version()).is_some_and(|(old, new)| new < old);
        for finding in findings {
            let release = Some(self.old.release.resource.key.clone());
            report.findings.push(Finding { release, is_revert: is_downgrade, ..finding });
        }
        report.notes.extend(self.notes());
    }

    fn subject(&self) -> String {
        let is_suspended = self.new.release.resource.object.is_suspended();
        let when = if is_suspended { ", once that is resumed," } else { "" };
        format!("The upgrade of {:#}{when}", self.release())
    }

    fn release(&self) -> &ObjectId {
        &self.new.release.resource.key
    }

    fn updated(&self, old: &Resource, new: &Resource) -> Option<Finding> {
        workloads::update(self.sides, self.owner, old, new, &self.subject())
    }

    /// About an object that the new chart lacks, and that Helm deletes unless it `stays`.
    fn dropped(&self, object: &Resource, stays: bool) -> Option<Finding> {
        let (key, policy) = (&object.key, self.sides.policy);
        let used = data::used_claims(self.new.contents.lasting());
        let successor = self.successor(object);
        let in_its_place = successor.map_or(used.clone(), |it| data::used_claims([it]));
        let added = data::only_in(&in_its_place, &data::used_claims(self.old.contents.lasting()));
        let claims = stateful_sets::claims(object);
        let leaves_claims = !claims.is_empty() && (stays || stateful_sets::leaves_claims(object));
        let (effect, what) = match key.kind {
            Kind::VolumeClaim if stays && !added.is_empty() && !used.contains(key) => {
                (Effect::Detach, "leaves it behind, and makes a new claim that starts empty")
            }
            _ if stays && (!leaves_claims || added.is_empty()) => return None,
            _ if object.object.is_suspended() => return None,
            Kind::HelmRelease => (Effect::Uninstall, "drops it, which uninstalls it"),
            // What it prunes has findings of its own.
            Kind::Kustomization if self.sides.old_node(key).is_some() => return None,
            Kind::Kustomization => (Effect::Unknown, "drops it, and its files are not rendered"),
            Kind::Namespace | Kind::Crd if object.is_at_stake(policy) => {
                (Effect::Delete, "drops it from the templates, so it goes with all that it has")
            }
            _ if leaves_claims && !data::only_in(&claims, &used).is_empty() => {
                (Effect::Detach, "drops or renames it. Its claims stay, and no pod uses them")
            }
            _ if leaves_claims
                || !object.is_at_stake(policy)
                || !data::is_data_kind(object, policy) =>
            {
                return self.renamed_workload(object, successor?);
            }
            _ => (Effect::Delete, "drops or renames it, so Helm deletes it"),
        };
        let data = match key.kind {
            Kind::HelmRelease | Kind::Kustomization => {
                let child = self.old.release.child(object, self.old.contents);
                child.and_then(|child| data::of_release(self.sides, child, &|_| false))
            }
            Kind::Namespace | Kind::Crd => data::of_container(object, &self.worlds[0], policy),
            _ => Some(data::of_object(object, true)),
        };
        let refused = if stays { Some(false) } else { self.is_refused(key) };
        let finding = Finding { data, refused, ..self.finding(effect, key, what) };
        Some(match effect {
            Effect::Unknown => Finding {
                ways: vec!["Check by hand what it applies.".into()],
                refused: None,
                ..finding
            },
            _ if added.iter().any(|claim| is_unresolved(&claim.name)) => Finding {
                effect: Effect::Unknown,
                cause: format!(
                    "{} names a claim after a variable, so it may drop this one.",
                    self.subject()
                ),
                ways: vec![ways::GIVE_VARIABLES.into()],
                refused: None,
                ..finding
            },
            _ => {
                Finding { ways: ways::before_upgrade(&finding, self.release(), &added), ..finding }
            }
        })
    }

    /// The workload that takes the place of one that is dropped: the only new one with its selector,
    /// or else the only new one that has claims.
    fn successor(&self, old: &Resource) -> Option<&'a Resource> {
        if mounts::containers(old).is_empty() {
            return None;
        }
        let added = self.new.contents.objects.values().filter(|new| {
            !self.old.has(&new.key)
                && !mounts::containers(new).is_empty()
                && !data::used_claims([*new]).is_empty()
        });
        let alike = added.clone().filter(|new| new.body["selector"] == old.body["selector"]);
        alike.exactly_one().ok().or(added.exactly_one().ok())
    }

    /// A new name does no harm while the pods find the same files.
    fn renamed_workload(&self, old: &Resource, new: &Resource) -> Option<Finding> {
        let used = data::used_claims([new]);
        let shares_claim = data::used_claims([old]).iter().any(|claim| used.contains(claim));
        if shares_claim { self.updated(old, new) } else { None }
    }

    fn is_replaced(&self, old_hook: &Resource) -> bool {
        let runs_hooks = self.new.release.resource.body["upgrade"]["disableHooks"] != true;
        let mut hooks = self.new.contents.hooks.iter();
        runs_hooks && hooks.any(|it| it.resource.key == old_hook.key && it.is_deleted_by_upgrade())
    }

    fn replaced(&self, hook: &Resource) -> Option<Finding> {
        let (key, policy) = (&hook.key, self.sides.policy);
        let is_lost = hook.is_at_stake(policy)
            && data::is_data_kind(hook, policy)
            && !stateful_sets::leaves_claims(hook);
        if !is_lost {
            return None;
        }
        let what = "runs it as a hook, so Helm deletes it and creates it again";
        let way = "Change the chart so that it is no hook of an upgrade, or set \
            `upgrade.disableHooks: true` in the HelmRelease.";
        Some(Finding {
            data: (key.kind != Kind::Namespace).then(|| data::of_object(hook, true)),
            refused: self.is_refused(key),
            ways: vec![way.into(), ways::restore(self.release())],
            ..self.finding(Effect::Delete, key, what)
        })
    }

    fn dropped_secrets(&self) -> Vec<Finding> {
        if !data::has_data(self.new.contents, self.sides.policy) {
            return Vec::new();
        }
        // A labelled one has a finding already.
        let is_dropped = |secret: &&Resource| {
            !self.new.contents.objects.contains_key(&secret.key)
                && !is_kept(secret)
                && !secret.is_at_stake(self.sides.policy)
        };
        let dropped = self.old.contents.objects.values().filter(|it| secrets::may_open_data(it));
        let generated = secrets::generated(
            self.sides.charts,
            self.old.install,
            dropped.filter(is_dropped).collect(),
        );
        let what = "drops or renames it. The chart has generated its values, and the release's data \
            may open only with them";
        let finding = |secret: &Resource| Finding {
            data: Some(vec![secret.key.clone()]),
            refused: Some(false),
            ways: vec![
                ways::STAYS.into(),
                "Copy its present values to a Secret of your own, and have the chart use that."
                    .into(),
                ways::keep_in_cluster(&secret.key),
                ways::restore_secret(self.release()),
            ],
            ..self.finding(Effect::Delete, &secret.key, what)
        };
        generated.into_iter().map(finding).collect()
    }

    /// The Secrets to which every upgrade gives new values.
    fn redrawn_secrets(&self) -> Vec<&Resource> {
        let (before, after) = (self.old.contents, self.new.contents);
        if after.is_without_lookups || !data::has_data(after, self.sides.policy) {
            return Vec::new();
        }
        let written =
            after.objects.values().chain(after.lasting_hooks().filter(|it| self.is_replaced(it)));
        let changed = written
            .filter(|it| secrets::may_open_data(it) && secrets::has_other_values(it, before));
        secrets::generated(self.sides.charts, self.new.install, changed.collect())
    }

    fn notes(&self) -> Vec<String> {
        let (release, after, mut notes) = (self.release(), self.new.contents, Vec::new());
        let redrawn = self.redrawn_secrets();
        if !redrawn.is_empty() {
            notes.push(format!(
                "Each upgrade of {release:#} draws new values for {}. Data that was written with the \
                 old password or key may then no longer open, and helmfence does not keep a value that \
                 is overwritten. Give the chart the present values before you merge.",
                some_of_any_kind(redrawn.iter().map(|it| &it.key))
            ));
        }
        if let Some(secret) = &after.incomplete_secret {
            notes.push(format!(
                "{} may fail until you add a key to the Secret {secret}, which its chart now reads.",
                self.subject()
            ));
        }
        if after.looks_up {
            notes.push(format!(
                "The chart of {release:#} uses lookup, so it may render differently in the cluster."
            ));
        }
        notes
    }

    fn is_refused(&self, key: &ObjectId) -> Option<bool> {
        let answer = |world: &Graph| self.sides.refuses_delete(&world.get_or_bare(key), world);
        agreed(key, self.worlds.iter().map(answer))
    }

    fn finding(&self, effect: Effect, key: &ObjectId, what: &str) -> Finding {
        self.sides.finding(effect, key, self.owner, format!("{} {what}.", self.subject()), "")
    }
}

/// An upgrade, unlike an uninstall, goes by the annotation's value.
fn is_kept(object: &Resource) -> bool {
    object.object.annotation(RESOURCE_POLICY) == Some("keep")
}
