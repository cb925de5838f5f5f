//! Reads one revision from Helm's storage. Only `values` reads its values, and nothing its objects' contents.

use std::collections::BTreeMap;
use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::kind::Kind;
use crate::name::is_namespace;
use crate::object::{ObjectId, RESOURCE_POLICY};
use crate::yaml;

/// Flux puts these on every object that it installs, to name the HelmRelease.
pub const NAME_LABEL: &str = "helm.toolkit.fluxcd.io/name";
pub const NAMESPACE_LABEL: &str = "helm.toolkit.fluxcd.io/namespace";

/// A Secret holds 1 MiB, which gzip can make a gigabyte of.
const LARGEST_REVISION_MIB: u64 = 32;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// None of these quotes the data, which holds the release's values.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("its data is not base64")]
    Base64,
    #[error("its data is damaged gzip")]
    Gzip,
    #[error("it unpacks to more than the limit of {LARGEST_REVISION_MIB} MiB")]
    TooLarge,
    #[error("its data is not a Helm release")]
    NotARelease,
    #[error("its manifest is not YAML")]
    Manifest,
}

/// One revision of a Helm release, as its Secret's labels describe it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Record {
    pub storage_namespace: String,
    pub release_name: String,
    pub secret: String,
    pub status: String,
    pub version: u64,
}

/// Whether a record with this status is of an action that is under way, or was cut off.
pub fn is_unfinished(status: &str) -> bool {
    status == "uninstalling" || status.starts_with("pending-")
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Revision {
    pub target_namespace: String,
    pub chart: ChartName,
    pub first_deployed: Option<Timestamp>,
    /// The HelmRelease that it was installed for. `None` if Flux did not install it.
    pub owner: Option<ObjectId>,
    /// Only where there is an owner.
    pub objects: Vec<Listed>,
}

/// An object, with its template where Helm's manifest could be read.
pub type Listed = (ObjectId, Option<Template>);

/// What Helm's manifest says of an object. An uninstall goes by this, and not by the live object.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Template {
    pub names_namespace: bool,
    pub is_kept: bool,
}

pub type Strings = BTreeMap<String, String>;

/// The HelmRelease that Flux's two labels name.
pub fn labelled_owner(labels: &Strings) -> Option<ObjectId> {
    let namespace = labels.get(NAMESPACE_LABEL).filter(|it| is_namespace(it))?;
    Some(ObjectId::release(namespace, labels.get(NAME_LABEL)?))
}

/// Takes a Secret's `release` key as a client gets it: base64 of JSON, which is usually gzipped.
pub fn decode(data: &[u8]) -> Result<Revision, Error> {
    let stored: Stored = serde_json::from_slice(&unpack(data)?).map_err(|_| Error::NotARelease)?;
    if !is_namespace(&stored.namespace) {
        return Err(Error::NotARelease);
    }

    let mut revision = Revision {
        chart: stored.chart.and_then(|chart| chart.metadata).unwrap_or_default(),
        first_deployed: stored.info.and_then(|info| info.first_deployed?.parse().ok()),
        target_namespace: stored.namespace,
        ..Revision::default()
    };
    if stored.manifest.contains(NAME_LABEL) {
        let documents = yaml::parse_all::<Document>(&stored.manifest);
        documents.map_err(|_| Error::Manifest)?.into_iter().for_each(|object| revision.add(object));
    }
    if revision.owner.is_none() {
        revision.objects.clear();
    }
    Ok(revision)
}

/// The values that it was installed with, if it has any. They may hold secrets.
pub fn values(data: &[u8]) -> Result<Option<Box<RawValue>>, Error> {
    #[derive(Deserialize)]
    struct Configured {
        config: Option<Box<RawValue>>,
    }
    let stored: Configured =
        serde_json::from_slice(&unpack(data)?).map_err(|_| Error::NotARelease)?;
    Ok(stored.config.filter(|values| values.get() != "{}"))
}

fn unpack(data: &[u8]) -> Result<Vec<u8>, Error> {
    let packed = BASE64_STANDARD.decode(data).map_err(|_| Error::Base64)?;
    if !packed.starts_with(&GZIP_MAGIC) {
        return Ok(packed);
    }
    let (limit, mut json) = (LARGEST_REVISION_MIB << 20, Vec::new());
    GzDecoder::new(&*packed).take(limit + 1).read_to_end(&mut json).map_err(|_| Error::Gzip)?;
    if json.len() as u64 > limit { Err(Error::TooLarge) } else { Ok(json) }
}

impl Revision {
    fn add(&mut self, Document { api_version, kind, metadata }: Document) {
        let Some(Metadata { name: Some(name), namespace, labels, annotations }) = metadata else {
            return;
        };
        let [labels, annotations] = [labels, annotations].map(|map| {
            Strings::from_iter(map.into_iter().flatten().filter_map(|(key, it)| Some((key, it?))))
        });
        self.owner = self.owner.take().or_else(|| labelled_owner(&labels));
        let namespace = namespace.filter(|namespace| is_namespace(namespace));
        let (names_namespace, is_kept) =
            (namespace.is_some(), annotations.contains_key(RESOURCE_POLICY));
        let namespace = namespace.unwrap_or(self.target_namespace.clone());
        let id = ObjectId::new(Kind::of_manifest(&api_version, &kind), namespace, name);
        self.objects.push((id, Some(Template { names_namespace, is_kept })));
    }
}

#[derive(Deserialize)]
struct Stored {
    namespace: String,
    #[serde(default)]
    manifest: String,
    info: Option<Info>,
    chart: Option<Chart>,
}

#[derive(Deserialize)]
struct Info {
    /// Helm writes "" for no time.
    first_deployed: Option<String>,
}

#[derive(Deserialize)]
struct Chart {
    metadata: Option<ChartName>,
}

/// It shows as Helm prints it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, derive_more::Display)]
#[serde(default)]
#[display("{name}-{version}")]
pub struct ChartName {
    pub name: String,
    pub version: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Document {
    api_version: String,
    kind: String,
    metadata: Option<Metadata>,
}

#[derive(Deserialize)]
struct Metadata {
    name: Option<String>,
    namespace: Option<String>,
    labels: Option<BTreeMap<String, Option<String>>>,
    annotations: Option<BTreeMap<String, Option<String>>>,
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use flate2::Compression;
    use flate2::write::GzEncoder;
    use serde_json::json;

    use super::*;

    fn gzip(json: &[u8]) -> Vec<u8> {
        let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
        gzip.write_all(json).unwrap();
        gzip.finish().unwrap()
    }

    fn decoded(bytes: &[u8]) -> Result<Revision, Error> {
        decode(BASE64_STANDARD.encode(bytes).as_bytes())
    }

    fn with_manifest(manifest: &str) -> Vec<u8> {
        let info = json!({"first_deployed": ""});
        let config = json!({"password": "hunter2"});
        json!({"namespace": "apps", "info": info, "config": config, "manifest": manifest})
            .to_string()
            .into_bytes()
    }

    #[test]
    fn a_revision_names_its_helmrelease_and_objects_and_nothing_of_their_contents() {
        let json = with_manifest(&format!(
            "---\n# Source: empty.yaml\n---\napiVersion: v1\nkind: Secret\nmetadata:\n  name: a\n  \
             labels: {{{NAME_LABEL}: db, {NAMESPACE_LABEL}: flux}}\nstringData: {{key: hunter2}}\n\
             ---\napiVersion: apps/v1\nkind: Deployment\nmetadata: {{name: b, namespace: other}}\n"
        ));
        let revision = decoded(&gzip(&json)).unwrap();
        assert_eq!(revision.owner, Some(ObjectId::release("flux", "db")));
        let objects = revision
            .objects
            .iter()
            .map(|(o, _)| [o.kind.group(), o.kind.name(), &o.namespace, &o.name]);
        assert_eq!(
            Vec::from_iter(objects),
            [["", "Secret", "apps", "a"], ["apps", "Deployment", "other", "b"]]
        );
        assert!(!format!("{revision:?}").contains("hunter2"));
        assert_eq!(decoded(&json).unwrap(), revision, "Helm also reads data that is not gzipped");
    }

    #[test]
    fn a_chart_that_only_mentions_fluxs_labels_was_not_installed_by_flux() {
        let json = with_manifest(&format!(
            "kind: Service\nmetadata: {{name: a}}\nspec:\n  selector: {{{NAME_LABEL}: db, {NAMESPACE_LABEL}: flux}}"
        ));
        assert_eq!(decoded(&json).unwrap().owner, None);
    }

    #[test]
    fn damaged_or_huge_data_is_refused_by_name() {
        assert_eq!(decode(b"!"), Err(Error::Base64));
        assert_eq!(decoded(&gzip(&with_manifest(""))[..20]), Err(Error::Gzip));
        assert_eq!(decoded(br#"{"namespace": "../x"}"#), Err(Error::NotARelease));
        assert_eq!(decoded(&with_manifest(&format!("[{NAME_LABEL}"))), Err(Error::Manifest));
        let huge = vec![b' '; (LARGEST_REVISION_MIB << 20) as usize + 1];
        assert_eq!(decoded(&gzip(&huge)), Err(Error::TooLarge));
    }
}
