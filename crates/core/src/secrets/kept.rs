//! The copy: a Secret in helmfence's namespace. Later releases must read all of it.

use k8s_openapi::api::core::v1::{self as core, Namespace};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::{Cause, LostVolume, SavedSecret, Secret};
use crate::flux::helmrelease::storage::Strings;
use crate::loss::Told;
use crate::policy::KeepVolumes;
use crate::prelude::*;
use crate::volumes::marks::{EXCLUDE_FROM_BACKUP, KEEP_UNTIL, KeepUntil};

/// With its own type and none of the original's labels, no controller takes a copy for the original.
pub const TYPE: &str = "helmfence.dev/kept-secret";
/// The original's namespace.
pub const NAMESPACE_LABEL: &str = "helmfence.dev/kept-from";
const SAVED: &str = "helmfence.dev/secret";
const NO_LOSS: &str = "helmfence.dev/no-loss";
const TOLD: &str = "helmfence.dev/told";
/// The size of the data, which a listing of metadata would not show.
const BYTES: &str = "helmfence.dev/bytes";

/// A copy without its data.
#[derive(Clone, Debug, PartialEq)]
pub struct KeptSecret {
    /// Of the copy.
    pub name: String,
    /// Of the copy, once it is stored.
    pub resource_version: Option<String>,
    pub saved: SavedSecret,
    /// It stays past this while a volume needs it.
    pub keep_until: KeepUntil,
    /// A command's word for why it is no loss, or no longer one.
    pub no_loss: Option<String>,
    pub told: Option<Told>,
    data_bytes: usize,
}

impl KeptSecret {
    pub fn new(
        secret: &Secret,
        namespace: Option<&Namespace>,
        cause: Cause,
        policy: &KeepVolumes,
        now: Timestamp,
    ) -> Self {
        let saved = SavedSecret::of(secret, namespace, cause, now);
        let name = match (cause, &secret.0.metadata.resource_version) {
            // A live Secret goes on under its uid, with other data, and may be lost later.
            (Cause::Command, Some(version)) => format!("kept-{}-{version}", saved.uid),
            _ => format!("kept-{}", saved.uid),
        };
        let keep_until = match policy.at_most.is_zero() {
            true => KeepUntil::Never,
            false => KeepUntil::Time(policy.keep_until(saved.created_at, now)),
        };
        let data_bytes = secret.data_bytes();
        Self {
            name,
            resource_version: None,
            saved,
            keep_until,
            no_loss: None,
            told: None,
            data_bytes,
        }
    }

    /// `None` also for a later format.
    pub fn of(copy: &ObjectMeta) -> Option<Self> {
        let annotation = |key| Some(copy.annotations.as_ref()?.get(key)?.trim());
        let saved = serde_json::from_str(annotation(SAVED)?).ok();
        let end = annotation(KEEP_UNTIL).and_then(|it| it.parse().ok());
        Some(Self {
            name: copy.name.clone()?,
            resource_version: copy.resource_version.clone(),
            saved: saved.filter(SavedSecret::is_known_format)?,
            keep_until: end.map_or(KeepUntil::Never, KeepUntil::Time),
            no_loss: annotation(NO_LOSS).map(str::to_owned),
            told: annotation(TOLD).map(|it| it.parse().unwrap_or(Told::Expiring)),
            data_bytes: annotation(BYTES).and_then(|it| it.parse().ok()).unwrap_or_default(),
        })
    }

    /// It has no owner and none of Helm's marks, so that it outlasts helmfence.
    pub fn to_copy(&self, original: &Secret, home: &str) -> Secret {
        Secret(core::Secret {
            metadata: ObjectMeta {
                namespace: Some(home.to_owned()),
                name: Some(self.name.clone()),
                labels: Some(Strings::from([
                    (NAMESPACE_LABEL.into(), self.saved.namespace.clone()),
                    (EXCLUDE_FROM_BACKUP.into(), "true".into()),
                ])),
                annotations: Some(self.annotations()),
                ..ObjectMeta::default()
            },
            type_: Some(TYPE.into()),
            immutable: Some(true),
            data: Some(original.data().clone()),
            string_data: None,
        })
    }

    /// Each of the copy's annotations, with `None` for one that it should not have.
    pub fn marks(&self) -> [(&'static str, Option<String>); 5] {
        [
            (SAVED, serde_json::to_string(&self.saved).ok()),
            (KEEP_UNTIL, Some(self.keep_until.to_string())),
            (NO_LOSS, self.no_loss.clone()),
            (TOLD, self.told.map(|told| told.to_string())),
            (BYTES, Some(self.data_bytes.to_string())),
        ]
    }

    fn annotations(&self) -> Strings {
        self.marks().into_iter().filter_map(|(key, value)| Some((key.into(), value?))).collect()
    }

    /// What it counts for against the bounds.
    pub fn bytes(&self) -> usize {
        self.data_bytes.saturating_add(self.annotations().values().map(String::len).sum())
    }

    /// What people have not been told yet, should it be a loss.
    pub fn notice_due(&self, now: Timestamp) -> Option<Told> {
        let due = Told::due(Some(self.saved.deleted_at), self.keep_until.time(), now);
        let may_be_loss = self.no_loss.is_none() && self.saved.cause.is_with_application();
        (may_be_loss && self.told < Some(due)).then_some(due)
    }

    pub fn is_needed_by(&self, volume: &LostVolume) -> bool {
        let SavedSecret { namespace, name, created_at, deleted_at, .. } = &self.saved;
        volume.may_need(namespace, name, *created_at, *deleted_at)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::secrets::fixture::*;

    #[test]
    fn a_copy_is_stored_in_this_form_and_reads_back() {
        let original = with_metadata(json!({"labels": {"app": "db"}}));
        let kept = KeptSecret::new(&original, None, Cause::Uninstall, &policy(), NOW);
        let copy = kept.to_copy(&original, "helmfence-system");
        let saved = r#"{"version":1,"namespace":"apps","name":"db","uid":"u1","type":"Opaque","immutable":false,"labels":{"app":"db"},"annotations":{},"ownerReferences":[],"createdAt":"2027-01-14T08:00:00Z","deletedAt":"2027-01-15T08:00:00Z","cause":"uninstall"}"#;
        let expected = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {
                "namespace": "helmfence-system",
                "name": "kept-u1",
                "labels": {"helmfence.dev/kept-from": "apps", "velero.io/exclude-from-backup": "true"},
                "annotations": {
                    "helmfence.dev/secret": saved,
                    "helmfence.dev/keep-until": "2027-01-22T08:00:00Z",
                    "helmfence.dev/bytes": "23",
                },
            },
            "type": "helmfence.dev/kept-secret",
            "immutable": true,
            "data": {"password": "aHVudGVyMg=="},
        });
        assert_eq!(json!(copy), expected);
        assert_eq!(KeptSecret::of(&copy.0.metadata), Some(kept));
    }

    #[test]
    fn a_commands_copy_leaves_the_name_free_and_stays_where_keeping_is_off() {
        let live = with_metadata(json!({"resourceVersion": "7"}));
        let kept = KeptSecret::new(&live, None, Cause::Command, &KeepVolumes::default(), NOW);
        assert_eq!((&*kept.name, kept.keep_until), ("kept-u1-7", KeepUntil::Never));
    }
}
