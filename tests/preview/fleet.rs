//! A generated repository, and random changes to it.

use std::collections::BTreeMap;

use helmfence_harness::{HelmRelease, helm_repository, volume_claim};
use serde_json::{Value, json};

use crate::preview::fixture::{Checkout, kustomization, text};
use crate::preview::shapes::{self, Shape};

pub const ROOT: &str = "cluster";
const NO_PRUNE: &str = "kustomize.toolkit.fluxcd.io/prune";

pub type Dice = fastrand::Rng;

#[derive(Clone)]
pub struct Fleet {
    pub ns: String,
    pub folders: BTreeMap<String, Vec<Value>>,
    /// Those of a chart in Git.
    pub files: BTreeMap<String, String>,
}

impl Fleet {
    /// Only the root, which applies its own definition.
    pub fn new(ns: &str) -> Self {
        let mut fleet = Self { ns: ns.into(), folders: BTreeMap::new(), files: BTreeMap::new() };
        fleet.add(ROOT, fleet.kustomization(ROOT));
        fleet
    }

    /// Three Kustomizations, four releases, a claim, and a namespace that a release may install into.
    pub fn generate(ns: &str, dice: &mut Dice) -> Self {
        let (mut fleet, extra) = (Self::new(ns), format!("{ns}-extra"));
        fleet.add(
            ROOT,
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": extra}}),
        );
        for name in ["a", "b", "c"] {
            let mut child = fleet.kustomization(name);
            child["spec"]["prune"] = (dice.u8(..6) > 0).into();
            match dice.u8(..10) {
                0 => child["spec"]["deletionPolicy"] = "Orphan".into(),
                1 => child["spec"]["deletionPolicy"] = "Delete".into(),
                2 => child["spec"]["suspend"] = true.into(),
                3 => child["metadata"]["annotations"][NO_PRUNE] = "disabled".into(),
                _ => {}
            }
            fleet.add(&fleet.any_folder(dice), child);
            fleet.folders.insert(name.into(), Vec::new());
        }
        for name in ["db", "web", "queue", "cache"] {
            let (release, inputs) = Shape::random(dice).release(&mut fleet, name);
            inputs.into_iter().for_each(|it| fleet.add(ROOT, it));
            let release = match dice.u8(..8) {
                0 => release.suspend(true),
                1 => release.annotation(NO_PRUNE, "disabled"),
                2 | 3 if !release.clone().build().to_string().contains("Kustomization") => {
                    release.spec("targetNamespace", &*extra)
                }
                _ => release,
            };
            fleet.add(&fleet.any_folder(dice), release.build());
        }
        let mut claim = volume_claim("files");
        claim["metadata"]["namespace"] = ns.into();
        fleet.add(&fleet.any_folder(dice), claim);
        fleet
    }

    pub fn kustomization(&self, name: &str) -> Value {
        let mut object = kustomization(name, json!({"sourceRef": {"name": "git"}}));
        object["metadata"]["namespace"] = self.ns.as_str().into();
        object
    }

    pub fn add(&mut self, folder: &str, object: Value) {
        self.folders.entry(folder.into()).or_default().push(object);
    }

    /// Nothing is installed under a suspension, so a cluster starts from this.
    pub fn resumed(&self) -> Self {
        let mut resumed = self.clone();
        let specs = resumed
            .folders
            .values_mut()
            .flatten()
            .filter_map(|it| it.get_mut("spec")?.as_object_mut());
        specs.for_each(|spec| _ = spec.remove("suspend"));
        resumed
    }

    /// Each with its path.
    pub fn all_files(&self) -> Vec<(String, String)> {
        let file = |(folder, objects): (&String, &Vec<Value>)| {
            let documents = objects.iter().map(|object| format!("---\n{object}\n"));
            (format!("{folder}/objects.yaml"), documents.collect())
        };
        self.folders.iter().map(file).chain(self.files.clone()).collect()
    }

    pub fn objects_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        self.folders.values_mut().flatten()
    }

    pub fn write(&self, checkout: &Checkout, side: &str) {
        for (path, text) in self.all_files() {
            checkout.write(&format!("{side}/{path}"), text);
        }
        // The cluster has one for all tests, which no fleet may prune.
        checkout.put(&format!("{side}/{ROOT}/charts.yaml"), &[helm_repository()]);
    }

    /// Makes one edit, and says what it was. `None` if there is nothing left to make it to.
    pub fn edit(&mut self, dice: &mut Dice) -> Option<String> {
        if dice.bool() { shapes::edit(self, dice) } else { self.edit_any_object(dice) }
    }

    fn edit_any_object(&mut self, dice: &mut Dice) -> Option<String> {
        let kind = dice.choice([
            "HelmRelease",
            "Kustomization",
            "HelmRelease",
            "Kustomization",
            "HelmRelease",
            "",
        ])?;
        let is_wanted = |it: &Value| match kind {
            "" => ["Namespace", "PersistentVolumeClaim"].contains(&text(&it["kind"])),
            _ => it["kind"] == kind && it["metadata"]["name"] != ROOT,
        };
        let places = self.folders.iter().flat_map(|(folder, objects)| {
            let wanted = objects.iter().enumerate().filter(|(_, it)| is_wanted(it));
            wanted.map(move |(index, _)| (folder.clone(), index))
        });
        let (mut folder, index) = dice.choice(Vec::from_iter(places))?;
        let mut object = self.folders.get_mut(&folder)?.remove(index);
        let (name, path) =
            (text(&object["metadata"]["name"]).to_owned(), object["spec"]["path"].clone());
        let path = text(&path).trim_start_matches("./");
        let edits: &[&str] = match kind {
            "HelmRelease" => &[
                "remove",
                "remove",
                "move",
                "rename",
                "copy name",
                "releaseName",
                "chart",
                "storage",
                "values",
                "second claim",
                "no claim",
            ],
            "Kustomization" => {
                &["remove", "remove", "remove folder", "rename", "lift", "prune", "path"]
            }
            // Under force, a Kustomization hangs if its renamed twin creates the claim anew first.
            _ if object["kind"] == "Namespace" || folder != ROOT => &["remove"],
            _ => &["remove", "shrink", "shrink"],
        };
        let edit = *dice.choice(edits)?;
        match edit {
            "remove" => object = Value::Null,
            "remove folder" => (object, _) = (Value::Null, self.folders.remove(path)),
            "move" => folder = self.any_folder(dice),
            "lift" => folder = ROOT.into(),
            "rename" if kind == "HelmRelease" => {
                let new = format!("{name}-new");
                object = HelmRelease::new(&self.ns, &new).claim(&new).build();
            }
            "rename" | "copy name" => object["metadata"]["name"] = format!("{name}-new").into(),
            "releaseName" => object["spec"]["releaseName"] = format!("{name}-other").into(),
            "chart" => {
                object["spec"]["chart"] = HelmRelease::new("", "").chart("other", "1.0.0").build()
                    ["spec"]["chart"]
                    .take();
            }
            "second claim" => {
                object["spec"]["values"]["persistence"]["more"] = json!({"size": "1Gi"})
            }
            "no claim" => object["spec"]["values"] = json!({"class": "none"}),
            "shrink" => {
                object["metadata"]["annotations"]["kustomize.toolkit.fluxcd.io/force"] =
                    "enabled".into();
                object["spec"]["resources"]["requests"]["storage"] = "1Mi".into();
            }
            "storage" => object["spec"]["storageNamespace"] = format!("{}-storage", self.ns).into(),
            "values" => object["spec"]["values"]["note"] = "changed".into(),
            "prune" => object["spec"]["prune"] = (object["spec"]["prune"] != true).into(),
            _ => {
                let objects = std::mem::take(self.folders.get_mut(path)?);
                self.folders.insert(format!("{path}-moved"), objects);
                object["spec"]["path"] = format!("./{path}-moved").into();
            }
        }
        self.folders.entry(folder).or_default().extend(Some(object).filter(|it| !it.is_null()));
        Some(format!("{edit} {name}"))
    }

    fn any_folder(&self, dice: &mut Dice) -> String {
        let applied = self.folders.keys().filter(|it| !it.ends_with(shapes::INNER));
        dice.choice(Vec::from_iter(applied)).unwrap().clone()
    }
}
