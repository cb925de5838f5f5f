//! A claim as it was last seen, from which `restore` makes it again.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{PersistentVolumeClaimSpec, VolumeResourceRequirements};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use serde::{Deserialize, Serialize};

use super::{Claim, Member, NoLoss, Volume, marks};
use crate::loss::Told;
use crate::object::RESTORED_FROM;
use crate::prelude::*;

const VERSION: u32 = 1;
const MOST_BYTES: usize = 32 << 10;
/// On a claim: when a person confirmed the `uninstall` or the `teardown` that deletes it.
pub const REMOVAL_ACCEPTED: &str = "helmfence.dev/removal-accepted";
/// Some storage drivers find a node's claims by this.
const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SavedClaim {
    version: u32,
    pub namespace: String,
    pub name: String,
    pub uid: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace_uid: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deleted_at: Option<Timestamp>,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub owner_references: Vec<OwnerReference>,
    /// `None` where the claim was never seen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spec: Option<PersistentVolumeClaimSpec>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaced_by: Option<Replacement>,
    /// The Kustomization in its namespace's labels, as `NAMESPACE/NAME`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace_applied_by: Option<String>,
    /// Its HelmRelease, as `NAMESPACE/NAME`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub member: Option<Member>,
    /// The uids of some of the peers that were still bound when it went.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peers: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub no_loss: Option<NoLoss>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub told: Option<Told>,
    /// The Kustomization that got the notice, as `NAMESPACE/NAME`. A week later nothing else leads there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub told_to: Option<String>,
    /// While keeping is off, no other volume expires.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub kept_while_off: bool,
}

/// What a command has put in the place of a claim's volume. A rerun must not swap them back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Replacement {
    pub volume: String,
    /// The claim that that volume had, as `NAMESPACE/NAME`.
    pub from: String,
}

/// A claim without what the binder, kubectl and an earlier restore have noted on it.
pub fn without_bindings(mut claim: Claim) -> Claim {
    let prefixes = [
        "pv.kubernetes.io/",
        "volume.kubernetes.io/",
        "volume.beta.kubernetes.io/storage-provisioner",
        "kubectl.kubernetes.io/",
        RESTORED_FROM,
    ];
    let is_noted = |key: &str| prefixes.iter().any(|prefix| key.starts_with(prefix));
    claim.annotations_mut().retain(|key, _| key == SELECTED_NODE || !is_noted(key));
    claim
}

impl SavedClaim {
    /// Of the claim in a volume's `claimRef`, which may never have been seen.
    pub fn of_volume(volume: &Volume, seen: Option<&Claim>, deleted_at: Timestamp) -> Self {
        let saved = seen.map_or_else(|| Self::unseen(volume), Self::of);
        Self { deleted_at: Some(deleted_at), ..saved }
    }

    /// All that a volume itself tells of its last claim.
    pub fn last_of(volume: &Volume) -> Self {
        let is_last = |saved: &Self| {
            marks::reservation(volume).is_some()
                || volume.claim_uid().is_none_or(|uid| uid == saved.uid)
        };
        marks::saved_claim(volume).filter(is_last).unwrap_or_else(|| Self::unseen(volume))
    }

    fn unseen(volume: &Volume) -> Self {
        let ObjectId { namespace, name, .. } = volume.claim_id().unwrap_or_default();
        let uid = volume.claim_uid().unwrap_or_default().to_owned();
        Self { version: VERSION, namespace, name, uid, ..Self::default() }
    }

    pub fn of(claim: &Claim) -> Self {
        let (ObjectId { namespace, name, .. }, uid) = (claim.id(), claim.own_uid().to_owned());
        let Claim { metadata, spec, .. } = without_bindings(claim.clone());
        let mut saved = Self {
            version: VERSION,
            namespace,
            name,
            uid,
            labels: metadata.labels.unwrap_or_default(),
            annotations: metadata.annotations.unwrap_or_default(),
            owner_references: metadata.owner_references.unwrap_or_default(),
            spec: spec.map(|spec| PersistentVolumeClaimSpec { volume_name: None, ..spec }),
            ..Self::default()
        };
        saved.fit();
        saved
    }

    /// Drops the largest annotations, and if that is not enough all but the claim's name.
    fn fit(&mut self) {
        // For the fields that are set later, which are a few names and times.
        const ROOM: usize = 4 << 10;
        let size = |it: &Self| serde_json::to_vec(it).map_or(0, |json| json.len()) + ROOM;
        let mut surplus = size(self).saturating_sub(MOST_BYTES);
        let mut by_size = Vec::from_iter(std::mem::take(&mut self.annotations));
        by_size.sort_by_key(|(key, value)| key.len() + value.len());
        while let Some((key, value)) = by_size.pop_if(|_| surplus > 0) {
            surplus = surplus.saturating_sub(key.len() + value.len());
        }
        self.annotations.extend(by_size);
        if size(self) > MOST_BYTES {
            (self.labels, self.owner_references, self.spec) = Default::default();
        }
    }

    pub fn is_known_format(&self) -> bool {
        self.version == VERSION
    }

    pub fn id(&self) -> ObjectId {
        ObjectId::new(Kind::VolumeClaim, &self.namespace, &self.name)
    }

    /// Under another name it belongs to none of its former owners.
    pub fn renamed(mut self, id: &ObjectId) -> Self {
        if self.id() != *id {
            let is_ownership = |key: &str| {
                key.starts_with("meta.helm.sh/")
                    || key.ends_with(".fluxcd.io/name")
                    || key.ends_with(".fluxcd.io/namespace")
            };
            self.labels.retain(|key, _| !is_ownership(key));
            self.annotations.retain(|key, _| !is_ownership(key));
            self.owner_references.clear();
            self.member = None;
            self.release = None;
            (self.namespace, self.name) = (id.namespace.clone(), id.name.clone());
        }
        self
    }

    /// This claim, with what `lost` had before the accident and a new one lacks.
    pub fn as_it_was(mut self, lost: &Self) -> Self {
        // A "false" was set in order to delete it. If it is from Git, Flux sets it again.
        let protects = |it: &Self| {
            it.labels.get(PROTECT_LABEL).filter(|it| !it.eq_ignore_ascii_case("false")).cloned()
        };
        match protects(&self).or(protects(lost)) {
            Some(value) => self.labels.insert(PROTECT_LABEL.into(), value),
            None => self.labels.remove(PROTECT_LABEL),
        };
        for key in [SELECTED_NODE, REMOVAL_ACCEPTED, crate::restore::finalizer::SINCE] {
            self.annotations.remove(key);
        }
        let node = lost.annotations.get(SELECTED_NODE);
        self.annotations.extend(node.map(|node| (SELECTED_NODE.to_owned(), node.clone())));
        self
    }

    /// The claim that binds this volume, which the claim `from` had.
    pub fn to_claim(&self, volume: &Volume, from: &ObjectId) -> Claim {
        let offered = volume.spec.clone().unwrap_or_default();
        let spec = self.spec.clone().unwrap_or_else(|| PersistentVolumeClaimSpec {
            access_modes: offered.access_modes,
            volume_mode: offered.volume_mode,
            storage_class_name: Some(volume.class().to_owned()),
            resources: Some(VolumeResourceRequirements {
                requests: offered.capacity,
                limits: None,
            }),
            ..PersistentVolumeClaimSpec::default()
        });
        let mut annotations = self.annotations.clone();
        annotations.insert(RESTORED_FROM.into(), from.to_string());
        Claim {
            metadata: ObjectMeta {
                namespace: Some(self.namespace.clone()),
                name: Some(self.name.clone()),
                labels: Some(self.labels.clone()),
                annotations: Some(annotations),
                owner_references: Some(self.owner_references.clone()),
                ..ObjectMeta::default()
            },
            spec: Some(PersistentVolumeClaimSpec {
                volume_name: Some(volume.name().to_owned()),
                volume_attributes_class_name: offered.volume_attributes_class_name,
                ..spec
            }),
            status: None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::volumes::fixture::*;

    #[test]
    fn version_1_reads_whole_and_a_later_one_is_not_taken_for_it() {
        let stored = r#"{"version":1,"namespace":"apps","name":"data","uid":"1","namespaceUid":"2","deletedAt":"2027-01-15T08:00:00Z","labels":{"a":"b"},"annotations":{"c":"d"},"ownerReferences":[{"apiVersion":"apps/v1","kind":"StatefulSet","name":"db","uid":"3"}],"spec":{"accessModes":["ReadWriteOnce"]},"replacedBy":{"volume":"pv","from":"apps/old"}}"#;
        let saved: SavedClaim = serde_json::from_str(stored).unwrap();
        assert_eq!(serde_json::to_string(&saved).unwrap(), stored);
        let later: SavedClaim = serde_json::from_str(&stored.replace(":1,", ":2,")).unwrap();
        assert!(saved.is_known_format() && !later.is_known_format());
    }

    #[test]
    fn only_the_largest_annotations_give_way_to_the_limit() {
        let mut huge = claim("data", "1");
        for (key, length) in
            [("cnpg.io/nodeSerial", 1), ("big", 100 << 10), ("pv.kubernetes.io/bind-completed", 3)]
        {
            huge.annotations_mut().insert(key.into(), "x".repeat(length));
        }
        let saved = SavedClaim::of(&huge);
        assert_eq!(Vec::from_iter(saved.annotations.keys()), ["cnpg.io/nodeSerial"]);
        assert!(saved.spec.is_some());

        huge.labels_mut().extend((0..1000).map(|it| (format!("{it:040}"), String::new())));
        assert!(serde_json::to_vec(&SavedClaim::of(&huge)).unwrap().len() <= MOST_BYTES);
    }
}
