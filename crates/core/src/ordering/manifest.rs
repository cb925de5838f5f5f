//! A HelmRelease as somebody wrote it in a file.

use serde_json::Value;

use crate::flux::substitution::{self, Substitution};
use crate::kind::HELM_GROUP;
use crate::prelude::*;

/// What `kubectl get -o yaml` adds, and an apply must not send back.
const SET_BY_THE_SERVER: [&str; 7] = [
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "managedFields",
];

/// It has no `Debug`, because `object` holds `spec.values`.
pub struct Manifest {
    pub release: Object,
    /// The API version, without its group.
    pub version: String,
    pub object: Value,
    pub substitutions: Vec<Substitution>,
    pub names_namespace: bool,
}

impl Manifest {
    /// `None` for an object of another kind.
    pub fn read(mut object: Value, default_namespace: &str) -> Result<Option<Self>, String> {
        let api_version = object["apiVersion"].as_str().and_then(|it| it.split_once('/'));
        let version = match (api_version, object["kind"] == "HelmRelease") {
            (Some((HELM_GROUP, version)), true) => version.to_owned(),
            // Left out of the plan, a misspelt release would change the order of the others.
            (Some((HELM_GROUP, _)), false) => {
                return Err(format!(
                    "{HELM_GROUP} has no kind {}; write HelmRelease",
                    object["kind"]
                ));
            }
            (None, true) => {
                return Err(format!("a HelmRelease needs an apiVersion such as {HELM_GROUP}/v2"));
            }
            _ => return Ok(None),
        };
        object.as_object_mut().and_then(|fields| fields.remove("status"));
        let Some(metadata) = object["metadata"].as_object_mut() else {
            return Err("a HelmRelease has no metadata".into());
        };
        metadata.retain(|key, _| !SET_BY_THE_SERVER.contains(&key.as_str()));
        let names_namespace =
            metadata.get("namespace").is_some_and(|given| !given.is_null() && given != "");
        if !names_namespace {
            metadata.insert("namespace".to_owned(), default_namespace.into());
        }
        let Some(name) = object["metadata"]["name"].as_str() else {
            return Err("a HelmRelease has no metadata.name".into());
        };
        let in_release = |cause: String| format!("HelmRelease {name}: {cause}");
        let release = Object::from_manifest(&object).map_err(in_release)?;
        // The API server would quote it.
        if !object["spec"]["values"].is_null() && !object["spec"]["values"].is_object() {
            return Err(in_release("spec.values must be a map, and not text or a list".to_owned()));
        }
        crate::flux::needs::checked(release.id.clone(), Some(&version)).map_err(in_release)?;
        let substitutions = substitution::entries(&release).map_err(in_release)?;
        substitutions.iter().try_for_each(Substitution::check_paths).map_err(in_release)?;
        Ok(Some(Self { release, version, object, substitutions, names_namespace }))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn with_metadata(metadata: Value) -> Value {
        json!({"apiVersion": Kind::HelmRelease.api_version(), "kind": "HelmRelease", "metadata": metadata})
    }

    #[test]
    fn an_exported_release_loses_what_the_server_set() {
        let mut exported = with_metadata(json!({"name": "db", "uid": "1", "resourceVersion": "2"}));
        exported["status"] = json!({"storageNamespace": "apps"});
        let manifest = Manifest::read(exported, "apps").unwrap().unwrap();
        assert_eq!(manifest.object, with_metadata(json!({"name": "db", "namespace": "apps"})));
    }

    #[test]
    fn a_misspelt_kind_is_an_error_and_another_groups_is_not() {
        let read = |api_version: &str, kind: &str| {
            let object =
                json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "a"}});
            Manifest::read(object, "apps").map(|manifest| manifest.is_some())
        };
        assert!(
            read(&Kind::HelmRelease.api_version(), "Helmrelease")
                .unwrap_err()
                .contains("write HelmRelease")
        );
        assert_eq!(read("helm.fluxcd.io/v1", "HelmRelease"), Ok(false));
        assert_eq!(read("v1", "ConfigMap"), Ok(false));
    }

    #[test]
    fn what_cannot_be_applied_is_found_on_reading() {
        let bad_path = "[{sourceRef: {kind: K, name: x}, sourcePath: $.a-b, targetPath: $.c}]";
        for (metadata, cause) in [
            (json!("db"), "has no metadata"),
            (json!({}), "has no metadata.name"),
            (json!({"name": "db", "namespace": "a/b"}), "is not a valid namespace"),
            (
                json!({"name": "db", "annotations": {substitution::ANNOTATION: bad_path}}),
                "$['a-b']",
            ),
        ] {
            let error = Manifest::read(with_metadata(metadata), "apps").err().unwrap();
            assert!(error.contains(cause), "{error}");
        }
    }
}
