//! Fetching and rendering charts with the real helm CLI.

use helmfence_harness::{
    HelmRelease, helm_repository, oci_repository, oci_url, tool, volume_claim,
};
use serde_json::{Value, json};

use crate::preview::fixture::*;

/// With the test charts' repository, and with this release as `db`.
pub async fn with(db: HelmRelease) -> Checkout {
    let it = Checkout::new().await;
    it.put("cluster/charts.yaml", &[helm_repository()]);
    it.put("apps/db.yaml", &[db.build()]);
    it.commit().await;
    it
}

/// `db`, with the chart in `charts/db`.
pub fn from_git(spec: Value) -> HelmRelease {
    let source =
        json!({"kind": "GitRepository", "name": "flux-system", "namespace": "flux-system"});
    let mut usual = json!({"chart": "./charts/db", "sourceRef": source});
    json_patch::merge(&mut usual, &spec);
    release("db").spec("chart", json!({"spec": usual}))
}

pub fn write_chart(it: &Checkout, name: &str, metadata: &str, template: &str) {
    it.write(
        &format!("charts/{name}/Chart.yaml"),
        format!("apiVersion: v2\nname: {name}\nversion: 1.0.0\n{metadata}"),
    );
    it.write(&format!("charts/{name}/templates/all.yaml"), template);
}

pub fn claim_if(condition: &str, name: &str) -> String {
    format!("{{{{ if {condition} }}}}\n---\n{}\n{{{{ end }}}}\n", volume_claim(name))
}

#[tokio::test]
async fn a_bump_that_renames_a_claim_is_a_delete_and_its_charts_are_cached() {
    let it = with(notes("1.0.0")).await;
    for version in [">=1.0.0", "2.0.0"] {
        it.put("apps/db.yaml", &[notes(version).build()]);
        let phrases = ["delete: PersistentVolumeClaim apps/db", "helmfence restore db -n apps"];
        assert_ends(&it.preview("").await, 1, &phrases);
    }
    it.preview("--allow HelmRelease/apps/db").await.ok();
    assert_ends(
        &it.preview("--no-charts").await,
        0,
        &["uninstalls nothing. Not checked: 1 upgrade."],
    );

    let only_templates =
        format!("#!/bin/sh\n[ $1 = template ] && exec {} \"$@\"\n", tool("helm").display());
    it.scratch.write("helm", only_templates);
    let offline = it
        .shell("chmod +x ../helm && PATH=$HOME:$PATH helmfence preview cluster --base HEAD -o json")
        .await;
    assert_eq!(effects(&offline), "delete db");
    let no_helm = format!(
        "mkdir ../bin && ln -s $(command -v git) $(command -v flux) ../bin && PATH=../bin:$HOME/bin {HELMFENCE} preview cluster --base HEAD"
    );
    assert_ends(&it.shell(&no_helm).await, 2, &["helm CLI is not on PATH", "--no-charts"]);
}

#[tokio::test]
async fn a_chart_comes_from_every_kind_of_source() {
    let mut registry = helm_repository();
    registry["spec"] = json!({"type": "oci", "url": oci_url("charts"), "insecure": true});
    let oci = |reference: Value| {
        let mut source = oci_repository("apps", "chart", "app");
        source["spec"]["ref"] = reference;
        (release("db").chart_ref("OCIRepository", "chart"), vec![source])
    };
    let mut helm_chart = flux_object(
        "source.toolkit.fluxcd.io/v1",
        "HelmChart",
        "chart",
        release("db").build()["spec"]["chart"]["spec"].take(),
    );
    helm_chart["metadata"]["namespace"] = "apps".into();
    let it = Checkout::new().await;
    for (db, sources) in [
        (release("db"), vec![registry]),
        oci(json!({"tag": "1.0.0"})),
        oci(json!({"semver": "1.x"})),
        (
            release("db").spec(
                "chart",
                json!({"kind": "OCIRepository", "spec": oci(json!({"tag": "1.0.0"})).1[0]["spec"]}),
            ),
            vec![],
        ),
        (release("db").chart_ref("HelmChart", "chart"), vec![helm_chart, helm_repository()]),
    ] {
        it.put("cluster/sources.yaml", &sources);
        it.put("apps/db.yaml", &[db.clone().claim("data").build()]);
        it.commit().await;
        it.put("apps/db.yaml", &[db.build()]);
        let run = it.preview("-o json").await;
        assert_eq!(effects(&run), "delete data", "{run}");
    }
}

#[tokio::test]
async fn a_harmless_upgrade_is_one_line_and_so_is_a_stateless_uninstall() {
    let it = with(from_git(json!({}))).await;
    let password = "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\nstringData:\n  \
        password: {{ dig \"data\" \"password\" \"\" (lookup \"v1\" \"Secret\" \"apps\" \"db\") | b64dec | default (randAlphaNum 9) | quote }}\n";
    write_chart(&it, "db", "", &(password.to_owned() + &claim_if("true", "data")));
    it.write("charts/db/values.schema.json", r#"{"$ref": "https://schemas.invalid/values.json"}"#);
    it.commit().await;
    it.put("apps/db.yaml", &[from_git(json!({})).values(json!({"tag": "8e41234"})).build()]);
    assert_eq!(
        it.preview("").await.ok().stdout,
        "This change uninstalls nothing, and loses no data in 1 upgrade.\n"
    );

    write_chart(&it, "db", "", &claim_if("not (lookup \"v1\" \"Node\" \"\" \"\")", "data"));
    assert_ends(&it.preview("").await, 1, &["delete: Secret apps/db", "uses lookup"]);

    it.shell("git checkout -q . && rm apps/* && touch apps/README.md").await.ok();
    let report = it.preview("").await.stdout;
    let lines = Vec::from_iter(report.lines());
    assert_eq!(
        [lines[0], lines[2]],
        ["uninstall: HelmRelease apps/db", "  Data:    PersistentVolumeClaim apps/data"]
    );
    assert!(
        lines[lines.len() - 2].starts_with("uninstall: HelmRelease apps/web. It has no data."),
        "{report}"
    );
}

#[tokio::test]
async fn values_files_dependencies_capabilities_and_post_renderers_count() {
    let it = with(from_git(json!({}))).await;
    let template = claim_if(".Values.default", "default")
        + &claim_if(
            ".Capabilities.APIVersions.Has \"example.com/v1/Widget\" | and (not .Values.prod)",
            "widget",
        )
        + &claim_if(
            "semverCompare \"<1.31\" .Capabilities.KubeVersion.Version | and (not .Values.prod)",
            "legacy",
        );
    write_chart(
        &it,
        "db",
        "dependencies: [{name: part, version: 1.0.0, repository: file://../part}]",
        &template,
    );
    write_chart(&it, "part", "", &claim_if("true", "part"));
    it.write("charts/db/values.yaml", "default: true");
    it.write("prod.yaml", "prod: true");
    let names =
        json!({"group": "example.com", "names": {"kind": "Widget"}, "versions": [{"name": "v1"}]});
    it.put(
        "cluster/crd.yaml",
        &[flux_object(
            "apiextensions.k8s.io/v1",
            "CustomResourceDefinition",
            "widgets.example.com",
            names,
        )],
    );
    it.commit().await;

    let rename = json!([{"op": "replace", "path": "/metadata/name", "value": "other"}]).to_string();
    let renderers =
        json!([{"kustomize": {"patches": [{"target": {"name": "part"}, "patch": rename}]}}]);
    for (db, flags, expected) in [
        (from_git(json!({"valuesFiles": ["prod.yaml"]})), "", "delete default, delete widget"),
        (
            from_git(json!({"valuesFiles": ["charts/db/values.yaml", "prod.yaml"]})),
            "--kube-version 1.30",
            "delete legacy, delete widget",
        ),
        (from_git(json!({})).spec("postRenderers", renderers), "", "delete part"),
    ] {
        it.put("apps/db.yaml", &[db.build()]);
        assert_eq!(it.findings(flags).await, expected);
    }
}

#[tokio::test]
async fn a_chart_that_fails_is_unknown_and_no_value_is_printed() {
    let it = with(release("db")).await;
    let mut closed = helm_repository();
    closed["spec"]["url"] = text(&closed["spec"]["url"]).replace("//", "//me:hunter2@").into();
    let secret = json!([{"kind": "Secret", "name": "db", "targetPath": "fail"}]);
    for (db, source, cause) in [
        (
            release("db").values(json!({"fail": "hunter2"})),
            vec![helm_repository()],
            "refuses its values (templates/all.yaml, line 1)",
        ),
        (
            release("db").values(json!({"objects": "hunter2"})),
            vec![helm_repository()],
            "a template fails",
        ),
        (release("db").spec("valuesFrom", secret), vec![helm_repository()], "refuses its values"),
        (release("db").chart("app", "9.9.9"), vec![closed], "no such chart or version"),
        (release("db"), vec![], "HelmRepository flux-system/charts is not in Git"),
    ] {
        it.put("apps/db.yaml", &[db.build()]);
        it.put("cluster/charts.yaml", &source);
        let run = it.preview("").await;
        assert_ends(&run, 1, &["unknown: HelmRelease apps/db", cause, "Not checked: "]);
        assert!(!run.to_string().contains("hunter2"), "{run}");
    }
    assert_eq!(it.shell("grep -r hunter2 ../.cache ../tmp").await.stdout, "");
}

#[tokio::test]
async fn the_credentials_of_helm_repo_add_are_used() {
    let (mut private, it) = (helm_repository(), Checkout::new().await);
    let url = format!("{}/private", text(&private["spec"]["url"]));
    private["spec"]["url"] = url.as_str().into();
    it.put("cluster/charts.yaml", &[private]);
    it.put("apps/db.yaml", &[notes("1.0.0").build()]);
    it.commit().await;
    it.put("apps/db.yaml", &[notes("2.0.0").build()]);
    assert_ends(&it.preview("").await, 1, &["unknown: ", "wants credentials"]);
    it.shell(&format!("helm repo add mine {url} --username me --password secret")).await.ok();
    assert_eq!(it.findings("").await, "delete db");
}

#[tokio::test]
async fn a_change_of_the_lock_file_alone_is_an_upgrade_to_the_locked_versions() {
    let url = helm_repository()["spec"]["url"].take();
    let values = json!({"notes": {"persistence": {"config": {"size": "1Gi"}}}});
    let it = with(from_git(json!({})).values(values)).await;
    let needing = |version: &str| {
        format!("dependencies: [{{name: notes, version: '{version}', repository: {url}}}]")
    };
    write_chart(&it, "db", &needing("*"), "");
    it.write("charts/db/Chart.lock", needing("1.0.0"));
    it.commit().await;
    it.write("charts/db/Chart.lock", needing("2.0.0"));
    assert_eq!(it.findings("").await, "delete db");
    it.remove("charts/db/Chart.lock");
    assert_eq!(it.findings("").await, "delete db");

    it.shell(&format!(
        "mkdir charts/db/charts && helm pull notes --repo {url} --version 1.0.0 -d charts/db/charts"
    ))
    .await
    .ok();
    assert_eq!(it.findings("").await, "");
}

#[tokio::test]
async fn the_common_api_versions_are_assumed_and_others_can_be_given() {
    let it = with(from_git(json!({}))).await;
    let demand = |version: &str| {
        format!(
            "{{{{ if not (.Capabilities.APIVersions.Has {version}) }}}}{{{{ fail \"no\" }}}}{{{{ end }}}}"
        )
    };
    write_chart(&it, "db", "", &demand(".Values.api"));
    let needing = |api: &str| [from_git(json!({})).values(json!({"api": api})).build()];
    it.put("apps/db.yaml", &needing("v1"));
    it.commit().await;
    for (api, flags, expected) in [
        ("monitoring.coreos.com/v1", "", ""),
        ("monitoring.coreos.com/v1/ServiceMonitor", "", ""),
        ("example.com/v1", "", "unknown db"),
        ("example.com/v1", "--api-versions a.example/v2,example.com/v1", ""),
    ] {
        it.put("apps/db.yaml", &needing(api));
        assert_eq!(it.findings(flags).await, expected, "{api}");
    }
}

#[tokio::test]
async fn ranges_in_a_registry_are_resolved_as_flux_does() {
    let it = with(notes("").chart_ref("OCIRepository", "chart")).await;
    let source = |path: &str, reference: &Value| {
        let mut source = oci_repository("apps", "chart", "notes");
        source["spec"]["url"] = oci_url(&format!("{path}/notes")).into();
        source["spec"]["ref"] = reference.clone();
        [source]
    };
    it.put("cluster/source.yaml", &source("charts", &json!({"tag": "1.0.0"})));
    it.commit().await;
    for (path, reference, expected) in [
        ("prefixed", json!({"semver": "1.x"}), ""),
        ("prefixed", json!({"semver": ">=1.0.0"}), "delete db"),
        ("prefixed", json!({"semver": "2.0.0"}), "delete db"),
        ("charts", json!({"semver": "1.0"}), ""),
        ("charts", json!({"semver": "2"}), "delete db"),
        ("charts", json!({"semver": "*", "semverFilter": "^1"}), ""),
        ("prefixed", json!({"semver": "3.x"}), "unknown db"),
    ] {
        it.put("cluster/source.yaml", &source(path, &reference));
        assert_eq!(it.findings("").await, expected, "{path} {reference}");
    }

    let mut registry = helm_repository();
    registry["spec"] = json!({"type": "oci", "url": oci_url("charts"), "insecure": true});
    for repository in [helm_repository(), registry] {
        it.put("cluster/charts.yaml", &[repository]);
        it.put("apps/db.yaml", &[notes("1.0").build()]);
        it.commit().await;
        it.put("apps/db.yaml", &[notes("2.0").build()]);
        assert_eq!(it.findings("").await, "delete db");
    }
}
