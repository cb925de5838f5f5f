//! What a comparison finds. The fields are those of `-o json`.

use serde::Serialize;

use super::tree::{Node, Tree};
use super::ways::Way;
use crate::object::AllowEntry;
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
    /// The one that keeps the data as it is comes first.
    pub ways: Vec<Way>,
    /// The ways, and how to accept the finding, as one text.
    pub advice: String,
    /// Accepted by a flag, or by `allow-delete` in Git.
    pub allowed: bool,
    /// Why it does not fail although nobody has accepted it.
    pub harmless: Option<Harmless>,
    /// Whether it makes the command exit 1.
    pub fails: bool,
    /// The command that has to follow the merge.
    #[serde(rename = "followUp")]
    pub follow_up: Option<String>,
    /// helmfence refuses it, and another Kustomization or HelmRelease then takes the object over.
    #[serde(skip)]
    pub(super) heals: bool,
    /// It seems to undo an earlier change, so the data may be where the new side looks for it.
    #[serde(skip)]
    pub(super) is_revert: bool,
    /// It installs helmfence itself, which the change removes or drops from Git.
    #[serde(rename = "removesHelmfence")]
    pub removes_helmfence: bool,
    /// `None` unless the cluster was asked.
    pub live: Option<LiveState>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Harmless {
    NoData,
    /// Its namespace has the two labels of a preview environment.
    Disposable,
    /// helmfence guards the cluster and refuses the prune, until Flux has taken the object over.
    Refused,
}

/// How to accept several losses at once.
#[derive(Debug)]
pub struct Acceptance {
    /// The words that follow "To accept it,". They end with a colon.
    pub instruction: String,
    /// An annotation, or flags.
    pub code: String,
    pub losses: Vec<ObjectId>,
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
    /// Its own label protects it, which no annotation gets past.
    #[serde(skip)]
    pub(super) is_labelled: bool,
}

#[derive(Debug, Default, Serialize)]
pub struct PreviewReport {
    pub findings: Vec<Finding>,
    pub notes: Vec<String>,
    pub upgrades: UpgradeCounts,
    #[serde(skip)]
    pub acceptances: Vec<Acceptance>,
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
    pub fn fails(&self) -> bool {
        self.findings.iter().any(|it| it.fails)
    }

    /// Whether a way would put the empty volumes in place, if the change were a revert.
    pub fn advises_a_move(&self) -> bool {
        self.findings.iter().flat_map(|it| &it.ways).any(Way::replaces_volumes)
    }

    /// Gives each finding its ways and its acceptance as one text.
    pub(super) fn write_advice(&mut self) {
        // Each of them repeats the annotation.
        const MOST_REPEATED: usize = 50;
        for finding in &mut self.findings {
            let has_it = |it: &&Acceptance| {
                it.losses.len() <= MOST_REPEATED && it.losses.contains(&finding.key)
            };
            let acceptance = self.acceptances.iter().filter(|_| finding.fails).find(has_it);
            let last = acceptance
                .map(|it| format!("If the loss is meant, {} {}", it.instruction, it.code));
            finding.advice = finding.ways.iter().map(Way::to_string).chain(last).join(" ");
        }
    }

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
        way: impl Into<Way>,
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
            cause,
            refused: (effect == Effect::Unmanaged).then_some(false),
            ways: vec![way.into()],
            advice: String::new(),
            harmless: None,
            fails: false,
            follow_up: None,
            heals: false,
            is_revert: false,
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

    /// Whether an entry of `allow-delete` or `--allow` names it, or the release whose upgrade does it.
    pub(super) fn is_named_by(&self, entry: &AllowEntry) -> bool {
        if self.removes_helmfence {
            return entry.is_exact() && entry.names(&self.key);
        }
        self.release.iter().chain([&self.key]).any(|it| entry.names(it))
    }
}
