//! The ways in which a generated release has its data, and the changes that are particular to each.

use helmfence_harness::{HelmRelease, helm_repository, volume_claim};
use serde_json::{Value, json};
use strum::VariantArray;

use crate::preview::fixture::{config_map, text};
use crate::preview::fleet::{Dice, Fleet};

/// Ends the name of a folder that a chart's Kustomization applies.
pub const INNER: &str = "-inner";
/// A Secret that the cluster has, and Git does not.
pub const OUTSIDE: &str = "outside";
const SHAPE: &str = "example.com/shape";
const WITH_CLAIM: &str = "{class: none, persistence: {config: {size: 1Gi}}}";

#[derive(Clone, Copy, Debug, VariantArray)]
pub enum Shape {
    Stateless,
    Claim,
    Notes,
    StatefulSet,
    Vault,
    OnlyAtInstall,
    Hook,
    ValuesInSecret,
    ValuesOutsideGit,
    Locked,
    ParentOfRelease,
    ParentOfKustomization,
}

impl Shape {
    pub fn random(dice: &mut Dice) -> Self {
        // A StatefulSet has the most edits.
        dice.choice([Self::VARIANTS, &[Self::StatefulSet; 2]].concat()).unwrap()
    }

    /// With the objects that it reads. It adds its other files to the fleet.
    pub fn release(self, fleet: &mut Fleet, name: &str) -> (HelmRelease, Vec<Value>) {
        let ns = fleet.ns.clone();
        let plain = HelmRelease::new(&ns, name).spec("releaseName", name).without_waiting();
        let plain = plain.annotation(SHAPE, &format!("{self:?}"));
        let notes = plain.clone().chart("notes", "1.0.0");
        let vault = |values| plain.clone().chart("vault", "1.0.0").values(values);
        let with_claim: Value = helmfence_core::yaml::parse(WITH_CLAIM).unwrap().unwrap();
        let from = |name: &str| json!([{"kind": "Secret", "name": name}]);
        let (values_name, mut inputs) = (format!("{name}-values"), Vec::new());
        let release = match self {
            Self::Stateless => plain,
            Self::Claim => plain.claim(name),
            Self::Notes => notes.values(with_claim),
            Self::StatefulSet => plain.object(stateful_set(name)),
            Self::Vault => vault(json!({})),
            Self::OnlyAtInstall => vault(json!({"onlyAtInstall": true})),
            Self::Hook => vault(json!({"hook": "pre-install,pre-upgrade"})),
            Self::ValuesInSecret => {
                inputs.push(values_secret(&ns, &values_name));
                notes.spec("valuesFrom", from(&values_name))
            }
            Self::ValuesOutsideGit => notes.spec("valuesFrom", from(OUTSIDE)),
            Self::Locked => {
                let chart = json!({"apiVersion": "v2", "name": name, "version": "1.0.0", "dependencies": needing("*")});
                fleet.files.insert(format!("charts/{name}/Chart.yaml"), chart.to_string());
                lock(fleet, name, "1.0.0");
                let source = json!({"kind": "GitRepository", "name": "git"});
                let spec = json!({"chart": format!("charts/{name}"), "reconcileStrategy": "Revision", "sourceRef": source});
                plain.spec("chart", json!({"spec": spec})).values(json!({"notes": with_claim}))
            }
            Self::ParentOfRelease => {
                inputs.push(config_map(&ns, &values_name, json!({"values.yaml": WITH_CLAIM})));
                plain.chart("stack", "1.0.0")
            }
            Self::ParentOfKustomization => {
                let inner = format!("{name}{INNER}");
                fleet.add(&inner, HelmRelease::new(&ns, &inner).claim(&inner).build());
                plain.object(fleet.kustomization(&inner))
            }
        };
        (release, inputs)
    }
}

/// Gives a release a claim.
pub fn values_secret(namespace: &str, name: &str) -> Value {
    let metadata = json!({"namespace": namespace, "name": name});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"values.yaml": WITH_CLAIM}})
}

fn stateful_set(name: &str) -> Value {
    let labels = json!({"app": name});
    let container = json!({"name": "app", "image": "app", "volumeMounts": [{"name": "data", "mountPath": "/data"}]});
    let spec = json!({
        "replicas": 2,
        "podManagementPolicy": "Parallel",
        "persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"},
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}},
        "volumeClaimTemplates": [volume_claim("data")],
    });
    json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": name}, "spec": spec})
}

fn needing(version: &str) -> Value {
    json!([{"name": "notes", "version": version, "repository": helm_repository()["spec"]["url"]}])
}

fn lock(fleet: &mut Fleet, name: &str, version: &str) {
    let lock = json!({"dependencies": needing(version)});
    fleet.files.insert(format!("charts/{name}/Chart.lock"), lock.to_string());
}

/// Makes an edit that is particular to one release's shape, and says what it was.
pub fn edit(fleet: &mut Fleet, dice: &mut Dice) -> Option<String> {
    let shaped = fleet.objects_mut().filter(|it| it["metadata"]["annotations"][SHAPE].is_string());
    let release = dice.choice(Vec::from_iter(shaped))?;
    // A second edit might not find what it expects.
    let shape = release["metadata"]["annotations"].as_object_mut()?.remove(SHAPE)?;
    let shape = Shape::VARIANTS.iter().find(|it| format!("{it:?}") == shape)?;
    let name = text(&release["metadata"]["name"]).to_owned();
    let edit = *dice.choice(match shape {
        Shape::Stateless | Shape::Claim => &["values"][..],
        Shape::Notes => &["version 2", "version 2", "values"],
        Shape::StatefulSet => &["no replicas", "ordinals", "subPath", "more replicas"],
        Shape::Vault => &["version 1.1", "existingSecret"],
        Shape::OnlyAtInstall | Shape::Hook => &["version 1.1"],
        Shape::ValuesInSecret => &["version 2", "other values", "no reference"],
        Shape::ValuesOutsideGit => &["no reference"],
        Shape::Locked => &["lock"],
        Shape::ParentOfRelease => &["other values"],
        Shape::ParentOfKustomization => &["inner claim", "inner claim", "no Kustomization"],
    })?;
    let spec = &mut release["spec"];
    let is_as_generated = ["notes", "vault"].contains(&text(&spec["chart"]["spec"]["chart"]));
    let set = spec.pointer_mut("/values/objects/0/spec");
    match edit {
        "no replicas" => _ = set?.as_object_mut()?.remove("replicas"),
        "more replicas" => set?["replicas"] = 3.into(),
        "ordinals" => json_patch::merge(
            set?,
            &json!({"ordinals": {"start": 1}, "persistentVolumeClaimRetentionPolicy": {"whenScaled": "Retain"}}),
        ),
        "subPath" => {
            set?["template"]["spec"]["containers"][0]["volumeMounts"][0]["subPath"] = "x".into()
        }
        "version 2" if is_as_generated => spec["chart"]["spec"]["version"] = "2.0.0".into(),
        "version 1.1" if is_as_generated => spec["chart"]["spec"]["version"] = "1.1".into(),
        "existingSecret" => spec["values"]["existingSecret"] = OUTSIDE.into(),
        "no reference" => _ = spec.as_object_mut()?.remove("valuesFrom"),
        "no Kustomization" => spec["values"] = json!({}),
        "lock" => lock(fleet, &name, "2.0.0"),
        "other values" => {
            let input = fleet
                .objects_mut()
                .find(|it| it["metadata"]["name"] == format!("{name}-values"))?;
            let field = if input["kind"] == "Secret" { "stringData" } else { "data" };
            input[field]["values.yaml"] = "{class: none}".into();
        }
        "inner claim" => {
            let inner = fleet.folders.get_mut(&format!("{name}{INNER}"))?.first_mut()?;
            inner["spec"]["values"] = json!({});
        }
        _ => spec["values"]["note"] = "changed".into(),
    }
    Some(format!("{edit} {name}"))
}
