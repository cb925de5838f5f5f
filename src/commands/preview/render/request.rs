//! Everything that one build depends on, so that none is run twice.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;

use helmfence_core::preview::resource::{Resource, is_unresolved, text};
use helmfence_core::preview::tree::{Build, Failure};
use helmfence_core::preview::variables::Variables;
use serde_json::{Value, json};

use super::flux::Output;
use super::origin::Origin;
use super::within;
use crate::prelude::*;

/// The fields of a spec that play no part in what it renders, or that are dealt with here.
const NOT_FOR_THE_BUILD: &str = "decryption deletionPolicy dependsOn force healthCheckExprs \
    healthChecks interval kubeConfig path postBuild prune retryInterval serviceAccountName sourceRef \
    suspend timeout wait";

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Request {
    owner: ObjectId,
    cluster: String,
    pub origin: Result<Origin, Failure>,
    pub path: PathBuf,
    pub spec: Value,
    pub variables: Variables,
}

impl Request {
    pub fn new(
        definition: &Resource,
        origin: Result<Origin, Failure>,
        variables: Variables,
    ) -> Self {
        let mut spec = definition.body.as_object().cloned().unwrap_or_default();
        NOT_FOR_THE_BUILD.split_whitespace().for_each(|field| _ = spec.remove(field));
        Self {
            owner: definition.key.clone(),
            cluster: definition.object.target_cluster(),
            origin,
            path: within(text(&definition.body["path"])),
            spec: spec.into(),
            variables,
        }
    }

    /// All of it but the files.
    pub fn recipe(&self) -> Value {
        json!([self.cluster, self.path.to_string_lossy(), self.spec, self.variables])
    }

    pub fn read(&self, output: Output, policy: &Policy) -> Build {
        let mut resources = BTreeMap::new();
        for document in output.map_err(Failure::Broken)? {
            let resource = Resource::read(&document, &self.owner, &self.cluster, policy);
            resources.extend(resource.map_err(Failure::Broken)?.map(|it| (it.key.clone(), it)));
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
