//! Renders the Kustomizations on both sides of a change with the flux CLI.
//!
//! Each side is walked as far as its builds are known. What the walks lack is built, and they are
//! walked again, until nothing more is within the change's reach.

mod artifact;
mod builder;
pub mod folder_charts;
mod ignore;
mod inputs;
mod origin;
mod reach;
mod request;
mod root;
mod walk;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use builder::Builder;
use folder_charts::FolderCharts;
use helmfence_core::preview::tree::{Failure, Nested, Node, Rendering};
pub use origin::Folder;
use walk::Side;

use super::files::{Files, may_be_manifest};
use super::sides::Sides;
use crate::prelude::*;

/// Two for each level of Kustomizations, and for each source or ConfigMap that comes late.
const MOST_WALKS: usize = 100;

/// What holds for both sides.
pub struct Settings<'a> {
    /// The root Kustomization's path, from the top of the repository.
    pub entry: PathBuf,
    pub sources: BTreeMap<ObjectId, Folder>,
    pub variables: BTreeMap<String, String>,
    pub policy: &'a Policy,
}

pub struct Renderer<'a> {
    settings: &'a Settings<'a>,
    sides: &'a Sides,
    builder: Builder,
    old: Side<'a>,
    new: Side<'a>,
    /// The Kustomizations for which an earlier commit has been sought.
    sought: BTreeSet<ObjectId>,
    pub charts: FolderCharts,
    pub notes: Vec<String>,
}

impl<'a> Renderer<'a> {
    pub fn new(settings: &'a Settings<'a>, sides: &'a Sides) -> Result<Self> {
        let (old, new) =
            (Side::new(settings, sides.old.clone())?, Side::new(settings, sides.new.clone())?);
        let (builder, sought, charts, notes) = Default::default();
        Ok(Self { settings, sides, builder, old, new, sought, charts, notes })
    }

    /// Has the next rendering build every Kustomization, and says whether that is news.
    pub fn reach_everything(&mut self) -> bool {
        !std::mem::replace(&mut self.builder.reach.is_everything, true)
    }

    /// Has the next rendering follow what charts install, and says whether that is news.
    pub fn set_nested(
        &mut self,
        old: BTreeMap<ObjectId, Nested>,
        new: BTreeMap<ObjectId, Nested>,
    ) -> bool {
        let is_same = |these: &BTreeMap<_, Nested>, those: &BTreeMap<_, Nested>| {
            these.keys().eq(those.keys())
                && these
                    .values()
                    .zip(those.values())
                    .all(|(a, b)| a.resource.body == b.resource.body)
        };
        let is_news = !is_same(&self.old.nested, &old) || !is_same(&self.new.nested, &new);
        (self.old.nested, self.new.nested) = (old, new);
        is_news
    }

    /// Whether a manifest or a chart changes that nothing in sight reads. A chart may then install its
    /// reader.
    pub fn has_changed_file_without_reader(&self) -> Result<bool> {
        let of_charts = self.charts.0.values().map(|chart| &chart.files);
        let read = self.inputs().chain(of_charts).flat_map(Files::values);
        let read = HashSet::<_>::from_iter(read.map(Rc::as_ptr));
        let Sides { old, new, .. } = self.sides;
        let is_in_a_build = |name: &Path| {
            let has = |folder: &Path, file| old.contains_key(&folder.join(file));
            name.ancestors().any(|it| has(it, "Chart.yaml") || has(it, "kustomization.yaml"))
        };
        for (name, before) in old.iter().filter(|(name, _)| may_be_manifest(name)) {
            let after = new.get(name);
            if [before].into_iter().chain(after).any(|it| read.contains(&Rc::as_ptr(it))) {
                continue;
            }
            let is_changed = after.map_or(Ok(true), |after| after.differs_from(before))?;
            if is_changed && (is_in_a_build(name) || before.text()?.contains("apiVersion")) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Input that cannot be used is an error. A part that merely fails to build is a [`Failure`].
    pub async fn render(&mut self) -> Result<Rendering> {
        let policy = self.settings.policy;
        loop {
            settle(&mut self.builder, &mut self.old, Some(&mut self.new), policy).await?;
            let is_wider = self.builder.reach.widen(&self.old.walk, &self.new.walk, policy);
            if !is_wider && !self.go_back_where_the_base_fails().await? {
                break;
            }
        }
        self.check_new_side()?;
        let mut interim = self.new.rebuild(&mut self.builder, &self.old)?;
        if self.builder.lacks_any() {
            self.builder.build_missing(policy).await?;
            interim = self.new.rebuild(&mut self.builder, &self.old)?;
        }
        interim.values_mut().try_for_each(|it| self.new.find_charts(it, &mut self.charts))?;
        let (mut old, new) = (self.old.tree(&mut self.charts)?, self.new.tree(&mut self.charts)?);
        // A cluster that the change adds has nothing to lose.
        if old.nodes.values().any(is_missing_root) {
            old.nodes.clear();
        }
        Ok(Rendering { old, new, interim })
    }

    /// The files that any Kustomization reads, on either side.
    pub fn inputs(&self) -> impl Iterator<Item = &Files> {
        let plans = self.old.walk.plans.values().chain(self.new.walk.plans.values());
        plans.flat_map(|it| &it.inputs).unique_by(|it| &it.digest).map(|it| &it.files)
    }

    fn is_changed(&self, key: &ObjectId) -> bool {
        let [old, new] =
            [&self.old, &self.new].map(|it| it.walk.plans.get(key).map(|it| &it.request));
        old != new
    }

    fn check_new_side(&self) -> Result<()> {
        for node in self.new.walk.tree.nodes.values() {
            match &node.build {
                Err(failure) if node.parent.is_none() => {
                    return Err(bad_input(format!(
                        "cannot render ./{}: {failure}",
                        self.settings.entry.display()
                    )));
                }
                Err(Failure::PastLimit(why)) if self.is_changed(node.key()) => {
                    return Err(bad_input(why.clone()));
                }
                _ => {}
            }
        }
        self.new.walk.tree.cycle().map_or(Ok(()), |cycle| Err(bad_input(cycle)))
    }

    /// Flux applies nothing of a build that fails, so the cluster has what the last good commit had.
    /// Says whether that was found for any.
    async fn go_back_where_the_base_fails(&mut self) -> Result<bool> {
        let fails = |node: &Node| node.build.is_err() && node.inputs.is_some();
        let is_repaired = |node: &&Node| {
            let after = self.new.walk.tree.nodes.get(node.key());
            fails(node) && !is_missing_root(node) && !after.is_some_and(fails)
        };
        let repaired = self.old.walk.tree.nodes.values().filter(is_repaired);
        let mut open = Vec::from_iter(repaired.map(|it| it.key().clone()));
        open.retain(|key| self.sought.insert(key.clone()));
        let (count, mut earlier) = (open.len(), self.sides.earlier());
        while !open.is_empty()
            && let Some((commit, files)) = earlier.next().transpose()?
        {
            let mut side = Side::new(self.settings, files)?;
            settle(&mut self.builder, &mut side, None, self.settings.policy).await?;
            let nodes = &side.walk.tree.nodes;
            open.retain(|key| {
                let build = match nodes.get(key) {
                    Some(node) if node.build.is_ok() => node.build.clone(),
                    // It was added later, unless a parent that fails hides it.
                    None if !nodes.values().any(|it| fails(it) && self.is_above(it.key(), key)) => Ok(Default::default()),
                    _ => return true,
                };
                self.notes.push(format!("{key:#} does not build on the old side, so it is compared with commit {commit:.12}, the last before that."));
                self.old.last_applied.insert(key.clone(), build);
                false
            });
        }
        Ok(open.len() < count)
    }

    fn is_above(&self, parent: &ObjectId, key: &ObjectId) -> bool {
        let tree = &self.old.walk.tree;
        tree.nodes.get(key).is_some_and(|node| tree.ancestry(node).any(|it| it.key() == parent))
    }
}

fn is_missing_root(node: &Node) -> bool {
    node.parent.is_none() && matches!(node.build, Err(Failure::NoFolder(_)))
}

/// Builds and walks until neither side changes.
async fn settle(
    builder: &mut Builder,
    old: &mut Side<'_>,
    mut new: Option<&mut Side<'_>>,
    policy: &Policy,
) -> Result<()> {
    for _ in 0..MOST_WALKS {
        let is_old_settled = old.step(builder, None)?;
        let is_new_settled = new.as_mut().map_or(Ok(true), |it| it.step(builder, Some(old)))?;
        // This has them built in the same run as the others.
        if new
            .as_ref()
            .is_some_and(|new| builder.reach.take_in_changes(&old.walk, &new.walk, false))
        {
            continue;
        }
        if is_old_settled && is_new_settled {
            return Ok(());
        }
        builder.build_missing(policy).await?;
    }
    Err(bad_input("the Kustomizations keep changing each other's sources or variables in a cycle"))
}
