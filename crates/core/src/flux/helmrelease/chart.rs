//! Where a release's chart comes from, and what can be told of its name without fetching it.

use serde::Deserialize;

use crate::kind::Kind;
use crate::object::{
    ChartSpec, ChartTemplate, Metadata, OVERRIDE_ANNOTATION, Object, ObjectId, Snapshot,
    SourceKind, SourceRef,
};

/// Where a chart is, whichever version of it is meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location<'a> {
    Url(&'a str),
    InSource {
        kind: &'a SourceKind,
        namespace: &'a str,
        name: &'a str,
        chart: &'a str,
    },
    /// As JSON, so that any change to it counts as one of the chart.
    Unreadable(&'a str),
}

impl<'a> Location<'a> {
    /// `None` for a path: only the `Chart.yaml` there has the name.
    pub fn chart_name(self) -> Option<&'a str> {
        match self {
            Self::Url(path)
            | Self::InSource { kind: SourceKind::HelmRepository, chart: path, .. } => {
                path.trim_end_matches('/').rsplit('/').next()
            }
            Self::InSource { .. } | Self::Unreadable(_) => None,
        }
    }
}

/// An OCIRepository or a HelmChart.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct ChartSource {
    kind: String,
    metadata: Metadata,
    pub spec: ChartSpec,
    status: SourceStatus,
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

    pub fn location(&self) -> Location<'_> {
        location(&self.spec, &self.metadata.namespace)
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
        fetched.or(self.location().chart_name())
    }
}

#[easy_ext::ext(ChartExt)]
impl Object {
    /// What `spec.chart` says.
    pub fn chart_location(&self) -> Option<Location<'_>> {
        let ChartTemplate { spec, json } = self.spec.chart.as_deref()?;
        Some(
            spec.as_ref().map_or(Location::Unreadable(json), |it| location(it, &self.id.namespace)),
        )
    }

    /// The chart's name, where `spec.chart` itself shows it.
    pub fn named_chart(&self) -> Option<&str> {
        self.chart_location()?.chart_name()
    }

    /// The OCIRepository or HelmChart that `spec.chartRef` names.
    pub fn referenced_source(&self) -> Option<ObjectId> {
        let SourceRef { kind, name, namespace } = self.spec.chart_ref.as_deref()?;
        let namespace = namespace.as_deref().filter(|namespace| !namespace.is_empty());
        let kind = match kind {
            SourceKind::HelmChart => Kind::HelmChart,
            SourceKind::OciRepository => Kind::OciRepository,
            _ => return None,
        };
        Some(self.id.beside(kind, namespace.unwrap_or(&self.id.namespace), name))
    }

    /// The source that Flux last made from `spec.chart`. It does not follow a suspended release.
    pub fn generated_source(&self) -> Option<ObjectId> {
        let (kind, path) = match self.status.helm_chart.as_deref()?.split_once('/')? {
            ("OCIRepository", path) => (Kind::OciRepository, path),
            _ => (Kind::HelmChart, self.status.helm_chart.as_deref()?),
        };
        let (namespace, name) = path.split_once('/')?;
        Some(ObjectId::new(kind, namespace, name))
    }

    pub fn installed_chart(&self) -> Option<&str> {
        Some(&*self.status.latest.as_ref()?.chart_name).filter(|name| !name.is_empty())
    }
}

fn location<'a>(spec: &'a ChartSpec, own_namespace: &'a str) -> Location<'a> {
    let SourceRef { kind, name, namespace } = &spec.source_ref;
    let namespace = namespace.as_deref().filter(|it| !it.is_empty()).unwrap_or(own_namespace);
    let chart = spec.chart.trim_start_matches("./").trim_end_matches('/');
    let in_source = Location::InSource { kind, namespace, name, chart };
    spec.url.as_deref().map_or(in_source, Location::Url)
}
