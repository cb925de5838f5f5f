//! What each StorageClass does with the disk of a deleted claim.

use std::sync::Arc;

use k8s_openapi::api::storage::v1::StorageClass;

use super::Exception;
use crate::prelude::*;

const IS_DEFAULT: &str = "storageclass.kubernetes.io/is-default-class";

/// The cluster's classes. By default they are not known.
#[derive(Clone, Debug, Default)]
pub struct Classes(Option<Arc<[StorageClass]>>);

impl Classes {
    pub fn of(classes: Vec<StorageClass>) -> Self {
        Self(Some(classes.into()))
    }

    /// Whether a deleted claim's volume is known to be kept, whatever its class.
    pub fn are_all_kept(&self, policy: &Policy) -> bool {
        let Some(classes) = &self.0 else { return false };
        let keeping = policy.keeping();
        classes.iter().all(|class| Exception::of_class(class, &keeping).is_none())
    }

    /// Why the volume of this claim will not be kept, if its class is known and says so.
    pub fn exception_for(&self, claim: &Object, policy: &Policy) -> Option<Exception> {
        Exception::of_class(self.class_of(claim)?, &policy.keeping())
    }

    /// Whether its delete erases the data at once, although the policy wants that kept.
    pub fn erases_at_once(&self, claim: &Object, policy: &Policy) -> bool {
        let Some(class) = self.class_of(claim) else { return false };
        if Exception::of_policy(class.name(), &policy.keep_volumes).is_some() {
            return false;
        }
        let cannot_be_kept = policy.gke_autopilot || reuses_folders(class);
        cannot_be_kept && !spares_disks(class)
    }

    fn class_of(&self, claim: &Object) -> Option<&StorageClass> {
        let mut classes = self.0.as_deref()?.iter();
        match claim.spec.storage_class_name.as_deref() {
            Some(name) => classes.find(|class| class.name() == name),
            None => classes.find(|class| class.annotation(IS_DEFAULT) == Some("true")),
        }
    }
}

/// Whether it gives the next claim of a name the folder or the share that the last one had.
pub(super) fn reuses_folders(class: &StorageClass) -> bool {
    // Those of local-path and nfs-subdir, of the NFS and SMB drivers, of Azure Files and of Azure Blob.
    let mut keys = vec!["pathPattern", "subDir", "shareName", "containerName"];
    // EFS appends a random suffix unless it is told not to.
    if parameter(class, "ensureUniqueDirectory").is_some_and(|value| value == "false") {
        keys.push("subPathPattern");
    }
    let is_unique = |pattern: &String| {
        ["pvname", "pv.name", "pv.metadata.name", ".uid"].iter().any(|word| pattern.contains(word))
    };
    let mut patterns = keys.into_iter().filter_map(|key| parameter(class, key));
    patterns.any(|pattern| !pattern.is_empty() && !is_unique(&pattern))
}

/// Whether the data outlasts its claim without helmfence.
fn spares_disks(class: &StorageClass) -> bool {
    if class.reclaim_policy.as_deref() == Some("Retain") {
        return true;
    }
    if let Some(action) = parameter(class, "onDelete") {
        return action == "retain" || action == "archive";
    }
    match parameter(class, "archiveOnDelete") {
        Some(archives) => archives != "false",
        // This provisioner archives by default.
        None => class.provisioner.contains("nfs-subdir"),
    }
}

/// In lower case. Most drivers take their keys in any case.
fn parameter(class: &StorageClass, key: &str) -> Option<String> {
    let mut parameters = class.parameters.iter().flatten();
    let (_, value) = parameters.find(|(name, _)| name.eq_ignore_ascii_case(key))?;
    Some(value.to_lowercase())
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn a_class_erases_at_once_where_its_volumes_can_neither_be_kept_nor_stay() {
    use serde_json::json;

    use crate::policy::Profile;

    let by_claim = "${pvc.metadata.name}";
    for (fields, policy, expected) in [
        (json!({}), "{}", false),
        (json!({"parameters": {"subDir": by_claim}}), "{}", true),
        (json!({"parameters": {"subdir": "${pv.metadata.name}"}}), "{}", false),
        (json!({"parameters": {"shareName": by_claim}}), "{}", true),
        (json!({"parameters": {"containerName": by_claim}}), "{}", true),
        (json!({"parameters": {"subPathPattern": "${.PVC.name}"}}), "{}", false),
        (json!({"parameters": {"subPathPattern": "${.PVC.name}", "ensureUniqueDirectory": "false"}}), "{}", true),
        (json!({"parameters": {"subDir": by_claim, "onDelete": "Retain"}}), "{}", false),
        (json!({"parameters": {"subDir": by_claim, "onDelete": "archive"}}), "{}", false),
        (json!({"parameters": {"subDir": by_claim}, "reclaimPolicy": "Retain"}), "{}", false),
        (json!({"parameters": {"pathPattern": "${.PVC.name}"}, "provisioner": "cluster.local/nfs-subdir-external-provisioner"}), "{}", false),
        (json!({"parameters": {"pathPattern": "${.PVC.name}", "archiveOnDelete": "true", "onDelete": "delete"}}), "{}", true),
        (json!({"parameters": {"subDir": by_claim}}), "keepVolumes: {exceptClasses: [nfs]}", false),
        (json!({"parameters": {"subDir": by_claim}}), "keepVolumes: {atMost: 0s}", false),
        (json!({}), "gkeAutopilot: true", true),
    ] {
        let mut class = json!({"metadata": {"name": "nfs", "annotations": {IS_DEFAULT: "true"}}, "provisioner": "example.com/disks"});
        json_patch::merge(&mut class, &fields);
        let classes = Classes::of(vec![serde_json::from_value(class).unwrap()]);
        let policy = Policy::of(Profile::Flux).overlaid(policy, &[]).unwrap();
        let mut claim = crate::fixture::claim();
        assert_eq!(classes.erases_at_once(&claim, &policy), expected, "{fields}");
        claim.spec.storage_class_name = Some("other".into());
        assert!(!classes.erases_at_once(&claim, &policy), "{fields}");
    }
}
