//! What Helm is to render for a release, and what came of that.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

use serde_json::{Value, json};

use super::hooks::{Hook, is_hook};
use super::resource::{Resource, items, text};
use super::tree::Index;
use super::values::{Values, merge};
use super::words;
use crate::flux::helmrelease::storage::{NAME_LABEL, NAMESPACE_LABEL};
use crate::kind::KUSTOMIZE_GROUP;
use crate::object::{CHART_MANAGER, ManagerEntry};
use crate::prelude::*;

/// How many charts may install each other. It also ends a cycle of them.
pub(super) const DEEPEST: usize = 8;

/// Everything that decides a release's objects. Two that are equal need no upgrade.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Install {
    pub(super) release: ObjectId,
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
    /// What it is rendered as an upgrade of. `None` for a first install.
    pub previous: Option<Rc<Install>>,
    /// It is rendered once more, to show which values the chart draws at random.
    is_second_draw: bool,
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
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Remote {
    /// The URL of an HTTP repository, or nothing.
    pub repository: String,
    /// A name there, or else an `oci://` reference.
    pub name: String,
    /// A version or a range, unless the reference has a tag or a digest.
    pub version: String,
    /// For an OCIRepository's range, which also takes tags that Helm does not see: its `semverFilter`,
    /// or an empty one.
    pub tag_filter: Option<String>,
    pub is_insecure: bool,
}

#[derive(Default)]
pub struct Contents {
    pub objects: BTreeMap<ObjectId, Resource>,
    pub hooks: Vec<Hook>,
    /// Its templates ask the cluster for something other than a password to reuse.
    pub looks_up: bool,
    /// Other values may give it a claim.
    pub has_claim_template: bool,
    /// It has a folder `crds`. Flux lists those CRDs in the inventory, which makes the release stateful.
    pub has_crd_files: bool,
    /// It would not render with what the release has installed, so `lookup` found nothing.
    pub is_without_lookups: bool,
    /// The Secret in which it then missed a key.
    pub incomplete_secret: Option<String>,
}

impl Contents {
    /// What is in the cluster afterwards.
    pub(super) fn lasting(&self) -> impl Iterator<Item = &Resource> + Clone {
        self.objects.values().chain(self.lasting_hooks())
    }

    pub(super) fn lasting_hooks(&self) -> impl Iterator<Item = &Resource> + Clone {
        self.hooks.iter().filter(|hook| hook.lasts()).map(|hook| &hook.resource)
    }
}

/// Why a chart could not be rendered.
#[derive(Clone, derive_more::Display)]
pub enum Unrendered {
    /// Other values may help.
    Template(String),
    Other(String),
}

/// What is known of the charts so far.
#[derive(Default)]
pub struct Charts {
    pub rendered: HashMap<Install, Result<Contents, Unrendered>>,
    /// The charts whose files have been searched, and whether they have a HelmRelease or a Kustomization.
    pub searched: HashMap<Chart, bool>,
}

/// One pass over the [`Charts`]. It collects those that it lacks, for the pass to return.
pub(super) struct ChartReader<'a> {
    pub known: &'a Charts,
    missing: RefCell<HashSet<Install>>,
}

impl<'a> ChartReader<'a> {
    pub fn of(known: &'a Charts) -> Self {
        Self { known, missing: RefCell::default() }
    }

    pub fn into_missing(self) -> HashSet<Install> {
        self.missing.into_inner()
    }

    /// `None` where it has yet to be rendered, or cannot be.
    pub fn contents(&self, install: Install) -> Option<&'a Contents> {
        self.ask(install)?.as_ref().ok()
    }

    /// The same, without asking for it.
    pub fn at_hand(&self, install: &Install) -> Option<&'a Contents> {
        self.known.rendered.get(install)?.as_ref().ok()
    }

    pub fn ask(&self, install: Install) -> Option<&'a Result<Contents, Unrendered>> {
        let found = self.known.rendered.get(&install);
        if found.is_none() {
            self.missing.borrow_mut().insert(install);
        }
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

    pub fn is_in_git(&self) -> bool {
        self.depth == 0
    }

    /// `resource` is one of this release's `contents`. `None` unless it is a release within the limit.
    pub fn child(self, resource: &'a Resource, contents: &'a Contents) -> Option<Self> {
        if resource.key.kind != Kind::HelmRelease || self.depth >= DEEPEST {
            return None;
        }
        let resource = self.with_its_folder(resource);
        Some(Self { resource, siblings: Some(contents), depth: self.depth + 1, ..self })
    }

    /// Both sides share a chart's contents, but each has its own files for a chart in Git.
    fn with_its_folder(&self, resource: &'a Resource) -> &'a Resource {
        let nested = self.side.tree.nested.get(&resource.key).map(|it| &it.resource);
        nested.filter(|it| it.body == resource.body).unwrap_or(resource)
    }

    fn find(&self, id: &ObjectId) -> Option<&'a Resource> {
        let sibling = self.siblings.and_then(|it| it.objects.get(id));
        sibling.map(|it| self.with_its_folder(it)).or_else(|| self.side.find(id))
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
            previous: None,
            is_second_draw: false,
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
            ("HelmRepository", Some(source)) => {
                let (url, name) = (text(&source["url"]), text(&spec["chart"]));
                return in_repository(
                    url,
                    name,
                    text(&spec["version"]),
                    source["insecure"] == true,
                );
            }
            ("OCIRepository" | "HelmRepository" | "HelmChart", _) => {
                format!("{id:#} is not in Git")
            }
            _ => format!("{id:#} is not mapped to a folder ({})", words::map_source(&id)),
        };
        let location = source.map(|it| [&it["url"], &it["ref"]]);
        Chart::OutOfReach { why, definition: json!([spec["chart"], spec["version"], location]) }
    }
}

/// A chart of a Helm repository, which may be an OCI registry.
pub fn in_repository(url: &str, name: &str, version: &str, is_insecure: bool) -> Chart {
    let url = url.trim_end_matches('/');
    let version = if version.is_empty() { "*" } else { version };
    let (repository, name, version) = match url.starts_with("oci://") {
        true => (String::new(), format!("{url}/{name}"), as_range(version)),
        false => (url.to_owned(), name.to_owned(), version.to_owned()),
    };
    remote(Remote { repository, name, version, tag_filter: None, is_insecure })
}

/// From an OCIRepository's spec.
fn in_registry(source: &Value) -> Chart {
    let url = text(&source["url"]).trim_end_matches('/');
    let plain = Remote { is_insecure: source["insecure"] == true, ..Remote::default() };
    let fields = ["digest", "semver", "semverFilter", "tag"].map(|it| text(&source["ref"][it]));
    remote(match fields {
        ["", "", _, ""] => Remote { name: format!("{url}:latest"), ..plain },
        ["", "", _, tag] => Remote { name: format!("{url}:{tag}"), ..plain },
        ["", range, filter, _] => Remote {
            name: url.to_owned(),
            version: as_range(range),
            tag_filter: Some(filter.to_owned()),
            ..plain
        },
        [digest, ..] => Remote { name: format!("{url}@{digest}"), ..plain },
    })
}

/// Flux reads `1.2` as a range, where Helm would ask a registry for that very tag.
fn as_range(version: &str) -> String {
    let numbers = Vec::from_iter(version.trim_start_matches('v').split('.'));
    let is_partial = numbers.len() < 3 && numbers.iter().all(|it| it.parse::<u64>().is_ok());
    if is_partial { format!("{version}.x") } else { version.to_owned() }
}

/// A chart's version, or a tag that stands for one.
pub fn parse_version(text: &str) -> Option<semver::Version> {
    text.trim_start_matches('v').replace('_', "+").parse().ok()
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
        self.name.contains("@sha") || self.exact_version().is_some()
    }

    pub(super) fn exact_version(&self) -> Option<semver::Version> {
        let last = self.name.rsplit('/').next().unwrap_or_default();
        parse_version(last.split_once(':').map_or(&self.version, |(_, tag)| tag))
    }
}

impl Install {
    /// As Flux applies it over `old`, which is as an upgrade unless nothing changes.
    pub(super) fn after(self, old: &Self) -> Self {
        if self == *old { self } else { Self { previous: Some(old.clone().into()), ..self } }
    }

    pub(super) fn second_draw(&self) -> Self {
        Self { is_second_draw: true, ..self.clone() }
    }

    /// A source of its values that was not read, and that may set any of them.
    pub(super) fn gap(&self) -> Option<&ObjectId> {
        self.values.as_ref().ok()?.gap()
    }

    /// Takes Helm's documents as helm-controller applies them.
    pub fn read(&self, documents: Vec<Value>, policy: &Policy) -> Result<Contents, String> {
        let listed = documents.into_iter().flat_map(crate::yaml::unlisted);
        let mut contents = Contents::default();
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
                match is_hook(&document) {
                    true => contents.hooks.push(Hook::new(it, &document)),
                    false => _ = contents.objects.insert(it.key.clone(), it),
                }
            }
        }
        Ok(contents)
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
            let remote = Remote { name: name.into(), version: version.into(), ..Remote::default() };
            assert_eq!(remote.is_exact(), expected, "{name} {version}");
        }
    }

    #[test]
    fn a_lookup_of_a_password_or_in_prose_does_not_count() {
        assert!(looks_up(r#"{{- if not (lookup "v1" "PersistentVolumeClaim" $ns $name) }}"#));
        assert!(!looks_up(r#"{{ lookup "v1" "Secret" $ns $name }} a lookup table {{/* lookup x */}}"#));
    }
}
