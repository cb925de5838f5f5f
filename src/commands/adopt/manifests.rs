//! The manifests that take an orphaned Helm release over as it is.

use base64::prelude::{BASE64_STANDARD, Engine};
use helmfence_core::flux::helmrelease::storage::{Record, Revision};
use helmfence_core::name;
use serde_json::{Value, json};

use crate::prelude::*;

/// Where the chart comes from.
#[derive(Clone, Debug)]
pub struct Source {
    kind: &'static str,
    namespace: Option<String>,
    name: String,
}

impl std::str::FromStr for Source {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const KINDS: [&str; 5] =
            ["HelmRepository", "OCIRepository", "HelmChart", "GitRepository", "Bucket"];
        let source = text.split_once('/').and_then(|(kind, rest)| {
            let kind = KINDS.into_iter().find(|it| it.eq_ignore_ascii_case(kind))?;
            let (namespace, name) =
                rest.split_once('/').map_or((None, rest), |(at, it)| (Some(at), it));
            let is_valid = namespace.is_none_or(name::is_namespace) && name::is_object(name);
            is_valid.then(|| Self {
                kind,
                namespace: namespace.map(str::to_owned),
                name: name.into(),
            })
        });
        source.ok_or_else(|| {
            format!("use KIND/NAME or KIND/NAMESPACE/NAME, with one of {}", KINDS.join(", "))
        })
    }
}

impl Source {
    /// Such a source has charts in folders.
    pub fn needs_path(&self) -> bool {
        ["GitRepository", "Bucket"].contains(&self.kind)
    }

    /// Otherwise the source alone chooses the version.
    pub fn takes_version(&self) -> bool {
        self.kind == "HelmRepository"
    }
}

pub struct Adoption<'a> {
    pub id: ObjectId,
    pub record: &'a Record,
    pub revision: &'a Revision,
}

impl Adoption<'_> {
    /// Flux appends build metadata of its own, which no repository has.
    pub fn version(&self) -> &str {
        self.revision.chart.version.split('+').next().unwrap_or_default()
    }

    pub fn secret_name(&self) -> String {
        format!("{}-values", self.id.name)
    }

    /// Its `valuesFrom` is not optional, so without the Secret Flux waits and changes nothing.
    pub fn helm_release(&self, source: &Source, path: Option<&str>, has_values: bool) -> Value {
        let mut reference = json!({"kind": source.kind, "name": source.name});
        if let Some(namespace) = &source.namespace {
            reference["namespace"] = json!(namespace);
        }
        let mut spec = json!({
            "interval": "10m",
            "releaseName": self.record.release_name,
            "targetNamespace": self.revision.target_namespace,
            "storageNamespace": self.record.storage_namespace,
        });
        if source.takes_version() {
            let chart = path.unwrap_or(&self.revision.chart.name);
            spec["chart"] = json!({"spec": {"chart": chart, "version": self.version(), "sourceRef": reference}});
        } else if source.needs_path() {
            spec["chart"] = json!({"spec": {"chart": path, "sourceRef": reference}});
        } else {
            spec["chartRef"] = reference;
        }
        if has_values {
            spec["valuesFrom"] = json!([{"kind": "Secret", "name": self.secret_name()}]);
        }
        let metadata = json!({"name": self.id.name, "namespace": self.id.namespace});
        json!({"apiVersion": Kind::HelmRelease.api_version(), "kind": "HelmRelease", "metadata": metadata, "spec": spec})
    }

    /// Base64 keeps a Kustomization from substituting a `${VAR}` in the values.
    pub fn secret(&self, values: &str) -> Value {
        let metadata = json!({"name": self.secret_name(), "namespace": self.id.namespace});
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {"values.yaml": BASE64_STANDARD.encode(values)}})
    }
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn each_kind_of_source_gets_its_own_form_of_reference() {
    let record = Record { release_name: "db".into(), storage_namespace: "apps".into(), ..Record::default() };
    let revision = Revision { chart: helmfence_core::flux::helmrelease::storage::ChartName { name: "postgres".into(), version: "1.2.3+4".into() }, ..Revision::default() };
    let adoption = Adoption { id: ObjectId::release("apps", "db"), record: &record, revision: &revision };
    for (source, path, pointer, expected) in [
        ("helmrepository/flux-system/charts", None, "/chart/spec", json!({"chart": "postgres", "version": "1.2.3", "sourceRef": {"kind": "HelmRepository", "namespace": "flux-system", "name": "charts"}})),
        ("OCIRepository/pg", None, "/chartRef", json!({"kind": "OCIRepository", "name": "pg"})),
        ("GitRepository/git", Some("./pg"), "/chart/spec", json!({"chart": "./pg", "sourceRef": {"kind": "GitRepository", "name": "git"}})),
    ] {
        assert_eq!(adoption.helm_release(&source.parse().unwrap(), path, false)["spec"].pointer(pointer), Some(&expected));
    }
    for mistake in ["charts", "Secret/charts", "HelmRepository/a/b/c"] {
        assert!(mistake.parse::<Source>().is_err(), "{mistake}");
    }
}
