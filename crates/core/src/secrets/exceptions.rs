//! The deleted Secrets that are not kept.

use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use super::{Secret, TYPE};
use crate::object::KUSTOMIZE_MANAGER;
use crate::prelude::*;
use crate::volumes::keep_label;

/// The groups and kinds of what runs once, and makes its Secrets anew each time.
const RUNS: [(&str, &str); 6] = [
    ("", "Pod"),
    ("batch", "Job"),
    ("tekton.dev", "PipelineRun"),
    ("tekton.dev", "TaskRun"),
    ("argoproj.io", "Workflow"),
    ("actions.github.com", "EphemeralRunner"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exception {
    /// One of [`Exception::TYPES`].
    Type,
    Empty,
    OptsOut,
    NamespaceOptsOut,
    Hook,
    OwnedByRun,
    /// kustomize-controller has applied all its data.
    InGit,
}

impl Exception {
    /// Helm's storage, tokens and helmfence's own copies. The server's watch leaves them out.
    pub const TYPES: [&str; 4] = [
        "helm.sh/release.v1",
        "kubernetes.io/service-account-token",
        "bootstrap.kubernetes.io/token",
        TYPE,
    ];

    /// A namespace that is not known is no reason to let it go.
    pub fn of(secret: &Secret, namespace: Option<&Namespace>) -> Option<Self> {
        if Self::TYPES.contains(&secret.r#type()) {
            return Some(Self::Type);
        }
        if secret.data().is_empty() {
            return Some(Self::Empty);
        }
        let inherited = namespace.and_then(|it| keep_label(&it.metadata));
        match keep_label(&secret.0.metadata) {
            Some(true) => None,
            Some(false) => Some(Self::OptsOut),
            None if inherited == Some(false) => Some(Self::NamespaceOptsOut),
            None if is_hook(secret) && !is_lasting_install_hook(secret) => Some(Self::Hook),
            None if secret.owners().iter().any(is_run) => Some(Self::OwnedByRun),
            None if is_in_git(secret) => Some(Self::InGit),
            None => None,
        }
    }
}

pub(super) fn is_hook(secret: &Secret) -> bool {
    secret.annotation("helm.sh/hook").is_some()
}

/// This is how a chart with no `lookup` generates a key once.
fn is_lasting_install_hook(secret: &Secret) -> bool {
    let list = |key| secret.annotation(key).unwrap_or_default().split(',').map(str::trim);
    list("helm.sh/hook").all(|event| ["pre-install", "post-install"].contains(&event))
        && !list("helm.sh/hook-delete-policy").contains("hook-succeeded")
}

fn is_run(owner: &OwnerReference) -> bool {
    let kind = Kind::of_manifest(&owner.api_version, &owner.kind);
    RUNS.contains(&(kind.group(), kind.name()))
}

/// Flux's labels would not do, because External Secrets copies them. And Git may have only some keys,
/// where a controller generates the others.
fn is_in_git(secret: &Secret) -> bool {
    let entries = secret.0.metadata.managed_fields.iter().flatten();
    let applied = entries.filter(|entry| entry.manager.as_deref() == Some(KUSTOMIZE_MANAGER));
    let fields = Vec::from_iter(applied.filter_map(|entry| Some(&entry.fields_v1.as_ref()?.0)));
    secret.data().keys().map(|key| format!("f:{key}")).all(|key| {
        fields
            .iter()
            .any(|it| it["f:data"][&key].is_object() || it["f:stringData"][&key].is_object())
    })
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn only_what_was_opted_out_or_can_be_made_again_is_left_out() {
    use Exception::*;
    use serde_json::{Value, json};

    use super::fixture::*;

    let keep = |value: &str| json!({"labels": {"helmfence.dev/keep": value}});
    let hook = |events: &str, policy: &str| json!({"annotations": {"helm.sh/hook": events, "helm.sh/hook-delete-policy": policy}});
    let managed = |manager: &str, fields: Value| json!({
        "labels": {"kustomize.toolkit.fluxcd.io/name": "apps"},
        "managedFields": [{"manager": manager, "fieldsV1": fields}],
    });
    let none = || json!({});
    for (metadata, namespace, expected) in [
        (none(), none(), None),
        (keep("False"), none(), Some(OptsOut)),
        (none(), keep("false"), Some(NamespaceOptsOut)),
        (keep("true"), keep("false"), None),
        (hook("pre-install,pre-upgrade", "before-hook-creation"), none(), Some(Hook)),
        (hook("test", ""), none(), Some(Hook)),
        (hook("pre-install", "before-hook-creation, hook-succeeded"), none(), Some(Hook)),
        (hook("pre-install", "before-hook-creation"), none(), None),
        (owned_by("v1", "Pod"), none(), Some(OwnedByRun)),
        (owned_by("tekton.dev/v1", "TaskRun"), none(), Some(OwnedByRun)),
        (owned_by("postgresql.cnpg.io/v1", "Cluster"), none(), None),
        (managed("kustomize-controller", json!({"f:data": {"f:password": {}}})), none(), Some(InGit)),
        (managed("kustomize-controller", json!({"f:stringData": {"f:password": {}}})), none(), Some(InGit)),
        (managed("kustomize-controller", json!({"f:data": {"f:user": {}}})), none(), None),
        (managed("external-secrets", json!({"f:data": {"f:password": {}}})), none(), None),
        (managed("helm-controller", json!({"f:data": {"f:password": {}}})), none(), None),
    ] {
        let case = format!("{metadata} {namespace}");
        let namespace = typed(json!({"metadata": namespace}));
        assert_eq!(Exception::of(&with_metadata(metadata), Some(&namespace)), expected, "{case}");
    }
    assert_eq!(Exception::of(&with_data(&[]), None), Some(Empty));
    let mut storage = with_metadata(keep("true"));
    storage.0.type_ = Some("helm.sh/release.v1".into());
    assert_eq!(Exception::of(&storage, None), Some(Type));
}
