//! The sentences of a forecast, so that the rules and the commands say the same.

use super::{Change, ClusterState, Fate, Forecast, ObjectFate, Outcome, Skip};
use crate::flux::helmrelease::Running;
use crate::object::{Action, OnFailure};
use crate::prelude::*;

/// The first few objects, volumes first.
pub fn list<'a>(objects: impl IntoIterator<Item = &'a ObjectFate>) -> String {
    let objects = objects.into_iter().sorted_by_key(|object| !object.id.kind.is_volume());
    some_of(objects.map(|object| match &object.owner {
        Some(owner) => format!("{:#} (of {owner})", object.id),
        None => format!("{:#}", object.id),
    }))
}

impl Forecast {
    /// The sentences that say what an uninstall does to each object, where that is known.
    pub fn objects_in_words(&self) -> impl Iterator<Item = String> {
        let verbs = [
            ("It deletes", Fate::Goes),
            ("It may delete", Fate::Unknown),
            ("It leaves", Fate::Stays),
        ];
        verbs.into_iter().filter_map(|(verb, fate)| {
            let named = list(self.objects_that(fate));
            (self.outcome.uninstalls() && !named.is_empty()).then(|| format!("{verb} {named}."))
        })
    }

    /// Why an uninstall harms others, as words that follow the release's name.
    pub fn harm_to_others(&self) -> Option<String> {
        let named = list(self.hit());
        (!named.is_empty()).then(|| format!("would take with it {named}."))
    }

    pub fn misdirection(&self) -> Option<String> {
        let (new, installed) = (self.uninstalls_in.as_ref()?, &self.target.target_namespace);
        Some(format!(
            "Flux uninstalls in the new target namespace {new}: objects whose templates name no \
             namespace stay in {installed} with no owner. Before helm-controller 1.7, objects of the \
             same names in {new} are deleted, whoever owns them."
        ))
    }

    /// Why resuming a live release is no plain upgrade, and what it does.
    pub fn pending_reinstall(&self, release: &Object) -> Option<String> {
        let Outcome::Reinstall(change) = &self.outcome else { return None };
        let why = match change {
            Change::MissingSource(id) => {
                format!(
                    "Its chart's source, {id:#}, is missing, so the chart's name cannot be told. Create that source first."
                )
            }
            _ => format!("It changes {}.", change.describe(release)),
        };
        let first = format!("{why} {}", self.reinstall(change));
        let sentences =
            [first].into_iter().chain(self.misdirection()).chain(self.objects_in_words());
        Some(Vec::from_iter(sentences).join(" "))
    }

    /// What Flux does about a change.
    pub fn reinstall(&self, change: &Change) -> String {
        let target = &self.target;
        let condition = if change.is_certain() { "" } else { "If that name differs, " };
        let volumes = if self.uninstalls_in.is_some() { "" } else { ", with its volumes," };
        format!(
            "{condition}Flux uninstalls Helm release {target}{volumes} before it installs anew."
        )
    }

    /// Why this release will not be uninstalled, as words that follow "because".
    pub fn skip(&self, state: &ClusterState) -> Option<String> {
        let Outcome::Orphan(skip) = self.outcome else { return None };
        Some(match (skip, state.missing_credential()) {
            (Skip::MissingCredential | Skip::Skipped, Some(missing)) => {
                format!("its {missing} is missing")
            }
            (Skip::MissingCredential | Skip::Skipped, None) => "Flux has skipped it".into(),
            (Skip::Suspended, _) => "it is suspended".into(),
            (Skip::NotHandled, _) => {
                "no finalizer keeps the HelmRelease until Flux has seen the delete".into()
            }
            (Skip::StorageGone, _) => "Helm's record of it is gone".into(),
            (Skip::NoHistory, _) => "its status has no history, as after a failed adoption or an \
                                     install that a restart cut off"
                .into(),
        })
    }
}

impl Change {
    /// The words that follow "changes".
    pub fn describe(&self, release: &Object) -> String {
        let from =
            release.installed_chart().map(|name| format!(" from {name}")).unwrap_or_default();
        match self {
            Self::Target(target) => {
                format!("its Helm release from {} to {target}", release.target())
            }
            Self::Chart(Some(name)) => format!("its chart{from} to {name}"),
            Self::Chart(None) | Self::MissingSource(_) => {
                format!("its chart{from} to one whose name cannot be told yet")
            }
        }
    }
}

impl Running {
    pub fn describe(self) -> String {
        let action = self.action;
        let article = if action.to_string().starts_with(['i', 'u']) { "an" } else { "a" };
        let failure = match (action, self.on_failure) {
            (Action::Uninstall, _) => "It deletes the workloads and volumes.",
            (_, OnFailure::Uninstall) => {
                "If that fails, Flux uninstalls the release, with its volumes."
            }
            (_, OnFailure::Rollback) => "If that fails, Flux rolls the release back.",
            (_, OnFailure::Nothing) => "If that fails, Flux leaves the release as it then is.",
        };
        format!("Flux is running {article} {action}, which a suspension does not stop. {failure}")
    }
}
