//! Follows one side's Kustomizations down from the root, as far as they have been built.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::rc::Rc;

use helmfence_core::preview::ignored_fields;
use helmfence_core::preview::resource::{FolderChart, Resource};
use helmfence_core::preview::tree::{Build, Failure, Nested, Node, Tree};
use helmfence_core::preview::variables::Variables;
use serde_json::Value;

use super::artifact::Artifacts;
use super::builder::Builder;
use super::folder_charts::FolderCharts;
use super::inputs::Inputs;
use super::origin::{Origin, Resolver};
use super::request::{Plan, Request};
use super::{Settings, root};
use crate::commands::preview::files::Files;
use crate::prelude::*;

/// Variables can make a Kustomization apply a new one for ever.
const DEEPEST: usize = 32;

#[derive(Default)]
pub struct Walk {
    pub tree: Tree,
    pub plans: BTreeMap<ObjectId, Plan>,
}

impl Walk {
    pub fn objects(&self) -> BTreeMap<&ObjectId, &Resource> {
        let nested = self.tree.nested.values().map(|it| &it.resource);
        let in_git = self.tree.nodes.values().flat_map(Node::resources);
        nested.chain(in_git).map(|it| (&it.key, it)).collect()
    }
}

pub struct Side<'a> {
    settings: &'a Settings<'a>,
    artifacts: Artifacts,
    inputs: HashMap<(Origin, Vec<PathBuf>), Rc<Inputs>>,
    root: Resource,
    /// The objects that have been rendered, among them the sources and the ConfigMaps.
    known: BTreeMap<ObjectId, Resource>,
    locations: BTreeMap<ObjectId, Value>,
    /// What the Kustomizations that fail here applied in an earlier commit.
    pub last_applied: BTreeMap<ObjectId, Build>,
    /// What charts install, as far as they have been rendered.
    pub nested: BTreeMap<ObjectId, Nested>,
    pub walk: Walk,
}

impl<'a> Side<'a> {
    pub fn new(settings: &'a Settings<'a>, files: Files) -> Result<Self> {
        let (inputs, known, locations, last_applied, nested, walk) = Default::default();
        let (artifacts, root) = (Artifacts::new(files), root::default(settings)?);
        Ok(Self { settings, artifacts, inputs, root, known, locations, last_applied, nested, walk })
    }

    /// Walks once, and says whether another walk would be the same: a Kustomization may apply a
    /// source or a ConfigMap that an earlier one needs. The new side gets the `old` one.
    pub fn step(&mut self, builder: &mut Builder, old: Option<&Side>) -> Result<bool> {
        let plan = self.plan(&self.root.clone(), old)?;
        if let Ok(build) = self.build(&plan, builder)
            && let Some(root) = root::defined_in(&build, &self.root, self.settings)
        {
            self.root = root.clone();
        }
        self.walk = self.descend(builder, old)?;
        if builder.lacks_any() {
            return Ok(false);
        }
        self.known =
            self.walk.objects().into_iter().map(|(id, it)| (id.clone(), it.clone())).collect();
        self.locations.clear();
        let (walk, mut is_settled) = (std::mem::take(&mut self.walk), true);
        for (node, plan) in walk.tree.nodes.values().zip(walk.plans.values()) {
            let again = self.plan(&node.definition, old)?;
            is_settled &= again.request == plan.request
                && again.inputs.as_ref().err() == plan.inputs.as_ref().err();
        }
        self.walk = walk;
        Ok(is_settled)
    }

    /// What the other side's Kustomizations make of this side's files.
    pub fn rebuild(
        &mut self,
        builder: &mut Builder,
        old: &Side,
    ) -> Result<BTreeMap<ObjectId, Build>> {
        let rebuild = |(key, node): (&ObjectId, &Node)| {
            let plan = self.plan(&node.definition, Some(old))?;
            Ok((key.clone(), as_applied(builder.get(&plan), &node.definition, Some(old))))
        };
        old.walk.tree.nodes.iter().map(rebuild).collect()
    }

    /// The tree, with the charts that are folders of a source at hand.
    pub fn tree(&mut self, charts: &mut FolderCharts) -> Result<Tree> {
        let mut tree = self.walk.tree.clone();
        tree.nodes.values_mut().try_for_each(|node| self.find_charts(&mut node.build, charts))?;
        for Nested { resource, .. } in tree.nested.values_mut() {
            resource.folder_chart = self.folder_chart(resource, charts)?;
        }
        for plan in self.walk.plans.values() {
            tree.unknown_variables.extend(plan.request.variables.unknown(&plan.used_variables()));
        }
        Ok(Tree { locations: self.locations.clone(), ..tree })
    }

    pub fn find_charts(&mut self, build: &mut Build, charts: &mut FolderCharts) -> Result<()> {
        let Ok(resources) = build else { return Ok(()) };
        let mut found = Vec::new();
        for resource in resources.values() {
            let chart = self.folder_chart(resource, charts)?;
            found.extend(chart.map(|chart| (resource.key.clone(), chart)));
        }
        for (key, chart) in found {
            Rc::make_mut(resources).entry(key).and_modify(|it| it.folder_chart = Some(chart));
        }
        Ok(())
    }

    fn folder_chart(
        &mut self,
        resource: &Resource,
        charts: &mut FolderCharts,
    ) -> Result<Option<FolderChart>> {
        if let Some((source, spec)) = resource.chart_in_source()
            && ![Kind::OciRepository, Kind::HelmChart].contains(&source.kind)
            && source.kind.name() != "HelmRepository"
            && let Ok(origin) = self.origin(&source)
        {
            return charts.add(&self.artifacts.get(&origin)?.files, spec).map(Some);
        }
        Ok(None)
    }

    fn descend(&mut self, builder: &mut Builder, old: Option<&Side>) -> Result<Walk> {
        let mut walk = Walk::default();
        walk.tree.nested = self.nested.clone();
        let mut level = BTreeMap::from([(self.root.key.clone(), (self.root.clone(), None))]);
        for _ in 0..DEEPEST {
            let mut next = BTreeMap::new();
            for (key, (definition, parent)) in level {
                let plan = self.plan(&definition, old)?;
                let build = as_applied(self.build(&plan, builder), &definition, old);
                let (recipe, inputs) = (plan.request.recipe(), plan.request.inputs.clone());
                let node = Node { definition, parent, recipe, inputs, build };
                self.known.extend(node.resources().map(|it| (it.key.clone(), it.clone())));
                // The children of one that stays suspended go on as they were.
                let before = old.and_then(|it| it.walk.tree.nodes.get(&key));
                let applied =
                    before.filter(|it| it.is_suspended() && node.is_suspended()).unwrap_or(&node);
                let of_charts = self.nested.values().filter(|it| it.owner == key);
                let objects = applied.resources().chain(of_charts.map(|it| &it.resource));
                for child in objects.filter(|it| it.key.kind == Kind::Kustomization) {
                    next.entry(child.key.clone()).or_insert((child.clone(), Some(key.clone())));
                }
                walk.plans.insert(key.clone(), plan);
                walk.tree.nodes.insert(key, node);
            }
            next.retain(|key, _| !walk.plans.contains_key(key));
            if next.is_empty() {
                return Ok(walk);
            }
            level = next;
        }
        Err(bad_input(format!("the Kustomizations form a cycle, or nest more than {DEEPEST} deep")))
    }

    fn build(&self, plan: &Plan, builder: &mut Builder) -> Build {
        self.last_applied.get(&plan.request.owner).cloned().unwrap_or_else(|| builder.get(plan))
    }

    fn origin(&mut self, source: &ObjectId) -> Result<Origin, Failure> {
        let Self { settings, artifacts, known, locations, root, .. } = self;
        Resolver { mapped: &settings.sources, own: &root.source(), known, artifacts, locations }
            .origin(source)
    }

    fn plan(&mut self, definition: &Resource, old: Option<&Side>) -> Result<Plan> {
        let mut request = Request::new(
            definition,
            Variables::of(definition, &self.known, &self.settings.variables),
        );
        let origin = match self.origin(&definition.source()) {
            Ok(origin) => origin,
            Err(failure) => return Ok(Plan { request, inputs: Err(failure) }),
        };
        let key = (origin, request.roots());
        let inputs = match self.inputs.get(&key) {
            Some(inputs) => inputs.clone(),
            None => Rc::new(Inputs::of(self.artifacts.get(&key.0)?, &key.1)?),
        };
        self.inputs.insert(key, inputs.clone());
        request.inputs = Some(inputs.digest.clone());
        let inputs = match inputs.folders.contains(&request.path) {
            true => Ok(inputs),
            false => Err(Failure::NoFolder(format!("./{}", request.path.display()))),
        };
        let mut plan = Plan { request, inputs };
        // Flux 2.10 fails on a variable with no value. One that the old side has too shows a Flux that does not.
        let tolerated =
            |old: &Side| old.walk.plans.get(&definition.key).map(Plan::undefined_variables);
        plan.request.is_strict = old.is_some_and(|old| {
            !plan.undefined_variables().is_subset(&tolerated(old).unwrap_or_default())
        });
        Ok(plan)
    }
}

fn as_applied(mut build: Build, definition: &Resource, old: Option<&Side>) -> Build {
    if let (Ok(objects), Some(old)) = (&mut build, old) {
        ignored_fields::carry_over(definition, objects, &old.known);
    }
    build
}
