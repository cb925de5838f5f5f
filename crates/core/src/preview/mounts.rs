//! Which folder of which claim a workload's containers see.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::resource::{Resource, items, text};
use super::stateful_sets;
use crate::prelude::*;

struct Mount<'a> {
    container: &'a str,
    path: &'a Path,
    folder: Folder,
}

#[derive(Clone)]
struct Folder {
    /// One for each replica of a StatefulSet, and none for another kind of volume.
    claims: Vec<ObjectId>,
    sub_path: PathBuf,
}

impl Folder {
    fn shares_claim_with(&self, other: &Self) -> bool {
        self.claims.iter().any(|claim| other.claims.contains(claim))
    }

    fn is_same_as(&self, other: &Self) -> bool {
        self.shares_claim_with(other) && self.sub_path == other.sub_path
    }
}

/// What is kept of the spec of a Deployment or a DaemonSet.
pub fn trimmed(spec: &Value) -> Value {
    let pod = &spec["template"]["spec"];
    let containers = items(&pod["containers"]).iter().map(|container| {
        json!({"name": container["name"], "image": container["image"], "volumeMounts": container["volumeMounts"]})
    });
    let containers = Vec::from_iter(containers);
    json!({"template": {"spec": {"containers": containers, "volumes": pod["volumes"]}}})
}

pub fn containers(workload: &Resource) -> &[Value] {
    items(&workload.body["template"]["spec"]["containers"])
}

/// The claims that a workload's pods name. They may come from anywhere.
pub fn named_claims(workload: &Resource) -> Vec<ObjectId> {
    volumes(workload).iter().filter_map(|volume| claim_of(workload, volume)).collect()
}

/// How an update takes the pods away from their files.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detachment {
    OtherFolder,
    OtherVolume,
}

/// The claims whose files the pods no longer find where they look for them.
pub fn detached(old: &Resource, new: &Resource) -> Option<(Detachment, Vec<ObjectId>)> {
    let (before, after) = (mounts(old), mounts(new));
    let lost = before.iter().filter(|mount| is_lost(mount, &before, &after));
    let claims = Vec::from_iter(lost.flat_map(|it| it.folder.claims.clone()).unique());
    let is_still_mounted =
        after.iter().any(|it| it.folder.claims.iter().any(|c| claims.contains(c)));
    match (claims.is_empty(), is_still_mounted) {
        (true, _) => None,
        (false, true) => Some((Detachment::OtherFolder, claims)),
        (false, false) => Some((Detachment::OtherVolume, claims)),
    }
}

fn is_lost(old: &Mount, before: &[Mount], after: &[Mount]) -> bool {
    let is_kept_by = |new: &Mount| new.folder.is_same_as(&old.folder);
    if old.folder.claims.is_empty() || is_found(old, after) {
        return false;
    }
    // A sidecar that goes on seeing the files does not help the container that has lost them.
    let mut in_its_container = after.iter().filter(|new| new.container == old.container);
    if in_its_container.clone().any(|new| new.path == old.path) {
        return !in_its_container.any(is_kept_by);
    }
    // A mount that is merely dropped loses nothing. One that something else replaces does.
    let is_replacement = |new: &Mount| {
        let is_new_claim = !new.folder.claims.is_empty()
            && !before.iter().any(|it| it.folder.shares_claim_with(&new.folder));
        let is_new_folder = new.folder.shares_claim_with(&old.folder)
            && !is_found(new, before)
            && !before.iter().any(|it| it.folder.is_same_as(&new.folder));
        is_new_claim || is_new_folder
    };
    !after.iter().any(is_kept_by) && after.iter().any(is_replacement)
}

/// Whether the other mounts have the same folder at this one's path, perhaps through a parent.
fn is_found(mount: &Mount, others: &[Mount]) -> bool {
    let covering = others.iter().filter(|it| it.container == mount.container).filter_map(|other| {
        let rest = mount.path.strip_prefix(other.path).ok()?;
        Some((
            other.path,
            Folder { sub_path: other.folder.sub_path.join(rest), ..other.folder.clone() },
        ))
    });
    covering.max_by_key(|(path, _)| *path).is_some_and(|(_, it)| it.is_same_as(&mount.folder))
}

fn mounts(workload: &Resource) -> Vec<Mount<'_>> {
    let mut all = Vec::new();
    for container in containers(workload) {
        for mount in items(&container["volumeMounts"]).iter().filter(|it| it["readOnly"] != true) {
            let name = text(&mount["name"]);
            // A claim template wins over a volume of the same name.
            let mut claims = stateful_sets::claims_of_template(workload, name);
            if claims.is_empty() {
                let volume = volumes(workload).iter().find(|it| it["name"] == name);
                claims.extend(volume.and_then(|volume| claim_of(workload, volume)));
            }
            let sub_path = [text(&mount["subPath"]), text(&mount["subPathExpr"])].concat();
            let sub_path = sub_path.split('/').filter(|it| !["", "."].contains(it)).collect();
            all.push(Mount {
                container: text(&container["name"]),
                path: Path::new(text(&mount["mountPath"])),
                folder: Folder { claims, sub_path },
            });
        }
    }
    all
}

fn volumes(workload: &Resource) -> &[Value] {
    items(&workload.body["template"]["spec"]["volumes"])
}

fn claim_of(workload: &Resource, volume: &Value) -> Option<ObjectId> {
    let name = volume["persistentVolumeClaim"]["claimName"].as_str()?;
    Some(workload.key.beside(Kind::VolumeClaim, &workload.key.namespace, name))
}
