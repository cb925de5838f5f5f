//! What `-f` makes of files, and what it says where it cannot do as Flux would.

use serde_json::{Value, json};

use crate::order::fixture::*;

/// Each scalar as people write it in values, and as YAML 1.1 and 1.2 read it differently.
const VALUES: &str = r#"
    modes: [0644, 0o644, 0, 00, -0755, 089, "0644", 0x1F, 0b101, +12, 1_000, 1_000.5, 1.2_3, _1.5, 1.2.3]
    floats: [1.0, 1.10, 1e3, 1E+3, .5, 6., -0.0, 1.2.3, 12e03]
    large: [9007199254740993, 9223372036854775807]
    booleans: [yes, No, on, OFF, y, N, True, "yes", tRuE, yES, nULL, Null, é]
    nulls: [~, null, Null, "null"]
    times: [2024-01-01, 2024-01-01T10:00:00Z, 12:30, 190:20:30]
    keys: {1: a, on: b, 1.5: c, 0644: d, "off": e, 8e41234: f}
    hashes: [8e41234, "8e41234", -1e999]
    tagged: [!!str 123, !!int "7"]
    base: &base {a: 1, b: 2}
    merged: {<<: *base, b: 3}
    literal: |
      two
      lines
    folded: >-
      one
      line
"#;

fn manifest(name: &str, rest: &str) -> String {
    format!(
        "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata:\n  name: {name}\n\
         spec:\n  interval: 1h\n  suspend: true\n  \
         chart: {{spec: {{chart: app, sourceRef: {{kind: HelmRepository, name: charts, namespace: flux-system}}}}}}\n{rest}"
    )
}

#[tokio::test]
async fn a_manifest_is_stored_as_kubectl_stores_it() {
    let fixture = Fixture::new().await;
    let values = format!("  values:{VALUES}");
    let theirs = fixture.file("theirs.yaml", manifest("theirs", &values));
    let apply = ["apply", "--server-side", "-n", &fixture.namespace, "-f", &theirs];
    fixture.admin.kubectl(&apply).await.ok();

    let ours = fixture.file("ours.yaml", manifest("ours", &values));
    let run = fixture.run(&format!("rollout -n NS -f {ours} --timeout 1s")).await;

    let stored = async |name| -> Value {
        let reply = fixture.admin.get(&fixture.release(name).build()).await;
        assert!(reply.is_ok(), "{run}");
        reply.body["spec"].clone()
    };
    let (ours, theirs) = (stored("ours").await, stored("theirs").await);
    assert_eq!(theirs["values"]["modes"][0], json!(420));
    assert_eq!(ours.to_string(), theirs.to_string());
}

#[tokio::test]
async fn what_only_kustomize_controller_could_apply_is_refused_with_the_way_to_render_it() {
    let plain = manifest("db", "");
    let patch = "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: web}\nspec: {values: {a: 1}}\n";
    for (name, text, words) in [
        ("kustomization.yaml", "resources: [db.yaml]", "has a kustomization"),
        ("web.yaml", &manifest("web", "  values: {host: '${DOMAIN}'}"), "does not substitute"),
        ("patch.yaml", patch, "looks like a patch"),
        ("again.yaml", &plain, "given twice"),
    ] {
        let fixture = Fixture::new().await;
        fixture.file(name, text);
        let folder = fixture.file("db.yaml", &plain).replace("db.yaml", "");
        let run = fixture.run(&format!("rollout -n NS -f {folder}")).await;
        assert_ends(&run, 2, words);
        assert_ends(&run, 2, "`flux build kustomization` or `kubectl kustomize`");
        assert!(!fixture.admin.exists(&fixture.release("db").build()).await);
    }
}

#[tokio::test]
async fn the_plan_names_the_namespace_that_it_took_and_the_folders_that_it_left() {
    let fixture = Fixture::new().await;
    let folder = fixture.file("db.yaml", manifest("db", "")).replace("db.yaml", "");
    std::fs::create_dir(format!("{folder}more")).unwrap();
    let run = fixture.run(&format!("teardown -f {folder} --dry-run")).await;
    for words in ["-n was not given", "never in namespace default", "does not read the folders"] {
        assert_ends(&run, 0, words);
    }
}

#[tokio::test]
async fn a_version_that_is_not_served_is_named() {
    let fixture = Fixture::new().await;
    let file = fixture.file("db.yaml", manifest("db", "").replace("/v2\n", "/v2beta1\n"));
    let run = fixture.run(&format!("rollout -n NS -f {file}")).await;
    assert_ends(&run, 2, "does not serve helm.toolkit.fluxcd.io/v2beta1");
}

#[tokio::test]
async fn values_that_are_written_as_text_are_not_shown() {
    let fixture = Fixture::new().await;
    let as_spec = manifest("db", "  values: {password: hunter2}\n").replace("spec:\n", "spec: |\n");
    for text in [as_spec, manifest("db", "  values: |\n    password: hunter2\n")] {
        let run = fixture.run(&format!("rollout -n NS -f {}", fixture.file("db.yaml", text))).await;
        assert_ends(&run, 2, "spec");
        assert!(!run.to_string().contains("hunter2"), "{run}");
    }
}
