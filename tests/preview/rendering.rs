//! What Flux makes of the files: overlays, variables, and builds that fail.

use serde_json::{Value, json};

use crate::preview::fixture::*;

fn settings(kind: &str, field: &str, data: Value) -> Value {
    let metadata = json!({"namespace": "flux-system", "name": "settings"});
    json!({"apiVersion": "v1", "kind": kind, "metadata": metadata, field: data})
}

fn reading(kind: &str) -> Value {
    kustomization(
        "apps",
        json!({"postBuild": {"substituteFrom": [{"kind": kind, "name": "settings"}]}}),
    )
}

#[tokio::test]
async fn a_change_of_the_kustomizations_spec_alone_is_seen() {
    let it = Checkout::new().await;
    let rename = json!([{"op": "add", "path": "/spec/releaseName", "value": "pg"}]).to_string();
    for (spec, expected) in [
        (json!({"targetNamespace": "other"}), "uninstall db, uninstall web"),
        (json!({"patches": [{"target": {"name": "db"}, "patch": rename}]}), "reinstall db"),
        (json!({"interval": "5m", "path": "../../apps/"}), ""),
    ] {
        it.put("cluster/apps.yaml", &[kustomization("apps", spec.clone())]);
        assert_eq!(it.findings("").await, expected, "{spec}");
    }
}

#[tokio::test]
async fn the_root_goes_by_its_own_definition() {
    let it = Checkout::new().await;
    let root = |prune| [kustomization("flux-system", json!({"path": "./cluster", "prune": prune}))];
    it.put("cluster/flux-system/gotk-sync.yaml", &root(false));
    it.commit().await;
    it.remove("cluster/apps.yaml");
    assert_eq!(it.findings("").await, "unmanaged apps");

    it.shell("git checkout -q .").await.ok();
    it.put("cluster/flux-system/gotk-sync.yaml", &root(true));
    it.commit().await;
    it.remove("cluster/flux-system/gotk-sync.yaml");
    assert_eq!(it.findings("").await, "uninstall db, uninstall web");
}

#[tokio::test]
async fn siblings_that_are_built_together_keep_their_own_objects_children_and_failures() {
    let it = Checkout::new().await;
    let tenant =
        |name| kustomization(name, json!({"path": "base", "namePrefix": format!("{name}-")}));
    let siblings = [
        tenant("a"),
        tenant("b"),
        tenant("c"),
        kustomization("broken", json!({})),
        kustomization("parent", json!({})),
    ];
    it.put("cluster/more.yaml", &siblings);
    it.put("base/all.yaml", &[release("one").build(), release("two").build()]);
    it.put("broken/all.yaml", &[release("fine").build()]);
    it.put("parent/child.yaml", &[kustomization("child", json!({}))]);
    it.put("child/all.yaml", &[release("deep").build()]);
    it.commit().await;
    it.put("base/all.yaml", &[release("one").build()]);
    it.write("broken/all.yaml", "a: [\n");
    it.put("child/all.yaml", &[]);

    let found = findings(&it.preview("-o json").await);

    let owners = Vec::from_iter(
        found.iter().map(|it| format!("{} {}", text(&it["name"]), text(&it["owner"]))),
    );
    let expected = "a-two /a, b-two /b, c-two /c, deep /child, broken /flux-system";
    assert_eq!(owners.join(", "), expected.replace('/', "flux-system/"));
    assert_eq!(
        found[3]["chain"],
        json!(["flux-system/flux-system", "flux-system/parent", "flux-system/child"])
    );
    assert!(
        text(&found[4]["cause"]).contains("not valid YAML (broken/all.yaml, line 1)"),
        "{}",
        found[4]
    );
}

#[tokio::test]
async fn a_parent_among_siblings_still_selects_its_children_by_their_group() {
    let it = Checkout::new().await;
    let sibling = kustomization("sibling", json!({"path": "apps", "namePrefix": "other-"}));
    it.put("cluster/more.yaml", &[sibling, kustomization("parent", json!({}))]);
    it.put("parent/child.yaml", &[kustomization("child", json!({"path": "empty"}))]);
    it.put("parent/folder.yaml", &[settings("ConfigMap", "data", json!({"path": "child"}))]);
    let replacement = json!({
        "source": {"kind": "ConfigMap", "fieldPath": "data.path"},
        "targets": [{"select": {"group": "kustomize.toolkit.fluxcd.io"}, "fieldPaths": ["spec.path"]}],
    });
    let overlay =
        json!({"resources": ["child.yaml", "folder.yaml"], "replacements": [replacement]});
    it.write("parent/kustomization.yaml", overlay.to_string());
    it.put("empty/all.yaml", &[]);
    it.put("child/all.yaml", &[release("deep").build()]);
    it.commit().await;
    it.put("child/all.yaml", &[]);

    assert_eq!(it.findings("").await, "uninstall deep");
}

#[tokio::test]
async fn variables_come_from_a_config_map_that_a_sibling_applies() {
    let it = Checkout::new().await;
    it.put("cluster/apps.yaml", &[reading("ConfigMap"), kustomization("settings", json!({}))]);
    it.put("settings/all.yaml", &[settings("ConfigMap", "data", json!({"NAME": "db"}))]);
    it.put("apps/db.yaml", &[release("db").spec("releaseName", "${NAME}").build()]);
    // The old spec has no variables, and would apply `${NAME}` as it is.
    assert_eq!(it.findings("").await, "race db");
    it.commit().await;
    it.put("settings/all.yaml", &[settings("ConfigMap", "data", json!({"NAME": "pg"}))]);
    assert_eq!(it.findings("").await, "reinstall db");
}

#[tokio::test]
async fn a_variable_from_outside_git_is_unknown_until_it_is_given() {
    let it = Checkout::new().await;
    it.put("cluster/apps.yaml", &[reading("Secret")]);
    it.put("apps/db.yaml", &[release("${NAME}").build()]);
    it.put("apps/web.yaml", &[release("${WEB:=web}").build()]);
    assert_eq!(it.findings("--var NAME=db").await, "");
    it.put(
        "apps/secret.yaml",
        &[settings("Secret", "data", json!({"password": "${PASSWORD}"}))].map(|mut it| {
            it["metadata"]["name"] = "other".into();
            it
        }),
    );
    assert_eq!(it.findings("").await, "unknown db");
    assert_eq!(it.findings("--var NAME=db").await, "");
    assert_eq!(it.findings("--var NAME=pg").await, "uninstall db");
    it.commit().await;
    assert_ends(
        &it.preview("--build-all").await,
        0,
        &["Named by a variable", "HelmRelease apps/${NAME}"],
    );
    it.remove("apps/db.yaml");
    assert_eq!(it.findings("").await, "uninstall ${NAME}");
}

#[tokio::test]
async fn a_chart_in_a_folder_goes_by_the_name_in_its_chart_yaml() {
    let it = Checkout::new().await;
    let source =
        json!({"kind": "GitRepository", "name": "flux-system", "namespace": "flux-system"});
    let db = |folder| {
        [release("db")
            .spec("chart", json!({"spec": {"chart": folder, "sourceRef": source}}))
            .build()]
    };
    it.put("apps/db.yaml", &db("./charts/db"));
    let metadata = |name: &str| format!("apiVersion: v2\nversion: 1.0.0\nname: {name}\n");
    it.write("charts/db/Chart.yaml", metadata("postgres"));
    it.commit().await;
    it.write("charts/db/Chart.yaml", metadata("mysql"));
    assert_ends(&it.preview("--strict").await, 1, &["changes its chart from postgres to mysql"]);
    it.write("helm/Chart.yaml", metadata("postgres"));
    it.remove("charts/db/Chart.yaml");
    it.put("apps/db.yaml", &db("helm"));
    assert_eq!(it.findings("").await, "");
}

#[tokio::test]
async fn no_failure_quotes_a_secret_or_a_value() {
    let it = Checkout::new().await;
    it.put(
        "cluster/apps.yaml",
        &[reading("Secret"), settings("Secret", "stringData", json!({"NAME": "hunter2"}))],
    );
    it.commit().await;
    let db = |field, value: Value| release("db").spec(field, value).build().to_string();
    for (name, contents, cause) in [
        (
            "kustomization.yaml",
            "resources: [db.yaml]\npatches: [{patch: hunter2}]".into(),
            "a patch is not valid",
        ),
        (
            "db.yaml",
            "{apiVersion: v1, kind: Secret, metadata: {annotations: {a: hunter2}}}".into(),
            "has no name",
        ),
        ("db.yaml", "a: *hunter2".into(), "not valid YAML"),
        (
            "db.yaml",
            db("install", "hunter2".into()),
            "HelmRelease apps/db is not valid: spec.install",
        ),
        ("db.yaml", db("values", json!({"a": "${hunter2"})), "cannot be substituted"),
        ("db.yaml", db("releaseName", "${NAME}".into()), "depends on a variable"),
    ] {
        it.write(&format!("apps/{name}"), contents);
        let run = it.preview("").await;
        assert_ends(&run, 1, &["unknown: ", cause]);
        assert!(!run.to_string().contains("hunter2"), "{run}");
        it.remove(&format!("apps/{name}"));
    }
}

#[tokio::test]
async fn text_that_looks_like_a_number_hides_no_finding() {
    let it = Checkout::new().await;
    let values = json!({"tag": "8e41234", "8e41234": "1e999", "on": "0644", "0644": "="});
    it.put("apps/web.yaml", &[release("web").values(values).build()]);
    it.commit().await;
    it.remove("apps/db.yaml");
    assert_eq!(it.findings("").await, "uninstall db");
}

#[tokio::test]
async fn substitution_and_ignored_fields_are_as_in_flux_2_10() {
    let it = Checkout::new().await;
    let named = |name: &str| [release("db").spec("releaseName", name).build()];
    let ignoring = |name: &str| json!({"ignore": [{"paths": ["/spec/releaseName"], "target": {"kind": "HelmRelease", "name": name}}]});
    let substituting = || json!({"postBuild": {"substitute": {"A": "a"}}});
    for (spec, before, after, expected) in [
        (json!({"postBuild": {"substituteStrategy": "Always"}}), "db", "${NAME:=db}", ""),
        (substituting(), "db", "db${TYPO}", "unknown apps"),
        // A base that has such a variable shows a Flux that accepts it.
        (substituting(), "db${TYPO}", "pg${TYPO}", "reinstall db"),
        (ignoring("d.*"), "db", "pg", ""),
        (ignoring("web"), "db", "pg", "reinstall db"),
    ] {
        it.put("cluster/apps.yaml", &[kustomization("apps", spec.clone())]);
        it.put("apps/db.yaml", &named(before));
        it.commit().await;
        it.put("apps/db.yaml", &named(after));
        assert_eq!(it.findings("").await, expected, "{spec} {after}");
    }
}
