//! The narrow view of a guarded object: what helmfence judges by, and nothing of `spec.values`.
//!
//! `read` turns JSON into an [`Object`], and `patch` turns the difference between two of them
//! back into a JSON patch. So rules, repairs and commands all work on plain values.

mod allow_delete;
mod id;
mod inventory;
mod managers;
mod patch;
mod read;
mod spec;
mod status;

use std::collections::BTreeMap;

pub use allow_delete::{AllowDelete, AllowEntry};
pub use id::ObjectId;
pub use inventory::Inventory;
use jiff::Timestamp;
pub use managers::ManagerEntry;
pub use read::{Metadata, MetadataOnly, OtherAnnotations, null_as_default};
use serde::Deserialize;
pub use spec::*;
pub use status::*;

use crate::kind::Kind;

pub const FLUX_FINALIZER: &str = "finalizers.fluxcd.io";
pub const OWN_FENCE: &str = "helmfence.dev/uninstall-fence";

/// The field manager of kustomize-controller, which tries every object as a dry run. One refusal stops them all.
pub const KUSTOMIZE_MANAGER: &str = "kustomize-controller";

/// The field manager of what helm-controller applies for a chart, whichever account it impersonates.
pub const CHART_MANAGER: &str = "helm-controller";
/// With this annotation in its template, whatever the value, an uninstall leaves an object.
pub const RESOURCE_POLICY: &str = "helm.sh/resource-policy";
pub const PROTECT_LABEL: &str = "helmfence.dev/protect";
/// On a Kustomization: the objects below it that the policy does not protect.
pub const ALLOW_DELETE: &str = "helmfence.dev/allow-delete";
/// On a claim that `restore` or `move` has made: the claim whose volume it got.
pub const RESTORED_FROM: &str = "helmfence.dev/restored-from";
pub const HOLD_NOTE_PREFIX: &str = "hold.helmfence.dev/";
pub const FENCE_LABEL: &str = "helmfence.dev/fence";
pub const OVERRIDE_ANNOTATION: &str = "helmfence.dev/override";
pub const UNREACHABLE_SINCE_ANNOTATION: &str = "helmfence.dev/unreachable-since";
/// The label or annotation by which each of these marks what it applies.
pub const TOOL_MARKS: [(&str, &str); 7] = [
    ("argocd.argoproj.io/tracking-id", "Argo CD"),
    ("argocd.argoproj.io/instance", "Argo CD"),
    ("kustomize.toolkit.fluxcd.io/name", "a Kustomization"),
    ("resourceset.fluxcd.controlplane.io/name", "a ResourceSet"),
    ("objectset.rio.cattle.io/id", "Fleet"),
    ("config.k8s.io/owning-inventory", "kpt or Config Sync"),
    ("kapp.k14s.io/app", "kapp"),
];

/// An object of any [`Kind`](Kind). The fields that its kind lacks are empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "read::Document")]
pub struct Object {
    pub id: ObjectId,
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    pub created_at: Option<Timestamp>,
    pub deleted_at: Option<Timestamp>,
    pub finalizers: Vec<String>,
    /// Kubernetes deletes it when these have gone. Each has its uid.
    pub owners: Box<[(ObjectId, String)]>,
    /// One of its owners is its controller.
    pub is_controlled: bool,
    pub labels: BTreeMap<String, String>,
    /// Only those that helmfence goes by: others may repeat `spec.values`.
    pub annotations: BTreeMap<String, String>,
    pub other_annotations: OtherAnnotations,
    /// `managedFields`, entry for entry.
    pub managers: Vec<ManagerEntry>,
    pub spec: Spec,
    pub status: Status,
}

/// An object of which only the name is known.
impl From<ObjectId> for Object {
    fn from(id: ObjectId) -> Self {
        Self { id, ..Self::default() }
    }
}

impl Object {
    pub fn is_release(&self) -> bool {
        self.id.kind == Kind::HelmRelease
    }

    /// Of a CRD that was read, and is not known only from an inventory.
    pub fn defined_kind(&self) -> Option<Kind> {
        let (_, group) = self.id.name.split_once('.')?;
        Some(Kind::of(group, &self.spec.names.as_ref()?.kind))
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

    /// Unlike Flux's labels, which operators copy to their children, this shows who made the object.
    pub fn is_written_by(&self, manager: &str) -> bool {
        self.managers.iter().any(|it| it.manager == manager && !it.is_subresource)
    }

    /// A claim that a command has created in Flux's place. Flux finds no drift in it, and so may never write to it.
    pub fn is_restored(&self) -> bool {
        self.annotation(RESTORED_FROM).is_some() && self.owners.is_empty()
    }

    pub fn set_protect_label(&mut self, protects: bool) {
        self.labels.insert(PROTECT_LABEL.to_owned(), protects.to_string());
    }

    pub fn is_terminating(&self) -> bool {
        self.deleted_at.is_some()
    }

    pub fn has_finalizer(&self, finalizer: &str) -> bool {
        self.finalizers.iter().any(|present| present == finalizer)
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

    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.status.conditions.iter().find(|condition| condition.r#type == kind)
    }
}
