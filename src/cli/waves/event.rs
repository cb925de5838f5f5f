//! What a run reports. The JSON of these types is an interface.

use std::collections::BTreeSet;

use helmfence_core::ordering::{Plan, Problem};
use serde::Serialize;

use crate::prelude::*;

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "type", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum Event {
    Plan {
        waves: Vec<Vec<ObjectId>>,
        problems: Vec<Problem>,
        #[serde(skip_serializing_if = "Option::is_none")]
        delete_namespace: Option<String>,
        /// Parents first.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        kustomizations: Vec<KustomizationPlan>,
    },
    Held {
        kustomization: ObjectId,
    },
    WaveStarted {
        wave: usize,
        releases: Vec<ObjectId>,
    },
    Applied {
        release: ObjectId,
        substitutions: usize,
        warnings: Vec<String>,
    },
    /// The hold is given up. Somebody else may still have the release suspended.
    Resumed {
        release: ObjectId,
        hold: String,
        still_suspended: bool,
    },
    /// The object is gone.
    Deleted {
        #[serde(flatten)]
        subject: Subject,
        outcome: Deletion,
    },
    Waiting {
        #[serde(flatten)]
        subject: Subject,
        reason: String,
    },
    /// Only for people to watch: it is not among the JSON events.
    Ready {
        release: ObjectId,
    },
    Failed {
        #[serde(flatten)]
        subject: Subject,
        reason: String,
    },
    WaveFinished {
        wave: usize,
    },
    Summary(Summary),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, derive_more::Display)]
#[serde(rename_all = "camelCase")]
pub enum Subject {
    Release(ObjectId),
    #[display("namespace {_0}")]
    Namespace(String),
    #[display("{_0:#}")]
    Kustomization(ObjectId),
    /// As `KIND NAMESPACE/NAME`.
    Object(String),
}

/// What a teardown does with a Kustomization's objects, other than releases and Kustomizations.
#[derive(Clone, Debug, Serialize)]
pub struct KustomizationPlan {
    pub kustomization: ObjectId,
    #[serde(serialize_with = "ObjectId::serialize_all")]
    pub deletes: Vec<ObjectId>,
    #[serde(serialize_with = "ObjectId::serialize_all")]
    pub leaves: Vec<ObjectId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, derive_more::Display)]
#[serde(rename_all = "kebab-case")]
pub enum Deletion {
    #[display("is uninstalled and gone")]
    Uninstalled,
    #[display("is gone, and its workloads stay")]
    Abandoned,
    #[display("is gone, and had nothing installed")]
    NothingInstalled,
    #[display("was already gone")]
    AlreadyGone,
    /// Of anything but a release.
    #[display("is gone")]
    Removed,
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub ok: bool,
    pub done: BTreeSet<ObjectId>,
    pub failed: BTreeSet<ObjectId>,
    pub not_started: BTreeSet<ObjectId>,
}

impl Summary {
    pub fn before(plan: &Plan) -> Self {
        Self { not_started: plan.releases().cloned().collect(), ..Self::default() }
    }

    pub fn record(&mut self, id: &ObjectId, is_done: bool) {
        let list = if is_done { &mut self.done } else { &mut self.failed };
        list.extend(self.not_started.take(id));
    }
}
