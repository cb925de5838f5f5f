//! The data that Git shows in the namespaces that a change deletes.

use std::collections::{BTreeMap, BTreeSet};

use super::charts::Release;
use super::deletions::Deletions;
use super::resource::{Resource, text};
use super::{Sides, data, mounts};
use crate::prelude::*;

#[derive(Default)]
pub(super) struct Namespaces {
    data: BTreeMap<ObjectId, BTreeSet<ObjectId>>,
    /// Those into which something installs that could not be rendered.
    doubtful: BTreeSet<ObjectId>,
}

impl Namespaces {
    pub fn survey(sides: &Sides, deletions: &Deletions) -> Self {
        let deleted = deletions.possible.keys().filter(|it| it.kind == Kind::Namespace);
        let data = deleted.map(|&id| (id.clone(), BTreeSet::new())).collect();
        let mut survey = Self { data, ..Self::default() };
        if survey.data.is_empty() {
            return survey;
        }
        let nested = sides.rendering.old.nested.values().map(|it| &it.resource);
        for resource in sides.old_objects().map(|(_, resource)| resource).chain(nested) {
            match resource.key.kind {
                Kind::HelmRelease => survey.add_release(sides, resource),
                _ => survey.add(resource, sides.policy),
            }
        }
        for node in sides.rendering.old.nodes.values().filter(|node| node.build.is_err()) {
            let cluster = node.definition.object.target_cluster();
            let names = [&node.key().namespace, text(&node.definition.body["targetNamespace"])];
            survey.doubtful.extend(names.map(|name| ObjectId::of_namespace(name).on(&cluster)));
        }
        survey
    }

    /// `None` where the files do not tell.
    pub fn data_in(&self, namespace: &ObjectId) -> Option<Vec<ObjectId>> {
        let data = self.data.get(namespace)?;
        let is_known = !data.is_empty() || !self.doubtful.contains(namespace);
        is_known.then(|| data.iter().cloned().collect())
    }

    fn add_release(&mut self, sides: &Sides, release: &Resource) {
        let install = Release::in_git(release, &sides.old).install();
        // A value can send a chart's objects to another namespace.
        let values = install.values.iter().flat_map(|it| it.texts()).map(|(_, text)| text);
        let cluster = release.object.target_cluster();
        let names = values.chain([&*install.namespace]);
        let mut reached = Vec::from_iter(names.map(|it| ObjectId::of_namespace(it).on(&cluster)));
        reached.retain(|namespace| self.data.contains_key(namespace));
        if reached.is_empty() {
            return;
        }
        let contents = sides.charts.contents(install.clone());
        if contents.is_none() || install.gap().is_some() {
            self.doubtful.extend(reached);
        }
        for object in contents.into_iter().flat_map(|it| it.lasting()) {
            self.add(object, sides.policy);
        }
    }

    fn add(&mut self, object: &Resource, policy: &Policy) {
        let key = &object.key;
        let Some(data) = self.data.get_mut(&key.beside(Kind::Namespace, "", &key.namespace)) else {
            return;
        };
        data.extend(mounts::named_claims(object));
        if key.kind != Kind::HelmRelease && data::is_data_kind(object, policy) {
            data.extend(data::of_object(object, true));
        }
    }
}
