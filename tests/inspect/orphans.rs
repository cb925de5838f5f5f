use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use helmfence_harness::{ControlPlane, HelmRelease, Method, Options, Process, Scratch, eventually};
use serde_json::{Value, json};

use crate::inspect::fixture::*;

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
async fn helm_install(fixture: &Fixture, helm: &str, name: &str, owner: Option<(&str, &str)>) {
    let chart = Scratch::create();
    fs::create_dir(chart.path().join("templates")).unwrap();
    chart.write("Chart.yaml", "{apiVersion: v2, name: shop, version: 1.2.3}");
    chart.write("templates/all.yaml", TEMPLATE);
    let labels = owner.map_or(json!({}), |(namespace, name)| flux_labels(namespace, name));
    chart.write("values.yaml", json!({"labels": labels}).to_string());
    let path = chart.path().to_str().unwrap();
    let args = ["upgrade", "--install", name, path, "-n", &fixture.ns, "--set", "password=hunter2"];
    fixture.admin.run(helmfence_harness::tool(helm), &args).await.ok();
}

fn flux_labels(namespace: &str, name: &str) -> Value {
    json!({"helm.toolkit.fluxcd.io/name": name, "helm.toolkit.fluxcd.io/namespace": namespace})
}

/// The orphans in the fixture's namespace, of which there must be some.
async fn found(fixture: &Fixture) -> Value {
    let run = fixture.run(&["orphans", "-o", "json"]).await;
    assert_eq!(run.code, 1, "{run}");
    run.json()["orphans"].take()
}

async fn orphan(fixture: &Fixture, manifest: HelmRelease) -> Value {
    let release = fixture.install(manifest).await;
    fixture.admin.merge_patch(&release, json!({"spec": {"suspend": true}})).await.ok();
    fixture.delete(&release).await;
    release
}

#[tokio::test]
async fn of_the_releases_that_helm_installed_only_fluxs_unclaimed_ones_are_orphans() {
    let fixture = Fixture::new().await;
    let owner = |name| Some((fixture.ns.as_str(), name));
    helm_install(&fixture, "helm3", "old", owner("old")).await;
    helm_install(&fixture, "helm", "new", owner("new")).await;
    helm_install(&fixture, "helm", "by-hand", None).await;
    helm_install(&fixture, "helm", "taken-back", owner("taken-back")).await;
    helm_install(&fixture, "helm", "taken-back", None).await;

    let orphans = found(&fixture).await;
    assert_eq!(column(&orphans, "releaseName"), ["new", "old"]);
    assert_eq!(column(&orphans, "chart"), ["shop-1.2.3"; 2]);
    assert!(!column(&orphans, "installedAt").contains(&"null"));
    let text = fixture.run(&["orphans"]).await.to_string();
    assert_says(&text, &["1 ConfigMap, 1 Secret", "releaseName: old", "helm uninstall new"]);
    for secret in ["hunter2", &BASE64_STANDARD.encode("hunter2")] {
        assert!(!text.contains(secret) && !orphans.to_string().contains(secret));
    }

    fixture.follow(&orphans[0], "remove it", "--keep-history").await;
    let adopter = HelmRelease::new(&fixture.plane.namespace("flux").await, "adopter");
    let names = ["releaseName", "targetNamespace", "storageNamespace"];
    let adopter = names.iter().fold(adopter, |hr, key| hr.spec(key, orphans[1][key].clone()));
    fixture.admin.create(&adopter.build()).await.ok();
    assert_says(&fixture.run(&["orphans"]).await.ok().stderr, &["No orphan found"]);
}

#[tokio::test]
async fn a_hashed_name_stored_in_another_namespace_is_found_once_and_removed_without_helm() {
    let (fixture, target) = (Fixture::new().await, Fixture::new().await);
    let aimed = |name: &str| fixture.release(name).spec("targetNamespace", target.ns.as_str());
    let claimed = fixture.install(aimed(&"a".repeat(60))).await;
    let lost = orphan(&fixture, aimed(&"b".repeat(60))).await;

    let orphans = found(&fixture).await;
    assert_eq!(column(&orphans, "releaseName"), [&lost["status"]["history"][0]["name"]]);
    assert_eq!(found(&target).await, orphans);
    assert!(!column(&orphans[0]["ways"], "command").concat().contains("helm uninstall"));

    fixture.follow(&orphans[0], "remove it", "").await;
    assert!(
        !fixture.flux.workloads_exist(&lost).await && !fixture.flux.storage_exists(&lost).await
    );
    assert!(fixture.flux.workloads_exist(&claimed).await);
    fixture.run(&["orphans"]).await.ok();
}

#[tokio::test]
async fn workloads_that_lost_both_release_and_storage_are_found_and_what_helm_keeps_is_not() {
    let fixture = Fixture::new().await;
    let db = orphan(&fixture, fixture.release("db")).await;
    fixture.admin.kubectl(&["delete", "secret", "-l", "owner=helm", "-n", &fixture.ns]).await.ok();
    let labels = flux_labels(&fixture.ns, "uninstalled");
    let annotations = json!({"helm.sh/resource-policy": "keep"});
    let kept = json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"namespace": fixture.ns, "name": "kept", "labels": labels, "annotations": annotations},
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
        "metadata": {"name": fixture.ns, "labels": flux_labels(&fixture.ns, "operator")},
    });
    fixture.plane.apply_all(&[kept, crd, role]).await;

    let everywhere = fixture.run(&["orphans", "-A", "-o", "json"]).await.json();
    let mut owners = column(&everywhere["orphans"], "helmRelease");
    owners.retain(|owner| owner.starts_with(&format!("{}/", fixture.ns)));
    assert_eq!(owners, ["db", "operator"].map(|name| format!("{}/{name}", fixture.ns)));
    let orphans = found(&fixture).await;
    assert_eq!(column(&orphans, "storageNamespace"), ["null"]);
    fixture.follow(&orphans[0], "remove it", "").await;
    assert!(!fixture.flux.workloads_exist(&db).await);
}

#[tokio::test]
async fn removing_an_orphan_spares_an_object_that_another_release_has_taken_over() {
    let fixture = Fixture::new().await;
    helm_install(&fixture, "helm", "shop", Some((&fixture.ns, "shop"))).await;
    fixture.install(fixture.release("shop").spec("releaseName", "successor")).await;
    let take = ["annotate", "cm/shop", "--overwrite", "meta.helm.sh/release-name=successor"];
    fixture.admin.kubectl(&[&take[..], &["-n", &fixture.ns]].concat()).await.ok();

    let orphans = found(&fixture).await;
    assert_eq!(orphans[0]["helmReleaseExists"], true);
    fixture.follow(&orphans[0], "remove it", "").await;
    let left = ["get", "cm/shop", "secret/shop", "--ignore-not-found", "-oname", "-n", &fixture.ns];
    assert_eq!(fixture.admin.kubectl(&left).await.ok().stdout, "configmap/shop\n");
}

#[tokio::test]
async fn a_tenant_is_told_what_rbac_hid_and_nothing_is_called_an_orphan_for_being_hidden() {
    let (fixture, elsewhere) = (Fixture::new().await, Fixture::new().await);
    let here = fixture.ns.as_str();
    let managed = elsewhere.release("managed").spec("targetNamespace", here);
    elsewhere.install(managed.spec("storageNamespace", here)).await;
    let tenant = fixture.plane.service_account(here, "tenant").await;
    fixture.plane.grant_cluster_role_in(&tenant, "admin", here).await;

    let blind = fixture.run_as(&tenant, &["orphans", "--profile=flux"]).await;
    assert!(blind.code == 1 && blind.stdout.is_empty(), "{blind}");
    let hidden = format!("HelmReleases in {} (forbidden by RBAC)", elsewhere.ns);
    assert_says(&blind.stderr, &["too much was hidden", &hidden]);

    orphan(&fixture, fixture.release("db")).await;
    let report = fixture.run_as(&tenant, &["orphans", "--profile=flux", "-o", "json"]).await.json();
    assert_eq!(column(&report["orphans"], "releaseName"), ["db"]);
    assert_eq!(report["orphans"][0]["doubts"], json!(["claims-unseen"]));

    let viewer = fixture.plane.service_account(here, "viewer").await;
    fixture.plane.grant_cluster_role_in(&viewer, "view", here).await;
    let report = fixture.run_as(&viewer, &["orphans", "--profile=flux", "-o", "json"]).await.json();
    assert_eq!(report["orphans"][0]["doubts"], json!(["storage-unseen", "claims-unseen"]));
}

#[tokio::test]
async fn damaged_storage_is_named_and_hides_no_other_orphan() {
    let fixture = Fixture::new().await;
    orphan(&fixture, fixture.release("broken")).await;
    orphan(&fixture, fixture.release("whole")).await;
    let damage = r#"{"stringData":{"release":"hunter2!"}}"#;
    let secret = "secret/sh.helm.release.v1.broken.v1";
    fixture.admin.kubectl(&["patch", secret, "-n", &fixture.ns, "-p", damage]).await.ok();

    assert_eq!(column(&found(&fixture).await, "releaseName"), ["whole"]);
    assert_says(&fixture.run(&["orphans"]).await.stderr, &["broken.v1 (its data is not base64)"]);
}

#[tokio::test]
async fn a_release_managed_from_another_cluster_is_doubted_until_that_cluster_is_asked() {
    let hub = Fixture::new().await;
    let options = Options { controller_manager: false, audit_log: false, ..Options::default() };
    let spoke = Fixture::on(&ControlPlane::start_with(options)).await;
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
    let renamed =
        fs::read_to_string(hub.admin.kubeconfig()).unwrap().replace("\"harness\"", "\"hub\"");
    let hub_config = scratch.write("hub", renamed.replace("\"admin\"", "\"hub-admin\""));
    let both = std::env::join_paths([spoke.admin.kubeconfig(), &hub_config]).unwrap();
    let mut command = spoke.command(&spoke.admin, &["orphans", "--managed-from=hub", "-ojson"]);
    let report = Process::run(command.env("KUBECONFIG", both), None).await.json();
    assert_eq!(column(&report["orphans"], "releaseName"), ["lost"]);
    assert_eq!(report["orphans"][0]["doubts"], json!([]));
}
