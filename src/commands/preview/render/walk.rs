//! Follows one side's Kustomizations down from the root, a level at a time.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use helmfence_core::object::SourceKind;
use helmfence_core::preview::resource::Resource;
use helmfence_core::preview::tree::{Build, Failure, Node, Tree};
use helmfence_core::preview::variables::{StandIns, Variables};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::artifact::Artifact;
use super::flux::{Flux, Job};
use super::origin::{Origin, Resolver};
use super::request::Request;
use super::{Files, Settings, private_folder, root};
use crate::prelude::*;

/// A Kustomization may apply a source or a ConfigMap that an earlier one needs. Each such link takes
/// another pass.
const MOST_PASSES: usize = 10;
/// Variables can make a Kustomization apply a new one for ever.
const DEEPEST: usize = 32;

pub struct Walker<'a> {
    settings: &'a Settings<'a>,
    files: &'a Files,
    scratch: TempDir,
    root: Resource,
    /// The objects that have been rendered, among them the sources and the ConfigMaps.
    known: BTreeMap<ObjectId, Resource>,
    locations: BTreeMap<ObjectId, Value>,
    artifacts: HashMap<Origin, Rc<Artifact>>,
    builds: HashMap<Request, Build>,
    stand_ins: StandIns,
    /// What the Kustomizations that stay suspended applied last. Their children go on as they were.
    frozen: BTreeMap<ObjectId, Build>,
}

impl<'a> Walker<'a> {
    pub fn new(settings: &'a Settings<'a>, files: &'a Files) -> Result<Self> {
        let (known, locations, artifacts, builds, stand_ins, frozen) = Default::default();
        let (scratch, root) = (private_folder()?, root::default(settings)?);
        Ok(Self {
            settings,
            files,
            scratch,
            root,
            known,
            locations,
            artifacts,
            builds,
            stand_ins,
            frozen,
        })
    }

    /// Walks again where a Kustomization is suspended on both sides.
    pub async fn tree_after(&mut self, old: &Tree, new: Tree) -> Result<Tree> {
        let is_frozen = |node: &&Node| {
            node.is_suspended() && new.nodes.get(node.key()).is_some_and(Node::is_suspended)
        };
        let frozen = old.nodes.values().filter(is_frozen);
        self.frozen = frozen.map(|node| (node.key().clone(), node.build.clone())).collect();
        if self.frozen.is_empty() { Ok(new) } else { self.tree().await }
    }

    pub async fn tree(&mut self) -> Result<Tree> {
        for _ in 0..MOST_PASSES {
            let (mut tree, requests) = self.pass().await?;
            let resources = tree.nodes.values().flat_map(Node::resources);
            self.known = resources.map(|it| (it.key.clone(), it.clone())).collect();
            self.locations.clear();
            let is_settled = tree
                .nodes
                .iter()
                .all(|(key, node)| requests.get(key) == Some(&self.request(&node.definition)));
            if is_settled {
                for node in tree.nodes.values_mut() {
                    self.name_charts(&mut node.build)?;
                }
                return Ok(Tree { locations: std::mem::take(&mut self.locations), ..tree });
            }
        }
        let cause = "the Kustomizations keep changing each other's sources or variables in a cycle";
        Err(bad_input(cause))
    }

    /// What another side's Kustomizations make of this side's files.
    pub async fn rebuild(&mut self, other: &Tree) -> Result<BTreeMap<ObjectId, Build>> {
        let requests = Vec::from_iter(other.nodes.values().map(|it| self.request(&it.definition)));
        let mut builds = self.build(&requests).await?;
        builds.iter_mut().try_for_each(|build| self.name_charts(build))?;
        Ok(other.nodes.keys().cloned().zip(builds).collect())
    }

    async fn pass(&mut self) -> Result<(Tree, BTreeMap<ObjectId, Request>)> {
        self.find_root().await?;
        let (mut tree, mut made) = (Tree::default(), BTreeMap::new());
        let mut level = BTreeMap::from([(self.root.key.clone(), (self.root.clone(), None))]);
        for _ in 0..DEEPEST {
            let requests = Vec::from_iter(level.values().map(|(it, _)| self.request(it)));
            let (builds, mut next) = (self.build(&requests).await?, BTreeMap::new());
            for (((key, (definition, parent)), request), build) in
                level.into_iter().zip(requests).zip(builds)
            {
                let node = Node { definition, parent, recipe: request.recipe(), build };
                self.known.extend(node.resources().map(|it| (it.key.clone(), it.clone())));
                let applied = self.frozen.get(&key).unwrap_or(&node.build).iter();
                for child in applied
                    .flat_map(|it| it.values())
                    .filter(|it| it.key.kind == Kind::Kustomization)
                {
                    next.entry(child.key.clone()).or_insert((child.clone(), Some(key.clone())));
                }
                made.insert(key.clone(), request);
                tree.nodes.insert(key, node);
            }
            next.retain(|key, _| !tree.nodes.contains_key(key));
            if next.is_empty() {
                return Ok((tree, made));
            }
            level = next;
        }
        Err(bad_input(format!("the Kustomizations form a cycle, or nest more than {DEEPEST} deep")))
    }

    async fn find_root(&mut self) -> Result<()> {
        let request = self.request(&self.root.clone());
        if let Some(Ok(build)) = self.build(&[request]).await?.pop()
            && let Some(root) = root::defined_in(&build, &self.root, self.settings)
        {
            self.root = root.clone();
        }
        Ok(())
    }

    fn origin(&mut self, source: &ObjectId) -> Result<Origin, Failure> {
        let (mapped, own) = (&self.settings.sources, &self.root.source());
        Resolver { mapped, own, known: &self.known, locations: &mut self.locations }.origin(source)
    }

    fn request(&mut self, definition: &Resource) -> Request {
        let variables = Variables::of(definition, &self.known, &self.settings.variables);
        Request::new(definition, self.origin(&definition.source()), variables)
    }

    fn artifact(&mut self, origin: &Origin) -> Result<Rc<Artifact>> {
        if let Some(artifact) = self.artifacts.get(origin) {
            return Ok(artifact.clone());
        }
        let root = self.scratch.path().join(format!("source-{}", self.artifacts.len()));
        let artifact = Rc::new(Artifact::write(origin, self.files, root)?);
        self.artifacts.insert(origin.clone(), artifact.clone());
        Ok(artifact)
    }

    async fn build(&mut self, requests: &[Request]) -> Result<Vec<Build>> {
        let (mut asked, mut jobs) = (Vec::new(), Vec::new());
        for request in requests {
            if !self.builds.contains_key(request) {
                match self.job(request)? {
                    Ok(job) => _ = (asked.push(request), jobs.push(job)),
                    Err(failure) => _ = self.builds.insert(request.clone(), Err(failure)),
                }
            }
        }
        let flux = Flux { scratch: self.scratch.path(), stand_ins: &self.stand_ins };
        let keep = |place: usize, output| {
            self.builds
                .insert(asked[place].clone(), asked[place].read(output, self.settings.policy));
        };
        flux.build(&jobs, keep).await?;
        Ok(requests.iter().filter_map(|request| self.builds.get(request).cloned()).collect())
    }

    fn job(&mut self, request: &Request) -> Result<Result<Job, Failure>> {
        let artifact = match &request.origin {
            Ok(origin) => self.artifact(origin)?,
            Err(failure) => return Ok(Err(failure.clone())),
        };
        if !artifact.root.join(&request.path).is_dir() {
            return Ok(Err(Failure::NoFolder(format!("./{}", request.path.display()))));
        }
        let mut spec = request.spec.clone();
        let substitute = request.variables.inline(&artifact.variables, &mut self.stand_ins);
        if !substitute.is_empty() {
            spec["postBuild"] = json!({"substitute": substitute});
        }
        let (root, path) = (artifact.root.clone(), request.path.clone());
        Ok(Ok(Job { root, path, spec, selects_late: artifact.selects_late }))
    }

    /// Reads the name of each chart that is a folder of a source at hand.
    fn name_charts(&mut self, build: &mut Build) -> Result<()> {
        let Ok(resources) = build else { return Ok(()) };
        for release in Rc::make_mut(resources).values_mut() {
            let template = release.object.spec.chart.as_ref();
            let Some(chart) = template.and_then(|it| it.spec.as_ref()) else { continue };
            if chart.url.is_none()
                && chart.source_ref.kind != SourceKind::HelmRepository
                && let Ok(origin) =
                    self.origin(&release.referenced_source(&json!(chart.source_ref)))
            {
                release.folder_chart = self.artifact(&origin)?.chart_name(&chart.chart);
            }
        }
        Ok(())
    }
}
