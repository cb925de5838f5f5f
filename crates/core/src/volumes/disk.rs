//! Where volumes have their bytes, so that none is erased while another volume uses them.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde_json::json;

use k8s_openapi::api::core::v1::CSIPersistentVolumeSource;

use super::{Volume, marks};
use crate::prelude::*;

/// The drivers whose classes can name a folder after the claim. Two handles then differ only after
/// this many of their fields, which `#` separates.
const FOLDER_FIELDS: [(&str, usize); 4] = [
    ("nfs.csi.k8s.io", 3),
    ("smb.csi.k8s.io", 2),
    ("file.csi.azure.com", 3),
    ("blob.csi.azure.com", 3),
];

/// Those of all the cluster's volumes.
pub struct Disks(pub Vec<Disk>);

pub struct Disk {
    volume: String,
    /// The kind of storage, and then the handle or the path.
    place: PathBuf,
    /// Empty for any node.
    nodes: BTreeSet<String>,
}

impl Disks {
    pub fn disk_of(volume: &Volume) -> Option<Disk> {
        let spec = volume.spec.as_ref()?;
        let local = spec.host_path.as_ref().map(|it| &it.path);
        let local = local.or(spec.local.as_ref().map(|it| &it.path));
        let place = if let Some(path) = local {
            format!("node/{path}")
        } else if let Some(csi) = &spec.csi {
            format!("csi/{}/{}", csi.driver, folder_of(csi, volume))
        } else if let Some(nfs) = &spec.nfs {
            format!("nfs/{}/{}", nfs.server, nfs.path)
        } else {
            let spec = json!(spec);
            let handles = ["volumeID", "pdName", "diskURI", "volumePath", "shareName", "image"];
            spec.as_object()?.iter().find_map(|(kind, source)| {
                Some(format!("{kind}/{}", handles.iter().find_map(|it| source[it].as_str())?))
            })?
        };
        let required = spec.node_affinity.as_ref().and_then(|it| it.required.as_ref());
        let terms =
            required.iter().filter(|_| local.is_some()).flat_map(|it| &it.node_selector_terms);
        let tests =
            terms.flat_map(|it| it.match_expressions.iter().chain(&it.match_fields)).flatten();
        let names_nodes = |key: &str| ["kubernetes.io/hostname", "metadata.name"].contains(&key);
        let tests = tests.filter(|it| it.operator == "In" && names_nodes(&it.key));
        let nodes = tests.flat_map(|it| it.values.iter().flatten().cloned()).collect();
        Some(Disk { volume: volume.name().to_owned(), place: place.into(), nodes })
    }

    /// Another volume whose bytes would go with this one's: in the same place, or in a folder below.
    pub fn sharer_of(&self, volume: &Volume) -> Option<&str> {
        let own = Self::disk_of(volume)?;
        let is_hit = |other: &&Disk| {
            let is_elsewhere = !own.nodes.is_empty()
                && !other.nodes.is_empty()
                && own.nodes.is_disjoint(&other.nodes);
            other.volume != own.volume && other.place.starts_with(&own.place) && !is_elsewhere
        };
        self.0.iter().find(is_hit).map(|other| &*other.volume)
    }
}

fn folder_of(csi: &CSIPersistentVolumeSource, volume: &Volume) -> String {
    let handle = &csi.volume_handle;
    // An EFS handle is `FILESYSTEM::ACCESSPOINT`, and says nothing of the folder. That may be named
    // after the claim for which the volume was made.
    if let Some((file_system, _)) =
        handle.split_once("::").filter(|_| csi.driver == "efs.csi.aws.com")
    {
        let moved_from = marks::restored(volume).map(|record| record.from);
        let claim = moved_from.or(volume.claim_id().map(|id| id.to_string()));
        return claim.map_or(handle.clone(), |claim| format!("{file_system}/{claim}"));
    }
    match FOLDER_FIELDS.iter().find(|(driver, _)| *driver == csi.driver) {
        Some((_, fields)) => handle.split('#').take(*fields).join("/"),
        None => handle.clone(),
    }
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn a_disk_is_shared_by_its_handle_or_by_its_node_and_path() {
    let on = |node: &str, path: &str| {
        let test = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": [node]});
        json!({"local": {"path": path}, "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [test]}]}}})
    };
    let csi = |driver: &str, handle: &str| json!({"csi": {"driver": driver, "volumeHandle": handle}});
    let efs = |handle: &str, claim: &str| json!({"csi": csi("efs.csi.aws.com", handle)["csi"], "claimRef": {"namespace": "apps", "name": claim}});
    let nfs = |path: &str| json!({"nfs": {"server": "nas", "path": path}});
    let ebs = |id: &str| json!({"awsElasticBlockStore": {"volumeID": id}});
    for (own, other, is_shared) in [
        (csi("a", "1"), csi("a", "1"), true),
        (csi("a", "1"), csi("a", "10"), false),
        (csi("a", "1"), csi("b", "1"), false),
        (csi("nfs.csi.k8s.io", "nas#share#apps/db#pv-1#"), csi("nfs.csi.k8s.io", "nas#share#apps/db#pv-2#"), true),
        (csi("nfs.csi.k8s.io", "nas#share#pv-1##"), csi("nfs.csi.k8s.io", "nas#share#pv-2##"), false),
        (csi("file.csi.azure.com", "rg#account#db##pv-1#apps"), csi("file.csi.azure.com", "rg#account#db##pv-2#apps"), true),
        (efs("fs-1::ap-1", "db"), efs("fs-1::ap-2", "db"), true),
        (efs("fs-1::ap-1", "db"), efs("fs-1::ap-2", "web"), false),
        (on("a", "/data/db"), on("a", "/data/db/"), true),
        (on("a", "/data/db"), on("b", "/data/db"), false),
        (on("a", "/data/db"), json!({"hostPath": {"path": "/data//db"}}), true),
        (nfs("/db"), nfs("/db/wal"), true),
        (nfs("/db"), nfs("/"), false),
        (ebs("vol-1"), ebs("vol-1"), true),
        (ebs("vol-1"), ebs("vol-2"), false),
    ] {
        let volumes = [("own", &own), ("other", &other)].map(|(name, spec)| {
            serde_json::from_value(json!({"metadata": {"name": name}, "spec": spec})).unwrap()
        });
        let disks = Disks(volumes.iter().filter_map(Disks::disk_of).collect());
        assert_eq!(disks.sharer_of(&volumes[0]).is_some(), is_shared, "{own} and {other}");
    }
}
