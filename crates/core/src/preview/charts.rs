//! What Helm is to render for a release, and what came of that.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::{Value, json};

use super::resource::{Resource, items, text};
use super::tree::Index;
use super::values::{Values, merge};
use super::words;
use crate::flux::helmrelease::storage::{NAME_LABEL, NAMESPACE_LABEL};
use crate::kind::KUSTOMIZE_GROUP;
use crate::object::{CHART_MANAGER, ManagerEntry};
use crate::prelude::*;

/// How far charts that install HelmReleases are followed. It also ends a cycle of them.
const DEEPEST: usize = 4;

/// Everything that decides a release's objects. Two that are equal need no upgrade.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Install {
    release: ObjectId,
    cluster: String,
    pub name: String,
    pub namespace: String,
    pub chart: Chart,
    pub values: Result<Values, String>,
    /// They replace the chart's `values.yaml`.
    pub values_files: Vec<String>,
    /// The patches of each post-renderer.
    pub patches: Vec<Value>,
    common_metadata: Value,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Chart {
    Remote(Remote),
    /// By [`FolderChart::digest`](super::resource::FolderChart::digest).
    Folder(String),
    /// `definition` is all that the files say of it, to tell whether it changes.
    OutOfReach {
        why: String,
        definition: Value,
    },
}

/// The arguments of `helm pull`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Remote {
    /// The URL of an HTTP repository, or nothing.
    pub repository: String,
    /// A name there, or else an `oci://` reference.
    pub name: String,
    /// A version or a range, unless the reference has a tag or a digest.
    pub version: String,
    pub is_insecure: bool,
}

pub struct Contents {
    pub objects: BTreeMap<ObjectId, Resource>,
    /// Its templates ask the cluster for something other than a password to reuse.
    pub looks_up: bool,
}

/// The charts that have been rendered, and those that a comparison has asked for in vain.
#[derive(Default)]
pub struct Charts {
    pub rendered: HashMap<Install, Result<Contents, String>>,
    missing: RefCell<HashSet<Install>>,
}

impl Charts {
    pub fn take_missing(&mut self) -> HashSet<Install> {
        self.missing.take()
    }

    /// `None` where it has yet to be rendered, or cannot be.
    pub(super) fn contents(&self, release: Release) -> Option<&Contents> {
        self.ask(release.install())?.as_ref().ok()
    }

    pub(super) fn ask(&self, install: Install) -> Option<&Result<Contents, String>> {
        let found = self.rendered.get(&install);
        self.missing.borrow_mut().extend(found.is_none().then_some(install));
        found
    }
}

/// A HelmRelease on one side: in Git, or in the chart of another.
#[derive(Clone, Copy)]
pub(super) struct Release<'a> {
    pub resource: &'a Resource,
    side: &'a Index<'a>,
    siblings: Option<&'a Contents>,
    depth: usize,
}

impl<'a> Release<'a> {
    pub fn in_git(resource: &'a Resource, side: &'a Index<'a>) -> Self {
        Self { resource, side, siblings: None, depth: 0 }
    }

    /// `resource` is one of this release's `contents`.
    pub fn child(self, resource: &'a Resource, contents: &'a Contents) -> Option<Self> {
        let is_followed = resource.key.kind == Kind::HelmRelease && self.depth < DEEPEST;
        is_followed.then_some(Self {
            resource,
            siblings: Some(contents),
            depth: self.depth + 1,
            ..self
        })
    }

    fn find(&self, id: &ObjectId) -> Option<&'a Resource> {
        let sibling = self.siblings.and_then(|it| it.objects.get(id));
        sibling.or_else(|| Some(self.side.get(id)?.first()?.1))
    }

    pub fn install(&self) -> Install {
        let Resource { key, object, body, .. } = self.resource;
        // A HelmChart is to `chartRef` what `spec.chart.spec` is to the release itself.
        let helm_chart = object.referenced_source().filter(|id| id.kind == Kind::HelmChart);
        let holder = helm_chart.and_then(|id| self.find(&id)).unwrap_or(self.resource);
        let files =
            holder.chart_in_source().map_or(&[][..], |(_, spec)| items(&spec["valuesFiles"]));
        let patches = items(&body["postRenderers"]).iter().map(|it| &it["kustomize"]["patches"]);
        let HelmTarget { release_name, target_namespace, .. } = object.wanted_target();
        Install {
            release: key.clone(),
            cluster: object.target_cluster(),
            name: release_name,
            namespace: target_namespace,
            chart: self.chart(holder),
            values: Values::of(self.resource, |id| self.find(id)),
            values_files: files.iter().map(|it| text(it).to_owned()).collect(),
            patches: patches.filter(|it| !items(it).is_empty()).cloned().collect(),
            common_metadata: body["commonMetadata"].clone(),
        }
    }

    fn chart(&self, holder: &Resource) -> Chart {
        if let Some(folder) = &holder.folder_chart {
            return Chart::Folder(folder.digest.clone());
        }
        let Some((id, spec)) = holder.chart_in_source() else {
            return in_registry(&holder.body["chart"]["spec"]);
        };
        let source = self.find(&id).map(|it| &*it.body);
        let why = match (id.kind.name(), source) {
            ("OCIRepository", Some(source)) => return in_registry(source),
            ("HelmRepository", Some(source)) => return in_repository(source, spec),
            ("OCIRepository" | "HelmRepository" | "HelmChart", _) => {
                format!("{id:#} is not in Git")
            }
            _ => format!("{id:#} is not mapped to a folder ({})", words::map_source(&id)),
        };
        let location = source.map(|it| [&it["url"], &it["ref"]]);
        Chart::OutOfReach { why, definition: json!([spec["chart"], spec["version"], location]) }
    }
}

/// From a HelmRepository's spec and a HelmChart's.
fn in_repository(source: &Value, spec: &Value) -> Chart {
    let (url, name) = (text(&source["url"]).trim_end_matches('/'), text(&spec["chart"]));
    let (repository, name) = match url.starts_with("oci://") {
        true => (String::new(), format!("{url}/{name}")),
        false => (url.to_owned(), name.to_owned()),
    };
    let version = spec["version"].as_str().filter(|it| !it.is_empty()).unwrap_or("*").to_owned();
    remote(Remote { repository, name, version, is_insecure: source["insecure"] == true })
}

/// From an OCIRepository's spec.
fn in_registry(source: &Value) -> Chart {
    let (url, field) =
        (text(&source["url"]).trim_end_matches('/'), |name| text(&source["ref"][name]));
    let (name, version) = match ["digest", "semver", "semverFilter", "tag"].map(field) {
        ["", "", _, ""] => (format!("{url}:latest"), ""),
        ["", "", _, tag] => (format!("{url}:{tag}"), ""),
        ["", range, "", _] => (url.to_owned(), range),
        ["", ..] => {
            let why = "helm cannot apply a semverFilter".to_owned();
            return Chart::OutOfReach { why, definition: json!([url, source["ref"]]) };
        }
        [digest, ..] => (format!("{url}@{digest}"), ""),
    };
    let is_insecure = source["insecure"] == true;
    remote(Remote { repository: String::new(), name, version: version.to_owned(), is_insecure })
}

/// Helm would take anything else for a local path, or hand it to a plugin.
fn remote(it: Remote) -> Chart {
    let is_http = ["http://", "https://"].iter().any(|scheme| it.repository.starts_with(scheme));
    if (is_http && !it.name.contains("://"))
        || (it.repository.is_empty() && it.name.starts_with("oci://"))
    {
        return Chart::Remote(it);
    }
    let why = "its chart has no HTTP or OCI address".to_owned();
    Chart::OutOfReach { why, definition: json!([it.repository, it.name, it.version]) }
}

impl Remote {
    /// Whether it names one version, which is taken never to change.
    pub fn is_exact(&self) -> bool {
        let last = self.name.rsplit('/').next().unwrap_or_default();
        let tag = last.split_once(':').map_or(&*self.version, |it| it.1);
        let numbers = tag.trim_start_matches('v').split(['-', '+', '_']).next().unwrap_or_default();
        let is_number = |it: &str| it.parse::<u64>().is_ok();
        last.contains('@')
            || (numbers.split('.').map(is_number).eq([true; 3]) && !tag.contains([' ', '|', ',']))
    }
}

impl Install {
    /// Takes Helm's documents as helm-controller applies them.
    pub fn read(
        &self,
        documents: Vec<Value>,
        policy: &Policy,
    ) -> Result<BTreeMap<ObjectId, Resource>, String> {
        let listed = documents.into_iter().flat_map(crate::yaml::unlisted);
        let mut objects = BTreeMap::new();
        for mut document in listed.filter(|it| it["metadata"].is_object()) {
            let metadata = &mut document["metadata"];
            if text(&metadata["namespace"]).is_empty() {
                metadata["namespace"] = self.namespace.as_str().into();
            }
            for field in ["labels", "annotations"] {
                let mut entries = metadata[field].as_object().cloned().unwrap_or_default();
                entries
                    .extend(self.common_metadata[field].as_object().cloned().unwrap_or_default());
                entries.retain(|_, value| value.is_string());
                metadata[field] = entries.into();
            }
            let owner =
                json!({NAME_LABEL: self.release.name, NAMESPACE_LABEL: self.release.namespace});
            merge(&mut metadata["labels"], &owner);
            if let Some(mut it) = Resource::parse(&document, &self.cluster, policy)? {
                // The flux CLI, which stands in for a post-renderer, adds these.
                it.object.labels.retain(|key, _| !key.starts_with(KUSTOMIZE_GROUP));
                let mut manager = ManagerEntry::new(CHART_MANAGER, true);
                manager.annotations = it.object.annotations.keys().cloned().collect();
                it.object.managers.push(manager);
                objects.insert(it.key.clone(), it);
            }
        }
        Ok(objects)
    }
}

/// Whether a template calls `lookup` for anything but a Secret.
pub fn looks_up(template: &str) -> bool {
    let actions = template.split("{{").skip(1).filter_map(|it| it.split("}}").next());
    let mut calls =
        actions.filter(|it| !it.contains("/*")).flat_map(|it| it.split("lookup ").skip(1));
    calls.any(|arguments| !arguments.contains("\"Secret\""))
}

#[cfg(test)]
#[rustfmt::skip]
mod tests {
    use super::*;

    #[test]
    fn only_one_version_or_a_digest_is_exact() {
        for (name, version, expected) in [
            ("db", "1.2.3", true), ("db", "v1.2.3-rc.1", true), ("db", "1.2", false), ("db", "1.2.x", false),
            ("db", "^1.2.3", false), ("db", "1.2.3-0 || 2.0.0", false), ("db", "1.2.3 - 2.0.0", false),
            ("oci://r:5000/db", "*", false), ("oci://r/db:1.2.3", "", true), ("oci://r/db:latest", "", false),
            ("oci://r/db@sha256:00", "", true),
        ] {
            let remote = Remote { repository: String::new(), name: name.into(), version: version.into(), is_insecure: false };
            assert_eq!(remote.is_exact(), expected, "{name} {version}");
        }
    }

    #[test]
    fn a_lookup_of_a_password_or_in_prose_does_not_count() {
        assert!(looks_up(r#"{{- if not (lookup "v1" "PersistentVolumeClaim" $ns $name) }}"#));
        assert!(!looks_up(r#"{{ lookup "v1" "Secret" $ns $name }} a lookup table {{/* lookup x */}}"#));
    }
}
