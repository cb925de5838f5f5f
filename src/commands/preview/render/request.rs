//! Everything that one build depends on, so that none is run twice.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::rc::Rc;

use helmfence_core::preview::resource::{Resource, is_unresolved, items, text};
use helmfence_core::preview::tree::{Build, Failure};
use helmfence_core::preview::variables::{Variables, used_in};
use serde_json::{Value, json};

use super::inputs::Inputs;
use crate::commands::preview::files::within;
use crate::commands::preview::flux::Output;
use crate::prelude::*;

/// The fields of a spec that play no part in what it renders, or that are dealt with here.
const NOT_FOR_THE_BUILD: &str = "decryption deletionPolicy dependsOn force healthCheckExprs \
    healthChecks ignore interval kubeConfig path postBuild prune retryInterval serviceAccountName sourceRef \
    suspend timeout wait";

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Request {
    pub owner: ObjectId,
    cluster: String,
    /// See [`Inputs::digest`]. The other side's build of the same files is the same.
    pub inputs: Option<String>,
    pub path: PathBuf,
    pub spec: Value,
    pub variables: Variables,
    pub is_strict: bool,
}

/// A request, with its files on one side.
#[derive(Clone)]
pub struct Plan {
    pub request: Request,
    pub inputs: Result<Rc<Inputs>, Failure>,
}

impl Plan {
    /// The variables that its files and its patches use without a default.
    pub fn used_variables(&self) -> BTreeSet<String> {
        let in_files = self.inputs.iter().flat_map(|it| it.variables.clone());
        in_files.chain(used_in(&self.request.spec.to_string()).map(String::from)).collect()
    }

    pub fn undefined_variables(&self) -> BTreeSet<String> {
        self.request.variables.undefined(&self.used_variables())
    }
}

impl Request {
    pub fn new(definition: &Resource, variables: Variables) -> Self {
        let mut spec = definition.body.as_object().cloned().unwrap_or_default();
        NOT_FOR_THE_BUILD.split_whitespace().for_each(|field| _ = spec.remove(field));
        Self {
            owner: definition.key.clone(),
            cluster: definition.object.target_cluster(),
            inputs: None,
            is_strict: false,
            path: within(text(&definition.body["path"])),
            spec: spec.into(),
            variables,
        }
    }

    /// The folders that its build starts from.
    pub fn roots(&self) -> Vec<PathBuf> {
        let components =
            items(&self.spec["components"]).iter().map(|it| within(self.path.join(text(it))));
        [self.path.clone()].into_iter().chain(components).collect()
    }

    /// All of it but the files.
    pub fn recipe(&self) -> Value {
        json!([self.cluster, self.path.to_string_lossy(), self.spec, self.variables])
    }

    pub fn read(&self, output: Output, inputs: &Inputs, policy: &Policy) -> Build {
        let mut resources = BTreeMap::new();
        for document in output.map_err(Failure::Broken)? {
            let resource = Resource::read(&document, &self.owner, &self.cluster, policy);
            resources.extend(resource.map_err(Failure::Broken)?.map(|it| (it.key.clone(), it)));
        }
        for resource in resources.values_mut() {
            resource.mark_encrypted(|name| inputs.digest_of_encrypted(name));
        }
        // With no variables at all, `${NAME}` reaches the API server as it is.
        let is_literal =
            self.variables == Variables::default() && !is_unresolved(&self.spec.to_string());
        match resources.keys().find(|key| is_literal && is_unresolved(&key.to_string())) {
            Some(key) => {
                Err(Failure::Broken(format!("it sets no variables, so it cannot apply {key:#}")))
            }
            None => Ok(Rc::new(resources)),
        }
    }
}
