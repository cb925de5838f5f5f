//! Where a release is, who holds it, and what a delete would do.

use std::sync::Arc;

use helmfence_core::flux::HoldNote;
use helmfence_core::flux::helmrelease::Running;
use helmfence_core::flux::kustomization::Detached;
use helmfence_core::forecast::{Change, Event, Outcome, forecast};
use helmfence_core::policy::Protection;
use serde::Serialize;

use crate::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, derive_more::Display)]
#[serde(rename_all = "kebab-case")]
#[display(rename_all = "kebab-case")]
pub enum State {
    Active,
    Suspended,
    DeletedSuspended,
    Uninstalling,
    UninstallFailed,
    Unreachable,
    /// A deleted Kustomization that has yet to finish.
    Pruning,
    /// helm-controller has handled the delete, and other finalizers keep the object.
    Finalizing,
    /// Only a watch sees this.
    Gone,
}

impl State {
    pub fn of(release: &Object) -> Self {
        match (release.is_terminating(), release.is_suspended()) {
            (false, false) => Self::Active,
            (false, true) => Self::Suspended,
            (true, true) => Self::DeletedSuspended,
            _ if !release.is_release() && release.has_flux_finalizer() => Self::Pruning,
            _ if !release.is_release() => Self::Finalizing,
            _ if release.flux_finished_delete() => Self::Finalizing,
            _ if release.is_unreachable() => Self::Unreachable,
            _ if release.uninstall_failure().is_some() => Self::UninstallFailed,
            _ => Self::Uninstalling,
        }
    }
}

/// What becomes of the Helm release if the HelmRelease is deleted now, or has been.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, derive_more::Display)]
#[serde(rename_all = "kebab-case")]
#[display(rename_all = "kebab-case")]
pub enum OnDelete {
    /// Nothing is installed, or not any more.
    Nothing,
    Uninstall,
    /// A fence's manager holds alone, and the uninstall starts when it resumes.
    UninstallOnResume,
    /// The own fence keeps the HelmRelease until somebody decides.
    Wait,
    Orphan,
    /// Only for a Kustomization: it deletes what it has applied.
    Prune,
    /// Only for a Kustomization: its policy leaves what it has applied.
    Keep,
}

impl From<&Outcome> for OnDelete {
    fn from(outcome: &Outcome) -> Self {
        match outcome {
            Outcome::Nothing | Outcome::Keep => Self::Nothing,
            Outcome::Uninstall | Outcome::Reinstall(_) => Self::Uninstall,
            Outcome::UninstallOnResume => Self::UninstallOnResume,
            Outcome::Wait => Self::Wait,
            Outcome::Orphan(_) => Self::Orphan,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Holder {
    pub manager: String,
    /// The hold's name, if it is a named one.
    pub hold: Option<String>,
    pub by: Option<String>,
    pub since: Option<Timestamp>,
    /// The manager's latest write. It has held at least since then.
    pub last_write: Option<Timestamp>,
    pub reason: Option<String>,
    pub until: Option<Timestamp>,
    pub overdue: bool,
    /// Others who have taken a hold of the same name since.
    pub joined: Vec<HoldNote>,
}

impl Holder {
    fn of(release: &Object, manager: &str, now: Timestamp) -> Self {
        let name = Hold::name_of(manager);
        let hold = release.holds().find(|hold| Some(hold.name) == name);
        let overdue = hold.as_ref().is_some_and(|hold| hold.is_overdue(now));
        let note = hold.map(|hold| hold.note).unwrap_or_default();
        let stamp = release.stamp().filter(|stamp| stamp.holder == manager);
        let entries = release.holding_entries().filter(|entry| entry.manager == manager);
        Self {
            manager: manager.to_owned(),
            hold: name.map(str::to_owned),
            by: stamp.map(|stamp| stamp.user.to_owned()).or(note.by),
            since: note.since.or(stamp.and_then(|stamp| stamp.at)),
            last_write: entries.filter_map(|entry| entry.time).min(),
            reason: note.reason,
            until: note.until,
            overdue,
            joined: note.joined,
        }
    }
}

/// What `status` says of one HelmRelease or Kustomization.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub namespace: String,
    pub name: String,
    pub state: State,
    pub deleted_at: Option<Timestamp>,
    pub holders: Vec<Holder>,
    pub fences: Vec<String>,
    pub finalizers: Vec<String>,
    pub on_delete: OnDelete,
    /// The server would refuse Flux's delete.
    pub delete_refused: bool,
    /// The action that Flux is in the middle of.
    pub running: Option<Running>,
    /// The change for which Flux will uninstall a live release when it next reconciles it.
    pub pending_reinstall: Option<Change>,
    /// The namespace that an uninstall would act in, where that is not the installed one.
    pub uninstalls_in: Option<String>,
    pub protected: Option<Protection>,
    /// The stateful objects in its inventory.
    #[serde(serialize_with = "ObjectId::serialize_all")]
    pub stateful: Vec<ObjectId>,
    /// What protection does not cover. Only for a protected release.
    pub risks: Vec<&'static str>,
    /// Why Git no longer manages it, where its Kustomization was looked at.
    pub detached: Option<Detached>,
}

impl Summary {
    pub fn of(
        release: &Object,
        policy: &Policy,
        state: &ClusterState,
        graph: Option<&Graph>,
        now: Timestamp,
    ) -> Self {
        let view = ServerView::of(graph.unwrap_or(Graph::unknown()));
        let protected = view.graph.standing(release, policy).protection();
        let stateful = release.entries().filter(|entry| policy.is_stateful_kind(&entry.kind));
        let mut summary = Self {
            namespace: release.id.namespace.clone(),
            name: release.id.name.clone(),
            state: State::of(release),
            deleted_at: release.deleted_at,
            holders: release.holders().into_iter().map(|it| Holder::of(release, it, now)).collect(),
            fences: policy.fences_on(release).map(str::to_owned).collect(),
            finalizers: release.finalizers.clone(),
            on_delete: match (release.means_to_prune(), release.is_suspended()) {
                (false, _) => OnDelete::Keep,
                (true, true) => OnDelete::Orphan,
                (true, false) => OnDelete::Prune,
            },
            delete_refused: !release.is_terminating()
                && assess_delete(release, Actor::Flux, now, &view, policy).is_refused(),
            running: None,
            pending_reinstall: None,
            uninstalls_in: None,
            protected,
            stateful: stateful.collect(),
            risks: release.upgrade_risks().filter(|_| protected.is_some()).collect(),
            detached: None,
        };
        if release.is_release() {
            let [delete, resume, uninstall] = [Event::Delete, Event::Resume, Event::Uninstall]
                .map(|event| forecast(release, event, policy, state));
            (summary.on_delete, summary.running) =
                (OnDelete::from(&delete.outcome), delete.running);
            summary.uninstalls_in = uninstall.uninstalls_in;
            if let Outcome::Reinstall(change) = resume.outcome {
                summary.pending_reinstall = Some(change);
            }
        }
        summary
    }

    /// With what its Kustomization shows. One that could not be read shows nothing.
    pub fn under(mut self, object: &Object, kustomization: &Lookup<Arc<Object>>) -> Self {
        if *kustomization != Lookup::Unknown && !object.is_terminating() {
            self.detached = object.detachment(kustomization.found().map(Arc::as_ref));
        }
        self
    }

    /// Suspended, fenced, terminating or protected.
    pub fn is_notable(&self) -> bool {
        self.state != State::Active || !self.fences.is_empty() || self.protected.is_some()
    }
}

#[cfg(test)]
mod tests {
    use helmfence_core::fixture::*;
    use helmfence_core::object::{FLUX_FINALIZER, OWN_FENCE};
    use helmfence_core::policy::Profile;
    use helmfence_core::rules::{Case, Identity, Phase, Write, judge};

    use super::*;

    #[test]
    #[rustfmt::skip]
    fn each_release_has_a_state_and_a_fate() {
        use OnDelete::*; use State::*;
        let held = || installed().held("freeze", "").with(OWN_FENCE);
        for (release, expected) in [
            (installed(), (Active, Uninstall)),
            (installed().uninstalled(), (Active, Nothing)),
            (installed().without(FLUX_FINALIZER), (Active, Orphan)),
            (installed().suspended_by("flux"), (Suspended, Orphan)),
            (installed().plunged(), (Suspended, UninstallOnResume)),
            (held(), (Suspended, Wait)),
            (held().deleted().passed_over(), (DeletedSuspended, Wait)),
            (installed().deleted(), (Uninstalling, Uninstall)),
            (installed().with(FENCE).deleted().without(FLUX_FINALIZER), (Uninstalling, Uninstall)),
            (installed().with("other").deleted().passed_over(), (Finalizing, Orphan)),
            (installed().with("other").deleted().passed_over().uninstalled(), (Finalizing, Nothing)),
        ] {
            let summary = Summary::of(&release, &Policy::of(Profile::Flux).labelled_only(), &ClusterState::UNKNOWN, None, NOW);
            assert_eq!((summary.state, summary.on_delete), expected, "{release:?}");
        }
    }

    #[test]
    fn the_fate_of_a_suspended_release_is_the_one_that_the_webhook_warns_of() {
        let policy = Policy::of(Profile::Flux).labelled_only();
        let edits: [fn(Object) -> Object; 5] = [
            Object::plunged,
            |release| release.suspended_by(PLUNGER),
            |release| release.held("freeze", ""),
            |release| release.with(OWN_FENCE),
            |release| release.with(FENCE),
        ];
        for chosen in 0..1 << edits.len() {
            let picked = edits.iter().enumerate().filter(|(bit, _)| chosen >> bit & 1 == 1);
            let mut release = picked.fold(installed(), |release, (_, edit)| edit(release));
            release.spec.suspend = Some(true);
            let writer = Identity { user: "alice", field_manager: None };
            let (write, state) = (Write::Delete(&release), &ClusterState::UNKNOWN);
            let case = Case::new(&policy, write, writer, NOW);
            let words = match Summary::of(&release, &policy, state, None, NOW).on_delete {
                OnDelete::UninstallOnResume => "will be uninstalled when",
                OnDelete::Wait => "until somebody decides",
                OnDelete::Orphan => "will be orphaned",
                other => panic!("{other} for {release:?}"),
            };
            assert!(judge(Phase::Validate, &case).warnings[0].contains(words), "{release:?}");
        }
    }

    #[test]
    fn a_delete_is_refused_only_where_the_policy_enforces_it() {
        let refused = |text: &str| {
            let policy = Policy::of(Profile::Flux)
                .labelled_only()
                .overlaid(text, &helmfence_core::rules::rule_ids());
            Summary::of(
                &installed().suspended_by("flux"),
                &policy.unwrap(),
                &ClusterState::UNKNOWN,
                None,
                NOW,
            )
            .delete_refused
        };
        assert!(refused("rules: {deleted-while-suspended: deny}"));
        assert!(!refused("rules: {deleted-while-suspended: deny}\nmode: observe"));
        assert!(!refused("{}"));
    }
}
