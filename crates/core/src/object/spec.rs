//! The fields of a spec that helmfence reads, for all kinds.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::null_as_default;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub suspend: Option<bool>,
    pub release_name: Option<String>,
    pub target_namespace: Option<String>,
    pub storage_namespace: Option<String>,
    pub service_account_name: Option<String>,
    pub kube_config: Option<KubeConfig>,
    #[serde(deserialize_with = "null_as_default")]
    pub depends_on: Vec<Reference>,
    pub chart: Option<Box<ChartTemplate>>,
    pub chart_ref: Option<Box<SourceRef>>,
    #[serde(deserialize_with = "null_as_default")]
    pub install: ActionSpec,
    #[serde(deserialize_with = "null_as_default")]
    pub upgrade: ActionSpec,
    pub values_from: Option<Box<[ValuesFrom]>>,
    #[serde(deserialize_with = "null_as_default")]
    pub prune: bool,
    #[serde(deserialize_with = "null_as_default")]
    pub force: bool,
    pub deletion_policy: Option<DeletionPolicy>,
    pub source_ref: Option<Box<SourceRef>>,
    /// Of a claim.
    pub storage_class_name: Option<Box<str>>,
    /// Of a CRD.
    pub names: Option<Box<TypeAndName>>,
}

/// A CRD's `spec.names`, or an owner reference.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TypeAndName {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    pub controller: Option<bool>,
}

/// How Flux reaches the remote cluster that a release is installed on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct KubeConfig {
    pub secret_ref: Option<Reference>,
    pub config_map_ref: Option<Reference>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct Reference {
    pub name: String,
    pub namespace: Option<String>,
}

/// `spec.install` or `spec.upgrade`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ActionSpec {
    #[serde(deserialize_with = "null_as_default")]
    pub remediation: Remediation,
    pub strategy: Option<Strategy>,
    pub chart_name_change_strategy: Option<StrategyName>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Remediation {
    /// Negative for no limit.
    #[serde(deserialize_with = "null_as_default")]
    pub retries: i64,
    pub remediate_last_failure: Option<bool>,
    pub strategy: Option<OnFailure>,
}

/// What Flux does about a failed action, in the same pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum OnFailure {
    Rollback,
    Uninstall,
    #[serde(other)]
    Nothing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
pub struct Strategy {
    pub name: Option<StrategyName>,
}

/// The values of `strategy.name` and `chartNameChangeStrategy` that prevent an uninstall.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
pub enum StrategyName {
    RetryOnFailure,
    InPlaceUpdate,
    #[serde(other)]
    Other,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct ValuesFrom {
    pub optional: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub enum DeletionPolicy {
    Orphan,
    Delete,
    WaitForTermination,
    #[serde(other)]
    MirrorPrune,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub enum SourceKind {
    HelmRepository,
    HelmChart,
    #[serde(rename = "OCIRepository")]
    OciRepository,
    GitRepository,
    Bucket,
    #[default]
    #[serde(rename = "")]
    Unnamed,
    #[serde(untagged)]
    Other(Box<str>),
}

/// `spec.chartRef`, or a chart's `sourceRef`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(default)]
pub struct SourceRef {
    pub kind: SourceKind,
    pub name: Box<str>,
    pub namespace: Option<Box<str>>,
}

/// `spec.chart`, from which Flux makes a HelmChart or an OCIRepository.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "Value")]
pub struct ChartTemplate {
    /// `None` where it is of a kind or a shape that helmfence does not know.
    pub spec: Option<ChartSpec>,
    /// All of it, for the command that repeats a refused write.
    pub json: Box<str>,
}

impl From<Value> for ChartTemplate {
    fn from(template: Value) -> Self {
        let spec = ChartSpec::deserialize(&template["spec"]).ok();
        let spec = spec.filter(|spec| match template["kind"].as_str() {
            None | Some("" | "HelmChart") => spec.url.is_none() && !spec.chart.is_empty(),
            Some("OCIRepository") => spec.url.is_some(),
            Some(_) => false,
        });
        Self { spec, json: template.to_string().into() }
    }
}

impl ChartTemplate {
    pub fn to_json(&self) -> Value {
        serde_json::from_str(&self.json).unwrap_or_default()
    }
}

/// The spec of an OCIRepository or a HelmChart.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ChartSpec {
    /// Only an OCIRepository has this, and only a HelmChart the other two.
    pub url: Option<Box<str>>,
    /// A name in a HelmRepository, and a path in any other source.
    pub chart: Box<str>,
    pub source_ref: SourceRef,
}
