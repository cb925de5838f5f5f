//! Charts that install HelmReleases and Kustomizations.

use helmfence_harness::{HelmRelease, chart_files, oci_repository, volume_claim};
use serde_json::{Value, json};

use crate::preview::charts::{from_git, with};
use crate::preview::fixture::*;

fn values(name: &str, text: &str) -> [Value; 1] {
    [config_map("apps", name, json!({"values.yaml": text}))]
}

fn claim(name: &str) -> Value {
    let mut claim = volume_claim(name);
    claim["metadata"]["namespace"] = "apps".into();
    claim
}

/// `innermost`, in this many charts.
fn wrapped(innermost: HelmRelease, levels: usize) -> HelmRelease {
    (0..levels)
        .fold(innermost, |inner, level| release(&format!("level-{level}")).object(inner.build()))
}

#[tokio::test]
async fn a_config_map_is_followed_into_a_release_that_a_remote_chart_installs() {
    let it = with(release("db").chart("stack", "1.0.0")).await;
    it.put("cluster/more.yaml", &[kustomization("settings", json!({}))]);
    it.put("settings/all.yaml", &values("db-values", "persistence: {a: {size: 1Gi}}"));
    it.commit().await;

    it.put(
        "settings/all.yaml",
        &values("db-values", "{revision: 2, persistence: {a: {size: 1Gi}}}"),
    );
    assert_ends(&it.preview("").await, 0, &["loses no data in 1 upgrade"]);
    it.put("settings/all.yaml", &values("db-values", "{}"));
    let phrases =
        ["delete: PersistentVolumeClaim apps/db-notes", "upgrade of HelmRelease apps/db-notes"];
    assert_ends(&it.preview("").await, 1, &phrases);
}

#[tokio::test]
async fn releases_are_followed_to_the_limit_and_are_unknown_past_it() {
    let from = json!([{"kind": "ConfigMap", "name": "values"}]);
    let db = || release("db").chart("notes", "1.0.0").spec("valuesFrom", from.clone());
    for (levels, expected) in [(8, "delete db"), (9, "unknown db")] {
        let it = with(wrapped(db(), levels)).await;
        it.put("apps/values.yaml", &values("values", "persistence: {a: {size: 1Gi}}"));
        it.commit().await;
        it.put("apps/values.yaml", &values("values", "{}"));
        assert_eq!(it.findings("").await, expected);
    }
}

#[tokio::test]
async fn a_nested_releases_chart_is_followed_in_git_and_in_its_source() {
    let it = with(wrapped(from_git(json!({})).claim("data"), 1)).await;
    chart_files("charts/db", "db").iter().for_each(|(path, text)| it.write(path, text));
    it.commit().await;
    it.remove("charts/db/templates/all.yaml");
    assert_eq!(it.findings("").await, "delete data");

    let source = |chart: &str, tag: &str| {
        let mut source = oci_repository("apps", "chart", chart);
        source["spec"]["ref"] = json!({"tag": tag});
        [source]
    };
    let it = with(wrapped(notes("").chart_ref("OCIRepository", "chart"), 2)).await;
    it.put("cluster/source.yaml", &source("notes", "1.0.0"));
    it.commit().await;
    for (chart, tag, expected) in
        [("notes", "2.0.0", "delete db"), ("app", "1.0.0", "reinstall db")]
    {
        it.put("cluster/source.yaml", &source(chart, tag));
        assert_eq!(it.findings("").await, expected);
    }
}

#[tokio::test]
async fn a_kustomization_that_a_chart_installs_is_followed_into_its_files() {
    let parent = |spec: Value| release("db").object(kustomization("inner", spec));
    let it = with(parent(json!({}))).await;
    it.put("inner/all.yaml", &[claim("files"), release("queue").claim("queue").build()]);
    it.put("elsewhere/all.yaml", &[claim("files")]);
    it.commit().await;
    let change = async |file: &str, objects: &[Value]| {
        it.shell("git checkout -q .").await.ok();
        it.put(file, objects);
        it.findings("").await
    };

    assert_eq!(
        change("inner/all.yaml", &[claim("files"), release("queue").build()]).await,
        "delete queue"
    );
    assert_eq!(
        change("inner/all.yaml", &[release("queue").claim("queue").build()]).await,
        "delete files"
    );
    assert_eq!(change("apps/db.yaml", &[parent(json!({"interval": "2h"})).build()]).await, "");
    assert_eq!(
        change("apps/db.yaml", &[parent(json!({"path": "elsewhere"})).build()]).await,
        "uninstall queue"
    );
    assert_eq!(
        change("apps/db.yaml", &[release("db").build()]).await,
        "uninstall queue, delete files"
    );
    assert_eq!(change("apps/db.yaml", &[]).await, "uninstall queue, delete files, uninstall db");
}
