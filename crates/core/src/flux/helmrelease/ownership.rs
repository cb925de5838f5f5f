//! Who manages an object that Helm installed, going by its live metadata.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::HelmTarget;
use super::storage::{Strings, labelled_owner};
use crate::object::CHART_MANAGER;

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

/// Helm's own test of ownership.
pub fn belongs_to(metadata: &ObjectMeta, target: &HelmTarget) -> bool {
    let manager = metadata.labels.as_ref().and_then(|it| it.get("app.kubernetes.io/managed-by"));
    let own = (Some(&target.release_name), Some(&target.target_namespace));
    manager.is_some_and(|it| it == "Helm")
        && metadata.annotations.as_ref().map(helm_names) == Some(own)
}

/// Whether the annotation comes from a chart's template, and was not only added to the live object.
pub fn is_applied_by_chart(metadata: &ObjectMeta, annotation: &str) -> bool {
    let entries = metadata.managed_fields.iter().flatten();
    let applied = entries.filter(|it| it.manager.as_deref() == Some(CHART_MANAGER));
    applied.flat_map(|it| &it.fields_v1).any(|fields| {
        fields.0["f:metadata"]["f:annotations"].get(format!("f:{annotation}")).is_some()
    })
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
