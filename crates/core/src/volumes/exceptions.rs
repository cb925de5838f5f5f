//! The volumes that are not kept.

use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::api::storage::v1::StorageClass;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};

use super::classes::reuses_folders;
use super::{Claim, Volume};
use crate::policy::KeepVolumes;
use crate::prelude::*;

pub const KEEP_LABEL: &str = "helmfence.dev/keep";

/// Why, in the words that follow "because".
#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display)]
pub enum Exception {
    #[display("the claim has the label {KEEP_LABEL}: \"false\"")]
    ClaimOptsOut,
    #[display("its namespace has the label {KEEP_LABEL}: \"false\"")]
    NamespaceOptsOut,
    #[display("it is a pod's ephemeral volume")]
    Ephemeral,
    #[display("the policy lists its owner in keepVolumes.scratchOwners")]
    Scratch,
    #[display("the policy lists its class in keepVolumes.exceptClasses")]
    ExceptedClass,
    #[display("its class gives the next claim of that name the same folder")]
    ReusedFolder,
    #[display("the volume itself is being deleted, and can never be bound again")]
    Deleted,
    #[display("the policy keeps no volumes")]
    KeepingIsOff,
}

/// What a volume came from. Whatever is not known is no reason to let it go.
#[derive(Clone, Copy, Default)]
pub struct Origin<'a> {
    pub claim: Option<&'a Claim>,
    pub namespace: Option<&'a Namespace>,
    pub class: Option<&'a StorageClass>,
}

impl Exception {
    pub fn of(volume: &Volume, origin: Origin, policy: &KeepVolumes) -> Option<Self> {
        let is_scratch = origin.claim.is_some_and(|claim| is_scratch(claim, policy));
        (Self::of_volume(volume, origin))
            .or(is_scratch.then_some(Self::Scratch))
            .or(Self::of_policy(volume.class(), policy))
    }

    pub fn of_class(class: &StorageClass, policy: &KeepVolumes) -> Option<Self> {
        if reuses_folders(class) {
            return Some(Self::ReusedFolder);
        }
        Self::of_policy(class.name(), policy)
    }

    /// Those that come from helmfence's own settings.
    pub fn of_policy(class: &str, policy: &KeepVolumes) -> Option<Self> {
        if policy.is_off() {
            return Some(Self::KeepingIsOff);
        }
        policy.except_classes.iter().any(|it| it == class).then_some(Self::ExceptedClass)
    }

    /// Those that hold under any policy.
    pub fn of_volume(volume: &Volume, origin: Origin) -> Option<Self> {
        let own_label = origin.claim.and_then(|claim| keep_label(&claim.metadata));
        let inherited = origin.namespace.and_then(|namespace| keep_label(&namespace.metadata));
        match own_label {
            _ if volume.is_terminating() => Some(Self::Deleted),
            _ if origin.class.is_some_and(reuses_folders) => Some(Self::ReusedFolder),
            Some(true) => None,
            Some(false) => Some(Self::ClaimOptsOut),
            None if inherited == Some(false) => Some(Self::NamespaceOptsOut),
            None => origin.claim.is_some_and(is_ephemeral).then_some(Self::Ephemeral),
        }
    }
}

pub(crate) fn opts_out_of_keeping(labels: &std::collections::BTreeMap<String, String>) -> bool {
    labels.get(KEEP_LABEL).is_some_and(|value| value.eq_ignore_ascii_case("false"))
}

pub(crate) fn keep_label(metadata: &ObjectMeta) -> Option<bool> {
    Some(!metadata.labels.as_ref()?.get(KEEP_LABEL)?.eq_ignore_ascii_case("false"))
}

/// A StatefulSet that scales down also gives its claims to their pods, but names them `TEMPLATE-POD`.
fn is_ephemeral(claim: &Claim) -> bool {
    claim.owners().iter().any(|owner| {
        let (name, pod) = (claim.name(), &owner.name);
        (&*owner.api_version, &*owner.kind) == ("v1", "Pod")
            && name.starts_with(&format!("{pod}-"))
            && !name.ends_with(&format!("-{pod}"))
    })
}

fn is_scratch(claim: &Claim, policy: &KeepVolumes) -> bool {
    let is_listed = |owner: &OwnerReference| {
        let kind = Kind::of_manifest(&owner.api_version, &owner.kind).resource();
        policy.scratch_owners.iter().any(|listed| listed.eq_ignore_ascii_case(&kind))
    };
    keep_label(&claim.metadata).is_none() && claim.owners().iter().any(is_listed)
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn only_what_was_opted_out_or_is_known_to_be_scratch_is_let_go() {
    use Exception::*;
    use serde_json::Value; use serde_json::json;

    use super::fixture::*;

    let label = |key: &str, value: &str| json!({"labels": {key: value}});
    let owned = |name: &str, version: &str, kind: &str| {
        json!({"name": name, "ownerReferences": [{"apiVersion": version, "kind": kind, "name": "web-0", "uid": "1"}]})
    };
    let none = || json!({});
    for (claim, namespace, parameters, expected) in [
        (none(), none(), none(), None),
        (label(KEEP_LABEL, "False"), none(), none(), Some(ClaimOptsOut)),
        (label(KEEP_LABEL, "no"), none(), none(), None),
        (none(), label(KEEP_LABEL, "false"), none(), Some(NamespaceOptsOut)),
        (label(KEEP_LABEL, "true"), label(KEEP_LABEL, "false"), none(), None),
        (label("helmfence.dev/protect", "false"), none(), none(), None),
        (owned("web-0-scratch", "v1", "Pod"), none(), none(), Some(Ephemeral)),
        (owned("data-web-0", "v1", "Pod"), none(), none(), None),
        (owned("web-0-data-web-0", "v1", "Pod"), none(), none(), None),
        (owned("web-0-data", "apps/v1", "StatefulSet"), none(), none(), None),
        (owned("work", "tekton.dev/v1", "PipelineRun"), none(), none(), Some(Scratch)),
        (owned("work", "example.com/v1", "PipelineRun"), none(), none(), None),
        (owned("copy", "velero.io/v2alpha1", "DataUpload"), none(), none(), Some(Scratch)),
        (owned("copy", "volsync.backube/v1alpha1", "ReplicationSource"), none(), none(), Some(Scratch)),
        (owned("copy", "volsync.backube/v1alpha1", "ReplicationDestination"), none(), none(), None),
        (none(), none(), json!({"pathPattern": "{{ .PVC.Namespace }}/{{ .PVC.Name }}"}), Some(ReusedFolder)),
        (none(), none(), json!({"pathPattern": "{{ .PVC.Name }}-{{ .PVName }}"}), None),
        (none(), none(), json!({"subDir": "${pvc.metadata.name}"}), Some(ReusedFolder)),
        (none(), none(), json!({"subDir": "${pv.metadata.name}"}), None),
    ] {
        let case = format!("{claim} {namespace} {parameters}");
        let with = |metadata: Value| json!({"metadata": metadata});
        let (claim, namespace) = (typed(with(claim)), typed(with(namespace)));
        let class = typed(json!({"provisioner": "any", "parameters": parameters}));
        let origin = Origin { claim: Some(&claim), namespace: Some(&namespace), class: Some(&class) };
        assert_eq!(Exception::of(&bound("pv", "1"), origin, &policy()), expected, "{case}");
    }
    let policy = KeepVolumes { except_classes: vec!["standard".into()], ..policy() };
    assert_eq!(Exception::of(&bound("pv", "1"), Origin::default(), &policy), Some(ExceptedClass));
}
