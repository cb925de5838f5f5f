//! flux-operator's ResourceSets. The flux CLI cannot fill in their templates.

use serde_json::Value;

use super::resource::{items, text};
use crate::prelude::*;

pub const SET: (&str, &str) = ("fluxcd.controlplane.io", "ResourceSet");
pub const INPUT_PROVIDER: (&str, &str) = (SET.0, "ResourceSetInputProvider");

/// False only where its templates show that nothing it generates could be a finding.
pub fn may_generate_anything_at_stake(spec: &Value, policy: &Policy) -> bool {
    let listed =
        items(&spec["resources"]).iter().map(|it| (text(&it["apiVersion"]), text(&it["kind"])));
    let template = text(&spec["resourcesTemplate"]);
    let field = |name: &'static str| {
        template.lines().filter_map(move |line| Some(line.strip_prefix(name)?.trim()))
    };
    let is_readable = field("kind:").count() == field("apiVersion:").count()
        && (template.is_empty() || field("kind:").next().is_some());
    let types = Vec::from_iter(listed.chain(field("apiVersion:").zip(field("kind:"))));
    let is_at_stake = |(version, kind): &(&str, &str)| {
        let known = Kind::of_manifest(version, kind);
        let is_plain = format!("{version}{kind}")
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "./-".contains(c));
        !is_plain
            || [Kind::HelmRelease, Kind::Kustomization, Kind::OciRepository].contains(&known)
            || known.group() == SET.0
            || policy.is_stateful_kind(&known)
    };
    !is_readable || types.is_empty() || types.iter().any(is_at_stake)
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn a_set_counts_unless_its_templates_show_only_harmless_kinds() {
    use serde_json::json;

    let template = |text: &str| json!({"resourcesTemplate": text});
    let scaler = "apiVersion: autoscaling/v2\nkind: HorizontalPodAutoscaler\nspec:\n  kind: StatefulSet\n";
    for (spec, expected) in [
        (json!({"resources": [{"apiVersion": "v1", "kind": "ConfigMap"}]}), false),
        (json!({"resources": [{"apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease"}]}), true),
        (template(scaler), false),
        (template(&format!("{scaler}---\nkind: PersistentVolumeClaim\napiVersion: v1")), true),
        (template("apiVersion: v1\nkind: << inputs.kind >>"), true),
        (template("<< inputs.all | toYaml >>"), true),
        (json!({}), true),
    ] {
        assert_eq!(may_generate_anything_at_stake(&spec, &Policy::of(Default::default())), expected, "{spec}");
    }
}
