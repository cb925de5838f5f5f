//! What a comparison finds. The fields are those of `-o json`.

use serde::Serialize;

use super::installation;
use super::tree::{Node, Tree};
use crate::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, derive_more::Display)]
#[serde(rename_all = "lowercase")]
#[display(rename_all = "lowercase")]
pub enum Effect {
    Uninstall,
    Reinstall,
    Race,
    Delete,
    Detach,
    Unknown,
    Unmanaged,
}

impl Effect {
    pub fn destroys(self) -> bool {
        !matches!(self, Self::Unknown | Self::Unmanaged)
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub effect: Effect,
    #[serde(flatten, serialize_with = "ObjectId::serialize_parts")]
    pub key: ObjectId,
    /// The Kustomization that applies it. `None` for the root.
    pub owner: Option<String>,
    /// The Kustomizations from the root down to the owner.
    pub chain: Vec<String>,
    /// The HelmRelease whose upgrade does it.
    pub release: Option<ObjectId>,
    /// The claims and other stateful objects that are lost. `None` where the files do not tell.
    #[serde(serialize_with = "with_kinds")]
    pub data: Option<Vec<ObjectId>>,
    pub cause: String,
    /// Whether helmfence would refuse it. `None` where only the cluster knows.
    pub refused: Option<bool>,
    /// The safe way to make the change.
    pub advice: String,
    /// The sentence that says how to accept it, with which `advice` ends.
    #[serde(skip)]
    pub how_to_accept: String,
    /// Accepted by a flag, or by `allow-delete` in Git.
    pub allowed: bool,
    /// It installs helmfence itself, which the change removes or drops from Git.
    #[serde(rename = "removesHelmfence")]
    pub removes_helmfence: bool,
    /// `None` unless the cluster was asked.
    pub live: Option<LiveState>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct LiveState {
    pub exists: bool,
    /// The volume claims that go with it, as `NAMESPACE/NAME`.
    pub claims: Vec<String>,
    /// Who holds it, or a Kustomization above it, suspended.
    pub holds: Vec<String>,
    /// Why it is protected.
    pub protection: Option<String>,
}

#[derive(Debug, Default, Serialize)]
pub struct PreviewReport {
    pub findings: Vec<Finding>,
    pub notes: Vec<String>,
    pub upgrades: UpgradeCounts,
    /// Flux may delete a Kustomization, which is no finding while nothing is known to be below it.
    #[serde(skip)]
    pub deletes_kustomization: bool,
}

/// Of the releases whose chart or values change.
#[derive(Debug, Default, Serialize)]
pub struct UpgradeCounts {
    pub checked: usize,
    pub unchecked: usize,
}

fn with_kinds<S: serde::Serializer>(ids: &Option<Vec<ObjectId>>, to: S) -> Result<S::Ok, S::Error> {
    ids.as_ref().map(|ids| Vec::from_iter(ids.iter().map(ObjectId::as_pattern))).serialize(to)
}

impl PreviewReport {
    pub fn removes_helmfence(&self) -> bool {
        self.findings.iter().any(|it| it.removes_helmfence)
    }
}

impl Finding {
    pub fn new(
        effect: Effect,
        key: &ObjectId,
        (tree, owner): (&Tree, Option<&Node>),
        cause: String,
        advice: impl Into<String>,
    ) -> Self {
        let above = owner.into_iter().flat_map(|owner| tree.ancestry(owner));
        let mut chain = Vec::from_iter(above.map(|node| node.key().to_string()));
        chain.reverse();
        Self {
            effect,
            key: key.clone(),
            owner: chain.last().cloned(),
            chain,
            release: None,
            data: None,
            how_to_accept: String::new(),
            cause,
            refused: (effect == Effect::Unmanaged).then_some(false),
            advice: advice.into(),
            allowed: false,
            removes_helmfence: false,
            live: None,
        }
    }

    pub fn is_stateless(&self) -> bool {
        self.data.as_ref().is_some_and(Vec::is_empty)
    }

    /// Its place in a report: data first, and then what may be data.
    pub(super) fn urgency(&self) -> u8 {
        match self.effect {
            Effect::Unmanaged => 4,
            _ if self.is_stateless() => 3,
            Effect::Unknown => 2,
            _ => self.data.is_none().into(),
        }
    }

    /// Whether a pattern of `--allow` names it, or the release whose upgrade does it.
    pub(super) fn answers_to(&self, pattern: &str) -> bool {
        if self.removes_helmfence {
            return installation::is_named_exactly(self, pattern);
        }
        self.release.iter().chain([&self.key]).any(|it| it.answers_to(pattern))
    }

    /// Whether it makes the command exit 1.
    pub fn blocks(&self) -> bool {
        (self.effect != Effect::Unmanaged || self.removes_helmfence) && !self.allowed
    }
}
