//! Who manages an object that Helm installed, going by its live metadata.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::storage::{Strings, labelled_owner};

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
    match metadata.annotations.as_ref().map(helm_names) {
        Some(names @ (Some(name), Some(namespace))) if names != own => {
            let owner = metadata.labels.as_ref().and_then(labelled_owner);
            Some(owner.map_or(format!("Helm release {namespace}/{name}"), |it| format!("{it:#}")))
        }
        _ => other_tool(metadata).map(str::to_owned),
    }
}
