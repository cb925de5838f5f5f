//! The few questions that are asked of a PersistentVolume and of a claim.

use easy_ext::ext;
use k8s_openapi::Metadata;
use k8s_openapi::api::core::v1::ObjectReference;
pub use k8s_openapi::api::core::v1::{PersistentVolume as Volume, PersistentVolumeClaim as Claim};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};

use crate::flux::helmrelease::storage::Strings;
use crate::prelude::*;

#[ext(MetadataExt)]
impl<T: Metadata<Ty = ObjectMeta>> T {
    pub fn name(&self) -> &str {
        self.metadata().name.as_deref().unwrap_or_default()
    }

    pub fn own_uid(&self) -> &str {
        self.metadata().uid.as_deref().unwrap_or_default()
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        Some(self.metadata().labels.as_ref()?.get(key)?)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        Some(self.metadata().annotations.as_ref()?.get(key)?)
    }

    pub fn labels_mut(&mut self) -> &mut Strings {
        self.metadata_mut().labels.get_or_insert_default()
    }

    pub fn annotations_mut(&mut self) -> &mut Strings {
        self.metadata_mut().annotations.get_or_insert_default()
    }

    pub fn owners(&self) -> &[OwnerReference] {
        self.metadata().owner_references.as_deref().unwrap_or_default()
    }

    pub fn is_terminating(&self) -> bool {
        self.metadata().deletion_timestamp.is_some()
    }

    pub fn created(&self) -> Option<Timestamp> {
        self.metadata().creation_timestamp.as_ref().map(|time| time.0)
    }

    /// By its own label.
    pub fn is_protected(&self) -> bool {
        self.label(PROTECT_LABEL).is_some_and(|value| !value.eq_ignore_ascii_case("false"))
    }
}

#[ext(VolumeExt)]
impl Volume {
    /// The claim that `claimRef` names.
    pub fn claim_id(&self) -> Option<ObjectId> {
        let ObjectReference { namespace, name, .. } = self.claim_ref()?;
        Some(ObjectId::new(Kind::VolumeClaim, namespace.as_ref()?, name.as_ref()?))
    }

    /// `None` while it is reserved by name.
    pub fn claim_uid(&self) -> Option<&str> {
        self.claim_ref()?.uid.as_deref().filter(|uid| !uid.is_empty())
    }

    /// Whether the admission policy stands between a delete of its claim and the loss of its disk.
    pub fn is_exposed(&self) -> bool {
        self.phase() == "Bound" && self.is_erased_on_release()
    }

    pub fn phase(&self) -> &str {
        self.status.as_ref().and_then(|it| it.phase.as_deref()).unwrap_or_default()
    }

    pub fn class(&self) -> &str {
        self.spec.as_ref().and_then(|it| it.storage_class_name.as_deref()).unwrap_or_default()
    }

    pub fn size(&self) -> &str {
        let capacity = self.spec.as_ref().and_then(|it| it.capacity.as_ref()?.get("storage"));
        capacity.map_or("", |it| &it.0)
    }

    /// Whether its reclaim policy is `Delete`.
    pub fn is_erased_on_release(&self) -> bool {
        let policy = self.spec.as_ref().and_then(|it| it.persistent_volume_reclaim_policy.as_ref());
        policy.is_some_and(|it| it == "Delete")
    }

    pub fn claim_ref(&self) -> Option<&ObjectReference> {
        self.spec.as_ref()?.claim_ref.as_ref()
    }

    /// Its node affinity, such as "topology.kubernetes.io/zone is eu-1a".
    pub fn places(&self) -> Option<String> {
        let required = self.spec.as_ref()?.node_affinity.as_ref()?.required.as_ref()?;
        let terms = required.node_selector_terms.iter().map(|term| {
            let tests =
                term.match_expressions.iter().chain(&term.match_fields).flatten().map(|it| {
                    let operator = if it.operator == "In" { "is" } else { &it.operator };
                    format!(
                        "{} {operator} {}",
                        it.key,
                        it.values.as_deref().unwrap_or_default().join(" or ")
                    )
                });
            Vec::from_iter(tests).join(" and ")
        });
        Some(Vec::from_iter(terms).join(", or "))
    }
}

#[ext(ClaimExt)]
impl Claim {
    pub fn id(&self) -> ObjectId {
        let [namespace, name] = [&self.metadata.namespace, &self.metadata.name]
            .map(|it| it.as_deref().unwrap_or_default());
        ObjectId::new(Kind::VolumeClaim, namespace, name)
    }

    pub fn class(&self) -> &str {
        self.spec.as_ref().and_then(|it| it.storage_class_name.as_deref()).unwrap_or_default()
    }

    pub fn volume_name(&self) -> Option<&str> {
        self.spec.as_ref()?.volume_name.as_deref().filter(|name| !name.is_empty())
    }

    pub fn is_bound(&self) -> bool {
        self.status.as_ref().and_then(|it| it.phase.as_deref()) == Some("Bound")
    }

    pub fn requested_size(&self) -> &str {
        let requests = self.spec.as_ref().and_then(|it| it.resources.as_ref()?.requests.as_ref());
        requests.and_then(|it| it.get("storage")).map_or("", |it| &it.0)
    }

    /// The database object that owns it.
    pub fn operator(&self) -> Option<&OwnerReference> {
        super::operator_among(self.owners())
    }
}
