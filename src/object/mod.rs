//! The narrow view of a guarded object: what helmfence judges by, and nothing of `spec.values`.
//!
//! `read` turns JSON into an [`Object`], and `patch` turns the difference between two of them
//! back into a JSON patch. So rules, repairs and commands all work on plain values.

pub mod field_paths;
#[cfg(test)]
pub mod fixture;
mod hold;
mod id;
pub mod inventory;
mod managers;
mod patch;
mod read;
mod tree;

use std::collections::BTreeMap;

pub use hold::{Hold, HoldNote, Stamp};
pub use id::{ObjectId, ResourceId};
pub use inventory::Inventory;
use jiff::Timestamp;
pub use managers::ManagerEntry;
pub use read::{Metadata, OtherAnnotations, null_as_default};
use serde::Deserialize;
pub use tree::Tree;

use crate::kinds::Kind;
use crate::kinds::helmrelease::chart::{ChartTemplate, SourceRef};
use crate::kinds::helmrelease::{Action, ActionSpec, CHART_MANAGER, Snapshot, ValuesFrom};
use crate::kinds::kustomization::DeletionPolicy;

pub const FLUX_FINALIZER: &str = "finalizers.fluxcd.io";
pub const OWN_FENCE: &str = "helmfence.dev/uninstall-fence";

/// The field manager of kustomize-controller, which tries every object as a dry run. One refusal stops them all.
pub const KUSTOMIZE_MANAGER: &str = "kustomize-controller";

pub const PROTECT_LABEL: &str = "helmfence.dev/protect";
pub const FENCE_LABEL: &str = "helmfence.dev/fence";
pub const OVERRIDE_ANNOTATION: &str = "helmfence.dev/override";
pub const UNREACHABLE_SINCE_ANNOTATION: &str = "helmfence.dev/unreachable-since";

/// An object of any [`Kind`](crate::kinds::Kind). The fields that its kind lacks are empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "read::Document")]
pub struct Object {
    pub id: ObjectId,
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    pub deleted_at: Option<Timestamp>,
    pub finalizers: Vec<String>,
    pub labels: BTreeMap<String, String>,
    /// Only those that helmfence goes by: others may repeat `spec.values`.
    pub annotations: BTreeMap<String, String>,
    pub other_annotations: OtherAnnotations,
    /// `managedFields`, entry for entry.
    pub managers: Vec<ManagerEntry>,
    pub spec: Spec,
    pub status: Status,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub suspend: Option<bool>,
    pub release_name: Option<String>,
    pub target_namespace: Option<String>,
    pub storage_namespace: Option<String>,
    pub service_account_name: Option<String>,
    pub kube_config: Option<KubeConfig>,
    #[serde(deserialize_with = "read::null_as_default")]
    pub depends_on: Vec<Reference>,
    pub chart: Option<Box<ChartTemplate>>,
    pub chart_ref: Option<Box<SourceRef>>,
    #[serde(deserialize_with = "read::null_as_default")]
    pub install: ActionSpec,
    #[serde(deserialize_with = "read::null_as_default")]
    pub upgrade: ActionSpec,
    pub values_from: Option<Box<[ValuesFrom]>>,
    #[serde(deserialize_with = "read::null_as_default")]
    pub prune: bool,
    pub deletion_policy: Option<DeletionPolicy>,
    pub source_ref: Option<Box<SourceRef>>,
}

/// How Flux reaches the remote cluster that a release is installed on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct KubeConfig {
    pub secret_ref: Option<Reference>,
    pub config_map_ref: Option<Reference>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct Reference {
    pub name: String,
    pub namespace: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub observed_generation: Option<i64>,
    pub storage_namespace: Option<String>,
    #[serde(deserialize_with = "read::null_as_default")]
    pub conditions: Vec<Condition>,
    /// The newest entry of `status.history`.
    #[serde(rename = "history", deserialize_with = "read::newest")]
    pub latest: Option<Snapshot>,
    /// The source that Flux last made from `spec.chart`, as `[OCIRepository/]NAMESPACE/NAME`.
    pub helm_chart: Option<Box<str>>,
    pub last_attempted_release_action: Option<Action>,
    pub failures: i64,
    pub install_failures: i64,
    pub upgrade_failures: i64,
    /// A HelmRelease has one once Flux 2.8 or later has installed or upgraded it.
    pub inventory: Option<Inventory>,
}

impl Status {
    pub fn keep_conditions(&mut self, types: &[&str]) {
        self.conditions.retain(|condition| types.contains(&&*condition.r#type));
        self.conditions.shrink_to_fit();
        // Nothing quotes a success, and a cache keeps thousands of them.
        let is_success =
            |it: &Condition| it.status == "True" && ["Ready", "Released"].contains(&&*it.r#type);
        self.conditions
            .iter_mut()
            .filter(|it| is_success(it))
            .for_each(|it| it.message = String::new());
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    pub r#type: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    pub last_transition_time: Option<Timestamp>,
    pub observed_generation: Option<i64>,
}

impl Object {
    /// Whether Flux has begun to install it, and has not uninstalled it. The guards go by this,
    /// because Flux empties the history for a moment in some upgrades. The forecast knows more.
    pub fn is_installed(&self) -> bool {
        match self.id.kind {
            Kind::Kustomization => self.status.inventory.is_some(),
            _ => self.status.storage_namespace.as_deref().is_some_and(|it| !it.is_empty()),
        }
    }

    /// What Flux has installed for it, as the singular subject of a sentence.
    pub fn contents(&self) -> String {
        match self.is_release() {
            true => format!("Helm release {}", self.target()),
            false => "what it has applied".to_owned(),
        }
    }

    /// Whether a delete is meant to remove its contents. A Kustomization's policy may say otherwise.
    pub fn has_contents_to_remove(&self) -> bool {
        self.is_release() || self.means_to_prune()
    }

    pub fn entries(&self) -> impl Iterator<Item = inventory::Entry<'_>> {
        self.status.inventory.iter().flat_map(Inventory::entries)
    }

    /// What the protection label asks for. Anything but `false`, in any letter case, protects.
    pub fn protect_label(&self) -> Option<bool> {
        Some(!self.labels.get(PROTECT_LABEL)?.eq_ignore_ascii_case("false"))
    }

    /// The Flux controller that applies the label, and so would undo a change to it.
    pub fn protect_label_applier(&self) -> Option<&str> {
        let mut owners =
            self.managers.iter().filter(|it| it.owns_protect_label).map(|it| &*it.manager);
        owners.find(|manager| [KUSTOMIZE_MANAGER, CHART_MANAGER].contains(manager))
    }

    pub fn set_protect_label(&mut self, protects: bool) {
        self.labels.insert(PROTECT_LABEL.to_owned(), protects.to_string());
    }

    pub fn is_suspended(&self) -> bool {
        self.spec.suspend == Some(true)
    }

    pub fn is_terminating(&self) -> bool {
        self.deleted_at.is_some()
    }

    /// Deleted while suspended, and kept by the own fence until somebody decides.
    pub fn is_held_delete(&self) -> bool {
        self.is_terminating() && self.is_suspended() && self.has_finalizer(OWN_FENCE)
    }

    /// With Flux's finalizer, an install may be under way that the status does not show yet.
    pub fn may_be_installed(&self) -> bool {
        self.is_installed() || self.has_flux_finalizer()
    }

    pub fn has_finalizer(&self, finalizer: &str) -> bool {
        self.finalizers.iter().any(|present| present == finalizer)
    }

    pub fn has_flux_finalizer(&self) -> bool {
        self.has_finalizer(FLUX_FINALIZER)
    }

    pub fn add_finalizer(&mut self, finalizer: &str) {
        if !self.has_finalizer(finalizer) {
            self.finalizers.push(finalizer.to_owned());
        }
    }

    /// Removes every copy.
    pub fn remove_finalizer(&mut self, finalizer: &str) {
        self.finalizers.retain(|present| present != finalizer);
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(String::as_str)
    }

    /// Sets the annotation, or removes it for `None`.
    pub fn set_annotation(&mut self, key: &str, value: Option<&str>) {
        match value {
            Some(value) => self.annotations.insert(key.to_owned(), value.to_owned()),
            None => self.annotations.remove(key),
        };
    }

    /// Whether the annotations, with this many bytes more, pass the API server's limit.
    pub fn overflows_annotations(&self, more: usize) -> bool {
        let own: usize = self.annotations.iter().map(|(key, value)| key.len() + value.len()).sum();
        own + self.other_annotations.bytes + more > 256 << 10
    }

    /// What the fence label asks for, if it says `true` or `false`.
    pub fn fence_label(&self) -> Option<bool> {
        self.labels.get(FENCE_LABEL)?.parse().ok()
    }

    /// The objects that `spec.dependsOn` names.
    pub fn dependencies(&self) -> impl Iterator<Item = ObjectId> {
        self.spec.depends_on.iter().map(|on| {
            let namespace = on.namespace.as_deref().filter(|namespace| !namespace.is_empty());
            ObjectId::new(self.id.kind, namespace.unwrap_or(&self.id.namespace), &on.name)
        })
    }

    /// Whether helm-controller has finished with the present generation.
    pub fn is_observed(&self) -> bool {
        self.status.observed_generation == Some(self.generation)
    }

    /// Its `Ready` condition, where that is false.
    pub fn failure(&self) -> Option<&Condition> {
        self.condition("Ready").filter(|ready| ready.status == "False")
    }

    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.status.conditions.iter().find(|condition| condition.r#type == kind)
    }
}
