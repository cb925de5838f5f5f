use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use helmfence_bed::{ControlPlane, HelmRelease, Method, Options, Process, Scratch, eventually};
use serde_json::{Value, json};

use crate::scene::*;

const TEMPLATE: &str = r#"
{{- range $kind := list "ConfigMap" "Secret" }}
---
apiVersion: v1
kind: {{ $kind }}
metadata:
  name: {{ $.Release.Name }}
  labels: {{ toJson $.Values.labels }}
data:
  password: {{ b64enc $.Values.password }}
{{- end }}
"#;

/// Installs with real Helm. With an owner, every object gets the labels that Flux would add.
async fn helm_install(scene: &Scene, helm: &str, name: &str, owner: Option<(&str, &str)>) {
    let chart = Scratch::create();
    fs::create_dir(chart.path().join("templates")).unwrap();
    chart.write("Chart.yaml", "{apiVersion: v2, name: shop, version: 1.2.3}");
    chart.write("templates/all.yaml", TEMPLATE);
    let labels = owner.map_or(json!({}), |(namespace, name)| flux_labels(namespace, name));
    chart.write("values.yaml", json!({"labels": labels}).to_string());
    let path = chart.path().to_str().unwrap();
    let args = ["upgrade", "--install", name, path, "-n", &scene.ns, "--set", "password=hunter2"];
    scene.admin.run(helmfence_bed::tool(helm), &args).await.ok();
}

fn flux_labels(namespace: &str, name: &str) -> Value {
    json!({"helm.toolkit.fluxcd.io/name": name, "helm.toolkit.fluxcd.io/namespace": namespace})
}

/// The orphans in the scene's namespace, of which there must be some.
async fn found(scene: &Scene) -> Value {
    let run = scene.run(&["orphans", "-o", "json"]).await;
    assert_eq!(run.code, 1, "{run}");
    run.json()["orphans"].take()
}

async fn orphan(scene: &Scene, manifest: HelmRelease) -> Value {
    let release = scene.install(manifest).await;
    scene.admin.merge_patch(&release, json!({"spec": {"suspend": true}})).await.ok();
    scene.delete(&release).await;
    release
}

#[tokio::test]
async fn of_the_releases_that_helm_installed_only_fluxs_unclaimed_ones_are_orphans() {
    let scene = Scene::new().await;
    let owner = |name| Some((scene.ns.as_str(), name));
    helm_install(&scene, "helm3", "old", owner("old")).await;
    helm_install(&scene, "helm", "new", owner("new")).await;
    helm_install(&scene, "helm", "by-hand", None).await;
    helm_install(&scene, "helm", "taken-back", owner("taken-back")).await;
    helm_install(&scene, "helm", "taken-back", None).await;

    let orphans = found(&scene).await;
    assert_eq!(column(&orphans, "releaseName"), ["new", "old"]);
    assert_eq!(column(&orphans, "chart"), ["shop-1.2.3"; 2]);
    assert!(!column(&orphans, "installedAt").contains(&"null"));
    let text = scene.run(&["orphans"]).await.to_string();
    assert_says(&text, &["1 ConfigMap, 1 Secret", "releaseName: old", "helm uninstall new"]);
    for secret in ["hunter2", &BASE64_STANDARD.encode("hunter2")] {
        assert!(!text.contains(secret) && !orphans.to_string().contains(secret));
    }

    scene.follow(&orphans[0], "remove it", "--keep-history").await;
    let adopter = HelmRelease::new(&scene.plane.namespace("flux").await, "adopter");
    let names = ["releaseName", "targetNamespace", "storageNamespace"];
    let adopter = names.iter().fold(adopter, |hr, key| hr.spec(key, orphans[1][key].clone()));
    scene.admin.create(&adopter.build()).await.ok();
    assert_says(&scene.run(&["orphans"]).await.ok().stderr, &["No orphan found"]);
}

#[tokio::test]
async fn a_hashed_name_stored_in_another_namespace_is_found_once_and_removed_without_helm() {
    let (scene, target) = (Scene::new().await, Scene::new().await);
    let aimed = |name: &str| scene.release(name).spec("targetNamespace", target.ns.as_str());
    let claimed = scene.install(aimed(&"a".repeat(60))).await;
    let lost = orphan(&scene, aimed(&"b".repeat(60))).await;

    let orphans = found(&scene).await;
    assert_eq!(column(&orphans, "releaseName"), [&lost["status"]["history"][0]["name"]]);
    assert_eq!(found(&target).await, orphans);
    assert!(!column(&orphans[0]["ways"], "command").concat().contains("helm uninstall"));

    scene.follow(&orphans[0], "remove it", "").await;
    assert!(!scene.flux.workloads_exist(&lost).await && !scene.flux.storage_exists(&lost).await);
    assert!(scene.flux.workloads_exist(&claimed).await);
    scene.run(&["orphans"]).await.ok();
}

#[tokio::test]
async fn workloads_that_lost_both_release_and_storage_are_found_and_what_helm_keeps_is_not() {
    let scene = Scene::new().await;
    let db = orphan(&scene, scene.release("db")).await;
    scene.admin.kubectl(&["delete", "secret", "-l", "owner=helm", "-n", &scene.ns]).await.ok();
    let labels = flux_labels(&scene.ns, "uninstalled");
    let annotations = json!({"helm.sh/resource-policy": "keep"});
    let kept = json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"namespace": scene.ns, "name": "kept", "labels": labels, "annotations": annotations},
    });
    let schema = json!({"openAPIV3Schema": {"type": "object"}});
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "widgets.example.com", "labels": labels},
        "spec": {
            "group": "example.com",
            "scope": "Cluster",
            "names": {"kind": "Widget", "plural": "widgets"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    });
    let role = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRole",
        "metadata": {"name": scene.ns, "labels": flux_labels(&scene.ns, "operator")},
    });
    scene.plane.apply_all(&[kept, crd, role]).await;

    let everywhere = scene.run(&["orphans", "-A", "-o", "json"]).await.json();
    let mut owners = column(&everywhere["orphans"], "helmRelease");
    owners.retain(|owner| owner.starts_with(&format!("{}/", scene.ns)));
    assert_eq!(owners, ["db", "operator"].map(|name| format!("{}/{name}", scene.ns)));
    let orphans = found(&scene).await;
    assert_eq!(column(&orphans, "storageNamespace"), ["null"]);
    scene.follow(&orphans[0], "remove it", "").await;
    assert!(!scene.flux.workloads_exist(&db).await);
}

#[tokio::test]
async fn removing_an_orphan_spares_an_object_that_another_release_has_taken_over() {
    let scene = Scene::new().await;
    helm_install(&scene, "helm", "shop", Some((&scene.ns, "shop"))).await;
    scene.install(scene.release("shop").spec("releaseName", "successor")).await;
    let take = ["annotate", "cm/shop", "--overwrite", "meta.helm.sh/release-name=successor"];
    scene.admin.kubectl(&[&take[..], &["-n", &scene.ns]].concat()).await.ok();

    let orphans = found(&scene).await;
    assert_eq!(orphans[0]["helmReleaseExists"], true);
    scene.follow(&orphans[0], "remove it", "").await;
    let left = ["get", "cm/shop", "secret/shop", "--ignore-not-found", "-oname", "-n", &scene.ns];
    assert_eq!(scene.admin.kubectl(&left).await.ok().stdout, "configmap/shop\n");
}

#[tokio::test]
async fn a_tenant_is_told_what_rbac_hid_and_nothing_is_called_an_orphan_for_being_hidden() {
    let (scene, elsewhere) = (Scene::new().await, Scene::new().await);
    let here = scene.ns.as_str();
    let managed = elsewhere.release("managed").spec("targetNamespace", here);
    elsewhere.install(managed.spec("storageNamespace", here)).await;
    let tenant = scene.plane.service_account(here, "tenant").await;
    scene.plane.grant_cluster_role_in(&tenant, "admin", here).await;

    let blind = scene.run_as(&tenant, &["orphans"]).await;
    assert!(blind.code == 1 && blind.stdout.is_empty(), "{blind}");
    let hidden = format!("HelmReleases in {} (forbidden by RBAC)", elsewhere.ns);
    assert_says(&blind.stderr, &["too much was hidden", &hidden]);

    orphan(&scene, scene.release("db")).await;
    let report = scene.run_as(&tenant, &["orphans", "-o", "json"]).await.json();
    assert_eq!(column(&report["orphans"], "releaseName"), ["db"]);
    assert_eq!(report["orphans"][0]["doubts"], json!(["claims-unseen"]));

    let viewer = scene.plane.service_account(here, "viewer").await;
    scene.plane.grant_cluster_role_in(&viewer, "view", here).await;
    let report = scene.run_as(&viewer, &["orphans", "-o", "json"]).await.json();
    assert_eq!(report["orphans"][0]["doubts"], json!(["storage-unseen", "claims-unseen"]));
}

#[tokio::test]
async fn damaged_storage_is_named_and_hides_no_other_orphan() {
    let scene = Scene::new().await;
    orphan(&scene, scene.release("broken")).await;
    orphan(&scene, scene.release("whole")).await;
    let damage = r#"{"stringData":{"release":"hunter2!"}}"#;
    let secret = "secret/sh.helm.release.v1.broken.v1";
    scene.admin.kubectl(&["patch", secret, "-n", &scene.ns, "-p", damage]).await.ok();

    assert_eq!(column(&found(&scene).await, "releaseName"), ["whole"]);
    assert_says(&scene.run(&["orphans"]).await.stderr, &["broken.v1 (its data is not base64)"]);
}

#[tokio::test]
async fn a_release_managed_from_another_cluster_is_doubted_until_that_cluster_is_asked() {
    let hub = Scene::new().await;
    let options = Options { controller_manager: false, audit_log: false, ..Options::default() };
    let spoke = Scene::on(&ControlPlane::start_with(options)).await;
    helm_install(&spoke, "helm", "db", Some((&hub.ns, "db"))).await;
    helm_install(&spoke, "helm", "lost", Some((&hub.ns, "lost"))).await;
    let remote = hub.release("db").kube_config("spoke").spec("storageNamespace", spoke.ns.as_str());
    hub.admin.create(&remote.build()).await.ok();

    let crd = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/helmreleases.helm.toolkit.fluxcd.io";
    spoke.admin.request(Method::DELETE, crd).await.ok();
    eventually("the spoke has no Flux", || async {
        found(&spoke).await[0]["doubts"] == json!(["no-flux-here"])
    })
    .await;
    assert_says(&spoke.run(&["status"]).await.ok().stderr, &["No HelmRelease"]);

    let scratch = Scratch::create();
    let renamed = fs::read_to_string(hub.admin.kubeconfig()).unwrap().replace("\"bed\"", "\"hub\"");
    let hub_config = scratch.write("hub", renamed.replace("\"admin\"", "\"hub-admin\""));
    let both = std::env::join_paths([spoke.admin.kubeconfig(), &hub_config]).unwrap();
    let mut command = spoke.command(&spoke.admin, &["orphans", "--managed-from=hub", "-ojson"]);
    let report = Process::run(command.env("KUBECONFIG", both), None).await.json();
    assert_eq!(column(&report["orphans"], "releaseName"), ["lost"]);
    assert_eq!(report["orphans"][0]["doubts"], json!([]));
}
