//! Works out which files a Flux source stands for, from the sources that the rendering defines.

use std::collections::BTreeMap;
use std::path::PathBuf;

use helmfence_core::preview::resource::{GENERATOR, Resource, items, text, type_of};
use helmfence_core::preview::tree::Failure;
use serde_json::{Value, json};

use super::artifact::Artifacts;
use crate::prelude::*;

/// How deeply sources may include each other. It also ends a cycle of them.
const DEEPEST: usize = 4;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Folder {
    /// In the repository under review, so each side has its own version.
    Own(PathBuf),
    /// Somewhere else, and the same on both sides.
    Other(PathBuf),
}

/// Everything that decides an artifact's files.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Origin {
    /// `None` for an artifact that is made of copies alone.
    pub folder: Option<Folder>,
    /// `spec.sparseCheckout`
    pub only: Vec<String>,
    /// `spec.ignore`
    pub ignore: String,
    pub copies: Vec<Copy>,
}

/// A GitRepository's `include`, or one step of an ArtifactGenerator.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Copy {
    pub origin: Origin,
    /// A file, a folder, or `FOLDER/**` for a folder's contents.
    pub from: String,
    pub to: String,
    pub exclude: Vec<String>,
}

pub struct Resolver<'a> {
    pub mapped: &'a BTreeMap<ObjectId, Folder>,
    /// The root Kustomization's source, which is the repository under review.
    pub own: &'a ObjectId,
    pub known: &'a BTreeMap<ObjectId, Resource>,
    pub artifacts: &'a mut Artifacts,
    /// Receives the location of each source that a folder stands for.
    pub locations: &'a mut BTreeMap<ObjectId, Value>,
}

impl Resolver<'_> {
    pub fn origin(&mut self, source: &ObjectId) -> Result<Origin, Failure> {
        self.resolve(source, 0)
    }

    fn resolve(&mut self, source: &ObjectId, depth: usize) -> Result<Origin, Failure> {
        if depth > DEEPEST {
            return Err(Failure::Broken(format!("{source:#} includes itself, or too many others")));
        }
        let (definition, location) = (self.known.get(source), self.location(source));
        let is_own =
            source == self.own || (!location.is_null() && location == self.location(self.own));
        let mapped = self.mapped.get(&source.clone().on("")).cloned();
        let Some(folder) = mapped.or(is_own.then(|| Folder::Own(PathBuf::new()))) else {
            let unmapped = Failure::Unmapped { source: Box::new(source.clone()), location };
            return self.generated(source, depth).unwrap_or(Err(unmapped));
        };
        let mut origin = Origin { folder: Some(folder), ..Origin::default() };
        let Some(definition) = definition else { return Ok(origin) };
        self.locations.insert(source.clone(), location);
        let spec = &definition.body;
        origin.only = items(&spec["sparseCheckout"])
            .iter()
            .map(|it| text(it).trim_start_matches("./").into())
            .collect();
        origin.ignore = text(&spec["ignore"]).into();
        for include in items(&spec["include"]) {
            let repository = &include["repository"];
            origin.copies.push(Copy {
                origin: self.resolve(&definition.referenced_source(repository), depth + 1)?,
                from: format!("{}/**", text(&include["fromPath"])),
                to: include["toPath"].as_str().unwrap_or(text(&repository["name"])).into(),
                exclude: Vec::new(),
            });
        }
        Ok(origin)
    }

    /// Null for a source that the rendering does not define.
    fn location(&self, source: &ObjectId) -> Value {
        self.known.get(source).map_or(Value::Null, |Resource { body: spec, .. }| {
            let url = text(&spec["url"]).trim_end_matches('/').trim_end_matches(".git");
            // One repository has an SSH and an HTTPS address.
            let address = url.rsplit_once('@').or(url.split_once("://")).map_or(url, |it| it.1);
            json!([address, spec["ref"], spec["endpoint"], spec["bucketName"], spec["prefix"]])
        })
    }

    /// `None` unless it is an ExternalArtifact that an ArtifactGenerator makes.
    fn generated(&mut self, source: &ObjectId, depth: usize) -> Option<Result<Origin, Failure>> {
        let known = (source.kind.name() == "ExternalArtifact").then_some(self.known)?;
        let generators = known.values().filter(|it| type_of(&it.key) == GENERATOR);
        let mut failure = None;
        for generator in generators.filter(|it| it.key.namespace == source.namespace) {
            let matches = self.captures(generator, depth).map_err(|it| failure = Some(it));
            for (captures, artifact) in
                matches.iter().flatten().cartesian_product(items(&generator.body["artifacts"]))
            {
                let fill = |template: &Value| {
                    captures.iter().fold(text(template).to_owned(), |it, (name, value)| {
                        it.replace(name, value)
                    })
                };
                if fill(&artifact["name"]).eq_ignore_ascii_case(&source.name) {
                    let copy = |step| self.copy(generator, step, fill, depth);
                    let copies: Result<_, _> = items(&artifact["copy"]).iter().map(copy).collect();
                    return Some(copies.map(|copies| Origin { copies, ..Origin::default() }));
                }
            }
        }
        failure.map(Err)
    }

    /// For each folder that its `pathPattern` matches, what each `{NAME}` stands for.
    fn captures(
        &mut self,
        generator: &Resource,
        depth: usize,
    ) -> Result<Vec<Vec<(String, String)>>, Failure> {
        let Some(pattern) = generator.body["pathPattern"].as_str() else {
            return Ok(vec![Vec::new()]);
        };
        let (origin, pattern) = self.input(generator, pattern, depth)?;
        let artifact =
            self.artifacts.get(&origin).map_err(|error| Failure::Broken(error.to_string()))?;
        let parts = Vec::from_iter(pattern.split('/').filter(|it| !it.is_empty()));
        if parts.iter().any(|it| it.matches('{').count() > 1) {
            return Err(unsupported(generator));
        }
        let captures = |folder: &PathBuf| {
            let mut captures = Vec::new();
            for pair in parts.iter().zip_longest(folder.to_str()?.split('/')) {
                let (part, name) = pair.both()?;
                match part.find('{').zip(part.rfind('}')) {
                    Some((start, end)) => {
                        let value =
                            name.strip_prefix(&part[..start])?.strip_suffix(&part[end + 1..])?;
                        captures.push((part.get(start..=end)?.to_owned(), value.to_owned()));
                    }
                    None => (*part == name).then_some(())?,
                }
            }
            Some(captures)
        };
        Ok(artifact.folders.iter().filter_map(captures).collect())
    }

    fn copy(
        &mut self,
        generator: &Resource,
        step: &Value,
        fill: impl Fn(&Value) -> String,
        depth: usize,
    ) -> Result<Copy, Failure> {
        let (origin, from) = self.input(generator, &fill(&step["from"]), depth)?;
        let is_plain = !from.trim_end_matches("**").contains(['*', '?', '['])
            && ["", "Overwrite"].contains(&text(&step["strategy"]));
        let to = fill(&step["to"]).trim_start_matches("@artifact").into();
        let exclude = items(&step["exclude"]).iter().map(fill).collect();
        is_plain.then_some(Copy { origin, from, to, exclude }).ok_or_else(|| unsupported(generator))
    }

    /// Reads `@ALIAS/PATH`.
    fn input(
        &mut self,
        generator: &Resource,
        path: &str,
        depth: usize,
    ) -> Result<(Origin, String), Failure> {
        let (alias, path) = path.split_once('/').ok_or_else(|| unsupported(generator))?;
        let mut inputs = items(&generator.body["sources"]).iter();
        let input = inputs.find(|it| alias.strip_prefix('@') == it["alias"].as_str());
        let input = generator.referenced_source(input.ok_or_else(|| unsupported(generator))?);
        Ok((self.resolve(&input, depth + 1)?, path.to_owned()))
    }
}

fn unsupported(generator: &Resource) -> Failure {
    let what = "a pattern other than FOLDER/** or one {NAME} for each folder, or a strategy other than Overwrite";
    Failure::Broken(format!("{:#} has {what}", generator.key))
}
