//! Only what a change can reach is built, and that loses no finding.

use helmfence_harness::{chart_files, helm_repository, oci_repository, oci_url};
use serde_json::json;

use crate::preview::fixture::*;

/// Each Kustomization has the folder of its name. `far` has a mark that shows whether it was built.
async fn spread_out() -> Checkout {
    let it = Checkout::new().await;
    let reading =
        json!({"postBuild": {"substituteFrom": [{"kind": "ConfigMap", "name": "names"}]}});
    let mut all = Vec::from(
        ["sources", "settings", "far", "folder", "oci"].map(|name| kustomization(name, json!({}))),
    );
    all.push(kustomization("named", reading));
    it.put("cluster/more.yaml", &all);
    it.put("sources/all.yaml", &[helm_repository(), oci_repository("apps", "chart", "app")]);
    it.put(
        "settings/values.yaml",
        &[config_map("apps", "db-values", json!({"values.yaml": "{}"}))],
    );
    it.put("settings/names.yaml", &[config_map("flux-system", "names", json!({"NAME": "queue"}))]);
    let from = json!([{"kind": "ConfigMap", "name": "db-values"}]);
    it.put("apps/db.yaml", &[notes("1.0.0").spec("valuesFrom", from).build()]);
    it.write("named/kustomization.yaml", "resources: [../base]");
    it.write("base/kustomization.yaml", "resources: [queue.yaml]");
    it.put("base/queue.yaml", &[release("queue").spec("releaseName", "${NAME}").build()]);
    it.put("oci/all.yaml", &[release("cache").chart_ref("OCIRepository", "chart").build()]);
    let source =
        json!({"kind": "GitRepository", "name": "flux-system", "namespace": "flux-system"});
    let chart = json!({"spec": {"chart": "charts/own", "sourceRef": source}});
    it.put("folder/all.yaml", &[release("own").spec("chart", chart).claim("own").build()]);
    chart_files("charts/own", "own").iter().for_each(|(path, text)| it.write(path, text));
    it.write("far/broken.yaml", "a: [\n");
    it.commit().await;
    it
}

#[tokio::test]
async fn a_change_in_one_kustomization_is_seen_in_another() {
    let it = spread_out().await;
    let other_chart = format!("s#{}#{}#", oci_url("charts/app"), oci_url("charts/mysql"));
    for (edit, expected) in [
        ("sed -i 's/1.0.0/2.0.0/' apps/db.yaml", "delete db"),
        ("sed -i 's/{}/persistence: {more: {size: 1Gi}}/' settings/values.yaml", "delete db"),
        ("sed -i s/queue/other/ settings/names.yaml", "reinstall queue"),
        ("sed -i 's/{NAME}/{NAME}-2/' base/queue.yaml", "reinstall queue"),
        (&format!("sed -i '{other_chart}' sources/all.yaml"), "reinstall cache"),
        ("rm charts/own/templates/all.yaml", "delete own"),
    ] {
        it.shell(&format!("git checkout -q . && {edit}")).await.ok();
        let (quick, full) = tokio::join!(it.preview("-o json"), it.preview("-o json --build-all"));
        assert_eq!(findings(&quick), findings(&full), "{edit}");
        assert_eq!(effects(&quick), expected, "{edit}");
    }
}

#[tokio::test]
async fn a_harmless_change_builds_nothing_out_of_its_reach() {
    let it = spread_out().await;
    it.put("apps/web.yaml", &[release("web").values(json!({"replicas": 2})).build()]);
    let mark = "flux-system/far does not build";
    assert!(!it.preview("").await.ok().stdout.contains(mark));
    assert_ends(&it.preview("--build-all").await, 0, &[mark]);
}

#[tokio::test]
async fn what_is_below_a_deleted_kustomization_is_built_although_it_does_not_change() {
    let it = Checkout::new().await;
    let parent = || kustomization("parent", json!({"force": true}));
    it.put("cluster/apps.yaml", &[parent()]);
    it.put("parent/apps.yaml", &[kustomization("apps", json!({}))]);
    it.commit().await;
    it.put("parent/apps.yaml", &[kustomization("apps", json!({"interval": "1d"}))]);
    assert_eq!(it.findings("").await, "uninstall db, uninstall web");
    it.put("parent/apps.yaml", &[]);
    it.put("cluster/apps.yaml", &[parent(), kustomization("apps", json!({}))]);
    assert_eq!(it.findings("").await, "race db, race web");
}
