//! Where a release's chart comes from, and what can be told of its name without fetching it.

use serde::{Deserialize, Serialize};

use super::Snapshot;
use crate::kinds::Kind;
use crate::object::{Metadata, OVERRIDE_ANNOTATION, Object, ObjectId};

pub const SOURCE_GROUP: &str = "source.toolkit.fluxcd.io";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub enum SourceKind {
    HelmRepository,
    HelmChart,
    #[serde(rename = "OCIRepository")]
    OciRepository,
    GitRepository,
    Bucket,
    ExternalArtifact,
    #[default]
    #[serde(other)]
    Other,
}

/// `spec.chartRef`, or a chart's `sourceRef`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(default)]
pub struct SourceRef {
    pub kind: SourceKind,
    pub name: Box<str>,
    pub namespace: Option<Box<str>>,
}

/// `spec.chart`
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(default)]
pub struct ChartTemplate {
    pub spec: ChartSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ChartSpec {
    /// A name in a HelmRepository, and a path in any other source.
    pub chart: Box<str>,
    pub source_ref: SourceRef,
    /// For the command that repeats a refused write.
    version: Option<Box<str>>,
}

impl ChartSpec {
    /// `None` for a path: only the `Chart.yaml` there has the name.
    pub fn name(&self) -> Option<&str> {
        (self.source_ref.kind == SourceKind::HelmRepository).then(|| last_segment(&self.chart))
    }

    /// A HelmChart's `sourceRef` has no namespace, so that is left out.
    pub fn is_same_chart(&self, other: &Self) -> bool {
        let path =
            |spec: &Self| spec.chart.trim_start_matches("./").trim_end_matches('/').to_owned();
        let (own, others) = (&self.source_ref, &other.source_ref);
        path(self) == path(other) && own.kind == others.kind && own.name == others.name
    }
}

/// An OCIRepository or a HelmChart.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct ChartSource {
    kind: String,
    metadata: Metadata,
    pub spec: SourceSpec,
    status: SourceStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct SourceSpec {
    /// Only an OCIRepository's.
    pub url: Option<String>,
    /// Only a HelmChart's.
    #[serde(flatten)]
    pub chart: ChartSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SourceStatus {
    observed_generation: i64,
    observed_chart_name: Option<String>,
    artifact: Option<Artifact>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
struct Artifact {
    revision: String,
}

impl ChartSource {
    pub fn id(&self) -> ObjectId {
        let kind = Kind::named(&self.kind).unwrap_or(Kind::OciRepository);
        ObjectId::new(kind, &self.metadata.namespace, &self.metadata.name)
    }

    /// As it is before source-controller has looked at its spec.
    pub fn unfetched(&self) -> Self {
        Self { status: SourceStatus::default(), ..self.clone() }
    }

    pub fn override_annotation(&self) -> Option<&str> {
        self.metadata.annotations.as_ref()?.get(OVERRIDE_ANNOTATION)?.as_deref()
    }

    /// What source-controller has fetched counts before what the spec suggests. Helm pushes a chart
    /// under its name, but a mirror may have it under another.
    pub fn chart_name<'a>(&'a self, installed: Option<&'a Snapshot>) -> Option<&'a str> {
        let status =
            Some(&self.status).filter(|it| it.observed_generation == self.metadata.generation);
        let fetched = status.and_then(|status| {
            let is_installed = |snapshot: &&Snapshot| match (&status.artifact, &snapshot.oci_digest)
            {
                (Some(artifact), Some(digest)) => artifact.revision.ends_with(&**digest),
                _ => false,
            };
            let installed = installed.filter(is_installed).map(|snapshot| &*snapshot.chart_name);
            status.observed_chart_name.as_deref().or(installed)
        });
        fetched.or(self.spec.url.as_deref().map(last_segment)).or(self.spec.chart.name())
    }
}

fn last_segment(location: &str) -> &str {
    location.trim_end_matches('/').rsplit('/').next().unwrap_or_default()
}

impl Object {
    /// The OCIRepository or HelmChart that `spec.chartRef` names.
    pub fn referenced_source(&self) -> Option<ObjectId> {
        let SourceRef { kind, name, namespace } = self.spec.chart_ref.as_deref()?;
        let namespace = namespace.as_deref().filter(|namespace| !namespace.is_empty());
        let kind = match kind {
            SourceKind::HelmChart => Kind::HelmChart,
            SourceKind::OciRepository => Kind::OciRepository,
            _ => return None,
        };
        Some(ObjectId::new(kind, namespace.unwrap_or(&self.id.namespace), &**name))
    }

    /// The HelmChart that Flux last made from `spec.chart`. It does not follow a suspended release.
    pub fn generated_source(&self) -> Option<ObjectId> {
        let (namespace, name) = self.status.helm_chart.as_deref()?.split_once('/')?;
        Some(ObjectId::new(Kind::HelmChart, namespace, name))
    }

    pub fn installed_chart(&self) -> Option<&str> {
        Some(&*self.status.latest.as_ref()?.chart_name).filter(|name| !name.is_empty())
    }
}
