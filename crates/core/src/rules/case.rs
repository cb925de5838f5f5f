//! Everything that a verdict depends on.

use crate::flux::helmrelease::chart::ChartSource;
use crate::flux::kustomization::STATUS_MANAGER;
use crate::forecast::{ClusterState, Credential, Event, Forecast, forecast, source_to_look_up};
use crate::graph::{Graph, Impact, Shared};
use crate::object::{CHART_MANAGER, KUSTOMIZE_MANAGER};
use crate::policy::{Protection, ServiceAccount, is_service_account};
use crate::prelude::*;
use crate::rules::advice;

#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub policy: &'a Policy,
    pub write: Write<'a>,
    pub writer: Identity<'a>,
    pub now: Timestamp,
    pub state: &'a ClusterState,
    /// The cluster's other objects, if they were read.
    pub graph: Option<&'a Graph>,
}

#[derive(Clone, Copy, Debug)]
pub enum Write<'a> {
    Update {
        old: &'a Object,
        /// Only its metadata and spec count: whether a release is installed, terminating or
        /// handled is always read from `old`.
        new: &'a Object,
        /// The write changes its finalizers and nothing else, in the view or beyond it.
        only_finalizers: bool,
    },
    Delete(&'a Object),
    /// An update of the OCIRepository or HelmChart that a release's `chartRef` names.
    UpdateSource {
        release: &'a Object,
        old: &'a ChartSource,
        new: &'a ChartSource,
        /// The other releases that it affects.
        others: &'a [Object],
    },
}

#[derive(Clone, Copy, Debug)]
pub struct Identity<'a> {
    pub user: &'a str,
    /// Set only if the client passed one, and anybody may pass any name.
    pub field_manager: Option<&'a str>,
}

/// A fact that could change a judgement.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Question {
    MayOverride,
    FluxIsAbsent,
    /// Whether the account of this name exists in the release's namespace.
    ServiceAccount(String),
    ChartSource(ObjectId),
    CurrentRelease,
}

impl<'a> Write<'a> {
    /// The object before the write. For a source, the release that it affects.
    pub fn object(&self) -> &'a Object {
        match *self {
            Self::Update { old, .. }
            | Self::Delete(old)
            | Self::UpdateSource { release: old, .. } => old,
        }
    }

    pub fn is_delete(&self) -> bool {
        matches!(self, Self::Delete(_))
    }
}

// Without an installed release there is nothing to orphan, so rules never see one that is not.
impl<'a> Case<'a> {
    /// With nothing known of the cluster.
    pub fn new(policy: &'a Policy, write: Write<'a>, writer: Identity<'a>, now: Timestamp) -> Self {
        Self { policy, write, writer, now, state: const { &ClusterState::UNKNOWN }, graph: None }
    }

    /// The old and the new release.
    pub(super) fn update(&self) -> Option<(&'a Object, &'a Object)> {
        match self.write {
            Write::Update { old, new, .. } if old.is_installed() => Some((old, new)),
            _ => None,
        }
    }

    /// The old release, where the write ends its suspension.
    pub(super) fn resume(&self) -> Option<&'a Object> {
        let (old, new) = self.update()?;
        (old.is_suspended() && !new.is_suspended()).then_some(old)
    }

    pub(super) fn forecast(&self, release: &Object, event: Event) -> Forecast {
        forecast(release, event, self.policy, self.state)
    }

    /// For an update, the look-up that tells the name of the chart that it asks for.
    pub(super) fn chart_question(&self) -> Option<Question> {
        let (old, new) = self.update().filter(|_| self.state.chart_source.is_none())?;
        source_to_look_up(old, new).map(Question::ChartSource)
    }

    /// The server may not read Secrets or ConfigMaps, so a missing kubeconfig shows only afterwards.
    pub(super) fn account_question(&self, object: &Object) -> Option<Question> {
        match Credential::needed_by(object).filter(|_| self.state.credential.is_none())? {
            Credential::ServiceAccount(name) => Some(Question::ServiceAccount(name)),
            Credential::KubeConfigSecret(_) | Credential::KubeConfigMap(_) => None,
        }
    }

    /// The policy does not name kustomize-controller's account. Only warnings go by its field manager.
    pub(super) fn is_by_its_controller(&self) -> bool {
        match self.write.object().is_release() {
            true => self.policy.is_helm_controller(self.writer.user),
            false => self.writer.field_manager == Some(STATUS_MANAGER),
        }
    }

    /// Whether a reinstall or an uninstall that this write sets off would hit a protected release.
    pub(super) fn endangers_protected(&self) -> bool {
        let is_lifted =
            matches!(self.write, Write::Update { new, .. } if new.protect_label() == Some(false));
        (self.protection().is_some() && !is_lifted)
            || self.shared().is_some_and(|shared| shared.is_protected)
    }

    pub(super) fn known_graph(&self) -> &'a Graph {
        self.graph.unwrap_or(Graph::unknown())
    }

    pub(super) fn is_by_flux(&self) -> bool {
        self.policy.is_flux(self.writer.user, self.write.object())
    }

    /// Under its own account, or the one that it impersonates for this object. Unlike `is_by_flux`, this
    /// leaves out flux-operator and a Job that runs `flux uninstall`.
    pub(super) fn is_by_kustomize_controller(&self) -> bool {
        let Identity { user, field_manager } = self.writer;
        if field_manager == Some(KUSTOMIZE_MANAGER) || self.policy.is_kustomize_controller(user) {
            return true;
        }
        let Some(applier) = self.write.object().applying_kustomization() else { return false };
        let account =
            self.known_graph().get(&applier).and_then(|it| it.spec.service_account_name.clone());
        let impersonated =
            account.map(|name| ServiceAccount { namespace: applier.namespace, name });
        // Some distributions run every controller under one account.
        impersonated.is_some_and(|it| it.is(user)) || self.policy.is_helm_controller(user)
    }

    /// What protects the object itself from this writer.
    pub(super) fn protection(&self) -> Option<Protection> {
        let object = self.write.object();
        if !object.has_something_to_lose() {
            return None;
        }
        let why = self.known_graph().standing(object, self.policy).protection()?;
        if why == Protection::Labelled {
            return Some(why);
        }
        if why.is_only_from_flux() && !self.is_by_flux() {
            return None;
        }
        if self.takes_back(object) {
            return None;
        }
        Some(why)
    }

    /// Whether this is a delete with which Flux takes back the change that created `object`.
    pub(super) fn takes_back(&self, object: &Object) -> bool {
        self.write.is_delete()
            && self.is_by_flux()
            && self.known_graph().is_taken_back(object, self.policy, self.now)
    }

    /// A sentence, after a space, on how to undo the change in Git, and how to go on with it.
    pub(super) fn in_git(&self, allowed: &[String]) -> String {
        let object = self.write.object();
        let Some(parent) = object.parent() else { return String::new() };
        let mut words = match parent.kind {
            Kind::Kustomization => {
                format!(" If it has left {parent:#} by mistake, put it back in Git.")
            }
            _ => format!(
                " If the chart of {parent:#} has dropped it by mistake, revert that change."
            ),
        };
        let mut above = self.known_graph().lineage(Some(parent.clone()));
        let living = above.find(|it| !it.is_release() && !it.is_terminating()).map(|it| &it.id);
        let unread =
            Some(&parent).filter(|it| self.graph.is_none() && it.kind == Kind::Kustomization);
        if let Some(by) = living.or(unread).filter(|_| !allowed.is_empty()) {
            words += &format!(" If the loss is meant, {}.", advice::allow_delete(allowed, by));
            if self.may_be_forced_by_root() {
                words += " If `force` is replacing it, revert that change and merge the annotation \
                          first, because the root applies nothing while this is refused.";
            }
        }
        words
    }

    /// Flux makes a forced delete before it applies anything, and only a root applies its own annotations.
    fn may_be_forced_by_root(&self) -> bool {
        let object = self.write.object();
        let parent = object.parent().and_then(|id| self.known_graph().get(&id));
        parent.is_some_and(|parent| {
            parent.applies_itself() && (parent.spec.force || object.is_marked("force", "enabled"))
        })
    }

    /// A sentence, after a space, on the entry of `allow-delete` that names the object exactly.
    pub(super) fn how_to_allow_by_name(&self) -> String {
        let object = self.write.object();
        let applier = object.kustomization().or(object.parent_chart());
        let mut above = self.known_graph().lineage(applier);
        match above.find(|it| !it.is_release() && !it.is_terminating()) {
            Some(by) => {
                format!(
                    " If that is meant, {}.",
                    advice::allow_delete(&[object.id.as_pattern()], &by.id)
                )
            }
            None => String::new(),
        }
    }

    pub(super) fn impact(&self) -> Option<Impact> {
        Some(
            self.graph.filter(|_| self.write.is_delete())?.impact(self.write.object(), self.policy),
        )
    }

    pub(super) fn shared(&self) -> Option<Shared> {
        self.graph?.shared(self.delete()?, self.policy)
    }

    /// What an uninstall takes, as words that follow the Helm release's name.
    pub(super) fn with_its_state(&self, release: &Object) -> String {
        let state = release.entries().filter(|it| self.policy.is_stateful_kind(&it.kind));
        let (crds, rest): (Vec<_>, Vec<_>) = state.partition(|it| it.kind == Kind::Crd);
        let part = |ids: &[ObjectId], before, after| match ids {
            [] => String::new(),
            ids => format!("{before} {}{after}", some_of_any_kind(ids)),
        };
        // An inventory shows neither `helm.sh/resource-policy` nor which CRDs are from `crds/`.
        part(&rest, ", with", " (unless the chart says to keep that)")
            + &part(&crds, ", and perhaps", ", with every object of those kinds")
    }

    /// Whether the writer must be repaired where another would be refused. A refusal fails a parent
    /// chart's upgrade, whose remediation may uninstall the parent.
    pub(super) fn needs_repair_for_refusal(&self) -> bool {
        let Identity { user, field_manager } = self.writer;
        self.policy.is_helm_controller(user)
            || (is_service_account(user) && field_manager == Some(CHART_MANAGER))
            || self.policy.is_never_refused(user)
    }

    pub(super) fn delete(&self) -> Option<&'a Object> {
        match self.write {
            Write::Delete(old) if old.is_installed() => Some(old),
            _ => None,
        }
    }
}
