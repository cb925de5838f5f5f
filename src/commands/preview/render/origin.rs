//! Works out which files a Flux source stands for, from the sources that the rendering defines.

use std::collections::BTreeMap;
use std::path::PathBuf;

use helmfence_core::preview::resource::{GENERATOR, Resource, items, text, type_of};
use helmfence_core::preview::tree::Failure;
use serde_json::{Value, json};

use super::within;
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
    pub only: Vec<PathBuf>,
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
        origin.only = items(&spec["sparseCheckout"]).iter().map(|it| within(text(it))).collect();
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
        let mut beside = generators.filter(|it| it.key.namespace == source.namespace);
        let (generator, artifact) = beside.find_map(|generator| {
            let mut artifacts = items(&generator.body["artifacts"]).iter();
            Some((generator, artifacts.find(|it| it["name"] == *source.name)?))
        })?;
        let copy = |step: &Value| {
            let unsupported = || {
                let what = "a pattern other than FOLDER/**, or a strategy other than Overwrite";
                Failure::Broken(format!("{:#} copies with {what}", generator.key))
            };
            let (alias, from) = text(&step["from"]).split_once('/').ok_or_else(unsupported)?;
            let mut inputs = items(&generator.body["sources"]).iter();
            let input = inputs.find(|it| alias.strip_prefix('@') == it["alias"].as_str());
            let is_plain = !from.trim_end_matches("**").contains(['*', '?', '['])
                && ["", "Overwrite"].contains(&text(&step["strategy"]));
            let input =
                generator.referenced_source(input.filter(|_| is_plain).ok_or_else(unsupported)?);
            Ok(Copy {
                origin: self.resolve(&input, depth + 1)?,
                from: from.into(),
                to: text(&step["to"]).trim_start_matches("@artifact").into(),
                exclude: items(&step["exclude"]).iter().map(|it| text(it).into()).collect(),
            })
        };
        let copies: Result<_, _> = items(&artifact["copy"]).iter().map(copy).collect();
        Some(copies.map(|copies| Origin { copies, ..Origin::default() }))
    }
}
