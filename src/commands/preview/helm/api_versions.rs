//! What `.Capabilities.APIVersions` has, besides the groups that Helm knows itself.

use std::collections::BTreeSet;

use helmfence_core::preview::resource::{items, text};
use helmfence_core::yaml;
use serde_json::Value;

use crate::commands::preview::files::Files;
use crate::prelude::*;

/// What charts often ask for. Another chart usually installs these CRDs, so Git does not show them.
/// Without a cluster, Helm also lacks the kinds of Kubernetes' own groups.
const COMMON: &[(&str, &str)] = &[
    ("apps/v1", "DaemonSet Deployment StatefulSet"),
    ("autoscaling/v2", "HorizontalPodAutoscaler"),
    ("batch/v1", "CronJob Job"),
    ("networking.k8s.io/v1", "Ingress IngressClass NetworkPolicy"),
    ("policy/v1", "PodDisruptionBudget"),
    ("autoscaling.k8s.io/v1", "VerticalPodAutoscaler"),
    ("cert-manager.io/v1", "Certificate ClusterIssuer Issuer"),
    ("external-secrets.io/v1", "ClusterSecretStore ExternalSecret SecretStore"),
    ("gateway.networking.k8s.io/v1", "Gateway GatewayClass GRPCRoute HTTPRoute"),
    ("helm.toolkit.fluxcd.io/v2", "HelmRelease"),
    ("kustomize.toolkit.fluxcd.io/v1", "Kustomization"),
    (
        "monitoring.coreos.com/v1",
        "Alertmanager PodMonitor Probe Prometheus PrometheusRule ServiceMonitor",
    ),
    ("postgresql.cnpg.io/v1", "Cluster Pooler ScheduledBackup"),
    ("snapshot.storage.k8s.io/v1", "VolumeSnapshot VolumeSnapshotClass"),
    ("source.toolkit.fluxcd.io/v1", "GitRepository HelmChart HelmRepository OCIRepository"),
];

/// The common ones, those that are `given`, and those of the CRDs in these files.
pub fn all<'a>(
    given: &[String],
    inputs: impl Iterator<Item = &'a Files>,
) -> Result<BTreeSet<String>> {
    let mut versions = BTreeSet::from_iter(given.iter().cloned());
    let mut add = |version: &str, kind: &str| {
        versions.extend([format!("{version}/{kind}"), version.to_owned()]);
    };
    for (version, kinds) in COMMON {
        kinds.split(' ').for_each(|kind| add(version, kind));
    }
    for file in inputs.flat_map(Files::values).unique_by(|it| std::rc::Rc::as_ptr(it)) {
        let all = file.text()?;
        let documents = all.split("\n---").filter(|it| it.contains("CustomResourceDefinition"));
        for crd in documents.filter_map(|it| yaml::parse::<Value>(it).ok()?) {
            let spec = &crd["spec"];
            for version in items(&spec["versions"]).iter().filter(|it| it["served"] != false) {
                let version = format!("{}/{}", text(&spec["group"]), text(&version["name"]));
                add(&version, text(&spec["names"]["kind"]));
            }
        }
    }
    versions.retain(|it| is_plain(it));
    Ok(versions)
}

/// Helm reads its flag as CSV.
pub fn is_plain(version: &str) -> bool {
    version.chars().all(|c| c.is_ascii_alphanumeric() || "./-".contains(c))
}
