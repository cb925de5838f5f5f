//! Follows the charts that install HelmReleases and Kustomizations. What those read from Git can
//! change while the chart and its values stay the same.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::charts::{Chart, ChartReader, Charts, Contents, DEEPEST, Install, Release};
use super::resource::{CONFIG_MAP, Resource, SECRET, type_of};
use super::tree::{Index, Nested, Node, Rendering};
use crate::kind::{HELM_GROUP, KUSTOMIZE_GROUP, SOURCE_GROUP};
use crate::prelude::*;

/// What charts install on each side, as far as they have been rendered.
#[derive(Default)]
pub struct Found {
    pub old: BTreeMap<ObjectId, Nested>,
    pub new: BTreeMap<ObjectId, Nested>,
    /// The charts of which nothing says yet whether they install any, each with one of its releases.
    pub unsearched: HashMap<Chart, ObjectId>,
    /// Render these, and look again.
    pub missing: HashSet<Install>,
}

/// Whether a template or a value may make a HelmRelease or a Kustomization.
pub fn mentions_flux(text: &str) -> bool {
    text.contains("toolkit.fluxcd.io/v")
        && [HELM_GROUP, KUSTOMIZE_GROUP].iter().any(|group| text.contains(&format!("{group}/v")))
}

/// Whether a release is known to be worth rendering although it does not change.
pub(super) fn is_parent(install: &Install, charts: &ChartReader) -> bool {
    if let Some(contents) = charts.at_hand(install) {
        return contents.objects.keys().any(|it| RECONCILED.contains(&it.kind));
    }
    let values = install.values.iter().flat_map(|values| values.texts());
    charts.known.searched.get(&install.chart) == Some(&true)
        || values.into_iter().any(|(_, text)| mentions_flux(text))
}

pub fn find(rendering: &Rendering, charts: &Charts) -> Found {
    let sides = [rendering.old.index(), rendering.new.index()];
    let reader = ChartReader::of(charts);
    let mut search = Search { charts: &reader, sides: &sides, found: Found::default() };
    let keys = sides.iter().flat_map(|side| side.keys()).filter(|it| it.kind == Kind::HelmRelease);
    for key in BTreeSet::from_iter(keys) {
        search.follow(sides.each_ref().map(|side| {
            let (owner, resource) = *side.get(key)?.first()?;
            Some(Place { release: Release::in_git(resource, side), top: &resource.key, owner })
        }));
    }
    let found = search.found;
    Found { missing: reader.into_missing(), ..found }
}

/// A release on one side, with the release in Git that it comes from, and the owner of that.
#[derive(Clone, Copy)]
struct Place<'a> {
    release: Release<'a>,
    top: &'a ObjectId,
    owner: &'a Node,
}

struct Search<'a> {
    charts: &'a ChartReader<'a>,
    sides: &'a [Index<'a>; 2],
    found: Found,
}

impl<'a> Search<'a> {
    /// Takes both sides at once, so that what only one of them has is really added or dropped.
    fn follow(&mut self, places: [Option<Place<'a>>; 2]) {
        let [old, new] = places.map(|place| Some(place?.release.install()));
        let new = match &old {
            Some(old) => new.map(|new| new.after(old)),
            None => new,
        };
        let installs = || old.iter().chain(&new);
        if !installs().any(|install| is_parent(install, self.charts)) {
            for install in installs().filter(|it| !self.charts.known.rendered.contains_key(*it)) {
                if !self.charts.known.searched.contains_key(&install.chart) {
                    self.found.unsearched.insert(install.chart.clone(), install.release.clone());
                }
            }
            return;
        }
        let before = old.and_then(|install| self.charts.contents(install));
        // An upgrade that does not render changes nothing.
        let after = new.and_then(|install| self.charts.contents(install).or(before));
        let contents = [before, after];
        for side in 0..2 {
            if let (Some(place), Some(contents)) = (places[side], contents[side]) {
                self.add(side, place, contents);
            }
        }
        let keys = contents.iter().flatten().flat_map(|it| it.objects.keys());
        for key in BTreeSet::from_iter(keys.filter(|it| it.kind == Kind::HelmRelease)) {
            self.follow([0, 1].map(|side| {
                let (place, contents) = (places[side]?, contents[side]?);
                let release = place.release.child(contents.objects.get(key)?, contents)?;
                Some(Place { release, ..place })
            }));
        }
    }

    fn add(&mut self, side: usize, place: Place, contents: &Contents) {
        let index = &self.sides[side];
        let above = index.tree.ancestry(place.owner);
        if above.filter(|node| index.tree.nested.contains_key(node.key())).count() >= DEEPEST {
            return;
        }
        let is_root = |key| index.tree.nodes.get(key).is_some_and(|node| node.parent.is_none());
        let found = if side == 0 { &mut self.found.old } else { &mut self.found.new };
        for (key, resource) in &contents.objects {
            if leads_on(resource) && !index.contains_key(key) && !is_root(key) {
                found.entry(key.clone()).or_insert_with(|| Nested {
                    resource: resource.clone(),
                    release: place.top.clone(),
                    owner: place.owner.key().clone(),
                });
            }
        }
    }
}

fn leads_on(resource: &Resource) -> bool {
    let key = &resource.key;
    RECONCILED.contains(&key.kind)
        || key.kind.group() == SOURCE_GROUP
        || [CONFIG_MAP, SECRET].contains(&type_of(key))
}

/// Whether a source, a ConfigMap or a Secret changes that nothing in sight reads. A chart may then
/// install its reader.
pub fn has_change_without_reader(rendering: &Rendering) -> bool {
    let (old, new) = (rendering.old.index(), rendering.new.index());
    let mut read = BTreeSet::new();
    for side in [&old, &new] {
        let nested = side.tree.nested.values().map(|it| &it.resource);
        let objects = side.values().flatten().map(|(_, resource)| *resource).chain(nested);
        read.extend(objects.flat_map(Resource::references));
        read.extend(side.tree.nodes.values().map(|node| node.definition.source()));
    }
    old.values().flatten().any(|(_, before)| {
        let is_changed = new.find(&before.key).is_some_and(|after| after.body != before.body);
        let is_input = leads_on(before) && !RECONCILED.contains(&before.key.kind);
        is_changed && is_input && !read.contains(&before.key)
    })
}
