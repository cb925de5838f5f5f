//! Who manages an object that Helm installed, going by its live metadata.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::storage::{NAME_LABEL, NAMESPACE_LABEL, is_keep, labelled_owner};

type Strings = BTreeMap<String, String>;

/// The label or annotation by which each marks what it applies.
const MARKS: [(&str, &str); 7] = [
    ("argocd.argoproj.io/tracking-id", "Argo CD"),
    ("argocd.argoproj.io/instance", "Argo CD"),
    ("kustomize.toolkit.fluxcd.io/name", "a Kustomization"),
    ("resourceset.fluxcd.controlplane.io/name", "a ResourceSet"),
    ("objectset.rio.cattle.io/id", "Fleet"),
    ("config.k8s.io/owning-inventory", "kpt or Config Sync"),
    ("kapp.k14s.io/app", "kapp"),
];

/// The name and namespace of the Helm release that an object belongs to.
pub fn helm_names(annotations: &Strings) -> (Option<&String>, Option<&String>) {
    (
        annotations.get("meta.helm.sh/release-name"),
        annotations.get("meta.helm.sh/release-namespace"),
    )
}

pub fn is_marked_keep(annotations: &Strings) -> bool {
    annotations.get("helm.sh/resource-policy").is_some_and(|policy| is_keep(policy))
}

/// The tool other than Helm that applies the object. Taking one over leaves Helm's marks on it.
pub fn other_tool(metadata: &ObjectMeta) -> Option<&'static str> {
    let has = |key: &str| {
        [&metadata.labels, &metadata.annotations]
            .into_iter()
            .flatten()
            .any(|map| map.contains_key(key))
    };
    // Argo CD before 3.0 tracks by a label that charts set too.
    let mut managers =
        metadata.managed_fields.iter().flatten().filter_map(|it| it.manager.as_deref());
    let by_manager = managers.any(|manager| manager.starts_with("argocd-")).then_some("Argo CD");
    MARKS.iter().find(|(key, _)| has(key)).map(|(_, tool)| *tool).or(by_manager)
}

/// Whoever manages the object, if that is not the Helm release with this name and namespace.
pub fn other_owner(
    metadata: &ObjectMeta,
    own: (Option<&String>, Option<&String>),
) -> Option<String> {
    let none = Strings::new();
    let labels = metadata.labels.as_ref().unwrap_or(&none);
    match helm_names(metadata.annotations.as_ref().unwrap_or(&none)) {
        names @ (Some(name), Some(namespace)) if names != own => {
            Some(match labelled_owner(labels.get(NAMESPACE_LABEL), labels.get(NAME_LABEL)) {
                Some(owner) => format!("HelmRelease {owner}"),
                None => format!("Helm release {namespace}/{name}"),
            })
        }
        _ => other_tool(metadata).map(str::to_owned),
    }
}
