//! What is known of a Secret apart from its data, from which `restore` makes it again.

use k8s_openapi::api::core::v1::{self as core, Namespace};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use serde::{Deserialize, Serialize};

use super::{Cause, Secret, kind};
use crate::flux::helmrelease::storage::{Strings, labelled_owner};
use crate::prelude::*;
use crate::volumes::applier_of;

const VERSION: u32 = 1;
/// Of its labels, of its annotations and of its owners, each.
const MOST_BYTES: usize = 8 << 10;
/// On a Secret that was put back: when its data was first created. It is kept by that age.
const DATA_SINCE: &str = "helmfence.dev/data-since";

/// Tools keep the whole manifest, with its data, in annotations whose keys end like this.
const MANIFEST_ANNOTATIONS: [&str; 5] = [
    "/last-applied-configuration",
    "/last-applied",
    "/applied",
    "kapp.k14s.io/original",
    "openshift.io/token-secret.value",
];

/// Those that make a Secret again from somewhere else. Each has the group of the owner that it sets,
/// and the label or annotation that it writes also where it sets none.
const SUPPLIERS: [(&str, &str, &str); 8] = [
    ("cert-manager", "cert-manager.io", "cert-manager.io/certificate-name"),
    ("External Secrets", "external-secrets.io", "reconcile.external-secrets.io/data-hash"),
    ("Sealed Secrets", "bitnami.com", "sealedsecrets.bitnami.com/managed"),
    ("Vault", "secrets.hashicorp.com", "secrets.hashicorp.com/vso-ownerRefUID"),
    (
        "the Secrets Store CSI driver",
        "secrets-store.csi.x-k8s.io",
        "secrets-store.csi.k8s.io/managed",
    ),
    ("1Password", "onepassword.com", "operator.1password.io/item-path"),
    ("Infisical", "secrets.infisical.com", "secrets.infisical.com/version"),
    ("the SOPS operator", "isindir.github.com", "sopssecret/managed"),
];

/// Later releases must read all of it.
#[derive(Clone, derive_more::Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SavedSecret {
    version: u32,
    pub namespace: String,
    pub name: String,
    pub uid: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace_uid: Option<String>,
    /// The Kustomization in its namespace's labels, as `NAMESPACE/NAME`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace_applied_by: Option<String>,
    pub r#type: String,
    pub immutable: bool,
    #[debug(skip)]
    pub labels: Strings,
    #[debug(skip)]
    pub annotations: Strings,
    pub owner_references: Vec<OwnerReference>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub created_at: Option<Timestamp>,
    /// Or when a command copied it.
    pub deleted_at: Timestamp,
    pub cause: Cause,
}

impl SavedSecret {
    pub(super) fn of(
        secret: &Secret,
        namespace: Option<&Namespace>,
        cause: Cause,
        now: Timestamp,
    ) -> Self {
        let metadata = &secret.0.metadata;
        let mut annotations = metadata.annotations.clone().unwrap_or_default();
        annotations.retain(|key, _| !MANIFEST_ANNOTATIONS.iter().any(|end| key.ends_with(end)));
        let data_since = annotations.remove(DATA_SINCE).and_then(|it| it.parse().ok());
        let size = |owner: &OwnerReference| serde_json::to_vec(owner).map_or(0, |it| it.len());
        Self {
            version: VERSION,
            namespace: secret.namespace().to_owned(),
            name: secret.name().to_owned(),
            uid: secret.own_uid().to_owned(),
            namespace_uid: namespace.and_then(|it| it.metadata.uid.clone()),
            namespace_applied_by: namespace.and_then(applier_of),
            r#type: shorten(secret.r#type(), MOST_BYTES).into_owned(),
            immutable: secret.is_immutable(),
            labels: smallest_entries(metadata.labels.clone().unwrap_or_default()),
            annotations: smallest_entries(annotations),
            owner_references: as_many_as_fit(secret.owners().iter().cloned(), size).collect(),
            created_at: data_since.or(metadata.creation_timestamp.as_ref().map(|it| it.0)),
            deleted_at: now,
            cause,
        }
    }

    pub(super) fn is_known_format(&self) -> bool {
        self.version == VERSION
    }

    pub fn id(&self) -> ObjectId {
        ObjectId::new(kind(), &self.namespace, &self.name)
    }

    /// The HelmRelease that Flux's labels name.
    pub fn release(&self) -> Option<ObjectId> {
        labelled_owner(&self.labels)
    }

    /// Who would make it again, and overwrite an old value.
    pub fn supplier(&self) -> Option<&'static str> {
        let is_owned_by = |group: &str| {
            let mut versions = self.owner_references.iter().map(|owner| &owner.api_version);
            versions.any(|version| version.split('/').next() == Some(group))
        };
        let has = |key: &str| self.labels.contains_key(key) || self.annotations.contains_key(key);
        let found = SUPPLIERS.iter().find(|(_, group, mark)| is_owned_by(group) || has(mark));
        found.map(|(name, ..)| *name)
    }

    /// Under another name it belongs to none of its former owners.
    pub fn renamed(mut self, id: &ObjectId) -> Self {
        if self.id() != *id {
            let is_ownership = |key: &str| {
                key.starts_with("meta.helm.sh/") || key.contains(".toolkit.fluxcd.io/name")
            };
            self.labels.retain(|key, _| !is_ownership(key));
            self.annotations.retain(|key, _| !is_ownership(key));
            self.owner_references.clear();
            (self.namespace, self.name) = (id.namespace.clone(), id.name.clone());
        }
        self
    }

    /// The Secret to create. It has no owners: they may be gone, and Kubernetes would then delete it.
    pub fn to_secret(&self, copy: &Secret) -> Secret {
        self.dated(Secret(core::Secret {
            metadata: ObjectMeta {
                namespace: Some(self.namespace.clone()),
                name: Some(self.name.clone()),
                labels: Some(self.labels.clone()),
                annotations: Some(self.annotations.clone()),
                ..ObjectMeta::default()
            },
            type_: Some(self.r#type.clone()),
            immutable: self.immutable.then_some(true),
            data: Some(copy.data().clone()),
            string_data: None,
        }))
    }

    /// `live` with the copy's keys laid over its own. `None` where it has to be created again.
    pub fn put_into(&self, live: &Secret, copy: &Secret) -> Option<Secret> {
        if live.is_immutable() || live.r#type() != self.r#type {
            return None;
        }
        let mut secret = live.clone();
        secret.0.data.get_or_insert_default().extend(copy.data().clone());
        Some(self.dated(secret))
    }

    fn dated(&self, mut secret: Secret) -> Secret {
        if let Some(created_at) = self.created_at {
            secret.annotations_mut().insert(DATA_SINCE.into(), created_at.to_string());
        }
        secret
    }
}

fn smallest_entries(entries: Strings) -> Strings {
    let size = |entry: &(String, String)| serde_json::to_vec(entry).map_or(0, |json| json.len());
    as_many_as_fit(entries.into_iter().sorted_by_cached_key(size), size).collect()
}

fn as_many_as_fit<T>(
    items: impl Iterator<Item = T>,
    size: impl Fn(&T) -> usize,
) -> impl Iterator<Item = T> {
    let mut total = 0;
    items.take_while(move |item| {
        total += size(item);
        total <= MOST_BYTES
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::secrets::fixture::*;

    fn saved(secret: &Secret) -> SavedSecret {
        SavedSecret::of(secret, None, Cause::Alone, NOW)
    }

    #[test]
    fn version_1_reads_whole_and_a_later_one_is_not_taken_for_it() {
        let stored = r#"{"version":1,"namespace":"apps","name":"db","uid":"1","namespaceUid":"2","namespaceAppliedBy":"flux-system/apps","type":"Opaque","immutable":true,"labels":{"a":"b"},"annotations":{"c":"d"},"ownerReferences":[{"apiVersion":"postgresql.cnpg.io/v1","kind":"Cluster","name":"db","uid":"3"}],"createdAt":"2027-01-14T08:00:00Z","deletedAt":"2027-01-15T08:00:00Z","cause":"owner"}"#;
        let saved: SavedSecret = serde_json::from_str(stored).unwrap();
        assert_eq!(serde_json::to_string(&saved).unwrap(), stored);
        let later: SavedSecret = serde_json::from_str(&stored.replace(":1,", ":2,")).unwrap();
        assert!(saved.is_known_format() && !later.is_known_format());
    }

    #[test]
    fn neither_a_stored_manifest_nor_a_huge_annotation_is_saved() {
        let secret = with_metadata(json!({"annotations": {
            "kubectl.kubernetes.io/last-applied-configuration": r#"{"stringData":{"password":"hunter2"}}"#,
            "objectset.rio.cattle.io/applied": "H4sI",
            "huge": "\"".repeat(5 << 10),
            "meta.helm.sh/release-name": "db",
        }}));
        let saved = saved(&secret);
        assert_eq!(Vec::from_iter(saved.annotations.keys()), ["meta.helm.sh/release-name"]);
        assert!(!format!("{secret:?} {secret:#?} {saved:?}").contains("hunter2"));
    }

    #[test]
    fn a_supplier_is_known_by_its_owner_or_by_its_mark() {
        for (metadata, expected) in [
            (json!({}), None),
            (owned_by("postgresql.cnpg.io/v1", "Cluster"), None),
            (owned_by("external-secrets.io/v1", "ExternalSecret"), Some("External Secrets")),
            (
                json!({"annotations": {"cert-manager.io/certificate-name": "web"}}),
                Some("cert-manager"),
            ),
        ] {
            assert_eq!(saved(&with_metadata(metadata.clone())).supplier(), expected, "{metadata}");
        }
    }

    #[test]
    fn what_is_put_back_has_the_old_data_and_its_age_and_no_owner() {
        let original = with_metadata(owned_by("postgresql.cnpg.io/v1", "Cluster"));
        let old = saved(&original);
        let created = old.to_secret(&original);
        assert!(created.has_same_data(&original) && created.owners().is_empty());

        let mut live = with_data(&[("password", "new"), ("added", "later")]);
        live.0.metadata.creation_timestamp = None;
        let updated = old.put_into(&live, &original).unwrap();
        assert!(updated.has_same_data(&with_data(&[("password", "hunter2"), ("added", "later")])));
        assert_eq!([&created, &updated].map(|it| saved(it).created_at), [Some(hours(-24)); 2]);
    }

    #[test]
    fn an_immutable_secret_or_one_of_another_type_has_to_be_created_again() {
        let original = with_metadata(json!({}));
        let (mut immutable, mut other_type) = (original.clone(), original.clone());
        immutable.0.immutable = Some(true);
        other_type.0.type_ = Some("kubernetes.io/basic-auth".into());
        for live in [immutable, other_type] {
            assert_eq!(saved(&original).put_into(&live, &original), None);
        }
    }
}
