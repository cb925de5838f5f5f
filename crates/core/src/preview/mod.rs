//! Compares two renderings, and says what Flux will do about the difference. Nothing here does I/O.

mod acceptance;
mod chart_diff;
pub mod charts;
pub mod complaint;
mod data;
mod deletions;
mod forced;
mod gaps;
pub mod hooks;
pub mod ignored_fields;
mod installation;
mod installed;
mod live;
mod mounts;
mod namespaces;
pub mod nested;
mod reinstalls;
mod removals;
mod report;
pub mod resource;
mod resource_set;
mod secrets;
mod stateful_sets;
pub mod templates;
#[cfg(test)]
mod tests;
pub mod tree;
mod upgrades;
pub mod values;
pub mod variables;
mod ways;
mod words;
mod workloads;

use std::collections::HashSet;

use charts::{ChartReader, Charts, Install};
use deletions::Deletions;
pub use live::Live;
pub use report::{Acceptance, Effect, Finding, Harmless, PreviewReport, UpgradeCounts};
use resource::Resource;
use tree::{Index, Node, Rendering};
use ways::Keeping;
pub use ways::Way;

use crate::graph::Graph;
use crate::prelude::*;
use crate::rules::{Actor, ServerView, assess_delete};
use crate::volumes::Exception;

#[derive(Default)]
pub struct Options<'a> {
    pub live: Option<&'a Live>,
    /// The patterns of `--allow`.
    pub allowed: &'a [String],
    pub allows_unknown: bool,
    /// A finding fails even where no data is at stake.
    pub is_strict: bool,
    /// Git's history shows that the change undoes an earlier one.
    pub is_revert: bool,
}

pub struct Comparison {
    pub report: PreviewReport,
    /// Render these, and compare again.
    pub missing: HashSet<Install>,
}

pub fn compare(
    rendering: &Rendering,
    charts: &Charts,
    policy: &Policy,
    options: &Options,
) -> Comparison {
    let reader = ChartReader::of(charts);
    let report = report(rendering, &reader, policy, options);
    Comparison { report, missing: reader.into_missing() }
}

fn report(
    rendering: &Rendering,
    charts: &ChartReader,
    policy: &Policy,
    options: &Options,
) -> PreviewReport {
    let sides = Sides::new(rendering, charts, policy);
    let deletions = Deletions::of(&sides);
    let in_git = installed::worlds(&sides, None);
    let live = options.live.map(|live| installed::worlds(&sides, Some(live)));
    let worlds = live.as_ref().unwrap_or(&in_git);
    let mut report = gaps::find(&sides, &deletions);
    report.findings.extend(removals::find(&sides, &deletions, worlds));
    report.findings.extend(reinstalls::find(&sides, &deletions, worlds));
    upgrades::add(&mut report, &sides, &deletions, worlds);
    report.deletes_kustomization =
        deletions.possible.keys().any(|it| it.kind == Kind::Kustomization);
    installation::mark_removal(&mut report, &sides, &deletions);
    if let Some(live) = options.live {
        live::add(&mut report.findings, &Graph::new(live.objects.clone()), policy);
    }
    report.findings.sort_by_cached_key(|it| {
        let name = (it.key.namespace.clone(), it.key.name.clone());
        (!it.removes_helmfence, it.urgency(), it.effect, name)
    });
    fit_ways(&mut report, &sides, &worlds[0], options);
    let is_guarded = installation::is_guarded(&report, &sides, &deletions, options.live);
    acceptance::decide(&mut report, &sides, &in_git[0], options, is_guarded);
    report.write_advice();
    report
}

fn fit_ways(report: &mut PreviewReport, sides: &Sides, world: &Graph, options: &Options) {
    let is_installed = match options.live {
        Some(live) => Some(live.is_enforcing),
        None => sides.installed_policies.iter().all(Option::is_some).then_some(true),
    };
    let in_cluster = match is_installed {
        _ if report.removes_helmfence() || !sides.policies().all(Policy::keeps_volumes) => {
            Keeping::No
        }
        Some(true) => Keeping::Yes,
        Some(false) => Keeping::No,
        None => Keeping::IfInstalled,
    };
    let is_kept = |id: &ObjectId| {
        let namespace = world.get_or_bare(&ObjectId::of_namespace(id.place()));
        id.is_local()
            && acceptance::keeps_volumes(&namespace)
            && acceptance::keeps_volumes(&world.get_or_bare(id))
    };
    for finding in &mut report.findings {
        let at_stake = || finding.data.iter().flatten().chain([&finding.key]);
        let by_class = at_stake().filter(|id| id.kind == Kind::VolumeClaim).find_map(|id| {
            let why = world.classes().exception_for(world.get(id)?, sides.policy)?;
            (why != Exception::KeepingIsOff).then(|| (id.clone(), why))
        });
        let are_kept = by_class.is_none() && at_stake().all(is_kept);
        if let Some((claim, why)) = by_class.filter(|_| finding.effect.destroys()) {
            finding.cause += &format!(" The volume of claim {claim} is not kept, because {why}.");
        }
        let keeping = if are_kept { in_cluster } else { Keeping::No };
        let is_revert = options.is_revert || finding.is_revert;
        finding.ways = ways::fit(std::mem::take(&mut finding.ways), keeping, is_revert);
    }
}

/// A rendering, with its objects looked up by name.
struct Sides<'a> {
    rendering: &'a Rendering,
    charts: &'a ChartReader<'a>,
    policy: &'a Policy,
    /// Those with which the old and the new side install helmfence.
    installed_policies: [Option<Policy>; 2],
    old: Index<'a>,
    new: Index<'a>,
    new_releases: Graph,
}

impl<'a> Sides<'a> {
    fn new(rendering: &'a Rendering, charts: &'a ChartReader<'a>, policy: &'a Policy) -> Self {
        let (old, new) = (rendering.old.index(), rendering.new.index());
        let releases = new.values().flatten().filter(|(_, it)| it.key.kind == Kind::HelmRelease);
        let new_releases = Graph::new(releases.map(|(_, it)| it.object.clone()));
        let installed_policies = [None, None];
        let sides = Self { rendering, charts, policy, installed_policies, old, new, new_releases };
        let installed_policies =
            [&sides.old, &sides.new].map(|side| installation::policy(&sides, side));
        Self { installed_policies, ..sides }
    }

    /// The server may have any of these when Flux acts, so a refusal counts only under them all.
    fn policies(&self) -> impl Iterator<Item = &Policy> {
        self.installed_policies.iter().flatten().chain([self.policy])
    }

    fn refuses_delete(&self, object: &Object, world: &Graph) -> bool {
        // Git does not say when anything was created, so the time cannot matter.
        let (view, now) = (ServerView::of(world), Timestamp::MIN);
        self.policies()
            .all(|policy| assess_delete(object, Actor::Flux, now, &view, policy).is_refused())
    }

    /// The HelmRelease that stands for the same Helm release as one that leaves Git.
    fn heir(&self, old: &Resource) -> Option<&'a Resource> {
        if old.key.kind != Kind::HelmRelease || self.new.contains_key(&old.key) {
            return None;
        }
        let mut rivals = self.new_releases.rivals(&old.object);
        self.new.find(&rivals.find(|it| it.wanted_target() == old.object.wanted_target())?.id)
    }

    /// Each old object once, with the first Kustomization that applies it.
    fn old_objects(&self) -> impl Iterator<Item = (&'a Node, &'a Resource)> {
        self.old.values().filter_map(|copies| copies.first().copied())
    }

    /// The objects that only the new side has.
    fn added(&self) -> impl Iterator<Item = &'a Resource> {
        let added = self.new.iter().filter(|(key, _)| !self.old.contains_key(*key));
        added.filter_map(|(_, copies)| Some(copies.first()?.1))
    }

    /// The new versions of an object that Flux writes over it.
    fn updates_of(
        &self,
        old: &Resource,
    ) -> impl Iterator<Item = &'a Resource> + Clone + use<'a, '_> {
        let copies = self.new.get(&old.key).into_iter().flatten();
        copies.filter(|(node, new)| !node.is_suspended() && new.overwrites).map(|it| it.1)
    }

    fn new_node(&self, old: &Node) -> Option<&'a Node> {
        self.rendering.new.nodes.get(old.key())
    }

    fn old_node(&self, key: &ObjectId) -> Option<&'a Node> {
        self.rendering.old.nodes.get(key)
    }

    fn old_parent(&self, node: &Node) -> Option<&'a Node> {
        self.old_node(node.parent.as_ref()?)
    }

    /// What an old Kustomization applies if it reconciles before its spec changes. The outer `None`
    /// is one that cannot, and the inner one an object that it then lacks.
    fn interim(&self, node: &Node, key: &ObjectId) -> Option<Option<&'a Resource>> {
        let waits = self.old_parent(node).is_some_and(|parent| node.waits_for(parent));
        let is_in_chart = self.rendering.old.nested.contains_key(node.key());
        let is_replaced_first = waits && !is_in_chart && self.new_node(node).is_some();
        let build = self.rendering.interim.get(node.key())?.as_ref().ok()?;
        (!node.is_suspended() && !is_replaced_first).then(|| build.get(key))
    }

    /// What an old Kustomization writes over an object with its old spec, and whether that is only
    /// for a while. One that has left Git, and stays, goes on with that spec.
    fn interim_update(
        &self,
        owner: &Node,
        old: &Resource,
        deletions: &Deletions,
    ) -> (Option<&'a Resource>, bool) {
        let is_passing =
            self.new_node(owner).is_some() || deletions.possible.contains_key(owner.key());
        (self.interim(owner, &old.key).flatten().filter(|it| it.overwrites), is_passing)
    }

    /// `owner` applies the object on the old side.
    fn finding(
        &self,
        effect: Effect,
        key: &ObjectId,
        owner: &Node,
        cause: impl Into<String>,
        way: impl Into<Way>,
    ) -> Finding {
        Finding::new(effect, key, (&self.rendering.old, Some(owner)), cause.into(), way)
    }

    /// Whether it is missing from the new side because something above it could not be rendered.
    fn is_out_of_sight(&self, node: &Node) -> bool {
        let nearest = self.rendering.old.ancestry(node).find_map(|node| self.new_node(node));
        nearest.is_some_and(|node| node.build.is_err())
    }
}
